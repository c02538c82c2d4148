"""Make a function of a fitted model into a method or an attribute of its results."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, Protocol, TypeVar, cast

from glmstats.caching import cached_property
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.results.base_glm import BaseGLM

P = ParamSpec("P")
T = TypeVar("T")


class Results(Protocol):
    """What results of either kind hold."""

    model: BaseGLM
    _fit: FittedModel


def on_fit(f: Callable[Concatenate[FittedModel, P], T]) -> Callable[Concatenate[Results, P], T]:
    """Return a method with the function's name, arguments and docstring."""

    @wraps(f)
    def method(self: Results, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return f(self._fit, *args, **kwargs)

    return method


def on_rows(f: Callable[Concatenate[Fit, P], T]) -> Callable[Concatenate[Results, P], T]:
    """Return a method that needs the fitted rows, so that a saved model refuses it."""
    return on_fit(wraps(f)(lambda fit, /, *args, **kwargs: f(fit.with_rows(), *args, **kwargs)))


def read(f: Callable[[FittedModel], T], doc: str | None = None) -> T:
    """Return a read-only attribute. As with ``dataclasses.field``, its type is its value's."""
    return cast(T, property(lambda self: f(self._fit), doc=doc or f.__doc__))


def kept(f: Callable[[FittedModel], T], doc: str | None = None) -> T:
    """Return an attribute that is computed when it is first read."""
    attribute = cached_property(lambda self: f(self._fit))
    attribute.__doc__ = doc or f.__doc__
    return cast(T, attribute)
