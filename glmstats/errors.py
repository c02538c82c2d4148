"""Errors and warnings."""

import difflib
import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import Any

_PACKAGE = os.path.dirname(__file__) + os.sep


class InputError(ValueError):
    """The model cannot be built, or the question answered, as it was put."""


class DataError(InputError):
    """A column holds values that the model cannot use."""


class FormulaError(InputError):
    """A formula or a hypothesis cannot be read, or does not mean what it seems to."""


class LimitError(InputError):
    """The model is beyond the stated limits on size."""


class NotApplicableError(InputError):
    """A diagnostic has no meaning for this model."""


class ConvergenceError(RuntimeError):
    """The fit did not reach a maximum.

    Attributes
    ----------
    params : Series or ndarray
        The last iterate. It is not an estimate.
    fit_history : dict
        The path that led there.
    """

    def __init__(self, message: str, params: Any = None, fit_history: Any = None) -> None:
        super().__init__(message)
        self.params = params
        self.fit_history = fit_history


class GLMWarning(UserWarning):
    """The base of every warning that glmstats gives."""


class AliasingWarning(GLMWarning):
    """Some columns are linear combinations of earlier ones, and were dropped."""


class SeparationWarning(GLMWarning):
    """The likelihood has no finite maximum, so some coefficients are infinite."""


class BoundaryWarning(GLMWarning):
    """The maximum lies on the edge of the parameter space."""


class DataWarning(GLMWarning):
    """The data can be fitted, but may not say what was meant."""


class InferenceWarning(GLMWarning):
    """Something that was asked for is not determined by the fit."""


def outside_frame() -> tuple[FrameType, int]:
    """Return the nearest stack frame outside the package, and its depth from the caller."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_PACKAGE)
        or frame.f_globals.get("__name__") in ("functools", "contextlib")
    ):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(warning: Warning) -> None:
    """Give a warning that points at the user's line."""
    warnings.warn(warning, stacklevel=outside_frame()[1])


def listing(items: Iterable[object], most: int = 8) -> str:
    """Name the first few items, and count the rest."""
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def count(n: float, noun: str) -> str:
    """Write a count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def nearest(name: object, known: Iterable[object]) -> str:
    """Suggest the known name that was probably meant, as a sentence."""
    folded = {str(k).strip().casefold(): str(k) for k in known}
    match = difflib.get_close_matches(str(name).strip().casefold(), folded, n=1)
    if match:
        return f"Did you mean {folded[match[0]]!r}?"
    return f"The choices are {listing(folded.values(), 12)}." if folded else ""


def choose(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not one of an option's choices."""
    choices = list(choices)
    if value not in choices:
        raise InputError(f"{option} must be one of {listing(choices, 20)}, not {value!r}.")
