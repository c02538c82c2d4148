"""Run every test that applies to a fit, and say what each failure suggests."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from glmstats.diagnostics import added, alternatives, classification, moments
from glmstats.diagnostics.collinearity import vif
from glmstats.diagnostics.influence import Deletions
from glmstats.diagnostics.observations import require_interior, require_residuals
from glmstats.diagnostics.term_columns import margins, variables
from glmstats.errors import NotApplicableError, listing
from glmstats.fitted.fit import Fit
from glmstats.fitted.notes import diagnose
from glmstats.fitted.overdispersion import estimates_variance, has_exposures
from glmstats.uncertainty.distributions import critical, two_sided, upper_tail
from glmstats.uncertainty.multiplicity import adjust_pvalues

T = TypeVar("T")

_VIF_SLOPES = 2000  # beyond this many, the inflation factors cost more than the fit
_ROBUST = "cov_type='HC3'"


@dataclass(frozen=True)
class Finding:
    """The outcome of one check.

    Attributes
    ----------
    check : str
    evidence : str
        What was seen, in a few words.
    pvalue : float
        Adjusted for all the checks that were run.
    advice : str
        What a small p-value would mean, and what to try.
    """

    check: str
    evidence: str
    pvalue: float
    advice: str


def _least(fit: Fit, tests: Callable[[Fit], list[added.Score]]) -> tuple[str, str, float]:
    """Name the most telling of some alternatives, and give the evidence and Bonferroni's p."""
    require_interior(fit, "A score test")
    require_residuals(fit, "A score test")
    scores = [score for score in tests(fit) if np.isfinite(score.empirical)]
    if not scores:
        raise NotApplicableError("There is nothing to add.")

    if fit.is_robust:
        p = [upper_tail(score.empirical, score.df) for score in scores]
    else:
        # Neither a wrong variance nor one surprising row should pass for a wrong mean, so the
        # rows' own variance must agree. A gross misfit inflates that, but not the jackknife's.
        scores.sort(key=lambda score: upper_tail(score.model, score.df))
        p = [upper_tail(min(score.model, score.empirical), score.df) for score in scores]
        if (first := scores[0]).model > first.empirical:
            p[0] = min(p[0], upper_tail(min(first.model, first.jackknife()), first.df))
    name, tried = scores[np.argmin(p)].name, len(scores)
    return name, name + f", the worst of {tried}" * (tried > 1), min(1.0, float(min(p)) * tried)


def _link(fit: Fit) -> Finding:
    def tests(fit: Fit) -> list[added.Score]:
        probe = alternatives.squared_predictor(fit)
        too_wide = probe.width > alternatives.WIDEST
        return [] if too_wide else added.score_tests(fit, [probe], fit.is_robust)

    p = _least(fit, tests)[2]
    advice = (
        f"The fit is systematically off at low and high predictions. Try a link other than "
        f"{fit.family.link.name}, or add the curves or interactions that it may lack."
    )
    return Finding("link", "the square of the linear predictor", p, advice)


def _linearity(fit: Fit) -> Finding:
    name, evidence, p = _least(fit, alternatives.curves)
    plot = f"See it with plot_partial_residuals({name!r}), and try"
    advice = (
        f"The effect of {name!r} is curved on the link scale. "
        f"{plot if name in fit.spec.encoder.terms else 'Try'} a spline, a square or a "
        "logarithm."
    )
    return Finding("linearity", evidence, p, advice)


def _parallel(fit: Fit) -> Finding:
    name, evidence, p = _least(fit, alternatives.unequal_slopes)
    advice = (
        f"The effect of {name!r} differs between the cut points. Try "
        f"Ordinal(nonparallel={[*margins(fit, name), name]!r}), or Multinomial()."
    )
    return Finding("parallel slopes", evidence, p, advice)


def _calibration(fit: Fit) -> Finding:
    for groups in (10, 5):  # χ² needs a few expected counts in each cell
        observed, expected, ordered = classification.risk_groups(fit, groups)
        if expected.min() >= 1:
            test = classification.grouped_test(observed, expected, ordered)
            advice = (
                "Observed and predicted frequencies disagree among rows of like risk. See where "
                "with plot_calibration(), and try curves, interactions or another link."
            )
            evidence = f"Hosmer-Lemeshow, {observed.shape[1]} groups"
            return Finding("calibration", evidence, test.pvalue, advice)
    raise NotApplicableError("Some outcomes are too rare.")


def _dispersion(fit: Fit) -> Finding:
    test, trials = moments.overdispersion_test(fit, "two-sided"), fit.family.support.high == 1
    quasi = "QuasiBinomial()" if trials else "QuasiPoisson()"
    if test.statistic > 0:
        advice = (
            "The response varies more than the family allows, so the standard errors are too "
            f"small. Try {'' if trials else 'NegativeBinomial(), '}{quasi} or {_ROBUST}."
        )
    else:
        advice = (
            "The response varies less than the family implies, so the standard errors are too "
            f"large. Try {quasi} or {_ROBUST}."
        )
    return Finding(
        "dispersion", f"Dean's score test, z = {test.statistic:.2f}", test.pvalue, advice
    )


def _zeros(fit: Fit) -> Finding:
    # Follow-up that ends at an event leaves fewer zeros than its length implies, and is no fault.
    test = moments.zero_inflation_test(fit, "greater" if has_exposures(fit) else "two-sided")
    cause = (
        "There are more zeros than the model expects. Overdispersion alone can cause that, so "
        "mend any first. Otherwise model"
        if test.statistic > 0
        else "There are fewer zeros than the model expects. "
        + "If zeros could not be recorded, the estimates are biased. " * (not test.observed)
        + "To allow for that, model"
    )
    advice = f"{cause} the zeros apart, with Binomial() for y > 0, or use {_ROBUST}."
    evidence = f"{test.observed:,.0f} seen, {test.expected:,.1f} expected"
    return Finding("zeros", evidence, test.pvalue, advice)


def _variance(fit: Fit) -> Finding:
    if not estimates_variance(fit):
        raise NotApplicableError("The test for overdispersion covers this.")
    moments.refuse_times_to_event(fit, "The test of the variance")
    z = moments.variance_trend(fit)
    pace, power = ("faster", "higher") if z > 0 else ("more slowly", "lower")
    advice = (
        f"The variance grows {pace} with the mean than {fit.family.name} assumes, so the standard "
        f"errors are unreliable. Use {_ROBUST}, or a family whose variance is a {power} power of "
        "the mean: 0 is Gaussian, 1 QuasiPoisson, 1 to 2 Tweedie, 2 Gamma and 3 InverseGaussian."
    )
    return Finding(
        "variance", f"trend with the mean, z = {z:.2f}", float(two_sided(z, np.inf)), advice
    )


def _shape(fit: Fit) -> Finding:
    g, p = moments.skewness(fit)
    advice = (
        f"The response is more skewed to the {'right' if g > 0 else 'left'} than "
        f"{fit.family.name} allows. In a large sample that harms simulations and the AIC more "
        "than the coefficients' intervals. Gaussian, Gamma and InverseGaussian are each more "
        "skewed to the right than the last."
    )
    return Finding("shape", f"residual skewness {g:.2f}", p, advice)


def _outliers(fit: Fit) -> Finding:
    row, p = moments.outlier(fit)
    label = fit.sample.labels(np.array([row]))[0]
    advice = (
        f"The response in row {label} is too extreme for the fitted distribution. Check that it "
        "was recorded rightly. If there are many such rows, the family's tails are too light."
    )
    return Finding("outliers", f"the least likely is row {label}", p, advice)


def _influence(fit: Fit) -> list[str]:
    require_residuals(fit, "Cook's distance")
    found = Deletions(fit).above(1.0)
    if not found:
        return []
    labels = fit.sample.labels(np.array([row for _, row in found]))
    return [
        f"Influence: Cook's distance is above 1, up to {found[0][0]:.3g}, in "
        f"row{'s' * (len(found) > 1)} {listing(labels, 5)}. Leaving out such a row "
        "moves the estimates by more than their standard errors."
    ]


def _collinearity(fit: Fit) -> list[str]:
    if fit.rank > _VIF_SLOPES:
        return []
    inflation, made_of = vif(fit)["se_inflation"], variables(fit)
    # Terms in one variable, such as x and its square, are correlated by design.
    uses = Counter(name for names in made_of.values() for name in names)
    alone = [term for term in inflation.index if all(uses[name] == 1 for name in made_of[term])]
    high = inflation[alone][lambda s: s > 10**0.5].sort_values(ascending=False)
    if high.empty:
        return []
    return [
        f"Collinearity: the other terms nearly determine {listing(high.index, 5)}, which widens "
        f"standard errors up to {high.iloc[0]:.3g} times. Predictions are unharmed. See vif()."
    ]


_OF_THE_MEAN = (_link, _linearity, _parallel)
_OF_THE_LAW = (_calibration, _dispersion, _zeros, _variance, _shape, _outliers)
_OF_THE_FITTED_VALUES = (_link, _calibration, _variance, _shape)


def is_crowded(fit: Fit) -> bool:
    """Say whether noise in the fitted values biases tests built on them, as it does by p/√n."""
    return bool(fit.rank > 2 * fit.n**0.5)


def _applicable(fit: Fit, checks: tuple[Callable[[Fit], T], ...]) -> list[T]:
    """Run the checks, passing over those that say why they have no meaning here."""
    outcomes = []
    for check in checks:
        with suppress(NotApplicableError):
            outcomes.append(check(fit))
    return outcomes


def findings(fit: Fit, alpha: float) -> list[Finding]:
    """Return the outcome of each test that applies, with Holm's adjustment for their number."""
    critical(alpha, np.inf)  # refuses a level that is not one
    due = _OF_THE_MEAN + (() if fit.is_robust else _OF_THE_LAW)
    biased = _OF_THE_FITTED_VALUES if is_crowded(fit) else ()
    found = _applicable(fit, tuple(check for check in due if check not in biased))
    found = [finding for finding in found if np.isfinite(finding.pvalue)]
    p = adjust_pvalues([finding.pvalue for finding in found], "holm")
    return [replace(finding, pvalue=float(q)) for finding, q in zip(found, p, strict=True)]


def cautions(fit: Fit) -> list[str]:
    """Return what deserves a look but does not show the model to be wrong."""
    notes = [note for notes in _applicable(fit, (_influence, _collinearity)) for note in notes]
    return [*map(str, diagnose(fit)), *notes]
