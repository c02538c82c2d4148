"""Decide which rows count: those that are chosen, complete and of positive weight."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.data.frame import Frame, require_finite, snapshot
from glmstats.data.table import Table, uncovered
from glmstats.errors import DataError, InputError, choose, count
from glmstats.formula.new_rows import require_non_negative, total_offset
from glmstats.formula.response import Response
from glmstats.model.recipes import Recipe
from glmstats.model.sample import Idle

ROLES = ("offset", "exposure", "var_weights", "freq_weights", "sample_weights")
_MOST_REPEATS = 2 * 10**7


@dataclass(frozen=True)
class Rows:
    """The rows that count, copied.

    Attributes
    ----------
    complete : ndarray or None
        The positions in the table of the rows that are chosen and complete, if not all are.
    gaps : dict
        How many of the chosen rows each column lacks.
    """

    frame: Frame
    response: Response
    complete: Array | None
    gaps: dict[str, int]
    missing: int
    idle: Idle | None

    def role(self, name: str) -> Array | None:
        """Return an offset, an exposure or a kind of weight, if the model has it."""
        return _role(self.frame, name)

    @property
    def n(self) -> float:
        """The number of observations, counting frequencies."""
        return float(self.frame.size if (f := self.role("freq_weights")) is None else f.sum())

    @property
    def sampled(self) -> float:
        """The total of the sampling weights, or 0."""
        return 0.0 if (w := self.role("sample_weights")) is None else float(w.sum())

    @property
    def offset(self) -> Array | None:
        return _offset(self.frame)

    @property
    def positions(self) -> Array | None:
        """Where the rows are in the table, if they are not all of it."""
        if self.idle is None:
            return self.complete
        active = np.flatnonzero(~self.idle.mask)
        return active if self.complete is None else self.complete[active]

    def with_response(self, response: Response) -> "Rows":
        """Replace the response. If it has changed, that of the idle rows is no longer known."""
        idle = self.idle
        if idle is not None and not response.equals(self.response):
            idle = replace(idle, response=None)
        return replace(self, response=response, idle=idle)

    def repeats(self) -> Array | None:
        """List the rows as their frequencies repeat them; huge ones are scaled down."""
        if (f := self.role("freq_weights")) is None:
            return None
        most = max(_MOST_REPEATS, 2 * len(f))
        return np.repeat(np.arange(len(f)), np.ceil(f * min(1, most / f.sum())).astype(int))


def _role(frame: Frame, name: str) -> Array | None:
    return frame[f"\0{name}"].values if f"\0{name}" in frame else None


def _offset(frame: Frame) -> Array | None:
    return total_offset(None, _role(frame, "offset"), _role(frame, "exposure"))


def _weightless(frame: Frame, response: Response, names: Mapping[str, str]) -> Array | None:
    """Check the weights and the exposure, and mark the rows that carry no information."""
    idle = response.no_trials()
    for role in ("var_weights", "freq_weights", "sample_weights", "exposure"):
        if (values := _role(frame, role)) is not None:
            name = names[f"\0{role}"]
            what = role if name == role else f"{role} ({name!r})"
            require_non_negative(values, what)
            if role == "freq_weights" and (parts := values % 1).any():
                raise DataError(
                    f"{what} must be whole numbers of rows, but holds "
                    f"{values[parts.argmax()]:.12g}. For sampling or inverse-probability weights "
                    "use sample_weights=, and for precisions var_weights=."
                )
            if role == "exposure" and not values.all():
                events = (values == 0) & ~idle & (response.parts[0].numbers(response.name) != 0)
                if events.any():
                    raise DataError(
                        f"{what} is zero in {count(events.sum(), 'row')} where {response.name!r} "
                        "is not, but events need some exposure. Correct or drop those rows."
                    )
            idle = idle | (values == 0)
    return idle if np.any(idle) else None


def select_rows(
    recipe: Recipe,
    table: Table,
    columns: dict[str, Column],
    roles: Mapping[str, Any],
    subset: Any,
    missing: str,
) -> Rows:
    """Copy the rows that count. Every column loses the same rows, by position."""
    choose("missing", missing, ("drop", "raise", "none"))
    if "freq_weights" in roles and "sample_weights" in roles:
        raise InputError(
            "A row with sample_weights is one sampled unit, so it can have no freq_weights. "
            "Repeat the rows instead."
        )
    names = {key: recipe.name if "endog" in key else "exog" for key in columns if key[:1] == "\0"}
    absent = {}  # the rows that a Series does not label, which are an error only if they count
    for role, given in roles.items():
        names[f"\0{role}"] = name = given if isinstance(given, str) else role
        values = table.aligned(given, role, slice(0)).numbers(name)
        if (lacking := table.lacks(given, role)) is not None:
            absent[role], values = lacking, np.where(lacking, 1.0, values)
        columns[f"\0{role}"] = Column(values, "real")
    frame, gaps = snapshot(columns, len(table), recipe.stack)
    keep = None if subset is None else table.subset(subset)
    if keep is not None:
        gaps = {name: gap & keep for name, gap in gaps.items() if (gap & keep).any()}
    counts = {names.get(name, name): int(gap.sum()) for name, gap in gaps.items()}
    dropped = 0
    if gaps:
        if missing != "drop":
            name, gap = next(iter(counts)), next(iter(gaps.values()))
            raise DataError(
                f"{name!r} is missing (NaN) in {count(counts[name], 'row')}, first at row "
                f"{table.index[gap][:1].tolist()[0]!r}. Pass missing='drop' to leave such rows out."
            )
        recipe.refuse_gaps(gaps)
        incomplete = np.logical_or.reduce(list(gaps.values()))
        keep, dropped = ~incomplete if keep is None else keep & ~incomplete, int(incomplete.sum())
    for role, lacking in absent.items():
        if (lacking := lacking if keep is None else lacking & keep).any():
            raise uncovered(role, table.index[lacking])
    frame = frame if keep is None else frame.squeeze(keep)
    response, idle = recipe.response(frame), None
    if (mask := _weightless(frame, response, names)) is not None:
        resting = frame.take(np.flatnonzero(mask))
        idle = Idle(mask, resting, _offset(resting), response.take(mask))
        response = response.take(~mask)  # before the squeeze, which may overwrite its values
        frame = frame.squeeze(~mask)
    if (offset := _role(frame, "offset")) is not None:
        require_finite(offset, names["\0offset"])
    complete = None if keep is None else np.flatnonzero(keep)
    rows = Rows(frame, response, complete, counts, dropped, idle)
    # A transform of the response must not learn from the idle rows.
    return rows if idle is None or not frame.size else rows.with_response(recipe.response(frame))


def no_rows(size: int, gaps: Mapping[str, int], weightless: bool) -> DataError:
    """Return the error for a model that has no rows left."""
    if not size:
        return DataError("The data is empty: it has no rows.")
    if weightless:
        return DataError(
            "There are no rows to fit: every complete row has weight or exposure zero."
        )
    if not gaps:
        return DataError("There are no rows to fit: the subset is empty.")
    worst = max(gaps, key=gaps.__getitem__)
    return DataError(
        f"There are no rows to fit: each has a missing value. {worst!r} lacks the most, "
        f"{gaps[worst]:,} of {size:,}."
    )
