"""A fit as JSON: what summaries, Wald tests and predictions read, and nothing of the rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict

from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.errors import DataWarning, GLMWarning
from glmstats.families.base import BaseFamily
from glmstats.fitted.fitted_model import FittedModel, Snapshot
from glmstats.formula.encoders import Encoder
from glmstats.linalg import cones
from glmstats.model.elastic_net import ElasticNet
from glmstats.model.hypotheses import Hypothesis
from glmstats.model.options import Options
from glmstats.model.parameters import Parameters
from glmstats.model.specification import Specification
from glmstats.saving import distributions, predictors, privacy, schema
from glmstats.saving.values import pack, pack_fields, unpack
from glmstats.solver.separation import Cone
from glmstats.uncertainty.coefficients import Coefficients, Location

_MODEL = ("response", "formula", "plain", "uncounted")
_OPTIONS = ("method", "firth", "scale", "use_t", "information", "cov_type")
_WARNINGS = {kind.__name__: kind for kind in GLMWarning.__subclasses__()}


def _write_note(note: Warning) -> str:
    return str(note) if isinstance(note, DataWarning) else f"{type(note).__name__}: {note}"


def _read_note(text: str) -> Warning:
    kind, _, rest = text.partition(": ")
    return _WARNINGS[kind](rest) if kind in _WARNINGS else DataWarning(text)


def _essential(facets: Array) -> Array:
    """Leave out the inequalities that follow from the others: each came from a fitted row."""
    keep = np.ones(len(facets), dtype=bool)
    for i, facet in enumerate(facets):
        keep[i] = False
        keep[i] = not keep.any() or cones.counterexample(facets[keep], facet)[0] is not None
    return facets[keep]


def _write_penalty(fit: FittedModel) -> dict[str, Any]:
    own = pack_fields(fit.options.penalty, "alpha", "L1_wt", "refit")
    return {**own, "edf": pack(fit.rank), "warnings": []}


def _write_covariance(own: Coefficients) -> dict[str, Any]:
    root, negative = own.root, 0
    if np.iscomplexobj(root):  # the imaginary columns are the last
        negative = root.shape[1] - int(np.append(root.imag.any(axis=0), True).argmax())
        root = root.real + root.imag
    return {
        "root": pack(root),
        "negative": negative,
        **pack_fields(own, "withheld", "df", "unseen"),
    }


def _read_covariance(data: schema.Covariance, location: Location) -> Coefficients:
    root, k = data.root, data.negative
    root = np.hstack([root[:, :-k], 1j * root[:, -k:]]) if k else root
    k = len(location.point)
    withheld, unseen = (
        d[:k] if d is not None and d[:k].any() else None for d in (data.withheld, data.unseen)
    )
    return Coefficients(location, root[:k], withheld, data.df, unseen)


def write(fit: FittedModel, context: dict[str, Any]) -> dict[str, Any]:
    """Return JSON for a fit, and note in ``context`` what `load` must be handed."""
    privacy.refuse_revealing(fit)
    spec, cone = fit.spec, fit.location.cone
    cone = cone and Cone(cone.null, _essential(cone.facets), cone.inside)
    return {
        **pack_fields(spec, *_MODEL, "names"),
        "beside": pack(dict(spec.roles)),
        "family": distributions.write(spec.family, fit.family, context),
        "options": pack_fields(fit.options, *_OPTIONS),
        "predictors": predictors.write(spec.encoder, context),
        "constraints": spec.constraints and pack_fields(spec.constraints, "R", "q", "labels"),
        "notes": pack([_write_note(note) for note in spec.notes]),
        "statistics": pack_fields(fit, *privacy.STATISTICS),
        "estimates": pack_fields(fit.location, "point", "aliased", "null"),
        "separation": cone and pack_fields(cone, "null", "facets", "inside"),
        **(
            {"penalty": _write_penalty(fit)}
            if fit.options.penalty is not None
            else {"covariance": _write_covariance(privacy.discreet(fit))}
        ),
    }


def _specification(data: schema.Model, model: BaseFamily, encoder: Encoder) -> Specification:
    schema.require(
        model.K * len(encoder.names) <= 2 * limits.COEFFICIENTS + model.K, "it is too wide"
    )
    schema.require(encoder.intercept or not model.equations[0].cuts, "it has no cut points")
    spec = Specification(
        encoder,
        model,
        Parameters.of(model.equations, encoder.sides, encoder.names),
        roles={str(role): name for role, name in data.beside.items()},
        notes=tuple(_read_note(note) for note in data.notes),
        constraints=data.constraints and Hypothesis(**asdict(data.constraints)),
        **{name: getattr(data, name) for name in _MODEL},
    )
    matches = spec.names == data.names and len(data.estimates.point) <= len(spec.parameters)
    schema.require(matches, "its coefficients do not match its terms")
    return spec


def read(document: Any, context: Mapping[str, Any]) -> FittedModel:
    """Check the whole of a model's JSON, and then rebuild the fit, without rows."""
    data = msgspec.convert(unpack(document), schema.Model)
    model, family = distributions.read(data.family, context)
    spec = _specification(data, model, predictors.read(data.predictors, context))
    k = len(spec.reported)
    cone = (
        None
        if data.separation is None
        else Cone(data.separation.null[:k], data.separation.facets, data.separation.inside)
    )
    null = None if data.estimates.null is None else data.estimates.null[:k]
    location = Location(data.estimates.point[:k], data.estimates.aliased, null, cone)
    options = Options().updated(asdict(data.options))
    rank: float = k - len(location.aliased) - (len(data.constraints.q) if data.constraints else 0)
    if (net := data.penalty) is not None:
        options = replace(options, penalty=ElasticNet(net.alpha, net.L1_wt, net.refit))
        rank, coefficients = net.edf, Coefficients.without_errors(location)
    else:
        assert data.covariance is not None
        coefficients = _read_covariance(data.covariance, location)
    statistics: dict[str, Any] = asdict(data.statistics) | {
        "account": asdict(data.statistics.account)
    }
    statistics["caveats"] = list(statistics["caveats"])
    is_bound = len(spec.parameters.shapes) > 0 and data.family.shape[0] == 0
    return Snapshot(
        spec,
        options,
        family,
        location,
        coefficients,
        rank=rank,
        is_shape_bound=is_bound,
        **statistics,
    )
