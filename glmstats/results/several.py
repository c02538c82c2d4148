"""Functions of several results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmstats.errors import InputError, choose
from glmstats.inference import nesting
from glmstats.model.elastic_net import NoInferenceError
from glmstats.report import numbers
from glmstats.report.compare import STATISTICS, Entry, Style, side_by_side
from glmstats.report.document import Document
from glmstats.results import GLMResults, RegularizedResults


def anova(*models: Any, test: str | None = None) -> pd.DataFrame:
    """Test each of some nested models against the one before it.

    Parameters
    ----------
    *models : GLMResults
        Fitted to the same rows, response and weights. One model alone gives its type 1 table.
    test : {"lr", "wald", "score", "f"}, optional
        As for `GLMResults.anova`. The dispersion is the largest model's.

    Returns
    -------
    DataFrame
        A row for each model, with its ``df_resid``, ``deviance`` and ``aic``, and the test's
        ``df``, ``statistic`` and ``pvalue``.

    Raises
    ------
    InputError
        If two neighbours are not nested. That is decided by what their columns and offsets can
        reproduce, not by the terms' names.

    Notes
    -----
    The Poisson is the negative binomial at α = 0, the edge of α's range, so that comparison refers
    the statistic to ½χ²(df − 1) + ½χ²(df). An `Ordinal` model against the same with
    ``nonparallel`` terms tests proportional odds.
    """
    if any(isinstance(model, RegularizedResults) for model in models):
        raise NoInferenceError.about("tests")
    strays = [type(model).__name__ for model in models if not isinstance(model, GLMResults)]
    if strays or not models:
        raise InputError(
            f"anova takes fitted results, as in anova(small, big), not {(strays or ['none'])[0]}."
        )
    if len(models) == 1:
        return models[0].anova(1, test)
    return nesting.sequence([model._fit for model in models], test)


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
        choose("stats", name, STATISTICS)
        label, write = STATISTICS[name]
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
    *models : GLMResults or RegularizedResults
        Of any families. One list of them, or one dict of them by name, will also do.
    names : sequence of str, optional
        The columns' headings; by default (1), (2), and so on.
    exponentiate : bool or sequence of bool, default False
        Show exp(coef), for all models or for each. Cut points, and the equations after a
        family's first, stay on the link scale.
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
        if not isinstance(model, GLMResults | RegularizedResults):
            raise InputError(
                f"compare takes the results of glm() or of GLM.fit(), not {type(model).__name__}."
            )
    names = [f"({i + 1})" for i in range(len(models))] if names is None else _several(names)
    ratios = np.full(len(models), exponentiate) if np.ndim(exponentiate) == 0 else exponentiate
    for option, values in (("names", names), ("exponentiate", ratios)):
        if np.size(values) != len(models):
            raise InputError(f"{option} must have one entry for each of {len(models)} models.")
    entries = [
        Entry(str(name), model._fit, _statistics(model, stats), bool(ratio))
        for name, model, ratio in zip(names, models, np.asarray(ratios), strict=True)
    ]
    style = Style(
        show=("ci" if np.any(ratios) else "se") if show == "auto" else show,
        alpha=alpha,
        stars=(0.05, 0.01, 0.001) * stars if isinstance(stars, bool) else tuple(np.ravel(stars)),
        digits=digits,
        rename=rename or {},
        keep=None if keep is None else _several(keep),
        drop=_several(drop),
        wide=wide,
    )
    return side_by_side(entries, style, title)
