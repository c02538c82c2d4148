"""The results' checks of the fit. One that has no meaning for a model says why."""

from typing import Any

import pandas as pd

from glmstats.arrays import Array
from glmstats.diagnostics import alternatives, classification, moments, simulation
from glmstats.diagnostics.collinearity import variance_inflation
from glmstats.diagnostics.influence import Deletions
from glmstats.diagnostics.moments import Excess
from glmstats.diagnostics.parallel_lines import parallel_lines
from glmstats.fitted.fit import Fit
from glmstats.results.row_influence import Influence
from glmstats.uncertainty.estimate import Test


def get_influence(fit: Fit, observed: bool = False) -> Influence:
    """Return leverages, Cook's distances, DFBETAS and studentised residuals.

    Parameters
    ----------
    observed : bool, default False
        Weigh the rows by observed information, as statsmodels does by default, rather than
        by expected information, as R does. Under a canonical link they are the same.
    """
    return Influence(Deletions(fit, "observed" if observed else "expected"))


def get_hat_matrix_diag(fit: Fit, observed: bool = False) -> Array:
    """Return the leverages, the diagonal of W^½ X (XᵀWX)⁻¹ XᵀW^½. See `get_influence`."""
    return get_influence(fit, observed).hat_matrix_diag


def resid_quantile(fit: Fit, seed: Any = None) -> Any:
    """Return randomised quantile residuals, which are standard normal under the model.

    Each is Φ⁻¹(u), for u uniform between P(Y < y) and P(Y ≤ y) (Dunn and Smyth, 1996).
    Classes are taken in their order. Where u is too near 0 or 1 to compute, the scaled
    deviance residual stands in. The dispersion is `scale`, as in R's statmod.

    Parameters
    ----------
    seed : int or Generator, optional
        It has no effect on a continuous response.
    """
    return simulation.quantile_residuals(fit, seed)


def simulate(fit: Fit, n: int = 1, seed: Any = None) -> Any:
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
    return simulation.simulate(fit, n, seed)


def vif(fit: Fit) -> pd.DataFrame:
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
    return variance_inflation(fit)


def overdispersion_test(fit: Fit, alternative: str = "greater") -> Excess:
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
    return moments.overdispersion(fit, alternative)


def zero_inflation_test(fit: Fit, alternative: str = "greater") -> Excess:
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
    return moments.excess_zeros(fit, alternative)


def link_test(fit: Fit) -> Test:
    """Test the link, by the score test for γ = 0 in g(μ) = η + γη² (Pregibon, 1980).

    η leaves out any offset, so a count with its exposure has the test of the rate. Three or
    more unordered classes have a γ for each choice of the reference.

    It uses the fit's dispersion, and F if `use_t`. With a sandwich covariance, the variance of
    the score comes from the rows or clusters, and HC2 and HC3 both divide by 1 − h.
    """
    return alternatives.link_test(fit)


def hosmer_lemeshow(fit: Fit, groups: int = 10) -> Test:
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
    return classification.hosmer_lemeshow(fit, groups)


def auc(fit: Fit) -> float:
    """Return the chance that an event has a higher fitted probability than a non-event.

    Ties count a half. For ordered classes it is the concordance of class and expected class,
    and for others Hand and Till's mean over pairs of classes. It is measured on the fitted
    rows, so it flatters a large model.
    """
    return classification.auc(fit)


def brier_score(fit: Fit) -> float:
    """Return the mean of (y − μ)² over single trials; for classes, of its sum over them."""
    return classification.brier_score(fit)


def classification_table(fit: Fit, threshold: float | None = None) -> pd.DataFrame:
    """Count the observations by observed class, in rows, and predicted class, in columns.

    Parameters
    ----------
    threshold : float, optional
        Of two classes, predict the second where its probability is above this. By default,
        predict the likeliest class.
    """
    return classification.classification_table(fit, threshold)


def parallel_lines_test(fit: Fit, test: str = "brant") -> pd.DataFrame:
    """Test that an ordinal model's slopes are the same at every cut point.

    Parameters
    ----------
    test : {"brant", "wald", "lr"}
        "brant", or "wald", fits a binary model at each cut and compares the slopes by a Wald
        test (Brant, 1990). For the adjacent-category and continuation-ratio links it is the
        Wald test in the model with all slopes free. It follows ``cov_type``. "lr" frees each
        term in turn and refits, as ``nominal_test`` does in R's ordinal.

    Returns
    -------
    DataFrame
        With ``df``, ``statistic`` (χ²) and ``pvalue``, for "Overall" and for each term that
        has one slope. A small p-value suggests ``Ordinal(nonparallel=[term])``.
    """
    return parallel_lines(fit, test)
