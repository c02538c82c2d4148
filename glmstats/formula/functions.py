"""The table of functions and methods whose meaning a formula knows.

These are all that a saved formula can call, apart from what is handed to `load`.
"""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from glmstats.data.columns import Column
from glmstats.data.labels import as_written, is_number, not_levels, places
from glmstats.data.reading import read
from glmstats.errors import DataWarning, warn
from glmstats.formula import transforms
from glmstats.formula.operands import (
    ALL,
    OPERATIONS,
    Misuse,
    Operation,
    alike,
    column,
    items,
    kind,
    numbers,
    one_of,
    operation,
    scalar,
    series,
    stored,
    switch,
    vector,
    whole,
)
from glmstats.formula.operators import AND, is_in

LIBRARY: dict[str, Any] = {}  # what each name in a file stands for
METHODS: dict[str, Operation] = {}  # of a column
ATTRIBUTES: dict[str, Operation] = {}
_STAND_INS: dict[int, Operation] = {}


def operation_for(function: Any) -> Operation | None:
    """Return the operation that does a function's work in a formula, if there is one."""
    return function if isinstance(function, Operation) else _STAND_INS.get(id(function))


def _stand_in(function: Any, own: Operation) -> None:
    LIBRARY[own.name] = function
    _STAND_INS.setdefault(id(function), own)


# Factors


@dataclass(frozen=True)
class Levels:
    """Values that are to be read as levels: what `C` returns."""

    values: Any
    contrasts: Any = None
    levels: Sequence[Any] | None = None
    labels: Sequence[Any] | None = None


@dataclass(frozen=True)
class Custom:
    """A matrix of contrasts, with a row for each level."""

    contrasts: Any
    names: Any = None


@operation("C", exact=True, reach="settled")
def C(data: Any, contrasts: Any = None, *, levels: Any = None, labels: Any = None) -> Levels:
    """Treat ``data`` as a factor, with the given contrasts, order of levels and their labels."""
    found = data if isinstance(data, Levels) else Levels(data)
    if found.labels is not None and levels is not None:
        raise Misuse("give the levels and their labels in one call")
    if levels is not None:
        found = replace(found, levels=items(levels, "levels"))
    if labels is not None:
        labels = items(labels, "labels")
        if found.levels is None or len(labels) != len(found.levels):
            raise Misuse("labels= needs levels=, with one level for each label")
        found = replace(found, labels=labels)
    return found if contrasts is None else replace(found, contrasts=contrasts)


@operation("factor", exact=True, reach="settled")
def factor(x: Any, levels: Any = None, labels: Any = None, *, contrasts: Any = None) -> Any:
    """Return `C` with R's arguments. A second one that is no list of levels is the contrasts."""
    listed = pd.api.types.is_list_like(levels) and not isinstance(levels, dict | pd.DataFrame)
    if contrasts is None and (not listed or any(isinstance(v, list | np.ndarray) for v in levels)):
        contrasts, levels = levels, None
    return C(x, contrasts, levels=levels, labels=labels)


@operation("relevel", exact=True, reach="settled")
def relevel(x: Any, ref: Any) -> Any:
    """Treat x as a factor whose reference level is ``ref``."""
    if is_number(ref):
        raise Misuse(
            f"in R, ref={ref} is a place among the levels. For the level {ref} itself, write "
            f"ref='{ref}' or C(x, Treatment({ref}))"
        )
    values = x.values if isinstance(x, Levels) and x.labels is None else x
    is_numeric = values.is_numeric if isinstance(values, Column) else kind(values) == "numbers"
    return C(x, TRANSFORMS["Treatment"](float(ref) if is_numeric else ref))


for _name in ("Treatment", "Poly", "Sum", "Helmert", "Diff"):
    _stand_in(TRANSFORMS[_name], Operation(_name, TRANSFORMS[_name], 0, reach="settled"))
for _name in ("treatment", "sum", "helmert", "diff", "poly", "SAS", "custom"):
    _own = getattr(TRANSFORMS["contr"], _name)
    _apply = Custom if _name == "custom" else _own
    _stand_in(_own, Operation(f"contr.{_name}", _apply, 0, reach="settled"))


# Functions of each row

_TESTS = {
    **{"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">"},
    **{"greater_equal": ">=", "bitwise_and": "&", "bitwise_or": "|", "invert": "~"},
}


def _elementwise(name: str, f: Any) -> Operation:
    if f.__name__ in _TESTS:
        return replace(OPERATIONS[_TESTS[f.__name__]], name=name)

    def unary(x: Any, /) -> Any:
        return f(numbers(x))

    def binary(x1: Any, x2: Any, /) -> Any:
        alike(x1 := numbers(x1), x2 := numbers(x2))
        return f(x1, np.asarray(x2, dtype=int) if f is np.ldexp else x2)

    return Operation(name, unary if f.nin == 1 else binary, ALL)


for _name, _f in vars(np).items():
    if isinstance(_f, np.ufunc) and _f.nout == 1 and _f.signature is None:
        _stand_in(_f, _elementwise(f"numpy.{_name}", _f))


def _extreme(f: Any, first: Any, second: Any, /, *others: Any) -> Any:
    values = [first, second, *others]
    values = values if all(kind(x) == "dates" for x in values) else list(map(numbers, values))
    alike(*values)
    return reduce(f, values)


@operation("log", columns=2)
def log(x: Any, base: Any = None) -> Any:
    """Return the logarithm, natural or to a base."""
    alike(x, base)
    return np.log(numbers(x)) if base is None else np.log(numbers(x)) / np.log(numbers(base))


@operation("ifelse", columns=3)
def ifelse(test: Any, yes: Any, no: Any) -> Any:
    """Return ``yes`` in the rows that pass the test, and ``no`` in the others."""
    alike(test, yes, no)
    test = stored(test)
    if kind(yes) == kind(no) == "numbers":
        return np.where(test, stored(yes), stored(no))
    if "a list" in (kind(yes), kind(no)) or np.ndim(test) != 1:
        raise Misuse("it chooses between columns or single values")
    a, b = (
        series(x).astype(object) if hasattr(x, "__array__") and x.ndim else x for x in (yes, no)
    )
    chosen = np.empty(len(test), dtype=object)
    for rows, values in ((test != 0, a), (test == 0, b)):
        chosen[rows] = values.to_numpy()[rows] if isinstance(values, pd.Series) else [values]
    if kind(yes) == kind(no) or {"text", "categories"}.isdisjoint((kind(yes), kind(no))):
        return pd.Series(chosen).infer_objects()
    return pd.Series(chosen).map(str, na_action="ignore")  # whichever of the two these rows hold


def _clip(x: Any, lower: Any = None, upper: Any = None) -> Any:
    for bound, extreme in ((lower, "pmax"), (upper, "pmin")):
        x = x if bound is None else OPERATIONS[extreme](x, bound)
    return x


def _numpy_clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return _clip(_clip(a, a_min, a_max), min, max)


def _round(x: Any, decimals: Any = None, *, digits: Any = None, ndigits: Any = None) -> Any:
    given = [d for d in (decimals, digits, ndigits) if d is not None]
    if len(given) > 1:
        raise Misuse("give the number of digits once")
    return np.round(numbers(x), whole(given[0], "the number of digits", -300, 300) if given else 0)


def _isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    listed = test_elements if pd.api.types.is_list_like(test_elements) else [test_elements]
    return is_in(element, listed) ^ switch(invert, "invert")


def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    return np.digitize(column(x), vector(bins, "bins"), switch(right, "right"))


def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    ends = [
        None if v is None else scalar(v, "left, right or period") for v in (left, right, period)
    ]
    return np.interp(column(x), vector(xp, "xp"), vector(fp, "fp"), *ends)


@operation("c", columns=0)
def combine(*values: Any) -> Any:
    """Return R's vector of some values."""
    flat = [v for x in values for v in (items(x, "c()") if pd.api.types.is_list_like(x) else [x])]
    return np.array(flat) if all(kind(v) == "numbers" for v in flat) else flat


@operation("as.numeric")
def as_numeric(x: Any) -> Any:
    """Return numbers, or text that holds numbers, as floats."""
    if isinstance(x, Levels) or kind(x) == "categories":
        raise Misuse(
            "a factor's number could be its place or its label. For a categorical column g, write "
            "I(g.cat.codes + 1) for the place, as in R, or g.astype(float) for the label"
        )
    if kind(x) == "dates":
        raise Misuse("dates have no natural unit. Write (end - start).dt.days")
    return astype(x, float) if kind(x) == "text" else numbers(x)


_DTYPE = re.compile(
    r"(?i:u?int|float)\d{0,2}|[if][48]|bool(ean)?|str(ing)?|category|object|datetime64\[\w+\]"
)


def astype(x: Any, dtype: Any) -> Any:
    """Return a column as another type."""
    known = isinstance(dtype, type | pd.api.extensions.ExtensionDtype | np.dtype)
    if not (known or (isinstance(dtype, str) and _DTYPE.fullmatch(dtype))):
        raise Misuse("astype takes a type such as float, int, bool, str or 'category'")
    x = series(x)
    return (x.astype(float) if x.dtype == np.float32 and dtype is float else x).astype(dtype)


@operation("as.character", exact=True, native=("boolean", "integer"))
def as_character(x: Any) -> Any:
    """Return values as the labels that R would write: 12, not 12.0."""
    own = read(series(x), "as.character").labels()
    labels = [
        str(v).upper() if isinstance(v, bool) else f"{v:.15g}" if isinstance(v, float) else str(v)
        for v in own.levels
    ]
    return pd.Series(np.array([*labels, None], dtype=object)[own.values], dtype="category")


def _convert(to: type, x: Any, /) -> Any:
    if not isinstance(x, str | int | float):
        raise Misuse(f"{to.__name__}() takes one value. Write x.astype({to.__name__})")
    return to(x)


for _function, _own in [
    (np.where, Operation("numpy.where", lambda condition, x, y: ifelse(condition, x, y), 3)),
    (np.clip, Operation("numpy.clip", _numpy_clip, ALL)),
    (np.round, Operation("numpy.round", _round)),
    (np.isin, Operation("numpy.isin", _isin, exact=True)),
    (np.digitize, Operation("numpy.digitize", _digitize)),
    (np.interp, Operation("numpy.interp", _interp)),
    (pd.cut, transforms.pandas_cut),
    (pd.qcut, transforms.pandas_qcut),
    (round, Operation("round", _round)),
    *((to, Operation(to.__name__, partial(_convert, to))) for to in (int, float, str, bool)),
]:
    _stand_in(_function, _own)


# Methods and attributes of a column


def _between(x: Any, left: Any, right: Any, inclusive: Any = "both") -> Any:
    closed = one_of(inclusive, "inclusive", "both", "neither", "left", "right")
    above = OPERATIONS[">=" if closed in ("both", "left") else ">"](x, left)
    return AND(above, OPERATIONS["<=" if closed in ("both", "right") else "<"](x, right))


def _text(x: Any) -> Any:
    if kind(x) not in ("text", "categories"):
        raise Misuse(f".str needs text, not {kind(x)}")
    return series(x).str


def _strip(x: Any, to_strip: Any = None) -> Any:
    if not isinstance(to_strip, str | None):
        raise Misuse("strip takes text")
    return _text(x).strip(to_strip)


def _has_affix(test: str, x: Any, pat: Any, na: Any = False) -> Any:
    return getattr(_text(x), test)(pat, na=switch(na, "na"))


def _part_of_date(name: str, x: Any) -> Any:
    if kind(x) != "dates":
        raise Misuse(f".dt needs dates, not {kind(x)}. Convert them with pandas.to_datetime")
    return getattr(series(x).dt, name)


def _codes(x: Any, *, _state: dict[str, Any]) -> Any:
    """Return each row's place among the categories of the fitted rows."""
    if "levels" not in _state:
        if kind(x) != "categories":
            raise Misuse(f".cat needs a categorical, not {kind(x)}. Use .astype('category')")
        _state["levels"] = x.cat.categories.tolist()
    x, levels = series(x), _state["levels"]
    if levels is None:  # from a file that did not record them
        if not x.cat.ordered:
            warn(DataWarning(_UNRECORDED))
        return x.cat.codes
    own = read(x, "codes").labels()
    found = places(own.levels, levels)
    if strays := [label for label, place in zip(own.levels, found, strict=True) if place < 0]:
        raise not_levels(str(x.name), strays, levels)
    return np.array([*found, -1])[own.values]


_UNRECORDED = (
    "The file does not record the categories behind .cat.codes, so they are taken from the new "
    "rows, which must list the same ones as the fitted rows. Fit and save the model again."
)
for _own in [
    Operation(".abs", lambda x: np.abs(x if kind(x) == "dates" else numbers(x))),
    Operation(".astype", astype, native=("boolean", "integer")),
    Operation(".between", _between, 3, exact=True),
    Operation(".clip", _clip, 3),
    Operation(".isin", is_in, exact=True),
    Operation(".round", _round),
    Operation(".str.lower", lambda x: _text(x).lower()),
    Operation(".str.upper", lambda x: _text(x).upper()),
    Operation(".str.strip", _strip),
    Operation(".str.startswith", partial(_has_affix, "startswith")),
    Operation(".str.endswith", partial(_has_affix, "endswith")),
]:
    METHODS[_own.name[1:]] = _own
for _name in ("year", "quarter", "month", "day", "dayofweek", "dayofyear", "hour", "days"):
    ATTRIBUTES[f"dt.{_name}"] = Operation(f".dt.{_name}", partial(_part_of_date, _name))
ATTRIBUTES["cat.codes"] = Operation(".cat.codes", _codes, learns=True)


# Summaries of the fitted rows


def _summary(name: str, f: Callable[..., Any]) -> Operation:
    def summary(x: Any, /, *args: Any, _state: dict[str, Any], **options: Any) -> Any:
        if "value" not in _state:
            options.pop("na_rm", None)  # R's; the incomplete rows have gone already
            if args and name in ("max", "min", "sum", "mean"):
                raise Misuse(f"{name} takes one column. Row by row, write pmax, pmin or a + b")
            value = f(series(x), *args, **options)
            if isinstance(value, np.floating):
                value = as_written(float(value), value.itemsize)
            _state["value"] = (
                np.asarray(value) if np.ndim(value) else getattr(value, "item", lambda: value)()
            )
        return _state["value"]

    return Operation(name, summary, learns=True, reach="summary")


def _quantile(x: pd.Series, probs: Any = (0, 0.25, 0.5, 0.75, 1)) -> Any:
    return x.quantile(probs)


_SUMMARIES = ("mean", "median", "std", "var", "min", "max", "sum", "quantile")
for _name in (*_SUMMARIES, "count", "nunique"):
    METHODS[_name] = _summary(f".{_name}", getattr(pd.Series, _name))
for _name in (*_SUMMARIES, "percentile"):
    for _own_name in (_name, f"nan{_name}"):
        _stand_in(getattr(np, _own_name), _summary(f"numpy.{_own_name}", getattr(np, _own_name)))
for _function in (min, max, sum, len):
    _stand_in(_function, _summary(_function.__name__, _function))


# The names that need no import

_OURS = [
    *(C, factor, relevel, log, ifelse, combine, as_numeric),
    *(transforms.scale, transforms.center, transforms.standardize, transforms.poly),
    *(transforms.ns, transforms.bs, transforms.cut, *transforms.CENTRED.values()),
    Operation("pmin", partial(_extreme, np.minimum), ALL),
    Operation("pmax", partial(_extreme, np.maximum), ALL),
    Operation("exp10", lambda x: 10.0 ** np.asarray(numbers(x))),
    Operation("as.factor", lambda x: C(x), exact=True),
    Operation("as.integer", lambda x: np.trunc(as_numeric(x))),
    as_character,
    *(_summary(name, operator.methodcaller(name)) for name in ("mean", "median", "var")),
    _summary("sd", operator.methodcaller("std")),
    _summary("quantile", _quantile),
]
_NUMPY = "log2 log10 log1p exp exp2 expm1 sqrt abs sin cos tan floor sign trunc"
PROVIDED: dict[str, Any] = {
    **{own.name: own for own in _OURS},
    **{name: getattr(np, name) for name in _NUMPY.split()},
    **{name: TRANSFORMS[name] for name in ("Treatment", "Poly", "Sum", "Helmert", "Diff", "contr")},
    **{"np": np, "ceiling": np.ceil, "pi": np.pi, "Inf": np.inf},
    **{"TRUE": True, "FALSE": False, "T": True, "F": False},
}
LIBRARY |= {own.name: own for own in (*_OURS, *transforms.UNCENTRED.values())}
LIBRARY |= {f"numpy.{name}": getattr(np, name) for name in ("pi", "e", "inf", "nan")}

# What to write in place of functions that R's users reach for.
IN_PLACE_OF = {
    "s": "For a smooth curve, write ns(x, df=4).",
    "rcs": (
        "A restricted cubic spline with k knots is ns(x, df=k - 1). For the same knots, write "
        "ns(x, knots=[inner ones], lower_bound=first, upper_bound=last)."
    ),
    "lag": "Compute a lag in the data, where the order of the rows is yours to set.",
    "interaction": "For a level in each cell, write 0 + a:b. For the same model, write a * b.",
    "is.na": (
        "Incomplete rows are dropped before a formula sees them. Compute the column first, as "
        "data['x'].isna()."
    ),
    "seq": "For a run of numbers, write np.arange(start, stop, step) or np.linspace.",
    "ordered": "For R's contrasts of an ordered factor, write C(g, Poly).",
    "paste": "To join text, write C(a + '_' + b).",
    "cbind": "It stands only on the left side, for successes and failures.",
    "pd.cut": "Import pandas as pd, or write cut(x, c(0, 10, 20)).",
}
