"""The results' checks of the fit."""

from typing import Any

import pandas as pd

from glmstats.arrays import Array
from glmstats.diagnostics import alternatives, classification, moments, simulation
from glmstats.diagnostics.collinearity import variance_inflation
from glmstats.diagnostics.influence import Deletions
from glmstats.diagnostics.moments import Excess
from glmstats.report.check import Checks, report
from glmstats.results.influence import Influence
from glmstats.results.plots import Plots
from glmstats.uncertainty.estimate import Test


class Diagnostics(Plots):
    """Checks of the fit. One that has no meaning for a model says why, in an `InputError`."""

    def check(self, alpha: float = 0.05) -> Checks:
        """Run the checks that apply, and say what looks wrong and what to try.

        They test the link, each numeric term's linearity, parallel slopes, calibration, the
        dispersion, the zeros, the variance function, the shape and outliers. With a sandwich
        covariance only the first three matter, and they use that covariance.

        Parameters
        ----------
        alpha : float, default 0.05
            The chance that a correct model fails any check, by Holm's method.

        Returns
        -------
        Checks
            It prints itself, and has ``ok``, ``problems``, ``cautions`` and ``summary_frame()``.
        """
        return report(self._fit.with_rows(), alpha)

    def get_influence(self, observed: bool = False) -> Influence:
        """Return leverages, Cook's distances, DFBETAS and studentised residuals.

        Parameters
        ----------
        observed : bool, default False
            Weigh the rows by observed information, as statsmodels does by default, rather than
            by expected information, as R does. Under a canonical link they are the same.
        """
        return Influence(Deletions(self._fit.with_rows(), "observed" if observed else "expected"))

    def get_hat_matrix_diag(self, observed: bool = False) -> Array:
        """Return the leverages, the diagonal of W^½ X (XᵀWX)⁻¹ XᵀW^½. See `get_influence`."""
        return self.get_influence(observed).hat_matrix_diag

    def resid_quantile(self, seed: Any = None) -> Any:
        """Return randomised quantile residuals, which are standard normal under the model.

        Each is Φ⁻¹(u), for u uniform between P(Y < y) and P(Y ≤ y) (Dunn and Smyth, 1996).
        Classes are taken in their order. Where u is too near 0 or 1 to compute, the scaled
        deviance residual stands in. The dispersion is `scale`, as in R's statmod.

        Parameters
        ----------
        seed : int or Generator, optional
            It has no effect on a continuous response.
        """
        return simulation.quantile_residuals(self._fit.with_rows(), seed)

    def simulate(self, n: int = 1, seed: Any = None) -> Any:
        """Draw responses from the fitted distribution, at the fitted rows and estimates.

        An estimated dispersion is the maximum-likelihood one times n / df_resid, which for the
        Gaussian is `scale`. At a Tweedie power of 1 it is `scale`, and a draw is φ times a count.

        Parameters
        ----------
        n : int, default 1
            The number of simulations.
        seed : int or Generator, optional
            The draws do not depend on the number of threads.

        Returns
        -------
        DataFrame or ndarray
            A row for each row of the data, whatever its frequency, and columns ``sim_1`` to
            ``sim_n``. Classes come as labels, and binomial responses as shares of the trials.
        """
        return simulation.simulate(self._fit.with_rows(), n, seed)

    def vif(self) -> pd.DataFrame:
        """Return each term's generalised variance inflation factor, as R's ``car::vif`` does.

        It is det R₁₁ det R₂₂ / det R, where R holds the model-based correlations of the slopes,
        and 1 marks the term's own. Aliased and infinite coefficients are left out.

        Unlike car's, it does not depend on contrasts or origins where there are interactions: a
        term is judged without those that contain it, and given those that it contains.

        Returns
        -------
        DataFrame
            By term: ``gvif``, ``df``, and ``se_inflation`` = gvif^(1/(2 df)), the factor by
            which the other terms widen its standard errors.
        """
        return variance_inflation(self._fit.with_rows())

    def overdispersion_test(self, alternative: str = "greater") -> Excess:
        """Test whether counts, or shares of several trials, vary more than the family allows.

        This is Dean's (1992) adjusted score test. For Poisson it is
        z = Σ((y − μ)² − y + hμ) / √(2Σμ²). The p-value allows for the skewness of z.

        Parameters
        ----------
        alternative : {"greater", "less", "two-sided"}

        Returns
        -------
        Excess
            With ``statistic`` and ``pvalue``. Its ``ratio``, Pearson's χ² over its df, is another
            statistic, which weighs the rows differently and which ``pvalue`` does not test.
        """
        return moments.overdispersion(self._fit.with_rows(), alternative)

    def zero_inflation_test(self, alternative: str = "greater") -> Excess:
        """Test whether counts hold more zeros than the model expects.

        The statistic is z = (Σ(1[y = 0] − p₀) + b) / √(Σp₀(1 − p₀) − cᵀH⁻¹c), where b and c are
        the bias and the gradient of the fitted Σp₀, and H is the information. The p-value allows
        for the skewness and discreteness of z.

        Parameters
        ----------
        alternative : {"greater", "less", "two-sided"}

        Returns
        -------
        Excess
            With ``statistic``, ``pvalue``, and the ``observed`` and ``expected`` zeros.
        """
        return moments.excess_zeros(self._fit.with_rows(), alternative)

    def link_test(self) -> Test:
        """Test the link, by the score test for γ = 0 in g(μ) = η + γη² (Pregibon, 1980).

        η leaves out any offset, so a count with its exposure has the test of the rate. Three or
        more unordered classes have a γ for each choice of the reference.

        It uses the fit's dispersion, and F if `use_t`. With a sandwich covariance, the variance of
        the score comes from the rows or clusters, and HC2 and HC3 both divide by 1 − h.
        """
        return alternatives.link_test(self._fit.with_rows())

    def hosmer_lemeshow(self, groups: int = 10) -> Test:
        """Test fitted probabilities by Σ(O − E)²/E, over classes and groups of like risk.

        For c classes and g groups, it has (g − 2)(c − 1) degrees of freedom, and c − 2 more if
        the classes are ordered, as in Fagerland and Hosmer's extensions.

        With a sandwich covariance or sampling weights, it is the robust score test for a shift of
        η in each group, which follows the clusters and ignores the scale of the weights.

        Parameters
        ----------
        groups : int, default 10
            They are cut at quantiles of the risk. Ties stay together, so there may be fewer.
        """
        return classification.hosmer_lemeshow(self._fit.with_rows(), groups)

    def auc(self) -> float:
        """Return the chance that an event has a higher fitted probability than a non-event.

        Ties count a half. For ordered classes it is the concordance of class and expected class,
        and for others Hand and Till's mean over pairs of classes. It is measured on the fitted
        rows, so it flatters a large model.
        """
        return classification.auc(self._fit.with_rows())

    def brier_score(self) -> float:
        """Return the mean of (y − μ)² over single trials; for classes, of its sum over them."""
        return classification.brier_score(self._fit.with_rows())

    def classification_table(self, threshold: float | None = None) -> pd.DataFrame:
        """Count the observations by observed class, in rows, and predicted class, in columns.

        Parameters
        ----------
        threshold : float, optional
            Of two classes, predict the second where its probability is above this. By default,
            predict the likeliest class.
        """
        return classification.classification_table(self._fit.with_rows(), threshold)
