"""Numbers, labels and matrices as strictly valid JSON, and back without loss.

JSON's own values stand for themselves. Anything else is an object with the one key of its kind.
"""

import datetime
import decimal
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.errors import InputError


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
        case Mapping():
            return {"dict": [[pack(key), pack(item)] for key, item in value.items()]}
        case np.ndarray() if value.dtype.kind in "biuf":
            # The order in memory decides the order of sums, and so their last digit.
            order: Any = "F" if value.flags.fnc else "C"
            flat = value.ravel(order).tolist()
            flat = flat if np.isfinite(value).all() else pack(flat)
            return {"array": [value.dtype.kind.replace("u", "i"), list(value.shape), order, flat]}
        case object(dtype=np.dtype(kind="M" | "m")):
            return {"times": [str(value.dtype), pack(np.asarray(value).astype(np.int64))]}
        case set() | frozenset():
            return {"set": pack(sorted(value, key=repr))}
        case np.ndarray() | pd.Index() | pd.Series():
            return pack(value.tolist())
        case pd.Interval():
            return {"interval": [pack(value.left), pack(value.right), value.closed]}
        case pd.Period():
            return {"period": [str(value), value.freqstr]}
        case datetime.datetime():
            return {"timestamp": [value.isoformat(), value.tzinfo and str(value.tzinfo)]}
        case datetime.date():
            return {"date": value.isoformat()}
        case datetime.timedelta():
            return {"timedelta": pd.Timedelta(value).isoformat()}
        case decimal.Decimal():
            return {"decimal": str(value)}
    if sparse.issparse(value):
        A = sparse.csr_array(value)
        return {"sparse": [list(A.shape), A.indptr.tolist(), A.indices.tolist(), pack(A.data)]}
    raise InputError(f"A value of type {type(value).__name__} cannot be saved: {value!r:.60}.")


def _array(kind: str, shape: list[int], order: Any, flat: list[Any]) -> Any:
    values = [unpack(v) for v in flat] if dict in set(map(type, flat)) else flat
    return np.array(values, {"b": bool, "i": int, "f": float}[kind]).reshape(shape, order=order)


def _sparse(shape: list[int], pointers: list[int], indices: list[int], data: Any) -> Any:
    A = sparse.csr_array((unpack(data), np.array(indices, dtype=int), pointers), tuple(shape))
    A.check_format()  # compiled code trusts the indices
    return A


def _timestamp(text: str, zone: str | None) -> Any:
    named = zone is not None and not zone.startswith(("UTC", "dateutil", "tz"))
    return pd.Timestamp(text).tz_convert(zone) if named else pd.Timestamp(text)


_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": lambda items: tuple(unpack(items)),
    "dict": lambda items: {unpack(key): unpack(item) for key, item in items},
    "array": lambda parts: _array(*parts),
    "times": lambda parts: unpack(parts[1]).astype(parts[0])[()],
    "set": lambda items: set(unpack(items)),
    "sparse": lambda parts: _sparse(*parts),
    "interval": lambda parts: pd.Interval(*unpack(parts)),
    "period": lambda parts: pd.Period(*parts),
    "timestamp": lambda parts: _timestamp(*parts),
    "date": datetime.date.fromisoformat,
    "timedelta": pd.Timedelta,
    "decimal": decimal.Decimal,
}


def unpack(data: Any) -> Any:
    """Return the value that `pack` wrote."""
    if isinstance(data, dict):
        ((kind, content),) = data.items()
        return _READERS[kind](content)
    return [unpack(item) for item in data] if isinstance(data, list) else data


def pack_fields(source: Any, *names: str) -> dict[str, Any]:
    """Return a JSON object of some attributes."""
    return {name: pack(getattr(source, name)) for name in names}


def unpack_fields(data: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """Return the attributes that `pack_fields` wrote."""
    return {name: unpack(data[name]) for name in names}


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
