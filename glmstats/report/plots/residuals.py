"""Residuals, leverage and calibration."""

from typing import Any

import numpy as np
from scipy import special

from glmstats.arrays import Array, Computed
from glmstats.data.sources import Block
from glmstats.diagnostics import simulation
from glmstats.diagnostics.classification import Forecasts, check_groups
from glmstats.diagnostics.influence import Deletions
from glmstats.diagnostics.observations import (
    gather,
    quantile_groups,
    require_residuals,
    residual_dispersion,
    sampling_weights,
)
from glmstats.errors import NotApplicableError
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.parallel import numerics
from glmstats.report.plots import canvas
from glmstats.report.plots.canvas import GUIDE, Axes, Figure, literal
from glmstats.uncertainty.distributions import critical

_MOST = 2_000_000  # frequencies are written out to at most this many observations


def _observations(f: Array) -> Computed:
    """Return each row's place as often as its frequency, or in proportion if that is too often."""
    if (f == 1).all():
        return np.arange(len(f))
    size = int(np.clip(np.rint(f.sum()), len(f), max(_MOST, len(f))))
    return np.searchsorted(np.cumsum(f), (np.arange(size) + 0.5) * (f.sum() / size))


def _has_rates(fit: FittedModel) -> bool:
    """Say whether an offset multiplies the mean. Counts would then show little but the exposure."""
    given, own = fit.spec.roles.keys() & {"offset", "exposure"}, fit.spec.encoder.offsets
    return bool(given or own) and fit.family.link.name == "log" and not fit.family.classes


def _mean_name(fit: FittedModel) -> str:
    return "probability" if fit.family.classes else "rate" if _has_rates(fit) else "mean"


def _exposures(block: Block, rates: bool) -> Array | float:
    return np.exp(block.offset) if rates and block.offset is not None else 1.0


def _residuals(fit: Fit, seed: Any) -> tuple[Array, Array, Array, str]:
    """Return each observation's fitted value, most nearly normal residual and weight, and a label.

    A row is repeated as often as its frequency. A sampled row stays one, with its weight.
    """
    goodness, family, phi = fit.goodness, fit.family, simulation.dispersion(fit)
    scale, rates = residual_dispersion(fit), _has_rates(fit)

    def place(block: Block) -> Array:
        mu = goodness.mean(block) / _exposures(block, rates)
        return np.array(
            [block.frequencies, mu[0] if len(mu) == 1 else np.arange(1, len(mu) + 1) @ mu]
        )

    def deviance(b: Block) -> Array:
        return family.residuals("deviance", b.y, goodness.eta(b)) * np.sqrt(b.precisions / scale)

    f, x = gather(fit, place)
    rows = np.arange(len(f)) if fit.is_sampled else _observations(f)
    weight = f if fit.is_sampled else np.ones(len(rows))
    try:
        if not simulation.has_distribution(fit):
            raise NotApplicableError("The fit has no distribution.")
        ends = gather(
            fit, lambda b: simulation.bounds(family, b.y, goodness.eta(b), b.precisions, phi)
        )
    except NotApplicableError:  # a quasi-likelihood, or counts that are not whole
        return x[rows], gather(fit, deviance)[rows], weight, "Scaled deviance residual"
    position = np.random.default_rng(seed).random(len(rows))
    r = simulation.normal_scores(ends[:, rows], position)
    return x[rows], r, weight, "Quantile residual"


def _against_fit(
    fit: FittedModel, ax: Axes, x: Array, y: Array, weight: Array, level: float
) -> None:
    classes = fit.family.classes
    log = x.min() > 0 and x.max() > 5 * np.median(x) and classes is None
    canvas.cloud(ax, x, y, log)
    ax.axhline(level, **GUIDE)
    means = canvas.binned(x, y, weight, np.ones(len(x)))
    ax.plot(*means, "o-", color="C1", markersize=3, linewidth=1.5)
    is_one_mean = classes is None or classes.binary
    ax.set_xlabel(f"Fitted {_mean_name(fit)}" if is_one_mean else "Expected class number")
    if log:
        canvas.log_axis(ax)


def _normal_quantiles(ax: Axes, r: Array, weight: Array) -> None:
    """Draw order statistics against the normal's, in a band that holds each 95% of the time.

    Unequal weights make the ranks those of a sample of Kish's effective size.
    """
    order, n = np.argsort(r), len(r)
    size = weight.sum() ** 2 / (weight @ weight)
    rank = (np.cumsum(weight[order]) - weight[order] / 2) * (size / weight.sum()) + 0.5
    # Ranks that are evenly spaced on the page include every one in the tails.
    k = np.unique((special.ndtr(np.linspace(-6, 6, 1500)) * n).astype(int).clip(max=n - 1))
    k = np.arange(n) if n <= 1000 else k
    z = special.ndtri((rank[k] - 0.375) / (size + 0.25))
    low, high = special.ndtri(special.betaincinv(rank[k], size + 1 - rank[k], [[0.025], [0.975]]))
    ax.fill_between(z, low, high, color="0.88", linewidth=0)
    ax.plot(z[[0, -1]], z[[0, -1]], **GUIDE)
    ax.scatter(z, r[order[k]], 20 if n < 100 else 9, "C0", linewidths=0, zorder=2)
    ax.set_xlabel("Normal quantile")


def _name_largest(fit: Fit, ax: Axes, x: Array, y: Array, size: Array) -> None:
    """Label the three rows of greatest size, except where one label would hide another."""
    size = np.where(np.isfinite(size) & np.isfinite(y), size, 0.0)
    rows = np.argpartition(-size, min(3, len(size) - 1))[:3]
    rows = rows[np.argsort(-size[rows])]
    placed: list[Array] = []
    ax.margins(0.08)
    ax.autoscale_view()
    for row, label in zip(rows, fit.sample.labels(rows), strict=True):
        at = (ax.transScale + ax.transLimits).transform((x[row], y[row]))
        if size[row] > 0 and all((np.abs(at - other) > [0.15, 0.05]).any() for other in placed):
            placed.append(at)
            side = "right" if at[0] > 0.7 else "left"
            offset = (-3 if side == "right" else 3, 3)
            text, point = literal(label, 20), (x[row], y[row])
            ax.annotate(text, point, offset, textcoords="offset points", ha=side, fontsize="small")


def leverage(deletions: Deletions, ax: "Axes | None") -> Axes:
    """Draw standardised residuals against leverage, with any contours of Cook's distance."""
    fit, classes = deletions.fit, deletions.fit.family.classes
    h, r, D = deletions.gather(deletions.leverage, deletions.standardised(), deletions.cooks)
    ax = canvas.panel(ax)
    canvas.cloud(ax, h, r)
    ax.update_datalim([(0, 0)])
    _name_largest(fit, ax, h, r, D)
    (_, right), (low, high) = ax.get_xlim(), ax.get_ylim()
    if classes is None or classes.binary:  # the residuals of several means have no sign
        ax.axhline(0, **GUIDE)
        at = np.linspace(0, min(right, 1), 200)[1:]
        # By a sandwich, Cook's distance is no function of these two.
        for level, style in () if fit.is_robust else ((0.5, ":"), (1.0, "--")):
            edge = np.sqrt(level * fit.rank * (1 - at) / at)
            if edge[-1] < max(high, -low):
                x, y = np.r_[at, np.nan, at], np.r_[edge, np.nan, -edge]
                ax.plot(x, y, style, color="C3", linewidth=0.9, label=f"Cook's distance {level:g}")
        if ax.get_legend_handles_labels()[0]:
            canvas.legend(ax, *ax.get_legend_handles_labels())
    ax.locator_params(axis="x", nbins=5)
    ax.set(
        xlim=(0, right), ylim=(low, high), xlabel="Leverage", ylabel="Standardised Pearson residual"
    )
    return ax


def by_row(fit: Fit, values: Array, label: str, ax: "Axes | None") -> Axes:
    """Draw one value for each fitted row, in order."""
    ax, x = canvas.panel(ax), np.arange(len(values), dtype=float)
    canvas.cloud(ax, x, values)
    _name_largest(fit, ax, x, values, np.abs(values))
    ax.set(xlabel="Fitted row", ylabel=literal(label))
    return ax


def _trusts_variance(fit: FittedModel) -> bool:
    """Say whether a row's variance is φV(μ)/w. A penalised fit has no sandwich to say otherwise."""
    is_baseless = fit.options.penalty is not None and (fit.is_sampled or fit.spec.uncounted)
    return not (fit.is_robust or is_baseless) and len(fit.spec.reported.equations) == 1


def _shares(
    fit: Fit, f: Forecasts, k: int, groups: int, z: float
) -> tuple[Array, Array, Array, Array]:
    """Return a class's predicted and observed shares by group, and Wilson's limits.

    Without the model's variance, each row is one draw, and a group has the size its own implies.
    """
    if not _trusts_variance(fit):
        predicted, p, V, n = _means(fit, k - f.binary, groups)
        mixed = (p * (1 - p) > 1e-12) & (V > 0)
        n[mixed] = (p * (1 - p))[mixed] / V[mixed]
    else:
        observed, expected = f.grouped(lambda pi: pi[k], groups)
        trials = observed.sum(axis=0)
        predicted, p, n = expected[k] / trials, observed[k] / trials, trials / fit.scale
    c = z * z / n
    half = np.sqrt(c * np.abs(p * (1 - p)) + c * c / 4)
    return predicted, p, (p + c / 2 - half) / (1 + c), (p + c / 2 + half) / (1 + c)


def _means(fit: Fit, k: int, groups: int) -> tuple[Array, ...]:
    """Return the predicted and observed means by group, and the variance of their difference.

    That is the model's variance, if it is trusted, or the rows' own. Last comes the number of
    equally weighted rows that a group is worth.
    """
    goodness, family, rates = fit.goodness, fit.family, _has_rates(fit)
    robust, sampled, phi = not _trusts_variance(fit), fit.is_sampled, fit.scale

    def table(block: Block) -> Array:
        eta, size = goodness.eta(block), _exposures(block, rates)
        mu, e = family.mean(eta)[k], np.atleast_2d(family.residuals("response", block.y, eta))[k]
        w = block.precisions * block.frequencies
        squared = w * block.precisions * sampling_weights(block, sampled)
        V = squared * e * e if robust else phi * w * family.row_variance(eta)
        return np.array([mu / size, w * size, w * size, w * mu, w * e, V, squared * size**2])

    source = goodness.rows.objective.source.map(table)
    w, expected, excess, V, squares = quantile_groups(source, groups, fit.n)
    return expected / w, (expected + excess) / w, V / w**2, w**2 / squares


def plot_calibration(
    fit: Fit, groups: int = 10, *, alpha: float = 0.05, ax: "Axes | None" = None
) -> Axes:
    """Draw observed against predicted means, with one curve for each class.

    Parameters
    ----------
    groups : int, default 10
        How many groups of equal weight to make, by predicted value.
    alpha : float, default 0.05
        One minus the coverage of the bars, which take the rows as independent. They are
        Wilson's intervals for shares, and otherwise come from the variance φV(μ)/w.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    check_groups(groups, 2)
    z, classes, what = critical(alpha, np.inf), fit.family.classes, _mean_name(fit)
    with numerics():
        if classes is None:
            x, y, V, _ = _means(fit, 0, groups)
            curves = [(x, y, y - z * np.sqrt(V), y + z * np.sqrt(V))]
        else:
            f = Forecasts.of(fit, "Calibration")
            curves = [_shares(fit, f, k, groups, z) for k in range(f.binary, len(f.labels))]
    colours = canvas.colours(len(curves), classes is not None and classes.ordered)
    ax, handles = canvas.panel(ax, (5.4, 4.4)), []
    for (x, y, low, high), colour in zip(curves, colours, strict=True):
        ax.vlines(x, low, high, color=colour, linewidth=1, alpha=0.8 if len(curves) == 1 else 0.35)
        handles += ax.plot(x, y, "o-", color=colour, markersize=4, linewidth=0.8)
    ends = [min(curve[0].min() for curve in curves), max(curve[0].max() for curve in curves)]
    ax.plot(ends, ends, **GUIDE)
    if len(curves) > 1:
        canvas.legend(ax, handles, f.labels, fit.spec.response)
    ax.set(xlabel=f"Predicted {what}", ylabel=f"Observed {'share' if classes else what}")
    return ax


def plot_diagnostics(fit: Fit, seed: Any = 0) -> Figure:
    """Draw residuals against the fit, their normal quantiles, their spread, and influence.

    The residuals are `resid_quantile` or, without a distribution, scaled deviance residuals.
    For probabilities, calibration takes the place of spread. A penalised fit, or one of several
    equations, has no panel of influence.

    Parameters
    ----------
    seed : int or Generator, default 0
        For the randomisation of discrete responses.

    Returns
    -------
    Figure
    """
    canvas.pyplot()
    require_residuals(fit, "A diagnostic plot")
    x, r, weight, name = _residuals(fit, seed)
    has_influence = fit.options.penalty is None and len(fit.spec.reported.equations) == 1
    panels = canvas.grid(4, 2, (4.8, 3.6)) if has_influence else canvas.grid(3, 3, (4.0, 3.4))
    first, second, third = panels[:3]
    _against_fit(fit, first, x, r, weight, 0.0)
    first.set(title="Residuals against the fit", ylabel=name)
    _normal_quantiles(second, r, weight)
    second.set(title="Normal quantiles", ylabel=name)
    if fit.family.classes:
        plot_calibration(fit, ax=third).set_title("Calibration")
    else:
        level = 2**0.25 * special.gamma(0.75) / np.pi**0.5
        _against_fit(fit, third, x, np.sqrt(np.abs(r)), weight, level)
        third.set(title="Spread against the fit", ylabel=f"√|{name}|")
    for fourth in panels[3:]:
        try:
            leverage(Deletions(fit), fourth).set_title("Influence")
        except NotApplicableError:
            fourth.text(0.5, 0.5, "No leverages: the maximum\nis on a boundary.", ha="center")
            fourth.set_axis_off()
    return canvas.figure_of(first)
