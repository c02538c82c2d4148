"""The entry points: `glm` and `GLM`."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from glmstats.data.sources import is_dask
from glmstats.data.table import DataTable
from glmstats.errors import DataError, InputError, outside_frame
from glmstats.families.base import BaseFamily
from glmstats.fitted.driver import estimate
from glmstats.formula.scope import Scope
from glmstats.model.assembly import as_family, in_memory
from glmstats.model.options import Options, unknown_keyword
from glmstats.model.recipes import FormulaRecipe, MatrixRecipe
from glmstats.model.selection import ROLES, Request
from glmstats.parallel import numerics
from glmstats.results import GLMResults, fit_regularized
from glmstats.results.base_glm import BaseGLM


def _roles(*values: Any) -> dict[str, Any]:
    return {role: value for role, value in zip(ROLES, values, strict=True) if value is not None}


def _formulas(family: BaseFamily, keywords: dict[str, Any]) -> dict[str, Any]:
    """Take the formulas of the family's later equations out of some keywords."""
    given = {name: keywords.pop(name, None) for name in _parts(family)}
    return {name: text for name, text in given.items() if text is not None}


def _parts(family: BaseFamily) -> list[str]:
    return [equation.name for equation in family.equations[1:] if equation.reported]


def _open(data: Any, context: Mapping[str, Any]) -> tuple[Scope, Callable[..., Any]]:
    """Return what a formula's names can mean, and the function that prepares the data's rows."""
    if is_dask(data):  # Dask is optional, and slow to import
        from glmstats.dask.dask_table import DaskTable
        from glmstats.dask.preparation import in_partitions

        frame = DaskTable(data)
        return Scope(frame.empty, context), partial(in_partitions, frame)
    scope = Scope(data if isinstance(data, DataTable) else DataTable(data), context)
    return scope, partial(in_memory, scope.table, scope.column)


class GLM(BaseGLM):
    """A generalized linear model, g(E y) = Xβ + offset, from a response and a matrix.

    Parameters
    ----------
    endog : array-like
        The response. For `Binomial`, it may be two columns: successes and failures.
    exog : array, frame or SciPy sparse matrix
        The model matrix. No intercept is added; `add_constant` does that.
    family : Family, default Gaussian()
    offset, exposure, freq_weights, var_weights, sample_weights : array-like, optional
        As for `glm`.
    missing : {"raise", "drop"}
        What to do about rows with a missing value.

    Notes
    -----
    Results are labelled if ``endog`` or ``exog`` is, and are plain arrays otherwise.
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        family: Any = None,
        offset: Any = None,
        exposure: Any = None,
        freq_weights: Any = None,
        var_weights: Any = None,
        missing: str = "raise",
        *,
        sample_weights: Any = None,
        **unknown: Any,
    ) -> None:
        family = as_family(family)
        roles = _roles(offset, exposure, var_weights, freq_weights, sample_weights)
        for name in _formulas(family, unknown):
            raise InputError(
                f"{name}= is a formula, which needs a table: use glm(formula, data, family, "
                f"{name}=...). With a matrix, {name} is a constant."
            )
        for name in unknown:
            raise unknown_keyword(name, _parts(family))
        if is_dask(endog) or is_dask(exog):
            raise DataError("Dask data needs a formula, as in glm('y ~ .', frame, family).")
        recipe, table = MatrixRecipe.bind(endog, exog, family)
        request = Request(recipe, roles, None, missing)
        super().__init__(*in_memory(table, recipe.columns.__getitem__, request, family))

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        family: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        var_weights: Any = None,
        freq_weights: Any = None,
        sample_weights: Any = None,
        subset: Any = None,
        missing: str = "drop",
        context: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> "GLM":
        """Build a model from a formula without fitting it. The arguments are those of `glm`."""
        family = as_family(family)
        roles = _roles(offset, exposure, var_weights, freq_weights, sample_weights)
        formulas = _formulas(family, keywords)
        for name in keywords:
            raise unknown_keyword(name, _parts(family))
        if context is None:
            caller = outside_frame()[0]
            context = ChainMap(caller.f_locals, caller.f_globals)
        named = [given for given in (*roles.values(), subset) if isinstance(given, str)]
        scope, prepare = _open(data, context)
        recipe = FormulaRecipe.bind(formula, scope, family, named, formulas)
        model = cls.__new__(cls)
        BaseGLM.__init__(model, *prepare(Request(recipe, roles, subset, missing), family))
        return model

    def fit(self, start_params: Any = None, **options: Any) -> GLMResults:
        """Fit the model by maximum likelihood.

        Parameters
        ----------
        start_params : array-like, optional
            Where to begin. The answer does not depend on it, unless there are several maxima.
        maxiter : int, optional
            The most iterations: by default 200, or 1,200 for the first-order methods.
        tol : float, default 1e-8
            Stop within this many standard errors of the maximum.
        method : {"irls", "newton", "gd", "bfgs", "lbfgs"}
            The answer does not depend on it: Newton's steps finish what the last three begin.
        scale : {"X2", "dev"} or float, optional
            The dispersion: Pearson's χ² or the deviance over the residual degrees of freedom, or
            a fixed value. By default it is "X2" unless the family fixes it.
        use_t : bool, optional
            Use t and F rather than z and χ². By default, where the dispersion is estimated or
            the errors are clustered.
        information : {"expected", "observed"}, optional
            The default is "expected", but "observed" for `Ordinal`.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, optional
            The default is "nonrobust", but design-based with ``sample_weights``, and "HC0" for a
            Poisson or binomial response that is not made of whole counts.
        cluster : str, array-like or list of them, optional
            Short for ``cov_type="cluster"`` with these groups. ``"a:b"`` crosses two columns.
        cov_kwds : dict, optional
            ``{"groups": column or list of columns}`` for "cluster"; ``{"maxlags": n}`` for "HAC".
        firth : bool, default False
            Reduce the mean bias, which also keeps estimates finite under separation.
        disp : bool, default False
            Print each iteration.

        Returns
        -------
        GLMResults

        Raises
        ------
        ConvergenceError
            If no maximum is reached. It carries the last iterate.
        """
        return GLMResults.estimate(
            self, Options().updated({"start_params": start_params, **options})
        )

    def fit_constrained(
        self, constraints: Any, start_params: Any = None, **options: Any
    ) -> GLMResults:
        """Fit the model subject to Rθ = q, as `GLMResults.fit_constrained` describes."""
        chosen = Options().updated({"start_params": start_params, **options})
        free = estimate(self._spec, self._rows_for(chosen), chosen)
        return GLMResults(self, free).fit_constrained(constraints)

    fit_regularized = fit_regularized


def glm(
    formula: str,
    data: Any,
    family: Any = None,
    *,
    offset: Any = None,
    exposure: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    sample_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    **fit_options: Any,
) -> GLMResults:
    """Fit the generalized linear model g(E y) = Xβ + offset.

    Parameters
    ----------
    formula : str
        For example ``"visits ~ age + sex * region"``.
    data : frame or dict
        A pandas, polars, Arrow or Dask frame, or a dict of columns. It is never changed.
    family : Family, default Gaussian()
    offset : str or array-like, optional
        Added to the linear predictor. This and the next four may be a column's name, a Series
        (aligned by index) or an array (by position). With a Dask frame, a name or a Dask Series.
    exposure : str or array-like, optional
        Multiplies the mean, under the log link.
    var_weights : str or array-like, optional
        Precisions, as R's ``weights``: var y = φV(μ)/w. For proportions, the trials.
    freq_weights : str or array-like, optional
        How many identical rows each row stands for, in whole numbers.
    sample_weights : str or array-like, optional
        Sampling or inverse-probability weights, on any scale. The errors are design-based.
    subset : str or array-like, optional
        The rows to use: True or False for each, or labels from the index.
    missing : {"drop", "raise"}
        What to do about rows with a missing value.
    context : mapping, optional
        The functions and constants that the formula may use. By default, the caller's.
    **fit_options
        Those of `GLM.fit`. If the family has several equations, each later one takes a formula
        under its name, as in ``sigma="~ z"``.

    Returns
    -------
    GLMResults

    Examples
    --------
    >>> from glmstats import Poisson, datasets, glm
    >>> res = glm("mdvis ~ lncoins + disea", datasets.load("randhie"), family=Poisson())
    >>> res.nobs
    20190
    """
    family = as_family(family)
    formulas = _formulas(family, fit_options)
    options = Options().updated(fit_options, _parts(family))
    with numerics():  # once for both steps, which is felt in a small fit
        model = GLM.from_formula(
            formula,
            data,
            family,
            offset=offset,
            exposure=exposure,
            var_weights=var_weights,
            freq_weights=freq_weights,
            sample_weights=sample_weights,
            subset=subset,
            missing=missing,
            context=context,
            **formulas,
        )
        # The model keeps the clusters' columns, so that a pickle can cluster by them again.
        model._sample = rows = model._rows_for(options)
        return GLMResults.estimate(model, options, rows)
