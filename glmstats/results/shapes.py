"""What the results of Tweedie and ordinal models add."""

import pandas as pd

from glmstats.diagnostics.parallel_lines import parallel_lines
from glmstats.errors import InputError
from glmstats.inference.power_profile import power_interval
from glmstats.results.base import Part


class Shapes(Part):
    """The Tweedie power, and the ordinal assumption of parallel lines."""

    def _power(self, part: int) -> float:
        if "var_power" not in self._fit.shape:
            raise AttributeError(f"The {self._fit.family.name} family has no var_power.")
        return self._fit.shape["var_power"][part]

    @property
    def var_power(self) -> float:
        """The Tweedie power p, in V(μ) = μ^p."""
        return self._power(0)

    @property
    def var_power_bse(self) -> float:
        """The standard error of `var_power`, from the curvature of its profile likelihood.

        It is NaN if the power is fixed, or at an end of its range. It relies on the Tweedie
        distribution, whatever the ``cov_type``.
        """
        return self._power(1)

    def var_power_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """Return the profile-likelihood interval for an estimated Tweedie power.

        It holds each p whose log-likelihood, maximised over β and φ, is within χ²₁(1 − alpha)/2
        of the maximum. A limit of 1 or 2 means that the data do not bound p on that side.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.
        """
        if "var_power" not in self._fit.shape or not self._fit.spec.family.n_shape:
            raise InputError("This needs a power that was estimated: use family=Tweedie().")
        return power_interval(self._fit.with_rows(), alpha)

    def parallel_lines_test(self, test: str = "brant") -> pd.DataFrame:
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
        return parallel_lines(self._fit.with_rows(), test)
