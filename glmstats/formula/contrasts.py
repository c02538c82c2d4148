"""How a factor's levels become columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import contrasts
from scipy import sparse

from glmstats.arrays import Matrix
from glmstats.data.labels import is_number, place_of, places
from glmstats.errors import FormulaError
from glmstats.formula.functions import PROVIDED, Custom


@dataclass(frozen=True, eq=False)
class Coding:
    """A sparse matrix of levels by columns, which are named ``factor[prefix + label]``."""

    matrix: Matrix
    labels: Sequence[str]
    prefix: str = ""

    def names(self, factor: str) -> list[str]:
        return [f"{factor}[{self.prefix}{label}]" for label in self.labels]

    @staticmethod
    def treatment(labels: Sequence[str], reduced: bool) -> "Coding":
        """Return a column for each level or, if ``reduced``, for each but the first."""
        k, skipped = len(labels), int(reduced)
        matrix = sparse.eye_array(k, k - skipped, k=-skipped, format="csr")
        return Coding(matrix, labels[skipped:], "T." * skipped)


@dataclass(frozen=True, eq=False)
class Contrasts:
    """A factor's coding where the model holds its margin, and otherwise.

    Attributes
    ----------
    reference : object, optional
        The level that the user chose to compare the others with.
    """

    full: Coding
    reduced: Coding
    reference: Any = None


def reference_of(given: Any) -> tuple[Any, ...]:
    """Return the level that treatment contrasts name, if they name one."""
    named = isinstance(given, contrasts.TreatmentContrasts) and given.base is not contrasts.UNSET
    return (given.base,) if named else ()


def _custom(given: Any, levels: Sequence[Any], name: str) -> Coding:
    """Read a matrix with a row for each level, or a dict of its columns."""
    names = None
    if isinstance(given, Custom | contrasts.CustomContrasts):
        given, names = given.contrasts, getattr(given, "contrast_names", given.names)
    by_column = isinstance(given, dict)
    if by_column:
        given, names = list(given.values()), names or list(given)
    labelled = isinstance(given, pd.DataFrame) and not isinstance(given.index, pd.RangeIndex)
    if labelled and -1 not in (rows := places(levels, given.index.tolist())):
        given = given.iloc[rows]
    try:
        M = np.array(given, dtype=float).T if by_column else np.array(given, dtype=float)
    except (TypeError, ValueError):
        M = np.empty(0)
    if M.ndim != 2 or not M.size or not np.isfinite(M).all():
        raise FormulaError(
            f"The second argument of {name!r} must be contrasts: Treatment('b'), Sum, Helmert, "
            "Diff, Poly or a matrix of numbers. To put the levels in order, write levels=[...]."
        )
    if len(M) != len(levels):
        raise FormulaError(f"The contrasts of {name!r} need {len(levels)} rows, not {len(M)}.")
    if names is not None and len(names) != M.shape[1]:
        raise FormulaError(f"The contrasts of {name!r} need {M.shape[1]} names, not {len(names)}.")
    return Coding(sparse.csr_array(M), [f"{n}" for n in names or range(1, M.shape[1] + 1)])


def contrasts_for(given: Any, levels: Sequence[Any], name: str) -> Contrasts:
    """Return the contrasts that the second argument of ``C`` stands for."""
    if isinstance(given, type) and issubclass(given, contrasts.Contrasts):
        given = None if given is contrasts.CustomContrasts else given()
    elif given is PROVIDED["Treatment"]:
        given = given()
    full = Coding.treatment([str(level) for level in levels], reduced=False)
    if not isinstance(given, contrasts.Contrasts) or isinstance(given, contrasts.CustomContrasts):
        return Contrasts(full, _custom(given, levels, name))
    reference, own = None, list(levels)
    for label in reference_of(given):
        reference = levels[place_of(label, levels, name)]
        given = type(given)(reference)
    if isinstance(given, contrasts.PolyContrasts) and given.scores is not None:
        if np.shape(given.scores) != (len(levels),) or not all(map(is_number, given.scores)):
            raise FormulaError(f"The contrasts of {name!r} need {len(levels)} scores.")
        given = contrasts.PolyContrasts(list(given.scores))
    matrix = sparse.csr_array(given.get_coding_matrix(own, True, sparse=True), dtype=float)
    labels = [f"{label}" for label in given.get_coding_column_names(own, True)]
    prefix = given.get_factor_format(own, True).format(name="", field="")[1:-1]
    return Contrasts(full, Coding(matrix, labels, prefix), reference)
