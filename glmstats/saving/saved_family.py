"""A family and its link in a file, by name and settings."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from glmstats import families, links
from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.data.columns import Column
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily
from glmstats.formula.response import Response
from glmstats.links.link import Value
from glmstats.saving.schema import Record, Word, Words, is_label, require, require_labels
from glmstats.saving.values import NotHandedError, Section, handed, is_data

_OURS = {
    name: cls
    for module in (families, links)
    for name in module.__all__
    if isinstance(cls := getattr(module, name), type) and issubclass(cls, Value)
}


class _BuiltinArguments(Record):
    """What the built-in families and links take."""

    link: Any = None
    alpha: float | None = None
    power: float | None = None
    var_power: float | None = None
    variance: Any = None
    support: tuple[float, float] | None = None
    reference: Any = None
    levels: tuple[Any, ...] | None = None
    nonparallel: Words | bool = False

    def __post_init__(self) -> None:
        require_labels(self.levels)
        require_labels([self.reference])
        require(callable(self.link) or self.link is None, "a link is not one")
        require(callable(self.variance) or is_label(self.variance), "a variance is not one")


class Setting(Record, rename={"kind": "class"}):
    """A family or a link with its settings, a function that must be handed over, or a value."""

    kind: Word | None = None
    builtin: bool = False
    settings: dict[Word, "Setting"] = msgspec.field(default_factory=dict)
    handed: Word | None = None
    value: Any = None

    def restored(self, context: Mapping[str, Any]) -> Any:
        if (name := self.kind) is None:
            return self.value if self.handed is None else handed(context, self.handed, "function")
        require(name in _OURS or not self.builtin, f"there is no family or link {name!r}")
        cls = _OURS[name] if self.builtin else handed(context, name, "link or family")
        if isinstance(cls, Value):
            return cls
        if not (isinstance(cls, type) and issubclass(cls, Value)):
            raise NotHandedError(f"context[{name!r}] must be a link or a family, or its class.")
        settings = {key: item.restored(context) for key, item in self.settings.items()}
        if self.builtin:
            msgspec.convert(settings, _BuiltinArguments)
            return cls(**settings)
        try:
            return cls(**settings)
        except TypeError:
            advice = f"Pass an instance of {name!r}: its class takes other arguments."
            raise NotHandedError(advice) from None


class SavedFamily(Record):
    """The family, its estimated shapes and the response's labels."""

    model: Setting
    shape: list[float]
    fingerprint: np.ndarray
    labels: Annotated[tuple[Any, ...], Meta(min_length=2, max_length=limits.CLASSES)] | None = None

    def restored(self, context: Mapping[str, Any]) -> tuple[BaseFamily, BaseFamily]:
        """Return the model's family, and the same with its shapes fixed."""
        model = self.model.restored(context)
        require(isinstance(model, BaseFamily), "its family is not a family")
        require_labels(self.labels)
        if self.labels:
            classes = Column(np.arange(len(self.labels)), "category", self.labels, True)
            model = model.learn(Response("y", (classes,)))
        require(model.K > 0 and len(self.shape) == model.n_shape, "its family is incomplete")
        fitted = model.with_shape(np.array(self.shape)) if self.shape else model
        found = _fingerprint(fitted)
        require(found.shape == self.fingerprint.shape, "its fingerprint is of another family")
        if not np.allclose(found, self.fingerprint, 1e-9, 0, equal_nan=True):
            raise NotHandedError(
                f"The {fitted.name} family with the {fitted.link.name} link, as handed to load, "
                "gives other means or variances than when the model was saved."
            )
        return model, fitted


def _fingerprint(family: BaseFamily) -> Array:
    """Return some means, later parameters and variances, by which to know a handed family."""
    eta = np.array([[-0.7, 0.2, 0.6]]) + np.arange(family.K)[:, None]
    with np.errstate(all="ignore"):
        values = [family.mean(eta)[0], *(e.link.inverse(eta[0]) for e in family.equations[1:])]
        with suppress(InputError):  # classes have no single variance
            values.append(family.row_variance(eta))
    return np.hstack(values)


def _write_setting(name: str, value: Any, context: dict[str, Any]) -> Section:
    if isinstance(value, Value):
        cls = type(value)
        is_ours = cls.__module__.startswith("glmstats.")
        name = next(c.__name__ for c in cls.__mro__ if c in _OURS.values() or not is_ours)
        if not is_ours:
            context[name] = value
        settings = {key: _write_setting(key, own, context) for key, own in value.settings().items()}
        return Section({"class": name}, builtin=is_ours, settings=settings)
    if is_data(value):
        return Section(value=value)
    own = getattr(value, "__name__", "")
    context[key := own if own.isidentifier() else name] = value
    return Section(handed=key)


def write_family(model: BaseFamily, fitted: BaseFamily, context: dict[str, Any]) -> Section:
    """Return the model's family, given also the same with its shapes fixed."""
    shape = [value for value, _ in fitted.shape_estimates(np.nan).values()][: model.n_shape]
    setting = _write_setting("family", model, context)
    return SavedFamily.of(model, model=setting, shape=shape, fingerprint=_fingerprint(fitted))
