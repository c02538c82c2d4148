"""The results' printed forms and tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmstats.errors import InputError, choose
from glmstats.pricing import experience
from glmstats.pricing import relativities as pricing
from glmstats.report import compare as side_by_side
from glmstats.report import numbers
from glmstats.report.document import Document
from glmstats.report.summary import FrameSummary, summary
from glmstats.results.base import Part


class Output(Part):
    """Tables for people."""

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        *,
        exponentiate: bool = False,
    ) -> Document:
        """Describe the model, the rows used, the fit and the coefficients.

        Parameters
        ----------
        yname : str, optional
            A name for the response.
        xname : sequence of str, optional
            A name for each row of `params`.
        title : str, optional
        alpha : float, default 0.05
            One minus the intervals' coverage.
        exponentiate : bool, default False
            Show exp(coef): odds ratios under the logit link, and rate ratios under the log.

        Returns
        -------
        Document
            It prints itself, and has ``as_text``, ``as_markdown``, ``as_html``, ``as_latex``,
            ``as_csv`` and ``tables``.
        """
        return summary(self._fit, alpha, exponentiate, title, yname, xname)

    def summary2(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> FrameSummary:
        """Return `summary` with frames as its ``tables``, under statsmodels' column names."""
        return FrameSummary.of(self._fit, self.summary(yname, xname, title, alpha), alpha)

    def relativities(
        self, base: str | Mapping[str, Any] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Return the model as a tariff: what each level multiplies the mean by.

        A level's relativity is exp(η at that level − η at the base level), whatever the
        contrasts. ``Intercept`` is the rate with every factor at its base and every number at
        zero, a numeric term has its multiplier per unit, and an interaction has a further
        multiplier for each cell. Under the logit link, all of them multiply the odds.

        Parameters
        ----------
        base : "largest" or dict, optional
            The base levels: those with the most exposure, or ``{factor: level}``. By default,
            each factor's reference level.
        alpha : float, default 0.05
            One minus the intervals' coverage.

        Returns
        -------
        DataFrame
            Indexed by term and level, base levels included, with ``relativity``, ``conf_low``,
            ``conf_high``, ``pvalue``, ``exposure`` and ``base``. The exposure is the model's
            times any weights. With neither an exposure nor variance weights, it is exp(offset)
            under the log link, and otherwise the number of observations.
        """
        return pricing.relativities(self._fit, base, alpha)

    def actual_vs_expected(self, by: Any = None, bins: int = 10, data: Any = None) -> pd.DataFrame:
        """Total the response, Σ w y, and the fitted means, Σ w μ, in groups of rows.

        Parameters
        ----------
        by : str or array-like, optional
            A column to group by, in the model or not. By default, the groups are bands of the
            predicted rate, from lowest to highest.
        bins : int, default 10
            The most bands, for predictions and for a numeric column with more values than this.
            They hold about equal exposure, and equal values are never split.
        data : frame, optional
            Other rows than those fitted, such as a hold-out set. Incomplete ones are left out.

        Returns
        -------
        DataFrame
            With ``nobs``, ``exposure`` (as for `relativities`), ``actual``, ``expected``, their
            ``ratio``, and each per unit of exposure as ``actual_rate`` and ``expected_rate``.
            For classes there is one such table for each, under an outer index.
        """
        return experience.actual_vs_expected(self._fit, by, bins, data)


def _statistics(results: Any, stats: Any) -> dict[str, str]:
    """Write a model's statistics by label, leaving out those that it does not have."""
    if stats is None:
        stats = ["nobs", *["scale"] * results._fit.estimates_scale, "deviance", "llf", "aic", "bic"]
    written = {}
    if isinstance(stats, Mapping):
        for label, statistic in stats.items():
            value = statistic(results) if callable(statistic) else getattr(results, statistic)
            written[label] = numbers.total(value) if isinstance(value, float) else str(value)
        return written
    for name in _several(stats):
        choose("stats", name, side_by_side.STATISTICS)
        label, write = side_by_side.STATISTICS[name]
        value = getattr(results, name, np.nan)
        written[label] = "" if np.isnan(value) else write(value)
    return written


def _several(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(names)


def compare(
    *models: Any,
    names: Sequence[str] | None = None,
    exponentiate: bool | Sequence[bool] = False,
    show: str | None = "auto",
    alpha: float = 0.05,
    stars: bool | Sequence[float] = False,
    rename: Mapping[str, str] | None = None,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    stats: Sequence[str] | Mapping[str, str | Callable[[Any], Any]] | None = None,
    digits: int = 3,
    wide: bool = False,
    title: str = "",
) -> Document:
    """Set fitted models side by side.

    Parameters
    ----------
    *models : GLMResults
        Of any families. One list of them, or one dict of them by name, will also do.
    names : sequence of str, optional
        The columns' headings; by default (1), (2), and so on.
    exponentiate : bool or sequence of bool, default False
        Show exp(coef), for all models or for each. Cut points stay on the link scale.
    show : {"auto", "se", "ci", "t", "p", None}
        What stands below an estimate. "auto" is the interval if any model is shown as ratios,
        and otherwise the standard error.
    alpha : float, default 0.05
        One minus the intervals' coverage.
    stars : bool or sequence of float, default False
        The p-values below which an estimate gets each star. True is (0.05, 0.01, 0.001).
    rename : dict, optional
        Labels for coefficients, such as ``"g[T.b]"``, or for factors, such as ``"g"``.
        Coefficients of different models that get the same label share a row.
    keep, drop : str or sequence of str, optional
        The coefficients or whole terms to show, in that order, or to leave out. "Cut points"
        stands for all of those.
    stats : sequence of str, or dict, optional
        The statistics at the foot, from nobs, df_model, df_resid, deviance, null_deviance,
        pearson_chi2, scale, llf, llnull, aic, aicc, bic and prsquared. A dict maps each label
        to an attribute's name, or to a function of the results.
    digits : int, default 3
        The decimals in estimates. A number that they would round away is written as 1.2e-05.
    wide : bool, default False
        Give each class of a multinomial model a column, rather than a block of rows.
    title : str, optional

    Returns
    -------
    Document
        It prints itself, and has ``as_text``, ``as_markdown``, ``as_html``, ``as_latex`` and
        ``as_csv``. Its notes repeat each fit's warnings, and say if the rows differ.

    Examples
    --------
    >>> from glmstats import Poisson, compare, datasets, glm
    >>> data = datasets.load("randhie")
    >>> small = glm("mdvis ~ lncoins", data, Poisson())
    >>> big = glm("mdvis ~ lncoins + disea", data, Poisson())
    >>> table = compare(small, big, exponentiate=True, drop="Intercept")
    >>> table.tables[0].data[0]
    ['', '(1)', '(2)']
    """
    if len(models) == 1 and isinstance(models[0], Mapping):
        names, models = list(models[0]) if names is None else names, tuple(models[0].values())
    elif len(models) == 1 and isinstance(models[0], list | tuple):
        models = tuple(models[0])
    for model in models or [None]:
        if not isinstance(model, Output):
            raise InputError(
                f"compare takes the results of glm() or of GLM.fit(), not {type(model).__name__}."
            )
    names = [f"({i + 1})" for i in range(len(models))] if names is None else _several(names)
    ratios = np.full(len(models), exponentiate) if np.ndim(exponentiate) == 0 else exponentiate
    for option, values in (("names", names), ("exponentiate", ratios)):
        if np.size(values) != len(models):
            raise InputError(f"{option} must have one entry for each of {len(models)} models.")
    entries = [
        side_by_side.Entry(str(name), model._fit, _statistics(model, stats), bool(ratio))
        for name, model, ratio in zip(names, models, np.asarray(ratios), strict=True)
    ]
    style = side_by_side.Style(
        show=("ci" if np.any(ratios) else "se") if show == "auto" else show,
        alpha=alpha,
        stars=(0.05, 0.01, 0.001) * stars if isinstance(stars, bool) else tuple(np.ravel(stars)),
        digits=digits,
        rename=rename or {},
        keep=None if keep is None else _several(keep),
        drop=_several(drop),
        wide=wide,
    )
    return side_by_side.compare(entries, style, title)
