"""Marginal effects and marginal means, as the user receives them."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed
from glmstats.data.sources import is_dask
from glmstats.effects import tables
from glmstats.effects.margins import METHODS, Margins
from glmstats.effects.means import GridMeans
from glmstats.inference.frames import ResultFrame
from glmstats.report import numbers
from glmstats.report.document import Document, Table

_WHERE = {
    "mean": "At the means",
    "median": "At the medians",
    "zero": "At zero",
    "overall": "Averaged over the rows",
}


class MarginalEffects:
    """Marginal effects with their uncertainty, as `GLMResults.get_margeff` gives them.

    The arrays have a row for each group, each combination of values and each variable, in that
    order. For classes, they have a column for each.
    """

    def __init__(
        self, margins: Margins, response: str, at: str, method: str, covariance: str
    ) -> None:
        self._margins, self._response, self._covariance = margins, response, covariance
        self._estimate = margins.estimate
        self.margeff_options = {"at": at, "method": method}

    def _shaped(self, values: Array) -> Array:
        classes, labels = self._margins.axes[-1]
        return values.reshape(-1, classes) if labels else values

    @property
    def margeff(self) -> Array:
        """The effects."""
        return self._shaped(self._estimate.value.copy())

    @property
    def margeff_se(self) -> Array:
        """Their standard errors, by the delta method."""
        return self._shaped(self._estimate.se.copy())

    @property
    def margeff_cov(self) -> Array:
        """Their covariance matrix, in the order of the rows of `tidy`."""
        return self._estimate.cov()

    @property
    def tvalues(self) -> Array:
        """Each effect over its standard error."""
        return self._shaped(self._estimate.statistic)

    @property
    def pvalues(self) -> Array:
        """The two-sided p-values, from z or t as the coefficients' are."""
        return self._shaped(self._estimate.pvalue)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return effect ± c · se, with the lower and upper limits along the second axis."""
        return np.stack([self._shaped(end) for end in self._estimate.conf_int(alpha).T], axis=1)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a frame with columns for the groups, the values, the variable and any outcome.

        Then come estimate, std_error, statistic, pvalue, conf_low and conf_high.
        """
        return pd.concat([tables.crossed(*self._margins.axes), self._estimate.tidy(alpha)], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return `tidy` as statsmodels lays it out, with the variables as the index.

        Any groups, any values of which several were given, and the classes are outer levels.
        """
        groups, (size, values), variable, outcome = self._margins.axes
        varied = {name: v for name, v in values.items() if len(set(v)) > 1}
        t = "z" if self._estimate.df == np.inf else "t"
        method = METHODS[self.margeff_options["method"]]
        # The last name is spelt as statsmodels spells it.
        names = [method, "Std. Err.", t, f"Pr(>|{t}|)", "Conf. Int. Low", "Cont. Int. Hi."]
        order = np.arange(len(self._estimate.value)).reshape(-1, variable[0], outcome[0])
        index = pd.Index(variable[1]["variable"])
        if groups[1] or size > 1 or outcome[1]:
            labels = tables.crossed(groups, (size, varied), outcome, variable)
            index = pd.MultiIndex.from_frame(labels)
        statistics = self._estimate.tidy(alpha).to_numpy()[order.swapaxes(1, 2).ravel()]
        return pd.DataFrame(statistics, index, names)

    def summary(self, alpha: float = 0.05) -> Document:
        """Return the table for print, with ``as_text``, ``as_html`` and the like."""
        frame, (at, method) = self.summary_frame(alpha), self.margeff_options.values()
        write: list[Any] = [numbers.number] * 6
        write[2:4] = numbers.statistic, numbers.pvalue
        rows, heading = [], ""
        for label, values in zip(frame.index, frame.to_numpy(), strict=True):
            *outer, name = label if frame.index.nlevels > 1 else [label]
            pairs = zip(frame.index.names, map(tables.text, outer), strict=False)
            if (now := ", ".join(f"{key} = {value}" for key, value in pairs)) != heading:
                rows.append([heading := now])
            rows.append([name, *(f(x) for f, x in zip(write, values, strict=True))])
        t = frame.columns[2]
        limits = f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"
        headers = ["", METHODS[method], "std err", t, f"P>|{t}|", *limits]
        values = self._margins.axes[1][1]
        fixed = [f"{v} = {tables.text(x[0])}" for v, x in values.items() if len(set(x)) == 1]
        where = _WHERE[at] + (f", with {', '.join(fixed)}" if fixed else "")
        return Document(
            f"Marginal effects on {self._response}",
            f"{where}. Covariance: {self._covariance}.",
            [Table(rows, headers, "lrrrrrr")],
            self._margins.notes,
        )

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


class RowEffects:
    """Each row's own marginal effects, as ``get_margeff(at="all")`` gives them."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    @property
    def margeff(self) -> Computed:
        """The effects, by row and variable, and for classes by class."""
        values, columns = self._frame.values.copy(), self._frame.columns
        if columns.nlevels == 1:
            return values
        variables, classes = len(columns.unique(1)), len(columns.unique(0))

        def by_class(rows: Array) -> Array:
            return rows.reshape(len(rows), classes, variables).swapaxes(1, 2)

        if is_dask(values):
            return values.map_blocks(
                by_class, new_axis=2, chunks=(values.chunks[0], variables, classes), dtype=float
            )
        return by_class(values)

    def summary_frame(self) -> pd.DataFrame:
        """Return the effects on the data's index. Rows of weight zero hold NaN."""
        return self._frame.copy()

    def __repr__(self) -> str:
        return repr(self._frame)


class MarginalMeans(ResultFrame):
    """A tidy frame of marginal means that can also compare them.

    It has the columns of the groups and the levels, ``outcome`` for classes, and then
    ``estimate``, ``std_error``, ``conf_low`` and ``conf_high``. It prints their scale and what
    they are averaged over. A part of it has no `pairwise`.
    """

    _metadata: ClassVar[list[str]] = [*ResultFrame._metadata, "_means"]
    _means: GridMeans

    @staticmethod
    def of(means: GridMeans, alpha: float) -> "MarginalMeans":
        table, notes = means.table(alpha)
        tables.caution(notes)
        self = MarginalMeans(table)
        self._means, self.attrs = means, table.attrs
        return self

    def tidy(self, alpha: float | None = None) -> pd.DataFrame:
        """Return the means as a plain frame, with intervals of level 1 − alpha if that is given."""
        return pd.DataFrame(self if alpha is None else self._means.table(alpha)[0], copy=True)

    summary_frame = tidy

    def pairwise(
        self, adjust: str | None = "tukey", *, reverse: bool = False, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Compare every two means, within each group and class.

        Means on the response scale are compared on the link scale. Under the log link, or for a
        response such as ``log(y)``, the results are shown as ratios, and under the logit as odds
        ratios, named as ``a / b``; otherwise they stay differences in η. Class probabilities are
        compared by differences.

        Parameters
        ----------
        adjust : {"tukey", "holm", "bonferroni", "fdr_bh", "fdr_by", "none"}
            How the p-values and the intervals allow for the number of comparisons. Tukey's refers
            √2 |t| to the studentized range. The others' intervals are Bonferroni's.
        reverse : bool
            Give b − a rather than a − b.
        alpha : float
            The intervals hold together with probability 1 − alpha.

        Returns
        -------
        DataFrame
            The columns of the groups, ``contrast``, ``outcome`` for classes, and then
            ``estimate``, ``std_error``, ``statistic``, ``pvalue``, ``conf_low`` and ``conf_high``.
        """
        return self._means.pairwise(adjust, reverse, alpha)
