"""What a model file may hold. The whole of it is checked against this before any is used.

msgspec checks the types and the ranges, and each record then checks that its parts fit together.
"""

import datetime
import decimal
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pandas as pd
from msgspec import Meta
from scipy import sparse

from glmstats.data import limits
from glmstats.data.columns import ALWAYS_WIDENED, Kind
from glmstats.data.frame import ONES, SPARSE

LABEL = 10_000  # the characters in a name or a label
_MOST = 2 * limits.COEFFICIENTS
_KNOTS = limits.BASIS + 2 * limits.SPLINE_DEGREE + 4
_LABELS = (
    *(str, int, float, decimal.Decimal, pd.Interval, pd.Period, type(None)),
    *(datetime.date, datetime.time, datetime.timedelta),
)

Name = Annotated[str, Meta(max_length=LABEL)]
Names = Annotated[tuple[Name, ...], Meta(max_length=_MOST)]
SomeNames = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=_MOST)]
Text = Annotated[str, Meta(max_length=limits.CHARACTERS)]
Note = Annotated[str, Meta(max_length=20 * LABEL)]
Whole = Annotated[int, Meta(ge=0, le=2**62)]
Count = Whole | Annotated[float, Meta(ge=0, le=1e300)]
Place = Annotated[int, Meta(ge=0, lt=_MOST)]
Knots = Annotated[list[float], Meta(min_length=2, max_length=_KNOTS)]
Role = Literal["offset", "exposure", "var_weights", "freq_weights", "sample_weights"]


def require(condition: Any, problem: str) -> None:
    """Refuse a file. msgspec adds where in it the problem lies."""
    if not condition:
        raise ValueError(problem)


def _is_array(A: Any, *shape: int | None, finite: bool = True) -> bool:
    """Say whether A is a dense or sparse array of floats, with these sizes where they are given."""
    if not ((isinstance(A, np.ndarray) or sparse.issparse(A)) and A.dtype == float):
        return False
    fits = A.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, A.shape, strict=True))
    return fits and (not finite or bool(np.isfinite(A.data if sparse.issparse(A) else A).all()))


def _is_label(label: Any) -> bool:
    if isinstance(label, tuple):
        return len(label) <= 100 and all(map(_is_label, label)) and len(str(label)) <= LABEL
    return isinstance(label, _LABELS) and len(str(label)) <= LABEL


def _require_labels(labels: Iterable[Any] | None) -> None:
    labels = list(labels or ())
    require(all(map(_is_label, labels)), "a level is not a label")
    require(len(set(labels)) == len(labels), "a level is listed twice")


class Record(msgspec.Struct, forbid_unknown_fields=True):
    """A JSON object with the given keys and no others."""


# What each transform has learned


class Scale(Record):
    """The state of ``scale``, ``center`` and ``standardize``."""

    ddof: float
    center: Any
    scale: Any

    def __post_init__(self) -> None:
        for value in (self.center, self.scale):
            is_array = isinstance(value, np.ndarray) and value.ndim <= 1
            require(is_array or isinstance(value, int | float | None), "a scale is not a number")


class Polynomial(Record):
    """The recurrence of orthogonal polynomials."""

    alpha: dict[int, float]
    norms2: dict[int, float]


class NaturalSpline(Record):
    """The knots of ``ns``."""

    knots: Knots


class Spline(Record):
    """The knots of ``bs``, ``cr`` and ``cc``, and the constraint that centres the last two."""

    knots: Knots
    lower_bound: float
    upper_bound: float
    cyclic: bool = False
    constraints: np.ndarray | None = None

    def __post_init__(self) -> None:
        C = self.constraints
        require(C is None or (C.ndim == 2 and max(C.shape) <= _KNOTS), "a constraint is too large")


class Bands(Record):
    """The limits that ``cut`` and ``qcut`` chose."""

    edges: Annotated[list[Any], Meta(max_length=limits.COEFFICIENTS + 1)]


class Categories(Record):
    """The categories behind ``.cat.codes``."""

    levels: list[Any] | None

    def __post_init__(self) -> None:
        _require_labels(self.levels)


class Summary(Record):
    """A mean, a quantile or the like."""

    value: Any


STATES: dict[str, type[Record]] = {
    **dict.fromkeys(("scale", "center", "standardize"), Scale),
    **dict.fromkeys(
        ("bs", "cr", "cs", "cc", "uncentred cr", "uncentred cs", "uncentred cc"), Spline
    ),
    **dict.fromkeys(("cut", "pandas.cut", "pandas.qcut"), Bands),
    **{"poly": Polynomial, "ns": NaturalSpline, ".cat.codes": Categories},
}


# The predictors


class Source(Record):
    """Where the value of a name in a formula comes from. It has one of the three keys."""

    library: Name | None = None
    constant: Any = msgspec.UNSET
    handed: Name | None = None


class Code(Record):
    """A factor's code, with what it learned."""

    text: Text
    is_name: bool
    aliases: tuple[tuple[Name, Name, Name], ...]
    columns: SomeNames
    state: dict[int, dict[Any, Any]]
    rowwise: bool
    names: dict[Name, Source]
    centred: bool = True


class Factor(Record):
    """A factor, with its levels and contrasts or its columns."""

    code: Code
    levels: Annotated[tuple[Any, ...], Meta(max_length=limits.COEFFICIENTS + 1)] | None
    fields: SomeNames | None
    spans_intercept: bool
    contrasts: tuple[tuple[Any, Names, Name], tuple[Any, Names, Name]] | None
    indicator: bool = False

    def __post_init__(self) -> None:
        _require_labels(self.levels)
        require(self.levels is None or self.fields is None, "a factor has levels and columns")
        own = self.levels is not None or (self.spans_intercept and self.fields is not None)
        require(own == self.spans_intercept, "a factor's levels do not span the intercept")
        plain = self.levels == (False, True) and self.contrasts is None
        require(plain or not self.indicator, "an indicator is not False and True")
        for matrix, labels, _ in self.contrasts or ():
            fits = _is_array(matrix, len(self.levels or ()), len(labels))
            require(
                fits and labels and sparse.issparse(matrix), "contrasts do not fit their levels"
            )


class Columns(Record):
    """The columns of a model that was fitted to a matrix."""

    given: SomeNames
    named: bool
    stack: Names
    intercept: tuple[Place, float] | None

    def __post_init__(self) -> None:
        known = [*[ONES] * (ONES in self.stack), *self.given]
        require(len(set(known)) == len(known), "two columns have one name")
        stacked = set(self.stack)
        require([name for name in known if name in stacked] == [*self.stack], "a column is unknown")
        require(not self.intercept or self.intercept[0] < len(known), "the intercept is no column")


class Variable(Record, array_like=True):
    """A variable's kind, any order of its levels, its floats' bytes and an instant in its zone."""

    kind: Kind
    order: tuple[Any, ...] | None
    width: Literal[2, 4, 8, 16] = ALWAYS_WIDENED  # type: ignore[assignment]
    instant: Any = None

    def __post_init__(self) -> None:
        _require_labels(self.order)
        require(isinstance(self.instant, pd.Timestamp | None), "a time zone is not one")


class Predictors(Record):
    """The right side of a formula, or the columns of a matrix."""

    variables: dict[Name, Variable]
    factors: Annotated[tuple[Factor, ...], Meta(max_length=_MOST)] = ()
    offsets: Annotated[tuple[Factor, ...], Meta(max_length=_MOST)] = ()
    terms: Annotated[tuple[tuple[Place, ...], ...], Meta(max_length=limits.TERMS + 1)] = ()
    matrix: Columns | None = None

    def __post_init__(self) -> None:
        read = {name for f in (*self.factors, *self.offsets) for name in f.code.columns}
        if self.matrix is not None:
            require(not (read or self.terms), "a matrix has terms")
            rest = not set(self.matrix.given) <= set(self.matrix.stack)
            read = {*self.matrix.stack, *[SPARSE] * rest} - {ONES}
        else:
            require(not any("\0" in name for name in read), "a variable's name is not valid")
        require(read == self.variables.keys(), "the variables are not those that are read")
        for name, variable in self.variables.items():
            require((variable.kind == "sparse") == (name == SPARSE), "a variable is of no kind")
        used = {f for term in self.terms for f in term}
        require(used == set(range(len(self.factors))), "the terms do not match the factors")
        require(all(len(set(term)) == len(term) for term in self.terms), "a term repeats a factor")
        require(len(set(map(frozenset, self.terms))) == len(self.terms), "a term is repeated")


# The family


class Setting(Record, rename={"kind": "class"}):
    """A family, a link, or one of their arguments."""

    kind: Name | None = None
    builtin: bool = False
    settings: dict[Name, Any] = {}
    value: Any = None
    handed: Name | None = None

    def __post_init__(self) -> None:
        self.settings = msgspec.convert(self.settings, dict[str, Setting])


class _Arguments(Record):
    """What the built-in families and links take."""

    link: Any = None
    alpha: float | None = None
    power: float | None = None
    var_power: float | None = None
    variance: Any = None
    support: tuple[float, float] | None = None
    reference: Any = None
    levels: tuple[Any, ...] | None = None
    nonparallel: Names | bool = False

    def __post_init__(self) -> None:
        _require_labels(self.levels)
        _require_labels([self.reference])
        require(callable(self.link) or self.link is None, "a link is not one")
        require(callable(self.variance) or _is_label(self.variance), "a variance is not one")


def settings(given: dict[str, Any]) -> dict[str, Any]:
    """Check the arguments of a built-in family or link."""
    msgspec.convert(given, _Arguments)
    return given


class Family(Record):
    """The family, the response's labels and any estimated shape."""

    model: Setting
    labels: Annotated[tuple[Any, ...], Meta(min_length=2, max_length=limits.CLASSES)] | None
    shape: Annotated[list[float], Meta(max_length=1)]
    fingerprint: np.ndarray

    def __post_init__(self) -> None:
        _require_labels(self.labels)


# The estimates


class Options(Record):
    """The options of the fit."""

    method: Name
    firth: bool | int | None
    scale: Name | int | float | None
    use_t: bool | int | None
    information: Name | None
    cov_type: Name | None


class Account(Record):
    """How the rows were used."""

    rows: Whole
    missing: Count
    gaps: dict[Name, Count]
    weightless: Count
    iterations: Whole
    separated: Count
    on_boundary: Count
    ridge: bool


class Statistics(Record):
    """What the summary prints."""

    n: Annotated[int, Meta(gt=0, le=2**63 - 1)] | Annotated[float, Meta(gt=0, le=1e300)]
    deviance: float
    null_deviance: float
    pearson_chi2: float
    llf: float
    llnull: float
    scale: float
    shape: Annotated[dict[Name, tuple[float, float]], Meta(max_length=10)]
    covariance_label: Note
    account: Account
    df_lost: Annotated[int, Meta(ge=-_MOST, le=2**62)] = 0
    ignores_overdispersion: bool = False
    caveats: tuple[Note, ...] = ()


class Estimates(Record):
    """A finite point, and what aliasing leaves undetermined."""

    point: Any
    aliased: Any
    null: Any

    def __post_init__(self) -> None:
        require(_is_array(self.point, None), "the estimates are not finite numbers")
        p, at = len(self.point), self.aliased
        listed = isinstance(at, np.ndarray) and at.ndim == 1 and at.dtype.kind == "i"
        require(listed and np.isin(at, range(p)).all(), "an aliased column is not in the model")
        require(len(set(at)) == len(at), "an aliased column is listed twice")
        require(self.null is None or _is_array(self.null, p, None), "the aliasing does not fit")


class Separation(Record):
    """The directions in which the likelihood rises."""

    null: Any
    facets: Any
    inside: Any

    def __post_init__(self) -> None:
        require(_is_array(self.inside, None), "the separation has no direction")
        s = len(self.inside)
        require(_is_array(self.null, None, s), "the separation does not fit its direction")
        dense = isinstance(self.facets, np.ndarray) and _is_array(self.facets, None, s)
        require(dense and s and len(self.facets), "the separation has no inequalities")
        require(s <= 2 * len(self.facets) + 500, "the separation has too few inequalities")
        require(
            self.null.size and abs(self.null).max() < 1e150, "a direction is too long to square"
        )
        require(np.abs(self.facets).max() <= 1 + 1e-9, "an inequality is not of unit length")


class Covariance(Record):
    """A root of the covariance, whose last ``negative`` columns subtract from it."""

    root: Any
    withheld: Any
    df: int | float
    unseen: Any = None
    negative: Place = 0

    def __post_init__(self) -> None:
        require(_is_array(self.root, None, None, finite=False), "the covariance is not a matrix")
        p, columns = self.root.shape
        require(columns <= p + 1, "the covariance has too many columns")
        for direction in (self.withheld, self.unseen):
            fits = direction is None or _is_array(direction, p, finite=False)
            require(fits, "what is withheld does not fit the estimates")
        dense = isinstance(self.root, np.ndarray)
        require(self.negative <= columns * dense, "the covariance lacks its negative columns")
        require(not abs(self.df) > 1e300 or self.df == np.inf, "the df is not a number")


class Penalty(Record):
    """An elastic net."""

    alpha: Any
    L1_wt: Annotated[float, Meta(ge=0, le=1)]
    refit: bool
    edf: Annotated[int, Meta(ge=0, le=_MOST)] | Annotated[float, Meta(ge=-1, le=_MOST)]
    warnings: list[tuple[Name, Note]]


class Constraints(Record):
    """The restrictions Rθ = q."""

    R: Any
    q: Any
    labels: list[Text]

    def __post_init__(self) -> None:
        k = len(self.labels)
        require(_is_array(self.R, k, None) and _is_array(self.q, k), "the constraints do not fit")


class Model(Record):
    """The whole of a model."""

    response: Text
    formula: Text | None
    beside: dict[Role, Name | None]
    plain: bool
    names: Annotated[list[Text], Meta(max_length=_MOST)]
    family: Family
    options: Options
    predictors: Predictors
    constraints: Constraints | None
    notes: list[Note]
    statistics: Statistics
    estimates: Estimates
    separation: Separation | None
    covariance: Covariance | None = None
    penalty: Penalty | None = None
    uncounted: bool = False

    def __post_init__(self) -> None:
        p, k = len(self.estimates.point), len(self.names)
        require(k <= p <= k + 1, "its coefficients do not match its names")
        require((self.estimates.aliased < k).all(), "an aliased column is not in the model")
        require(
            (self.formula is None) == bool(self.predictors.matrix), "its formula is not its terms"
        )
        require((self.covariance is None) != (self.penalty is None), "it has no one covariance")
        rows = [part.shape[0] for part in self._matrices() if part is not None]
        require(set(rows) <= {p}, "a matrix does not match its coefficients")
        require(not self.penalty or _is_array(self.penalty.alpha, k), "its penalty does not fit")
        require(
            not self.constraints or self.constraints.R.shape[1] == k, "a constraint does not fit"
        )

    def _matrices(self) -> list[Any]:
        return [self.covariance and self.covariance.root, self.separation and self.separation.null]
