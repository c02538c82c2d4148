"""Send a function to where the rows are, without the rows that it happens to refer to."""

import io
import pickle
import uuid
from collections.abc import Callable
from typing import Any

import cloudpickle

from glmstats.caching import cached_property
from glmstats.data.sources import InMemory, is_dask
from glmstats.data.table import DataTable


class Stays:
    """The base of whatever holds rows or a task graph, and so is left out of a parcel."""


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Stays | InMemory | DataTable) or is_dask(value):
            return Stays, ()
        return super().reducer_override(value)


class Parcel:
    """A function that Dask neither searches nor hashes, and that is packed only if it travels.

    A closure over an objective refers to the objective's source, which a worker never needs.
    """

    def __init__(self, f: Callable[..., Any]) -> None:
        self.token = uuid.uuid4().hex
        vars(self)["function"] = f

    @staticmethod
    def sealed(f: Callable[..., Any]) -> "Parcel":
        """Pack ``f`` now: it will run later, when its variables may have other values."""
        parcel = Parcel(f)
        _ = parcel.packed
        del parcel.function
        return parcel

    @cached_property
    def packed(self) -> bytes:
        buffer = io.BytesIO()
        _Packer(buffer).dump(self.function)
        return buffer.getvalue()

    @cached_property
    def function(self) -> Any:
        return pickle.loads(self.packed)

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __getstate__(self) -> dict[str, Any]:
        return {"token": self.token, "packed": self.packed}

    def __dask_tokenize__(self) -> str:
        return self.token
