"""The results' tests and intervals."""

from typing import Any

import numpy as np
import pandas as pd

from glmstats.errors import choose
from glmstats.inference import wald
from glmstats.inference.estimate import Estimate, Test
from glmstats.inference.hypotheses import hypothesis
from glmstats.inference.profile import Profile, profile
from glmstats.results.base import Part


class Testing(Part):
    """Hypothesis tests and confidence intervals."""

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> Any:
        """Return confidence intervals for the coefficients, in columns 0 and 1.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.
        method : {"wald", "profile"}
            Wald's is params ± c · bse. The profile interval holds the values b that the
            likelihood-ratio test accepts, D(b) − D ≤ φc². It is one-sided under separation, and
            valid on a boundary. In both, c is from t if `use_t`, and otherwise from the normal.
        """
        choose("method", method, ("wald", "profile"))
        fit, spec = self._fit, self._fit.spec
        limits = np.array((fit.estimate if method == "wald" else profile(fit)).conf_int(alpha))
        return limits if spec.plain else pd.DataFrame(limits, spec.index)

    def profile(self, terms: Any = None, alpha: float = 0.01, points: int = 10) -> Profile:
        """Profile the likelihood: z(b) = sign(b − θ̂) √((D(b) − D) / φ).

        D(b) is the least deviance with the parameter held at b. Where z is straight, Wald
        intervals are accurate.

        Parameters
        ----------
        terms : str or list of str, optional
            Coefficients, whole terms, or the negative binomial's ``"alpha"``. By default, every
            coefficient.
        alpha : float, default 0.01
            The curves span the intervals of coverage 1 − alpha.
        points : int, default 10
            How many values to take on each side of the estimate.

        Returns
        -------
        Profile
            With ``table``, a frame of ``term``, ``value`` and ``z``, and ``conf_int()``.
        """
        return profile(self._fit, terms, alpha, points)

    def t_test(self, r_matrix: Any) -> Estimate:
        """Test linear restrictions one at a time, by (rθ − q) / se(rθ).

        Parameters
        ----------
        r_matrix : str, matrix or (matrix, values)
            For example ``"x = 0.4"`` or ``"g[T.b] = g[T.c], 2 * x = z"``. A multinomial
            coefficient is ``level::term``; a bare term stands for it at every level.

        Returns
        -------
        Estimate
            With ``effect``, ``sd``, ``statistic``, ``pvalue`` and ``conf_int()``.
        """
        return wald.contrasts(self._fit, hypothesis(r_matrix, self._fit.spec))

    def wald_test(self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True) -> Test:
        """Test linear restrictions jointly, by (Rθ − q)ᵀ(RVRᵀ)⁻¹(Rθ − q).

        Parameters
        ----------
        r_matrix : str, matrix or (matrix, values)
            As for `t_test`.
        use_f : bool, optional
            Whether to divide by the restrictions and use F. By default, if `use_t`.
        scalar : bool
            statsmodels' request for plain numbers, which these always are.

        Returns
        -------
        Test
            With ``statistic``, ``df`` and ``pvalue``.
        """
        return wald.wald_test(self._fit, r_matrix, use_f)

    def f_test(self, r_matrix: Any) -> Test:
        """Return `wald_test` in its F form."""
        return self.wald_test(r_matrix, use_f=True)
