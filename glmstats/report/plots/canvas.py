"""What every figure shares: its axes, its labels, and clouds of any number of points."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from glmstats.arrays import Array
from glmstats.report.escapes import plain

if TYPE_CHECKING:
    from matplotlib import axes as _axes
    from matplotlib import figure as _figure

Axes: TypeAlias = "_axes.Axes"
Figure: TypeAlias = "_figure.Figure"

GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8, "linestyle": "--", "zorder": 1.5}
POINTS = 3000  # more than this many are drawn as their density
_CELLS = 130, 90


def pyplot() -> Any:
    """Return matplotlib's pyplot, or say how to get it."""
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with the plot extra: pip install 'glmstats[plot]'."
        ) from error
    return matplotlib.pyplot


def grid(panels: int, columns: int, size: tuple[float, float]) -> list[Axes]:
    """Return the panels of a new figure, each of about ``size`` inches."""
    rows = -(-panels // columns)
    figure = pyplot().figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    made = [figure.add_subplot(rows, columns, i + 1) for i in range(panels)]
    for ax in made:
        ax.spines[["top", "right"]].set_visible(False)
    return made


def columns_for(panels: int) -> int:
    """Return the number of columns that makes a `grid` about square."""
    return min(panels, 2 if panels == 4 else 3 if panels < 13 else 4)


def panel(ax: "Axes | None", size: tuple[float, float] = (6.0, 4.2)) -> Axes:
    """Return the user's axes, or those of a new figure."""
    return grid(1, 1, size)[0] if ax is None else ax


def figure_of(ax: Axes) -> Figure:
    """Return the whole figure that holds some axes."""
    figure: Figure = ax.figure.figure
    return figure


def literal(label: object, most: int = 60) -> str:
    """Return a label that matplotlib will not read as mathematics, shortened if it must be."""
    text = plain(str(label))
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
    return text.replace("$", r"\$")


def colours(n: int, ordered: bool = False) -> list[Any]:
    """Return the style's own colours or, for ordered or many things, steps along a scale."""
    plt = pyplot()
    cycle = plt.rcParams["axes.prop_cycle"].by_key().get("color", ["black"])
    if n <= len(cycle) and not (ordered and n > 2):
        return list(cycle[:n])
    return list(plt.colormaps["viridis"](np.linspace(0.0, 0.85, n)))


def legend(
    ax: Axes, handles: Sequence[Any], labels: Sequence[object], title: object = "", **place: Any
) -> None:
    """Add a legend. Its labels are set afterwards, or one that starts with _ would be hidden."""
    if len(handles) > 5 and not place:
        place = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0), "ncols": -(-len(labels) // 16)}
    style: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small", "edgecolor": "0.9"}
    style |= {"title": literal(title, 30) or None, "frameon": not place, "loc": "best"} | place
    box = ax.legend(handles, ["."] * len(handles), **style)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(literal(label, 30))


def name_levels(ax: Axes, levels: Sequence[object]) -> None:
    """Label the places 0, 1, … of the x axis, or as many as there is room for."""
    at = range(0, len(levels), -(-len(levels) // 30))
    labels = [literal(levels[i], 24) for i in at]
    crowded = len(labels) * max(map(len, labels)) > 50
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(at, labels, **slant)  # type: ignore[arg-type]
    ax.set_xlim(-0.5, len(levels) - 0.5)


def log_axis(ax: Axes) -> None:
    """Make the x axis logarithmic, with plain numbers on it. Call this once all is drawn."""
    from matplotlib import ticker

    ax.set_xscale("log")
    decades = np.log10(ax.get_xlim()) @ [-1, 1]
    steps = (1.0,) if decades > 3.2 else (1.0, 2.0, 5.0)
    ax.xaxis.set_major_locator(
        ticker.LogLocator(subs=steps, numticks=9) if decades > 0.9 else ticker.MaxNLocator(6)
    )
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def cloud(ax: Axes, x: Array, y: Array, log: bool = False) -> None:
    """Draw points. Of many, draw one from each small cell, shaded by how many it stands for.

    So every outlier stays, and the figure's cost does not grow with the rows.
    """
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    if len(x) <= POINTS:
        size = np.interp(len(x), [50, 500, POINTS], [22, 12, 6])
        alpha = np.interp(len(x), [50, 1000], [0.8, 0.4])
        ax.scatter(x, y, float(size), "C0", alpha=float(alpha), linewidths=0)
        return
    cell = np.zeros(len(x), dtype=np.intp)
    for v, cells in zip((np.log(x) if log else x, y), _CELLS, strict=True):
        cell = cell * (cells + 1) + ((v - v.min()) * (cells / (np.ptp(v) or 1))).astype(np.intp)
    counts = np.bincount(cell)
    member = np.empty(len(counts), dtype=np.intp)
    member[cell] = np.arange(len(x))
    shown = np.argsort(counts, kind="stable")[(counts == 0).sum() :]
    depth = np.log(counts[shown]) / np.log(max(counts.max(), 20))
    shades = pyplot().colormaps["Blues"](0.4 + 0.6 * depth)
    ax.scatter(
        x[member[shown]], y[member[shown]], 9 + 16 * depth, shades, linewidths=0, rasterized=True
    )


def binned(x: Array, y: Array, w: Array, f: Array, levels: bool = False) -> tuple[Array, Array]:
    """Return the weighted means of x and y in bins of about equal frequency f."""
    keep = np.isfinite(x) & np.isfinite(y) & (w > 0)
    x, y, w, f, n = x[keep], y[keep], w[keep], f[keep], f.sum()
    if not len(x):
        return x, y
    bins = int(np.clip(n**0.5 / 3, 3, 20))
    few = slice(None, None, 1 if levels else max(1, len(x) // 50_000))
    edges = np.unique(x[few])
    if len(edges) > 1.5 * bins and not levels:
        tails = np.array([p for p in (0.002, 0.01) if p * n >= 500])  # many rows can fill these
        shares = np.sort(np.r_[tails, np.arange(1, bins) / bins, 1 - tails])
        edges = np.quantile(x[few], shares, weights=f[few], method="inverted_cdf")
    at = np.searchsorted(edges, x)
    total, sx, sy = (np.bincount(at, v) for v in (w, w * x, w * y))
    return sx[total > 0] / total[total > 0], sy[total > 0] / total[total > 0]
