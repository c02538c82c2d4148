"""A fitted model in a file: what summaries, Wald tests and predictions read, and no rows."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import asdict

from glmstats.errors import GLMWarning
from glmstats.families.base import BaseFamily
from glmstats.fitted.fitted_model import FittedModel
from glmstats.formula.structure import MEAN
from glmstats.model.elastic_net import ElasticNet
from glmstats.model.hypotheses import Hypothesis
from glmstats.model.options import Options
from glmstats.model.parameters import Parameters
from glmstats.model.specification import Specification
from glmstats.saving import privacy
from glmstats.saving.saved_family import SavedFamily, write_family
from glmstats.saving.saved_predictors import SavedEquation, SavedPredictors, write_predictors
from glmstats.saving.schema import LABEL, Position, Record, Text, Word, is_array, require
from glmstats.saving.values import MOST, Section, pack, unpack
from glmstats.solver.separation import Cone
from glmstats.uncertainty.coefficients import Coefficients, Location

Note = Annotated[str, Meta(max_length=20 * LABEL)]
Whole = Annotated[int, Meta(ge=0, le=2**62)]
Count = Whole | Annotated[float, Meta(ge=0, le=1e300)]
Role = Literal["offset", "exposure", "var_weights", "freq_weights", "sample_weights"]
Option = Literal["method", "firth", "scale", "use_t", "information", "cov_type"]
WARNINGS = {kind.__name__: kind for kind in GLMWarning.__subclasses__()}


class SavedAccount(Record):
    """How the rows were used."""

    rows: Whole
    missing: Count
    gaps: dict[Word, Count]
    weightless: Count
    iterations: Whole
    separated: Count
    on_boundary: Count
    ridge: bool


class SavedStatistics(Record):
    """What the summary prints. `FittedModel` describes each."""

    n: Annotated[int, Meta(gt=0, le=2**63 - 1)] | Annotated[float, Meta(gt=0, le=1e300)]
    rank: Annotated[int, Meta(ge=0, le=MOST)] | Annotated[float, Meta(ge=-1, le=MOST)]
    deviance: float
    null_deviance: float
    pearson_chi2: float
    llf: float
    llnull: float
    scale: float
    shape: dict[Word, tuple[float, float]]
    is_shape_bound: bool
    covariance_label: Note
    account: SavedAccount
    df_lost: Annotated[int, Meta(ge=-MOST, le=2**62)] = 0
    ignores_overdispersion: bool = False
    caveats: list[Note] = msgspec.field(default_factory=list)


class SavedCone(Record):
    """The directions in which the likelihood rises for ever."""

    null: Any
    facets: np.ndarray
    inside: np.ndarray

    def restored(self, p: int) -> Cone:
        s = self.inside.size
        require(s and is_array(self.inside, s), "the separation has no direction")
        require(p and is_array(self.null, p, s), "the separation does not fit its direction")
        require(is_array(self.facets, None, s), "the separation has no inequalities")
        require(s <= 2 * len(self.facets) + 500, "the separation has too few inequalities")
        require(abs(self.null).max() < 1e150, "a direction is too long to square")
        require(abs(self.facets).max() <= 1 + 1e-9, "an inequality is not of unit length")
        return Cone(**asdict(self))


class SavedLocation(Record):
    """A finite point, and what aliasing and separation leave undetermined."""

    point: np.ndarray
    aliased: np.ndarray
    null: Any = None
    cone: SavedCone | None = None

    def restored(self, p: int) -> Location:
        require(is_array(self.point, p), "the estimates are not finite numbers, one for each name")
        at = self.aliased
        is_listed = at.ndim == 1 and at.dtype.kind == "i" and np.isin(at, range(p)).all()
        require(is_listed and len(set(at)) == len(at), "the aliased columns are not the model's")
        require(self.null is None or is_array(self.null, p, None), "the aliasing does not fit")
        return Location(
            self.point, at, self.null, None if self.cone is None else self.cone.restored(p)
        )


class SavedCovariance(Record):
    """A root of the covariance, whose last ``negative`` columns subtract from it."""

    root: Any
    df: int | float
    negative: Position = 0
    withheld: np.ndarray | None = None
    unseen: np.ndarray | None = None

    def restored(self, location: Location, shapes: int) -> Coefficients:
        root, k, p = self.root, self.negative, len(location.point)
        require(is_array(root, p, None, finite=False), "the covariance does not fit the estimates")
        require(root.shape[1] <= max(p + shapes, 1), "the covariance has too many columns")
        require(k <= root.shape[1] * isinstance(root, np.ndarray), "it lacks its negative columns")
        require(not abs(self.df) > 1e300 or self.df == np.inf, "the df is not a number")
        for direction in (self.withheld, self.unseen):
            fits = direction is None or is_array(direction, p, finite=False)
            require(fits, "what is withheld does not fit the estimates")
        root = np.hstack([root[:, :-k], 1j * root[:, -k:]]) if k else root
        return Coefficients(location, root, self.withheld, self.df, self.unseen)


class SavedPenalty(Record):
    """A penalty, tagged with its kind."""

    kind: Literal["elastic net"]
    alpha: np.ndarray
    L1_wt: Annotated[float, Meta(ge=0, le=1)]
    refit: bool

    def restored(self, p: int) -> ElasticNet:
        require(is_array(self.alpha, p), "its penalty does not fit")
        return ElasticNet(self.alpha, self.L1_wt, self.refit)


class SavedConstraints(Record):
    """The restrictions Rθ = q."""

    R: Any
    q: Any
    labels: list[Text]

    def restored(self, p: int) -> Hypothesis:
        k = len(self.labels)
        require(is_array(self.R, k, p) and is_array(self.q, k), "the constraints do not fit")
        return Hypothesis(**asdict(self))


class SavedModel(Record):
    """The whole of a model. The table of ``parameters`` has each one's equation and name."""

    response: Text
    roles: dict[Role, Word | None]
    plain: bool
    family: SavedFamily
    equations: Annotated[list[SavedEquation], Meta(min_length=1)]
    predictors: SavedPredictors
    parameters: Annotated[list[tuple[int, Text]], Meta(max_length=MOST)]
    options: dict[Option, Word | bool | int | float | None]
    estimates: SavedLocation
    statistics: SavedStatistics
    notes: list[tuple[Word, Note]]
    uncounted: bool = False
    covariance: SavedCovariance | None = None
    penalty: SavedPenalty | None = None
    constraints: SavedConstraints | None = None

    def _specification(self, family: BaseFamily, context: Mapping[str, Any]) -> Specification:
        (first, *later), equations = self.equations, family.equations
        names = [MEAN, *(e.name for e in equations[1:] if e.reported)]
        require([e.name for e in self.equations] == names, "its equations are not its family's")
        encoder = self.predictors.restored(self.equations, context)
        require(equations[0].size * (len(encoder.names) - 1) <= MOST, "it is too wide")
        require(encoder.intercept or not equations[0].cuts, "it has no cut points")
        return Specification(
            encoder,
            family,
            Parameters.of(equations, encoder.sides, encoder.names),
            self.response,
            first.formula,
            roles={str(role): column for role, column in self.roles.items()},
            plain=self.plain,
            notes=tuple(WARNINGS[kind](text) for kind, text in self.notes),
            constraints=self.constraints and self.constraints.restored(len(self.parameters)),
            uncounted=self.uncounted,
            formulas={e.name: e.formula for e in later if e.formula},
        )

    def restored(self, context: Mapping[str, Any]) -> FittedModel:
        require((self.covariance is None) != (self.penalty is None), "it has no one covariance")
        p, (model, fitted) = len(self.parameters), self.family.restored(context)
        spec, location = self._specification(model, context), self.estimates.restored(p)
        require(self.parameters == _table(spec), "its coefficients do not match its terms")
        penalty = None if self.penalty is None else self.penalty.restored(p)
        options = Options(penalty=penalty).updated(dict[Any, Any](self.options))
        coefficients = Coefficients.without_errors(location)
        if self.covariance is not None:
            coefficients = self.covariance.restored(location, len(spec.parameters.shapes))
        statistics = asdict(self.statistics)
        statistics["account"] = asdict(self.statistics.account)
        return FittedModel(spec, options, fitted, location, coefficients, **statistics)


def _table(spec: Specification) -> list[tuple[int, str]]:
    return list(zip(spec.reported.equation.tolist(), spec.names, strict=True))


def _write_covariance(own: Coefficients) -> Section:
    root, negative = own.root, 0
    if np.iscomplexobj(root):  # the imaginary columns are the last
        negative = root.shape[1] - int(np.append(root.imag.any(axis=0), True).argmax())
        root = root.real + root.imag
    return SavedCovariance.of(own, root=root, negative=negative)


def write(fit: FittedModel, context: dict[str, Any]) -> Any:
    """Return JSON for a fit, and note in ``context`` what `load` must be handed."""
    privacy.refuse_revealing(fit)
    spec, cone, penalty = fit.spec, fit.location.cone, fit.options.penalty
    predictors, equations = write_predictors(spec, context)
    separation = cone and SavedCone.of(cone, facets=privacy.essential(cone.facets))
    model = SavedModel.of(
        spec,
        family=write_family(spec.family, fit.family, context),
        equations=equations,
        predictors=predictors,
        parameters=list(map(list, _table(spec))),
        options=Section({name: getattr(fit.options, name) for name in get_args(Option)}),
        estimates=SavedLocation.of(fit.location, cone=separation),
        statistics=SavedStatistics.of(fit, account=Section(fit.account)),
        notes=[[type(note).__name__, str(note)] for note in spec.notes],
        covariance=None if penalty else _write_covariance(privacy.discreet(fit)),
        penalty=penalty and SavedPenalty.of(penalty, kind="elastic net"),
        constraints=spec.constraints and SavedConstraints.of(spec.constraints),
    )
    return pack(model)


def read(model: Any, context: Mapping[str, Any]) -> FittedModel:
    """Check the whole of a model's JSON against the schema, and then restore the model."""
    return msgspec.convert(unpack(model), SavedModel).restored(context)
