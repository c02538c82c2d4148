"""A fit as JSON: what summaries, Wald tests and predictions read, and nothing of the rows."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict

from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.errors import DataWarning, GLMWarning
from glmstats.families.base import BaseFamily
from glmstats.fitted.elastic_net import ElasticNet, PenalisedFit
from glmstats.fitted.fit import Fit
from glmstats.formula.encoders import Encoder
from glmstats.linalg import cones
from glmstats.model.hypotheses import Hypothesis
from glmstats.model.specification import Options, Specification
from glmstats.saving import distributions, predictors, privacy, schema
from glmstats.saving.values import pack, pack_fields, unpack
from glmstats.solver.separation import Cone
from glmstats.uncertainty.coefficients import Coefficients, Location

_MODEL = ("response", "formula", "beside", "plain", "uncounted")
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


def _write_penalty(fit: PenalisedFit) -> dict[str, Any]:
    notes = [[type(note).__name__, str(note)] for note in fit.notes]
    own = pack_fields(fit.penalty, "alpha", "L1_wt", "refit")
    return {**own, "edf": pack(fit.rank), "warnings": notes}


def _read_penalised(data: schema.Penalty, spec: Specification, options: Options) -> Fit:
    notes = tuple(_WARNINGS[kind](text) for kind, text in data.warnings)
    fit = PenalisedFit(spec, options, None, ElasticNet(data.alpha, data.L1_wt, data.refit), notes)
    vars(fit).update(rank=data.edf)
    return fit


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
    return Coefficients(location, root, data.withheld, data.df, data.unseen)


def write(fit: Fit, context: dict[str, Any]) -> dict[str, Any]:
    """Return JSON for a fit, and note in ``context`` what `load` must be handed."""
    privacy.refuse_revealing(fit)
    spec, cone = fit.spec, fit.location.cone
    cone = cone and Cone(cone.null, _essential(cone.facets), cone.inside)
    return {
        **pack_fields(spec, *_MODEL, "names"),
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
            if isinstance(fit, PenalisedFit)
            else {"covariance": _write_covariance(privacy.discreet(fit))}
        ),
    }


def _specification(data: schema.Model, model: BaseFamily, encoder: Encoder) -> Specification:
    schema.require(
        model.K * len(encoder.names) <= 2 * limits.COEFFICIENTS + model.K, "it is too wide"
    )
    schema.require(encoder.intercept or not model.needs_constant, "it has no cut points")
    spec = Specification(
        encoder,
        model,
        model.loadings(encoder.names, encoder.terms),
        notes=tuple(_read_note(note) for note in data.notes),
        constraints=data.constraints and Hypothesis(**asdict(data.constraints)),
        **{name: getattr(data, name) for name in _MODEL},
    )
    size = spec.loadings.entries.max(initial=-1) + 1
    matches = spec.names == data.names and size == len(data.estimates.point)
    schema.require(matches, "its coefficients do not match its terms")
    return spec


def read(document: Any, context: Mapping[str, Any]) -> Fit:
    """Check the whole of a model's JSON, and then rebuild the fit, without rows."""
    data = msgspec.convert(unpack(document), schema.Model)
    model, family = distributions.read(data.family, context)
    spec = _specification(data, model, predictors.read(data.predictors, context))
    cone = None if data.separation is None else Cone(**asdict(data.separation))
    location = Location(cone=cone, **asdict(data.estimates))
    options = Options().updated(asdict(data.options))
    if data.penalty is not None:
        fit = _read_penalised(data.penalty, spec, options)
    else:
        assert data.covariance is not None
        fit, coefficients = (
            Fit(spec, options, None),
            _read_covariance(data.covariance, location),
        )
        vars(fit).update(coefficients=coefficients, withheld=coefficients.withheld)
    statistics = asdict(data.statistics) | {"account": asdict(data.statistics.account)}
    statistics["caveats"] = list(statistics["caveats"])
    vars(fit).update(statistics, family=family, location=location)
    return fit
