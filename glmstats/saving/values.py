"""Numbers, labels and matrices as strictly valid JSON, and back without loss.

JSON's own values stand for themselves. Anything else is an object with the one key of its kind,
whose content is checked against a declared type before anything is built from it.
"""

import datetime
import decimal
import math
import zoneinfo
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pandas as pd
from msgspec import Meta
from scipy import sparse

from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.errors import InputError

DEPTH = 50  # lists and objects within one another
MOST = 2 * limits.COEFFICIENTS  # parameters, names or factors

_Short = Annotated[str, Meta(max_length=100)]
_Side = Annotated[int, Meta(ge=0, le=MOST)]
_Index = Annotated[int, Meta(ge=0, lt=2**31)]
_Shape = Annotated[list[_Index], Meta(max_length=2)]
_Unit = Annotated[str, Meta(pattern=r"^(datetime|timedelta)64\[[A-Za-z]{1,2}\]$")]
_Decimal = Annotated[
    str, Meta(pattern=r"^-?([0-9]{1,999}(\.[0-9]{1,999})?(E[-+]?[0-9]{1,4})?|Infinity|NaN)$")
]


class Section(dict[str, Any]):
    """A JSON object whose keys belong to the format, and so cannot be mistaken for a kind."""


def pack(value: Any) -> Any:
    """Return JSON for a value."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else {"float": str(value)}
        case list() | range():
            return [pack(item) for item in value]
        case tuple():
            return {"tuple": pack(list(value))}
        case Section():
            return {key: pack(item) for key, item in value.items() if item is not None}
        case Mapping():
            return {"dict": [[pack(key), pack(item)] for key, item in value.items()]}
        case set() | frozenset():
            return {"set": pack(sorted(value, key=repr))}
    return _pack_array(value) if hasattr(value, "dtype") else _pack_label(value)


def _pack_array(A: Any) -> Any:
    if sparse.issparse(A):
        A = sparse.csr_array(A)
        return {"sparse": [list(A.shape), A.indptr.tolist(), A.indices.tolist(), pack(A.data)]}
    if isinstance(A.dtype, np.dtype) and A.dtype.kind in "Mm":
        return {"times": [str(A.dtype), pack(np.asarray(A).astype(np.int64))]}
    if isinstance(A, np.ndarray) and A.dtype.kind in "biuf":
        # The order in memory decides the order of sums, and so their last digit.
        order: Any = "F" if A.flags.fnc else "C"
        flat = A.ravel(order).tolist()
        flat = flat if np.isfinite(A).all() else pack(flat)
        return {"array": [A.dtype.kind.replace("u", "i"), list(A.shape), order, flat]}
    return pack(A.tolist()) if isinstance(A, np.ndarray | pd.Index | pd.Series) else _pack_label(A)


def _pack_label(value: Any) -> Any:
    match value:
        case pd.Interval():
            return {"interval": [pack(value.left), pack(value.right), value.closed]}
        case pd.Period():
            return {"period": [str(value), value.freqstr]}
        case datetime.datetime():
            return {"timestamp": [value.isoformat(), _zone_name(value.tzinfo)]}
        case datetime.date() | datetime.time():
            return {"date" if isinstance(value, datetime.date) else "time": value.isoformat()}
        case datetime.timedelta():
            return {"timedelta": pd.Timedelta(value).isoformat()}
        case decimal.Decimal():
            return {"decimal": str(value)}
    raise InputError(f"A value of type {type(value).__name__} cannot be saved: {value!r:.60}.")


def _zone_name(zone: Any) -> str | None:
    """Return a zone's name in the IANA database, if it has one."""
    path = getattr(zone, "_filename", "").partition("zoneinfo/")[2]  # dateutil keeps no name
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or path or None


def _array(kind: str, shape: list[int], order: Any, flat: list[Any]) -> Array:
    if dict in set(map(type, flat)):
        flat = [_tagged(v, DEPTH - 2) if isinstance(v, dict) else v for v in flat]
    if math.prod(shape) != len(flat) or max(shape, default=0) > max(len(flat), MOST):
        raise ValueError(f"an array of shape {shape} has {len(flat)} values")
    own = {"b": bool, "i": int, "f": float}[kind]
    return np.array(msgspec.convert(flat, list[own]), own).reshape(shape, order=order)  # type: ignore[valid-type]


def _sparse(shape: tuple[int, int], pointers: list[int], indices: list[int], data: Any) -> Any:
    """Compiled code trusts the indices of a sparse matrix, and SciPy checks only their number."""
    A = sparse.csr_array((data.astype(float), np.array(indices, dtype=int), pointers), shape)
    if (np.diff(pointers) < 0).any() or max(indices, default=-1) >= shape[1]:
        raise ValueError("a sparse matrix has indices that do not fit its shape")
    return A


def _times(unit: str, counts: Any) -> Any:
    if counts.dtype.kind != "i":
        raise ValueError("dates are not whole numbers")
    return counts.astype(unit)[()]


def _timestamp(text: str, zone: str | None) -> Any:
    """Return an instant, in its named zone if there is one of that name, or else at its offset."""
    instant = pd.Timestamp(text)
    with suppress(KeyError, OSError, ValueError):
        return instant if zone is None else instant.tz_convert(zoneinfo.ZoneInfo(zone))
    return instant


def _spread(items: list[Any]) -> list[Any]:
    """Refuse values chosen to share a hash, which would make a set of them take quadratic time."""
    if len(items) > 1000 and not isinstance(items[0], list | dict):
        keys = [item for item in items if isinstance(item, int | tuple | decimal.Decimal)]
        keys.sort(key=hash)
        if sum(hash(a) == hash(b) and a != b for a, b in pairwise(keys)) > 1000:
            raise ValueError("a list holds too many values of one hash")
    return items


def _mapping(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    _spread([key for key, _ in pairs])
    return dict(pairs)


# Each kind's content, and what builds it. A tuple holds the builder's arguments.
_KINDS: dict[str, tuple[Any, Callable[..., Any]]] = {
    "float": (Literal["inf", "-inf", "nan"], float),
    "tuple": (list[Any], tuple),
    "dict": (list[tuple[Any, Any]], _mapping),
    "set": (list[Any], set),
    "array": (tuple[Literal["b", "i", "f"], _Shape, Literal["C", "F"], list[Any]], _array),
    "times": (tuple[_Unit, np.ndarray], _times),
    "sparse": (tuple[tuple[_Side, _Side], list[_Index], list[_Index], np.ndarray], _sparse),
    "interval": (tuple[Any, Any, Literal["left", "right", "both", "neither"]], pd.Interval),
    "period": (tuple[_Short, _Short], pd.Period),
    "timestamp": (tuple[_Short, Annotated[str, Meta(max_length=300)] | None], _timestamp),
    "date": (_Short, datetime.date.fromisoformat),
    "time": (_Short, datetime.time.fromisoformat),
    "timedelta": (_Short, pd.Timedelta),
    "decimal": (_Decimal, decimal.Decimal),
}


def _tagged(data: dict[str, Any], depth: int) -> Any:
    ((kind, content),) = data.items()
    declared, build = _KINDS[kind]
    # An array's values are many, and `_array` checks them at once.
    content = msgspec.convert(content if kind == "array" else unpack(content, depth + 1), declared)
    return build(*content) if isinstance(content, tuple) else build(content)


def unpack(data: Any, depth: int = 0) -> Any:
    """Return the value that `pack` wrote. A section becomes a dict."""
    if depth > DEPTH:
        raise ValueError(f"it nests over {DEPTH} levels, the limit")
    if isinstance(data, list):
        return _spread([v if type(v) in (int, float) else unpack(v, depth + 1) for v in data])
    if isinstance(data, str) and not data.isascii():
        data.encode()  # JSON can spell half of a character, which pandas cannot hold
    if not isinstance(data, dict):
        return data
    if len(data) == 1 and next(iter(data)) in _KINDS:
        return _tagged(data, depth)
    return {unpack(key): unpack(value, depth + 1) for key, value in data.items()}


def is_data(value: Any) -> bool:
    """Say whether a file can hold a value. Any other must be handed to `load`."""
    try:
        pack(value)
    except InputError:
        return False
    return True


class NotHandedError(InputError):
    """A saved model uses something of its author's, which must be handed to `load`."""


def handed(context: Mapping[str, Any], name: str, what: str) -> Any:
    """Return what the caller of `load` gave under a name."""
    if name not in context:
        raise NotHandedError(
            f"The model uses the {what} {name!r}, which is not part of glmstats, and a file holds "
            f"no code. If you trust the file, pass it: load(path, context={{{name!r}: ...}})."
        )
    return context[name]
