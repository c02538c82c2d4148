"""Any estimated quantities with their covariance. Wald tests and intervals are written here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed, Matrix, dense, scale_rows, variances
from glmstats.caching import cached_property
from glmstats.linalg.roots import mahalanobis
from glmstats.parallel import numerics
from glmstats.uncertainty.distributions import critical, two_sided, upper_tail
from glmstats.uncertainty.multiplicity import adjust_pvalues, method_named


@dataclass(frozen=True, repr=False)
class Test:
    """The outcome of a joint test.

    Attributes
    ----------
    statistic : float
        χ² or, where ``df_denom`` is finite, F.
    df : int
        The number of independent restrictions.
    pvalue : float
    """

    __test__ = False  # not one for pytest to collect

    name: str
    statistic: float
    df: int
    df_denom: float
    pvalue: float

    @staticmethod
    def of(name: str, chi2: float, df: int, df_denom: float = np.inf) -> "Test":
        """Refer a χ² statistic to χ² or, with finite ``df_denom``, χ²/df to F."""
        statistic = chi2 if df_denom == np.inf or not df else chi2 / df
        return Test(name, statistic, df, df_denom, float(upper_tail(statistic, df, df_denom)))

    def __getitem__(self, index: Any) -> Any:
        """Unpack as statsmodels' score test does: the statistic, the p-value and the df."""
        return (self.statistic, self.pvalue, self.df)[index]

    @property
    def distribution(self) -> str:
        return "chi2" if self.df_denom == np.inf else "F"

    @property
    def df_num(self) -> int:
        return self.df

    @property
    def fvalue(self) -> float:
        return self.statistic / self.df if self.df_denom == np.inf else self.statistic

    def summary(self) -> str:
        """Return the test in one line."""
        df = f"{self.df}" if self.df_denom == np.inf else f"{self.df}, {self.df_denom:g}"
        p = "p < 1e-300" if self.pvalue < 1e-300 else f"p = {self.pvalue:.4g}"
        return f"{self.name} test: {self.distribution}({df}) = {self.statistic:.5g}, {p}"

    __repr__ = summary


@dataclass(frozen=True, repr=False)
class Estimate:
    """Estimates with covariance ``root · rootᵀ``, and tests against the values ``null``.

    Attributes
    ----------
    value : ndarray
        It may be ±∞ under separation, or NaN where the fit does not determine it.
    known : ndarray
        False where no standard error is valid.
    df : float
        The degrees of freedom of t, or infinity for z.
    adjustment : str
        How the p-values and intervals allow for their number; see `adjust`.
    """

    value: Array
    root: Matrix
    known: Array
    names: Sequence[Any]
    df: float = np.inf
    null: Array | float = 0.0
    adjustment: str = field(default="none", kw_only=True)

    def __post_init__(self) -> None:
        if np.iscomplexobj(self.root):  # some variances may be negative
            object.__setattr__(self, "known", self.known & ~np.isnan(variances(self.root)))

    @cached_property
    def se(self) -> Array:
        """The standard errors."""
        return np.where(self.known, np.sqrt(variances(self.root)), np.nan)

    @property
    def statistic(self) -> Array:
        """(value − null) / se, or NaN for a value that is fixed rather than estimated."""
        with np.errstate(all="ignore"):
            return np.where(self.se > 0, (self.value - self.null) / self.se, np.nan)

    @property
    def pvalue(self) -> Computed:
        """The two-sided p-values."""
        p = two_sided(self.statistic, self.df)
        return p if self.adjustment == "none" else adjust_pvalues(p, self.adjustment)

    def adjust(self, method: str | None = "holm") -> "Estimate":
        """Return the estimates as one family of tests, with p-values as `adjust_pvalues` gives.

        As in R's emmeans, the intervals are then Bonferroni's, each of coverage 1 − α/m, since the
        stepwise methods have none of their own.
        """
        return replace(self, adjustment=method_named(method))

    # statsmodels' names for the same things
    effect = property(lambda self: self.value)
    sd = property(lambda self: self.se)
    tvalue = property(lambda self: self.statistic)

    def cov(self) -> Computed:
        """Return the covariance matrix."""
        root = self.root
        if not isinstance(root, np.ndarray):  # its few full columns multiply faster dense
            root = root.tocsc()
            full = np.diff(root.indptr) > root.shape[0] / 20
            part, rest = root[:, full].toarray(), root[:, ~full]
            V = part @ part.T + dense(rest @ rest.T)
        else:
            V = (root @ root.T).real
        V[~self.known], V[:, ~self.known] = np.nan, np.nan
        return V

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return value ± c · se, with the lower and upper limits as columns."""
        m = 1 if self.adjustment == "none" else max(int((self.se > 0).sum()), 1)
        margin = critical(alpha, self.df, m) * self.se
        return np.column_stack([self.value - margin, self.value + margin])

    def take(self, rows: Array) -> "Estimate":
        """Select some of the estimates, by position."""
        null = np.broadcast_to(self.null, self.value.shape)[rows]
        names = [self.names[i] for i in rows]
        return replace(
            self,
            value=self.value[rows],
            root=self.root[rows],
            known=self.known[rows],
            names=names,
            null=null,
        )

    def tidy(self, alpha: float = 0.05, exponentiate: bool = False) -> pd.DataFrame:
        """Return a frame of estimate, std_error, statistic, pvalue, conf_low and conf_high.

        Exponentiating changes the estimate, its limits and, by the delta method, its standard
        error. The test stays on the link scale.
        """
        value, se, limits = self.value, self.se, self.conf_int(alpha)
        if exponentiate:
            with np.errstate(over="ignore", invalid="ignore"):
                value, se, limits = np.exp(value), se * np.exp(value), np.exp(limits)
        table = np.column_stack([value, se, self.statistic, self.pvalue, limits])
        columns = ["estimate", "std_error", "statistic", "pvalue", "conf_low", "conf_high"]
        return pd.DataFrame(table, pd.Index(self.names), columns)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return `tidy` under statsmodels' column names."""
        t = "z" if self.df == np.inf else "t"
        names = ["coef", "std err", t, f"P>|{t}|", "Conf. Int. Low", "Conf. Int. Upp."]
        return self.tidy(alpha).set_axis(names, axis=1)

    def summary(self, alpha: float = 0.05) -> str:
        """Return `tidy` as text."""
        small = {"pvalue": lambda p: "<1e-300" if p < 1e-300 else f"{p:.3g}"}
        text = str(self.tidy(alpha).to_string(float_format="{:.5g}".format, formatters=small))
        note = f"\nAdjusted: p-values by {self.adjustment}, intervals by bonferroni."
        return text + note * (self.adjustment != "none")

    __repr__ = summary

    def wald(self, df_denom: float | None = None) -> Test:
        """Test that all the estimates are at their null values: dᵀV⁻¹d, if V is definite."""
        k, chi2 = len(self.value), np.nan
        if 0 < k <= self.root.shape[1] and (self.se > 0).all():
            with numerics():
                chi2 = mahalanobis(scale_rows(self.root, 1 / self.se), np.ravel(self.statistic))
        return Test.of("Wald", chi2, k, self.df if df_denom is None else df_denom)
