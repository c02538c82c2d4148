"""The bootstrap. A resample is the encoded rows under new frequencies, or with a new response."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, product, row_squares, selection
from glmstats.data.sources import Block, Source
from glmstats.errors import DataError, InputError, choose, count, listing
from glmstats.fitted.driver import shaped
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.refits import Refits, Subspace
from glmstats.inference import warn_inference
from glmstats.inference.delta import flatten
from glmstats.inference.frames import ResultFrame
from glmstats.inference.wald import UNSEEN
from glmstats.parallel import numerics
from glmstats.progress import Progress
from glmstats.solver.ascent import Ascent
from glmstats.solver.dependence import undetermined
from glmstats.solver.maximum import StalledError
from glmstats.solver.starts import InfeasibleError
from glmstats.uncertainty import clusters
from glmstats.uncertainty.distributions import critical

# Draws one resample. Each block seeds its own generator from the key, so threads do not matter.
Scheme = Callable[[tuple[int, int]], Source[Block]]
_MOST_ROWS = 10**8


def _generator(key: tuple[int, int], block: Block | None = None) -> np.random.Generator:
    return np.random.default_rng([*key, 0 if block is None else 1 + block.place.start])


def _reweighted(block: Block, counts: Array) -> Block:
    """Leave out the rows that were not drawn, which even at weight zero would be constraints."""
    rows = np.flatnonzero(counts) if counts.any() else np.arange(1)  # a block cannot be empty
    drawn = replace(block, variables=None).take(rows)
    return replace(drawn, freq_weights=counts[rows].astype(float))


def _cases(fit: Fit) -> Scheme:
    """Draw n observations with replacement: first how many from each block, and then which."""
    source, is_sampled = fit.solution.objective.source, fit.is_sampled

    def units(block: Block) -> Array:
        """Count the observations in each row. A sampled unit is one, and keeps its weight."""
        return np.ones(len(block)) if is_sampled else block.frequencies

    starts, totals = zip(*source.sum(lambda b: [(b.place.start, units(b).sum())]), strict=True)

    def draw(key: tuple[int, int]) -> Source[Block]:
        shares = _generator(key).multinomial(int(fit.n), np.divide(totals, fit.n))
        sizes = dict(zip(starts, shares, strict=True))

        def resample(block: Block) -> Block:
            f, rng = units(block), _generator(key, block)
            counts = rng.multinomial(sizes[block.place.start], f / f.sum())
            return _reweighted(block, counts * block.frequencies / f)

        return source.map(resample)

    return draw


def _clusters(fit: Fit, groups: Any) -> Scheme:
    """Draw whole clusters. Crossed groupings are drawn apart, and a row's counts multiply."""
    labelled = clusters.labelled(fit.sample, fit.solution.objective.source, groups)
    found = labelled.sum(lambda item: tuple([pd.unique(labels)] for labels in item[1]))
    levels = [pd.unique(np.concatenate(parts)) for parts in found]
    if min(map(len, levels)) < 2:
        raise DataError("Clustering needs at least two groups, but all rows are in one.")

    def code(item: tuple[Block, list[Array]]) -> tuple[Block, list[Array]]:
        # Each block has its own Index, since threads cannot safely share one.
        return item[0], [pd.Index(G).get_indexer(g) for G, g in zip(levels, item[1], strict=True)]

    coded = labelled.map(code)

    def draw(key: tuple[int, int]) -> Source[Block]:
        rng = _generator(key)
        counts = [np.bincount(rng.integers(G, size=G), minlength=G) for G in map(len, levels)]

        def resample(item: tuple[Block, list[Array]]) -> Block:
            times = np.prod([c[g] for c, g in zip(counts, item[1], strict=True)], axis=0)
            return _reweighted(item[0], times * item[0].frequencies)

        return coded.map(resample)

    return draw


def _parametric(fit: Fit) -> Scheme:
    """Draw a new response for each observation from the fitted distribution."""
    family, phi, eta = fit.family, fit.scale, fit.goodness.eta
    if not fit.has_likelihood or fit.spec.uncounted or not phi > 0:
        reason = "its dispersion is not positive" if family.has_likelihood else "it has none"
        reason = "the response is not made of counts" if fit.spec.uncounted else reason
        reason = "with sample_weights that is not the sample's" if fit.is_sampled else reason
        raise InputError(
            f"The parametric bootstrap draws from the {family.name} family's fitted distribution, "
            f"but {reason}. Use kind='cases'."
        )
    source = fit.solution.maximum.objective.source
    if fit.n > max(_MOST_ROWS, fit.sample.rows):
        raise InputError(f"{count(fit.n, 'observation')} are too many to draw. Use kind='cases'.")

    def written_out(block: Block) -> tuple[Block, Array]:
        rows = np.repeat(np.arange(len(block)), block.frequencies.astype(int))
        bare = replace(block, variables=None, freq_weights=None, divergence=None)
        each = bare if block.freq_weights is None else replace(bare.take(rows), rows=block.rows)
        return each, eta(block)[:, rows]

    def simulate(item: tuple[Block, Array], key: tuple[int, int]) -> Block:
        block, eta = item
        y = family.sample(eta, block.precisions, phi, _generator(key, block))
        return replace(block, y=y.astype(block.y.dtype))

    fitted = source.map(written_out)
    return lambda key: fitted.map(lambda item: simulate(item, key))


def _replicate(
    refits: Refits, source: Source[Block], drops_rows: bool
) -> tuple[Array, bool] | None:
    """Return a resample's θ and whether it is separated, or None if it could not be fitted."""
    fit, f = refits.fit, refits.objective
    rows, n = source.sum(lambda block: (len(block), block.frequencies.sum()))
    if not n:
        return None
    f, lost = f.on(source, n, rows), np.empty((0, 0))
    x = refits.x if fit.solution.maximum.separation is None else None
    # A resample may miss a level, and then says nothing of some coefficients.
    if drops_rows and (lost := undetermined(f)).shape[1]:
        free = Subspace.solving(lost.T * f.x_scale**2, np.zeros(lost.shape[1]), f.x_scale).free
        lost = fit.solution.basis.direction(lost if f.basis is None else product(f.basis, lost))
        f, x = f.restrict(np.zeros(f.size), selection(f.size, free)), None
    try:
        maximum = Ascent(f).run(x, warm=x is not None)
    except (StalledError, InfeasibleError):
        return None
    solution = replace(fit.solution, objective=f, maximum=maximum)
    theta = Fit(fit.spec, fit.options, fit.sample, solution).location.values()
    if lost.size:
        theta[row_squares(lost)[: len(theta)] > 0] = np.nan
    return theta, maximum.separation is not None


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap:
    """Estimates from resamples.

    Attributes
    ----------
    estimate : Series
        The estimates from the data themselves.
    replicates : DataFrame
        A row for each resample. An entry is ±inf where separation sends it there, and NaN where
        the resample does not determine it or could not be fitted.
    separated, failed : int
        How many resamples had no finite maximum, and how many could not be fitted.
    """

    estimate: pd.Series
    replicates: pd.DataFrame
    kind: str
    separated: int
    failed: int
    _shape: Callable[[Array], Any]

    @property
    def bse(self) -> Any:
        """The replicates' standard deviations, shaped like params; infinite if any replicate is."""
        return self._shape(self._deviations())

    def _deviations(self) -> Array:
        infinite = np.isinf(self.replicates)
        return np.where(infinite.any(), np.inf, self.replicates.mask(infinite).std())

    def cov_params(self) -> pd.DataFrame:
        """Return the replicates' covariance; NaN for an estimate with an infinite replicate."""
        return (self.replicates * np.where(np.isinf(self._deviations()), np.nan, 1.0)).cov()

    def conf_int(self, alpha: float = 0.05, method: str = "percentile") -> pd.DataFrame:
        """Return confidence limits in columns 0 and 1.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.
        method : {"percentile", "basic", "normal"}
            The percentile limits are the k-th smallest and largest of the B replicates, where
            k = ⌊(B + 1) α / 2⌋. Infinite replicates count, and NaN does not; with too few to make
            k ≥ 1, the limits are infinite. The basic limits reflect those about the estimate, and
            the normal ones are estimate ± z · bse.
        """
        choose("method", method, ("percentile", "basic", "normal"))
        z, theta = critical(alpha, np.inf), self.estimate.to_numpy()[:, None]
        ordered, B = np.sort(self.replicates, axis=0), self.replicates.count().to_numpy()
        k, j = np.floor((B + 1) * alpha / 2 + 1e-9).astype(int), np.arange(len(B))
        limits = np.column_stack([ordered[k - 1, j], ordered[B - np.maximum(k, 1), j]])
        limits[(k < 1) & (B > 0)] = -np.inf, np.inf
        with np.errstate(invalid="ignore"):
            if method == "basic":
                limits = 2 * theta - limits[:, ::-1]
            elif method == "normal":
                limits = theta + np.outer(self._deviations(), [-z, z])
        return pd.DataFrame(limits, self.estimate.index)

    def tidy(self, alpha: float = 0.05, method: str = "percentile") -> pd.DataFrame:
        """Return a frame of estimate, std_error, conf_low, conf_high and the replicates used."""
        limits = self.conf_int(alpha, method).to_numpy()
        table = {
            "estimate": self.estimate.to_numpy(),
            "std_error": self._deviations(),
            "conf_low": limits[:, 0],
            "conf_high": limits[:, 1],
            "replicates": self.replicates.count().to_numpy(),
        }
        title = (
            f"Bootstrap ({self.kind}): {count(len(self.replicates), 'resample')}, "
            f"{self.separated:,} separated, {self.failed:,} failed; "
            f"{100 * (1 - alpha):g}% {method} intervals"
        )
        return ResultFrame(table, self.estimate.index).titled(title)

    def apply(self, function: Callable[[Any], Any]) -> "Bootstrap":
        """Return the bootstrap of a function of the coefficients, which gets them as params are."""
        with np.errstate(all="ignore"):
            value, names = flatten(function(self._shape(self.estimate.to_numpy())))
            rows = [
                value * np.nan if np.isnan(row).all() else flatten(function(self._shape(row)))[0]
                for row in self.replicates.to_numpy()
            ]
        index = pd.Index(names)
        return replace(
            self,
            estimate=pd.Series(value, index),
            replicates=pd.DataFrame(rows, columns=index),
            _shape=partial(pd.Series, index=index),
        )

    def __repr__(self) -> str:
        return repr(self.tidy())


def _scheme(fit: Fit, kind: str | None, groups: Any) -> tuple[str, Scheme]:
    """Choose how to resample. By default, as the fit's own covariance supposes."""
    options = fit.options
    if kind is None and options.cov_type == "HAC" and groups is None:
        raise InputError(
            "Resampling single rows would ignore the autocorrelation that cov_type='HAC' allows "
            "for. Give groups= that mark runs of consecutive rows, or ask for kind='cases'."
        )
    if groups is None and kind in (None, "clusters"):
        groups = options.groups
    kind = kind or ("cases" if groups is None else "clusters")
    choose("kind", kind, ("cases", "clusters", "parametric"))
    if (kind == "clusters") != (groups is not None):
        raise InputError("kind='clusters' needs groups=, and no other kind takes them.")
    if kind == "clusters":
        return kind, _clusters(fit, groups)
    return kind, _cases(fit) if kind == "cases" else _parametric(fit)


def _report(result: Bootstrap, fit: FittedModel) -> None:
    """Warn of the resamples that did not give every coefficient a finite value."""
    missing = result.replicates.loc[:, result.estimate.notna().to_numpy()].isna()
    if fit.coefficients.unseen is not None and (blind := missing.all()).any():
        warn_inference(f"There is no bootstrap of {listing(blind.index[blind], 5)}: {UNSEEN}.")
        missing = missing.loc[:, ~blind]
    gaps = missing.any(axis=1).sum()
    remedy = "merge rare levels" if fit.is_robust else "prefer profile intervals"
    troubles = [
        (result.separated, "had no finite maximum, and count as infinite in the intervals"),
        (gaps - result.failed, "left some coefficients undetermined, and are left out for those"),
        (result.failed, "could not be fitted, and are left out"),
    ]
    if said := "; ".join(f"{n:,} {what}" for n, what in troubles if n > 0):
        warn_inference(
            f"Of {count(len(result.replicates), 'resample')}, {said}. The data are sparse for "
            f"the bootstrap: {remedy} for the coefficients concerned."
        )


def bootstrap(
    fit: Fit, n: int = 999, kind: str | None = None, *, groups: Any = None, seed: Any = 0
) -> Bootstrap:
    """Fit the model again to resamples of the data.

    Parameters
    ----------
    n : int, default 999
        The number of resamples.
    kind : {"cases", "clusters", "parametric"}, optional
        Draw observations with replacement, draw whole clusters, or draw new responses from the
        fitted model. The default is "clusters" if there are groups, and otherwise "cases".
    groups : str, array-like or list of them, optional
        The clusters. By default, those of ``cov_kwds``.
    seed : int, Generator or None, default 0
        The same seed gives the same resamples, on any number of cores.

    Returns
    -------
    Bootstrap
        With ``replicates``, ``bse``, ``conf_int()``, ``tidy()``, and ``apply(f)`` for
        functions of the coefficients.

    Warns
    -----
    InferenceWarning
        If some resamples are separated, miss a level or cannot be fitted.

    Notes
    -----
    The columns of X keep their meaning: knots and centres are not chosen again.
    """
    if not (isinstance(n, int | np.integer) and n > 1):
        raise InputError(f"The number of resamples must be a whole number above 1, not {n!r}.")
    refits, entropy = Refits(fit), int(np.random.default_rng(seed).integers(2**63))
    values, separated, failed = np.full((n, len(fit.spec.names)), np.nan), 0, 0
    # Resampling the sandwich's own units is as blind as it is to what one of them determines.
    has_own_units = groups is None and kind in (None, "clusters")
    unseen = fit.coefficients.unseen if has_own_units else None
    with numerics(), Progress("Bootstrap", "resamples", n) as progress:
        kind, draw = _scheme(fit, kind, groups)
        for i in range(n):
            found = _replicate(refits, draw((entropy, i)), kind != "parametric")
            if found is None:
                failed += 1
            else:
                values[i], separated = found[0], separated + found[1]
            progress.update(i + 1)
    index = fit.spec.index
    if unseen is not None:
        values[:, unseen != 0] = np.nan
    estimate, replicates = pd.Series(fit.estimate.value, index), pd.DataFrame(values, columns=index)
    result = Bootstrap(estimate, replicates, kind, separated, failed, partial(shaped, fit.spec))
    _report(result, fit)
    return result
