"""A fit as JSON: what summaries, Wald tests and predictions read, and nothing of the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.errors import DataWarning, GLMWarning
from glmstats.fitting.separation import Cone
from glmstats.inference.coefficients import Coefficients, Location
from glmstats.inference.fit import Fit
from glmstats.inference.hypotheses import Hypothesis
from glmstats.inference.regularized import ElasticNet, PenalisedFit
from glmstats.inference.specification import Options, Specification
from glmstats.linalg import cones
from glmstats.saving import distributions, predictors
from glmstats.saving.values import pack, pack_fields, unpack, unpack_fields

_MODEL = ("response", "formula", "beside", "plain")
_OPTIONS = ("method", "firth", "scale", "use_t", "information", "cov_type")
_LOCATION = ("point", "aliased", "null")
_COVARIANCE = ("root", "withheld", "df")
_CONSTRAINTS = ("R", "q", "labels")
_PENALTY = ("alpha", "L1_wt", "refit")
_WARNINGS = {kind.__name__: kind for kind in GLMWarning.__subclasses__()}
_STATISTICS = (
    *("n", "deviance", "null_deviance", "pearson_chi2", "llf", "llnull", "scale", "shape"),
    *("covariance_label", "account"),
)


def _essential(facets: Array) -> Array:
    """Leave out the inequalities that follow from the others: each came from a fitted row."""
    keep = np.ones(len(facets), dtype=bool)
    for i, facet in enumerate(facets):
        keep[i] = False
        keep[i] = not keep.any() or cones.counterexample(facets[keep], facet)[0] is not None
    return facets[keep]


def _write_penalty(fit: PenalisedFit) -> dict[str, Any]:
    notes = [[type(note).__name__, str(note)] for note in fit.notes]
    return {**pack_fields(fit.penalty, *_PENALTY), "edf": pack(fit.rank), "warnings": notes}


def _read_penalised(data: Mapping[str, Any], spec: Specification, options: Options) -> Fit:
    notes = tuple(_WARNINGS[kind](text) for kind, text in data["warnings"])
    fit = PenalisedFit(spec, options, None, ElasticNet(**unpack_fields(data, *_PENALTY)), notes)
    vars(fit).update(rank=unpack(data["edf"]))
    return fit


def write(fit: Fit) -> dict[str, Any]:
    """Return JSON for a fit."""
    spec, cone = fit.spec, fit.location.cone
    cone = cone and Cone(cone.null, _essential(cone.facets), cone.inside)
    return {
        **pack_fields(spec, *_MODEL, "names"),
        "family": distributions.write(spec.family, fit.family),
        "options": pack_fields(fit.options, *_OPTIONS),
        "predictors": predictors.write(spec.encoder),
        "constraints": spec.constraints and pack_fields(spec.constraints, *_CONSTRAINTS),
        "notes": pack([str(note) for note in spec.notes]),
        "statistics": pack_fields(fit, *_STATISTICS),
        "estimates": pack_fields(fit.location, *_LOCATION),
        "separation": cone and pack_fields(cone, "null", "facets", "inside"),
        **(
            {"penalty": _write_penalty(fit)}
            if isinstance(fit, PenalisedFit)
            else {"covariance": pack_fields(fit.coefficients, *_COVARIANCE)}
        ),
    }


def read(data: Mapping[str, Any], context: Mapping[str, Any]) -> Fit:
    """Rebuild a fit, without rows."""
    model, family = distributions.read(data["family"], context)
    encoder, constraints = predictors.read(data["predictors"], context), data["constraints"]
    spec = Specification(
        encoder,
        model,
        model.loadings(encoder.names, encoder.terms),
        notes=tuple(DataWarning(note) for note in data["notes"]),
        constraints=constraints and Hypothesis(**unpack_fields(constraints, *_CONSTRAINTS)),
        **unpack_fields(data, *_MODEL),
    )
    cone = data["separation"] and Cone(
        **unpack_fields(data["separation"], "null", "facets", "inside")
    )
    location = Location(cone=cone, **unpack_fields(data["estimates"], *_LOCATION))
    options = Options().updated(unpack_fields(data["options"], *_OPTIONS))
    sizes = {len(location.point)}
    if "penalty" in data:
        fit = _read_penalised(data["penalty"], spec, options)
    else:
        fit = Fit(spec, options, None)
        coefficients = Coefficients(location, **unpack_fields(data["covariance"], *_COVARIANCE))
        vars(fit).update(coefficients=coefficients, withheld=coefficients.withheld)
        sizes.add(coefficients.root.shape[0])
    if spec.names != unpack(data["names"]) or sizes != {spec.loadings.entries.max(initial=-1) + 1}:
        raise ValueError("its coefficients do not match its terms")
    statistics = unpack_fields(data["statistics"], *_STATISTICS)
    vars(fit).update(statistics, family=family, location=location)
    return fit
