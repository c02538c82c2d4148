"""The options that a model is fitted with."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from glmstats.arrays import Information
from glmstats.errors import InputError, choose, nearest
from glmstats.model.elastic_net import ElasticNet

COVARIANCES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
METHODS = ("irls", "newton", "gd", "bfgs", "lbfgs")
_SPELLINGS = {"method": METHODS, "cov_type": COVARIANCES, "scale": ("X2", "dev")}


@dataclass(frozen=True)
class Options:
    """The options of a fit; `GLM.fit` describes them."""

    start_params: Any = None
    maxiter: int | None = None
    tol: float = 1e-8
    method: str = "irls"
    firth: bool = False
    disp: bool = False
    scale: str | float | None = None
    use_t: bool | None = None
    information: Information | None = None
    cov_type: str | None = None
    cov_kwds: Mapping[str, Any] | None = None
    penalty: ElasticNet | None = None  # only `fit_regularized` sets this

    @property
    def groups(self) -> Any:
        """What the errors are clustered by, or None."""
        return (self.cov_kwds or {}).get("groups")

    def updated(self, changes: Mapping[str, Any], others: Sequence[str] = ()) -> "Options":
        """Return the options with some changed, and refuse any that are unknown or invalid.

        ``others`` are the caller's further keywords, for which a mistyped one may be meant.
        """
        if not changes:
            return self
        if self.cov_type == "cluster" and changes.get("cluster", "") is None:
            changes = {"cov_type": None, **changes}
        changes = _with_clusters(changes)
        if "cov_type" in changes:
            changes = {"cov_kwds": None, **changes}
        known = sorted(vars(self).keys() - {"penalty"})
        for name in changes:
            if name not in known:
                raise unknown_keyword(name, [*known, "cluster", *others])
        return replace(self, **{name: _checked(name, value) for name, value in changes.items()})

    def same_maximum(self, other: "Options") -> bool:
        """Say whether the two differ only in what follows the fit."""
        return self.start_params is other.start_params and all(
            getattr(self, name) == getattr(other, name)
            for name in ("maxiter", "tol", "method", "firth")
        )


def _checked(name: str, value: Any) -> Any:
    """Return an option's value in its normal form, or refuse it."""
    match name, value:
        case "firth", _:
            return bool(value)
        case _, None if name != "method":
            return None
        case ("method" | "cov_type", _) | ("scale", str()):
            return _spelt(name, value, _SPELLINGS[name])
        case "information", _:
            choose(name, value, (None, "expected", "observed"))
        case "cov_kwds", _:
            return _own_keywords(value)
        case "tol" | "scale", _ if not (isinstance(value, Real) and float(value) > 0):
            raise InputError(f"{name} must be a positive number, not {value!r}.")
        case "maxiter", _ if not (isinstance(value, int | np.integer) and value >= 0):
            raise InputError(f"maxiter must be a whole number, not {value!r}.")
    return value


def _with_clusters(changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Write out ``cluster=`` as the covariance that it is short for."""
    rest = {name: value for name, value in changes.items() if name != "cluster"}
    if changes.get("cluster") is None:
        return rest
    keywords = rest.get("cov_kwds") or {}
    if str(rest.get("cov_type") or "cluster").lower() != "cluster" or "groups" in keywords:
        raise InputError("cluster= sets the cov_type and its groups, so leave those out.")
    return rest | {"cov_type": "cluster", "cov_kwds": {**keywords, "groups": changes["cluster"]}}


def _own_keywords(keywords: Any) -> dict[str, Any]:
    """Copy labels, or several sets of them, so that the user's later edits do not reach them."""
    if not isinstance(keywords, Mapping):
        raise InputError("cov_kwds must be a dict, as in {'groups': 'firm'}.")

    def own(groups: Any) -> Any:
        few = isinstance(groups, list | tuple) and len(groups) <= 6
        return type(groups)(map(copy.copy, groups)) if few else copy.copy(groups)

    return {name: own(value) for name, value in keywords.items()}


def _spelt(option: str, value: object, choices: tuple[str, ...]) -> str:
    """Return the choice that ``value`` is, in any case of letters."""
    spelling = {choice.lower(): choice for choice in choices}.get(str(value).lower(), value)
    choose(option, spelling, choices)
    return str(spelling)


class KeywordError(InputError, TypeError):
    """A keyword argument is not known."""


def unknown_keyword(name: str, known: list[str]) -> KeywordError:
    """Return the error for a keyword that is not one of those known."""
    if name == "weights":
        return KeywordError(
            "There are three kinds of weights. var_weights are precisions, as R's weights are: a "
            "row is the mean of that many trials or observations. freq_weights say that a row "
            "stands for that many identical rows. sample_weights are a survey's, or inverse "
            "probabilities. Pass one of those instead of weights."
        )
    if name == "link":
        return KeywordError("The link belongs to the family, as in family=Binomial('probit').")
    model = ["family", "offset", "exposure", "var_weights", "freq_weights", "sample_weights"]
    model += ["subset", "missing"]
    if name in model:
        return KeywordError(f"{name} belongs to the model. Pass it to glm() or GLM(), not fit().")
    return KeywordError(f"There is no option {name!r}. {nearest(name, known + model)}")
