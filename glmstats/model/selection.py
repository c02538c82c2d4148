"""Decide which rows count: those that are chosen, complete and of positive weight."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.columns import REAL, Column
from glmstats.data.frame import SPARSE, Frame, gaps_in, require_finite, snapshot
from glmstats.data.table import DataTable, uncovered
from glmstats.errors import DataError, InputError, choose, count
from glmstats.formula.new_rows import require_non_negative
from glmstats.formula.response import Response
from glmstats.model.recipes import Recipe
from glmstats.model.sample import Idle

R = TypeVar("R", bound=Recipe, covariant=True)
ROLES = ("offset", "exposure", "var_weights", "freq_weights", "sample_weights")


class RowCounts(NamedTuple):
    """What became of a table's rows. The counts of partitions add up, field by field.

    Attributes
    ----------
    size, fitted, missing, weightless : int
        How many rows there are, and how many are fitted, incomplete or of weight zero.
    gaps : Counter
        How many of the chosen rows each column lacks.
    n, sampled : float
        The number of observations, counting frequencies, and the total of any sampling weights.
    """

    size: int
    gaps: Counter[str]
    fitted: int = 0
    missing: int = 0
    weightless: int = 0
    n: float = 0.0
    sampled: float = 0.0

    def require_rows(self) -> None:
        """Refuse a model that has no rows left, and say why."""
        if self.fitted:
            return
        if not self.size:
            raise DataError("The data is empty: it has no rows.")
        if self.weightless:
            reason = "every complete row has weight or exposure zero"
        elif self.gaps:
            name, most = self.gaps.most_common(1)[0]
            reason = f"each has a missing value. {name!r} lacks the most, {most:,} of {self.size:,}"
        else:
            reason = "the subset is empty"
        raise DataError(f"There are no rows to fit: {reason}.")


@dataclass(frozen=True)
class SelectedRows:
    """The rows that count, copied.

    Attributes
    ----------
    index : Index
        The labels of the rows that are chosen and complete, which include the ``idle`` ones.
    positions : ndarray or None
        Where the rows are in the table, if they are not all of it.
    """

    frame: Frame
    response: Response
    index: pd.Index
    positions: Array | None
    idle: Idle | None
    counts: RowCounts

    def with_response(self, response: Response) -> "SelectedRows":
        """Replace the response. If it has changed, that of the idle rows is no longer known."""
        idle = self.idle
        if idle is not None and not response.equals(self.response):
            idle = replace(idle, response=None)
        return replace(self, response=response, idle=idle)


@dataclass(frozen=True)
class Request(Generic[R]):
    """A model as the user asked for it.

    Attributes
    ----------
    roles : dict
        The offset, exposure and weights that were given, each as a column's name or as values.
    subset, missing
        As for `glm`.
    """

    recipe: R
    roles: Mapping[str, Any]
    subset: Any
    missing: str

    def __post_init__(self) -> None:
        choose("missing", self.missing, ("drop", "raise", "none"))
        if "freq_weights" in self.roles and "sample_weights" in self.roles:
            raise InputError(
                "A row with sample_weights is one sampled unit, so it can have no freq_weights. "
                "Repeat the rows instead."
            )

    def name_of(self, role: str) -> str:
        """Return what messages call the column that has a role."""
        if role in self.recipe.endog:
            return self.recipe.name
        return given if isinstance(given := self.roles[role], str) else role

    def select(self, table: DataTable, columns: Mapping[str, Column]) -> SelectedRows:
        """Copy the rows that count. Every column loses the same rows, by position."""
        frame, keep, gaps, missing = self._complete(table, columns)
        at = None if keep is None else np.flatnonzero(keep)
        index = table.index if at is None else table.index[at]
        response, idle = self.recipe.response(frame), None
        if (mask := self._weightless(frame, response)) is not None:
            resting, active = frame.take(np.flatnonzero(mask)), np.flatnonzero(~mask)
            idle = Idle(mask, resting, response.take(mask))
            response = response.take(active)  # before the squeeze, which may overwrite its values
            frame, at = frame.squeeze(~mask), active if at is None else at[active]
        if (offset := frame.role("offset")) is not None:
            require_finite(offset, self.name_of("offset"))
        weightless = len(index) - frame.size
        counts = RowCounts(len(table), gaps, frame.size, missing, weightless, *_weights(frame))
        rows = SelectedRows(frame, response, index, at, idle, counts)
        if weightless and frame.size:  # a transform of the response must not learn from idle rows
            return rows.with_response(self.recipe.response(frame))
        return rows

    def _complete(
        self, table: DataTable, columns: Mapping[str, Column]
    ) -> tuple[Frame, Array | None, Counter[str], int]:
        """Copy the chosen rows that are complete. Also mark them, and count the gaps and others."""
        roles, unlabelled = self._read_roles(table)
        frame, own = snapshot(columns, roles, len(table), self.recipe.stack)
        keep, missing = None if self.subset is None else table.subset(self.subset), 0
        if gaps := self._gaps(frame, own, keep):
            self._require_droppable(gaps, table.index)
            complete = ~np.logical_or.reduce([gap for _, gap in gaps])
            keep, missing = complete if keep is None else keep & complete, int((~complete).sum())
        for role, lacking in unlabelled.items():
            if (lacking := lacking if keep is None else lacking & keep).any():
                raise uncovered(role, table.index[lacking])
        by_column = Counter({name: int(gap.sum()) for name, gap in gaps})
        return frame if keep is None else frame.squeeze(keep), keep, by_column, missing

    def _read_roles(self, table: DataTable) -> tuple[dict[str, Column], dict[str, Array]]:
        """Also mark the rows that a Series does not label, which matter only if they count."""
        columns, unlabelled = dict(self.recipe.endog), {}
        for role, given in self.roles.items():
            values = table.aligned(given, role, slice(0)).numbers(self.name_of(role))
            if (lacking := table.lacks(given, role)) is not None:
                unlabelled[role], values = lacking, np.where(lacking, 1.0, values)
            columns[role] = REAL.holding(values)
        return columns, unlabelled

    def _gaps(
        self, frame: Frame, gaps: Mapping[str, Array], chosen: Array | None
    ) -> list[tuple[str, Array]]:
        """List the columns that have gaps in the chosen rows by name, with the response first."""
        named = [("exog" if name == SPARSE else name, gap) for name, gap in gaps.items()]
        named += [(self.name_of(role), gap) for role, gap in gaps_in(frame.in_roles).items()]
        if chosen is not None:
            named = [(name, gap & chosen) for name, gap in named if (gap & chosen).any()]
        return sorted(named, key=lambda item: item[0] != self.recipe.name)

    def _require_droppable(self, gaps: list[tuple[str, Array]], index: pd.Index) -> None:
        if self.missing != "drop":
            name, gap = gaps[0]
            raise DataError(
                f"{name!r} is missing (NaN) in {count(gap.sum(), 'row')}, first at row "
                f"{index[gap][:1].tolist()[0]!r}. Pass missing='drop' to leave such rows out."
            )
        self.recipe.refuse_gaps({name for name, _ in gaps})

    def _weightless(self, frame: Frame, response: Response) -> Array | None:
        """Check the weights and the exposure, and mark the rows that carry no information."""
        idle = response.no_trials()
        for role in ("var_weights", "freq_weights", "sample_weights", "exposure"):
            if (values := frame.role(role)) is None:
                continue
            what = role if (name := self.name_of(role)) == role else f"{role} ({name!r})"
            require_non_negative(values, what)
            if role == "freq_weights":
                _require_whole(values, what)
            if role == "exposure" and not values.all():
                _require_no_events(response, (values == 0) & ~idle, what)
            idle = idle | (values == 0)
        return idle if idle.any() else None


def _weights(frame: Frame) -> tuple[float, float]:
    """Return the number of observations, and the total of any sampling weights."""
    f, w = frame.role("freq_weights"), frame.role("sample_weights")
    return float(frame.size if f is None else f.sum()), 0.0 if w is None else float(w.sum())


def _require_whole(frequencies: Array, what: str) -> None:
    if (parts := frequencies % 1).any():
        raise DataError(
            f"{what} must be whole numbers of rows, but holds {frequencies[parts.argmax()]:.12g}. "
            "For sampling or inverse-probability weights use sample_weights=, and for precisions "
            "var_weights=."
        )


def _require_no_events(response: Response, unexposed: Array, what: str) -> None:
    if (events := unexposed & (response.parts[0].numbers(response.name) != 0)).any():
        raise DataError(
            f"{what} is zero in {count(events.sum(), 'row')} where {response.name!r} is not, but "
            "events need some exposure. Correct or drop those rows."
        )
