"""The types that a model file is made of.

Each section of a file is a `Record`, which says once what the section holds. It takes those fields
from a fitted model, msgspec checks them on reading, and it then restores its part of the model.
"""

import datetime
import decimal
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
from msgspec import Meta
from scipy import sparse

from glmstats.data import limits
from glmstats.saving.values import MOST, Section

LABEL = 10_000  # the characters in a name or a label
_LABELS = (
    *(str, int, float, decimal.Decimal, pd.Interval, pd.Period, type(None)),
    *(datetime.date, datetime.time, datetime.timedelta),
)

Word = Annotated[str, Meta(max_length=LABEL)]
Words = Annotated[tuple[Word, ...], Meta(max_length=MOST)]
SomeWords = Annotated[tuple[Word, ...], Meta(min_length=1, max_length=MOST)]
Text = Annotated[str, Meta(max_length=limits.CHARACTERS)]
Position = Annotated[int, Meta(ge=0, lt=MOST)]


class Record(msgspec.Struct, forbid_unknown_fields=True):
    """A JSON object with these keys and no others. One whose value is None is left out."""

    @classmethod
    def of(cls, source: Any, /, **given: Any) -> Section:
        """Return the section whose fields are the source's attributes, unless they are given."""
        names = cls.__struct_fields__
        return Section({n: given[n] if n in given else getattr(source, n) for n in names})


def require(condition: Any, problem: str) -> None:
    """Refuse a file."""
    if not condition:
        raise ValueError(problem)


def is_array(A: Any, *shape: int | None, finite: bool = True) -> bool:
    """Say whether A is a dense or sparse array of floats, with these sizes where they are given."""
    if not ((isinstance(A, np.ndarray) or sparse.issparse(A)) and A.dtype == float):
        return False
    fits = A.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, A.shape, strict=True))
    return fits and (not finite or bool(np.isfinite(A.data if sparse.issparse(A) else A).all()))


def is_label(label: Any) -> bool:
    """Say whether a value may be the label of a level."""
    if isinstance(label, tuple):
        return len(label) <= 100 and all(map(is_label, label)) and len(str(label)) <= LABEL
    return isinstance(label, _LABELS) and len(str(label)) <= LABEL


def require_labels(labels: Iterable[Any] | None) -> None:
    """Refuse levels that are not distinct labels."""
    labels = list(labels or ())
    require(all(map(is_label, labels)), "a level is not a label")
    require(len(set(labels)) == len(labels), "a level is listed twice")
