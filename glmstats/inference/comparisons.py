"""Test a smaller model against a larger one, where both are restrictions of one fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmstats.arrays import EPS, Array, Matrix, add_diagonal, dense
from glmstats.caching import cached_property
from glmstats.errors import InputError, choose, listing
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.refits import (
    Refit,
    Refits,
    estimable,
    has_deviance,
    has_loss,
    require_likelihood,
)
from glmstats.fitted.rivals import require_highest
from glmstats.inference import wald, warn_inference
from glmstats.linalg.factorisation import factorise
from glmstats.model.hypotheses import Hypothesis, are_apart, hypothesis
from glmstats.parallel import numerics
from glmstats.uncertainty.estimate import Test

NAMES = {"lr": "Likelihood-ratio", "wald": "Wald", "score": "Score", "f": "F"}
_R_NAMES = {"lrt": "lr", "chisq": "lr", "rao": "score"}


@dataclass(frozen=True, eq=False)
class Submodel:
    """A fit under the restrictions Rθ = q. Each test computes only what it needs."""

    refits: Refits
    R: Matrix
    q: Array | float = 0.0

    @cached_property
    def refit(self) -> Refit:
        return self.refits.restrict(self.R, self.q)

    @cached_property
    def wald(self) -> Test:
        """The Wald test of what is estimable, and does not follow from the fit's constraints."""
        fit, given = self.refits.model, self.refits.model.spec.constraints
        q = np.broadcast_to(self.q, self.R.shape[0])
        R, q = estimable(self.R, q, fit.location.null)
        if given is None and len(q) and are_apart(R):  # as a term's are, of which R may be huge
            return fit.coefficients.linear(R, [""] * len(q), q).wald(np.inf)
        R, k = dense(R), 0 if given is None else len(given.q)
        if given is not None:
            R, q = np.vstack([given.R, R]), np.append(given.q, q)
        try:
            h = Hypothesis(R, q, [""] * len(q)).independent()
        except InputError:  # the constraints rule it out, so the data have no say
            return Test.of("Wald", np.nan, len(q) - k)
        if len(h.q) == k:
            return Test.of("Wald", 0.0, 0)
        return fit.coefficients.linear(h.R[k:], h.labels[k:], h.q[k:]).wald(np.inf)


def _score(small: Refit, big: Refit) -> float:
    """Return UᵀI⁻¹U in the larger model at the smaller one's maximum, with expected information."""
    maximum, f = small.maximum, small.parent.objective
    if maximum is None:
        return np.nan
    if (
        maximum.contact
        and np.delete(maximum.objective.direction(maximum.contact.normal), f.shapes).any()
    ):
        return np.nan  # on a boundary, the score is not centred
    with numerics():
        limit = replace(f, source=maximum.objective.source, origin=None, basis=None)
        q = limit(maximum.theta, "expected")
        q.score[f.shapes] = 0  # a shape is orthogonal to the means, and may be on its own boundary
        _, U, H, mass = big.objective.pull(q)
        if maximum.separation is not None:  # separated rows have no information, and no score
            H = add_diagonal(H, 1e-13 * (mass or 1.0) * big.objective.x_scale**2)
        factor = factorise(H)
        return np.nan if factor is None else float(np.sum(factor.whiten(U) ** 2))


@dataclass(frozen=True)
class Tester:
    """One kind of test. ``fit`` is the largest model, which supplies the dispersion."""

    fit: FittedModel
    kind: str
    df_denom: float = np.inf

    @staticmethod
    def of(fit: FittedModel, test: str | None) -> "Tester":
        """Choose the test that suits the fit, or say why the one asked for does not."""
        df, trusted = fit.coefficients.df, not fit.is_robust and has_loss(fit) and has_deviance(fit)
        if test is None:
            test = "wald" if not trusted else "f" if fit.estimates_scale and df != np.inf else "lr"
        kind = _R_NAMES.get(str(test).lower(), str(test).lower())
        choose("test", kind if kind in NAMES else test, NAMES)
        if kind == "wald":
            return Tester(fit, kind, df)
        if kind == "f" and fit.is_robust:
            return Tester(fit, "wald", fit.df_resid if df == np.inf else df)
        require_likelihood(fit, f"The {NAMES[kind].lower() if kind != 'f' else 'F'} test")
        if kind == "f" and not fit.estimates_scale:
            raise InputError(
                f"The F test allows for an estimated dispersion, but here it is fixed at "
                f"{fit.scale:g}. Use test='lr', or estimate it with a quasi family or scale='X2'."
            )
        return Tester(fit, kind, (fit.df_resid or np.nan) if kind == "f" else np.inf)

    @property
    def name(self) -> str:
        name = NAMES[self.kind]
        return f"Penalised {name.lower()}" if self.fit.options.firth and self.refits else name

    @property
    def refits(self) -> bool:
        """Whether the test fits the smaller model."""
        return self.kind != "wald"

    @property
    def title(self) -> str:
        """The tests in words, with what they rest on."""
        fit, basis = self.fit, []
        if self.df_denom != np.inf:
            basis.append(f"{'' if self.kind == 'f' else 'F on '}{self.df_denom:g} denominator df")
        if fit.is_robust:
            basis.append(fit.covariance_label)
        elif fit.scale != 1:
            basis.append(f"dispersion {fit.scale:.5g}")
        return "; ".join([f"{self.name} tests", *basis])

    def of_losses(self, small: float, big: float, df: int) -> Test:
        """Refer the fall in deviance, over the dispersion, to χ² or F."""
        if not has_deviance(self.fit):
            return self._test(np.nan, df)
        require_highest(self.fit.with_rows(), small, big)
        fall = small - big
        return self._scaled(0.0 if fall < 256 * EPS * abs(big) else 2 * fall, df)

    def _scaled(self, statistic: float, df: int) -> Test:
        with np.errstate(all="ignore"):
            return self._test(float(np.divide(statistic, self.fit.scale)), df)

    def _test(self, chi2: float, df: int) -> Test:
        return Test.of(self.name, chi2 if df else np.nan, df, self.df_denom)

    def __call__(self, small: Submodel, big: Submodel) -> Test:
        """Test the restrictions that ``small`` has beyond those of ``big``."""
        if self.kind == "wald":
            # The part of the statistic that is uncorrelated with the larger model's own.
            a, b = small.wald, big.wald
            return self._test(max(a.statistic - b.statistic, 0.0), a.df - b.df)
        df = small.refit.df - big.refit.df
        if not small.refit.subspace.consistent:
            return self._test(np.nan, small.wald.df - big.wald.df)
        if not df:
            return self._test(np.nan, 0)
        if self.kind != "score" and not has_deviance(self.fit):
            return self._test(np.nan, df)
        small.refit.require_below(big.refit)
        if self.kind == "score":
            return self._scaled(_score(small.refit, big.refit), df)
        return self.of_losses(small.refit.loss, big.refit.loss, df)

    def explain_gaps(self, tests: dict[Any, Test]) -> None:
        """Warn, with the reason, of tests that have degrees of freedom but no statistic."""
        fit = self.fit
        if not (lost := [name for name, t in tests.items() if t.df and np.isnan(t.statistic)]):
            return
        if self.kind in ("lr", "f") and not has_deviance(fit):
            reason = "a negative response has no deviance. Use test='wald' or 'score'"
        elif not fit.scale > 0 and not fit.is_robust:
            reason = "there are no residuals to estimate the dispersion from"
        elif fit.spec.constraints is not None:
            reason = "the fit's constraints rule out the smaller model, or leave it no valid means"
        elif self.refits:
            reason = "the smaller model has no maximum inside the range of valid means"
        else:
            causes = wald.causes(fit, aliasing=False)
            causes += ["the restrictions outnumber the clusters"] * fit.is_robust
            reason = ", or ".join(causes) or "the covariance is singular"
        advice = " Use test='lr'." if self.kind in ("wald", "score") and fit.scale > 0 else ""
        advice *= has_deviance(fit)
        warn_inference(
            f"There is no {self.name} test of {listing(lost)}: {reason}."
            + advice * (not fit.is_robust and fit.spec.constraints is None)
        )


def whole(refits: Refits) -> Submodel:
    """Return the model itself, as the submodel without restrictions."""
    return Submodel(refits, np.empty((0, len(refits.model.spec.reported))))


def restriction_test(fit: FittedModel, given: Any, test: str | None) -> Test:
    """Test the user's linear restrictions by refitting under them."""
    h, refits = hypothesis(given, fit.spec).independent(), Refits(fit)
    tester = Tester.of(fit, test)
    result = tester(Submodel(refits, h.R, h.q), whole(refits))
    tester.explain_gaps({", ".join(h.labels): result})
    if result.df < len(h.q):
        warn_inference(
            f"Only {result.df} of these {len(h.q)} restrictions can be tested: aliased columns "
            "can make up for the rest, or the constraints already impose them."
        )
    return result


def lr_test(fit: FittedModel, r_matrix: Any, use_f: bool | None = None) -> Test:
    """Test linear restrictions by the likelihood ratio, (D₀ − D) / φ.

    D₀ is the least deviance under the restrictions. The test remains valid under separation.
    With ``firth=True`` the deviances are penalised, both by the full model's penalty.

    Parameters
    ----------
    r_matrix : str, matrix or (matrix, values)
        As for `t_test`.
    use_f : bool, optional
        Whether to divide by the restrictions and use F. By default, if the dispersion is
        estimated.
    """
    require_likelihood(fit, "The likelihood-ratio test")
    test = None if use_f is None else "f" if use_f else "lr"
    return restriction_test(fit, r_matrix, test)
