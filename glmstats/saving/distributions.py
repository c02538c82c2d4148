"""Save and restore a family and its link, by name and settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from glmstats import families, links
from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily
from glmstats.formula.response import Response
from glmstats.links.link import Value
from glmstats.saving import schema
from glmstats.saving.values import NotHandedError, handed, pack

_OURS = {
    name: cls
    for module in (families, links)
    for name in module.__all__
    if isinstance(cls := getattr(module, name), type) and issubclass(cls, Value)
}


def _write_setting(name: str, value: Any, context: dict[str, Any]) -> dict[str, Any]:
    if isinstance(value, Value):
        return _write(value, context)
    try:
        return {"value": pack(value)}
    except InputError:
        own = getattr(value, "__name__", "")
        context[key := own if own.isidentifier() else name] = value
        return {"handed": key}


def _write(value: Value, context: dict[str, Any]) -> dict[str, Any]:
    cls = type(value)
    is_ours = cls.__module__.startswith("glmstats.")
    name = next(c.__name__ for c in cls.__mro__ if c in _OURS.values() or not is_ours)
    if not is_ours:
        context[name] = value
    settings = {key: _write_setting(key, item, context) for key, item in value.settings().items()}
    return {"class": name, "builtin": is_ours, "settings": settings}


def _read(data: schema.Setting, context: Mapping[str, Any]) -> Any:
    if data.kind is None:
        return data.value if data.handed is None else handed(context, data.handed, "function")
    name = data.kind
    schema.require(name in _OURS or not data.builtin, f"there is no family or link {name!r}")
    cls = _OURS[name] if data.builtin else handed(context, name, "link or family")
    if isinstance(cls, Value):
        return cls
    if not (isinstance(cls, type) and issubclass(cls, Value)):
        raise NotHandedError(f"context[{name!r}] must be a link or a family, or its class.")
    settings = {key: _read(item, context) for key, item in data.settings.items()}
    try:
        return cls(**(schema.settings(settings) if data.builtin else settings))
    except TypeError:
        if data.builtin:
            raise
        raise NotHandedError(
            f"Pass an instance of {name!r}: its class takes other arguments."
        ) from None


def _fingerprint(family: BaseFamily) -> Array:
    """Return some means and variances, by which to know that a handed link is the right one."""
    with np.errstate(all="ignore"):
        mu = family.mean(np.array([[-0.7, 0.2, 0.6]]) + np.arange(family.K)[:, None])[0]
        return np.append(mu, family.variance(mu) if isinstance(family, families.Family) else [])


def write(model: BaseFamily, fitted: BaseFamily, context: dict[str, Any]) -> dict[str, Any]:
    """Return JSON for the model's family, and for the same with its shape fixed."""
    return {
        "model": _write(model, context),
        "labels": pack(model.labels),
        "shape": pack(
            [value for value, _ in fitted.shape_estimates(np.nan).values()][: model.n_shape]
        ),
        "fingerprint": pack(_fingerprint(fitted)),
    }


def read(data: schema.Family, context: Mapping[str, Any]) -> tuple[BaseFamily, BaseFamily]:
    """Rebuild the model's family, and the same with its shape fixed."""
    model = _read(data.model, context)
    schema.require(isinstance(model, BaseFamily), "its family is not a family")
    if labels := data.labels:
        model = model.learn(
            Response("y", (Column(np.arange(len(labels)), "category", labels, True),))
        )
    schema.require(model.K > 0 and len(data.shape) == model.n_shape, "its family is incomplete")
    fitted = model.with_shape(np.array(data.shape)) if data.shape else model
    found = _fingerprint(fitted)
    schema.require(found.shape == data.fingerprint.shape, "its fingerprint is of another family")
    if not np.allclose(found, data.fingerprint, 1e-9, 0, equal_nan=True):
        raise NotHandedError(
            f"The {fitted.name} family with the {fitted.link.name} link, as handed to load, gives "
            "other means or variances than when the model was saved."
        )
    return model, fitted
