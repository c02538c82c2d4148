"""Each row's influence on the fit, under statsmodels' names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.caching import cached_property
from glmstats.diagnostics.influence import Deleted, Deletions, Measure
from glmstats.errors import choose
from glmstats.fitted.fit import Fit
from glmstats.report.plots import canvas, residuals
from glmstats.report.plots.canvas import Axes, Figure
from glmstats.uncertainty.distributions import upper_tail


class Influence:
    """What leaving out each observation would change, as `GLMResults.get_influence` gives.

    Each attribute is an array with a row for each complete row of the data, computed when first
    read. A row with a frequency weight has the influence of one of its copies, and a row of
    weight zero has none. A row of leverage 1 cannot be left out, and gets NaN. For a Dask
    frame, each is a lazy Dask Series or frame.

    With a sandwich covariance, Cook's distances, DFBETAS and DFFITS are in its standard errors. A
    row with a sampling weight is one observation, whose leverage and influence include its weight.

    For classes, the leverage is the trace of the row's block of the hat matrix, and the residuals
    are lengths, without a sign (Lesaffre and Albert, 1989).
    """

    def __init__(self, deletions: Deletions) -> None:
        self._deletions, self._fit = deletions, deletions.fit

    def _rows(self, f: Measure, columns: Sequence[Any] | None = None, idle: float = 0.0) -> Array:
        return self._fit.sample.row_array(self._deletions.source, f, columns, lambda _: idle)

    @cached_property
    def hat_matrix_diag(self) -> Array:
        """The leverages h = w xᵀ(XᵀWX)⁻¹x, which add up to the rank: R's ``hatvalues``."""
        return self._rows(self._deletions.leverage)

    @cached_property
    def cooks_distance(self) -> tuple[Array, Array]:
        """Cook's distances, D = δᵀV⁻¹δ / p, and P(F > D) for each.

        δ is `d_params` and V is the fit's covariance, of rank p. Without a sandwich, that is
        r² h / (pφ(1 − h)²) for Pearson's r.
        """
        D, df = self._deletions.cooks, (self._deletions.dimensions, self._fit.df_resid)
        return self._rows(D), self._rows(lambda d: upper_tail(D(d), *df), idle=1.0)

    @cached_property
    def resid_studentized(self) -> Array:
        """The Pearson residuals over √(φ(1 − h)): R's ``rstandard(type = "pearson")``."""
        return self._rows(self._deletions.standardised("pearson"))

    @property
    def resid_studentized_internal(self) -> Array:
        """Another name for `resid_studentized`."""
        return self.resid_studentized

    @cached_property
    def resid_studentized_deviance(self) -> Array:
        """The deviance residuals over √(φ(1 − h)): R's ``rstandard``."""
        return self._rows(self._deletions.standardised("deviance"))

    @cached_property
    def resid_studentized_external(self) -> Array:
        """±√(d + r² h/(1 − h)) over √φ, estimated without the row: R's ``rstudent``."""
        return self._rows(self._deletions.studentised)

    @cached_property
    def d_params(self) -> Array:
        """The coefficients less their one-step estimates without each row, (rows, coefficients)."""
        return self._rows(self._deletions.changes, self._fit.spec.names)

    @cached_property
    def params_one(self) -> Array:
        """The one-step estimates without each row."""
        return -self.d_params + self._fit.estimate.value

    @cached_property
    def dfbetas(self) -> Array:
        """The changes in the coefficients in standard errors, (rows, coefficients).

        As in R's ``dfbetas``, the step uses the deviance residual, and the standard error uses
        the deviance without the row. For classes, and with a sandwich covariance, it is `d_params`
        over the standard errors.
        """
        return self._rows(self._deletions.scaled_changes, self._fit.spec.names)

    @cached_property
    def d_fittedvalues_scaled(self) -> Array:
        """The change in each row's own fitted value, in standard errors; if model-based, ±√(pD)."""
        return self._rows(self._deletions.dffits)

    @property
    def d_linpred_scaled(self) -> Array:
        """The change in each row's own η in standard errors, which is `d_fittedvalues_scaled`."""
        return self.d_fittedvalues_scaled

    def summary_frame(self) -> pd.DataFrame:
        """Return ``dfb_*``, ``cooks_d``, ``standard_resid``, ``hat_diag``, ``dffits_internal``."""
        d, sample = self._deletions, self._fit.sample
        measures = [d.scaled_changes, d.cooks, d.standardised(), d.leverage, d.dffits]
        names = [f"dfb_{name}" for name in self._fit.spec.names]
        names += ["cooks_d", "standard_resid", "hat_diag", "dffits_internal"]

        def table(deleted: Deleted) -> Array:
            return np.vstack([f(deleted) for f in measures])

        frame = sample.per_row(d.source, table, names, lambda _: 0.0)
        return pd.DataFrame(frame, columns=names, copy=False) if self._fit.spec.plain else frame

    def plot_influence(self, ax: "Axes | None" = None) -> Figure:
        """Plot the standardised residuals against the leverages, and return the figure."""
        return canvas.figure_of(residuals.leverage(self._deletions, ax))

    def plot_index(self, y_var: str = "cooks", *, ax: "Axes | None" = None, idx: int = 0) -> Figure:
        """Plot a measure against the row's place, name the largest, and return the figure.

        Parameters
        ----------
        y_var : {"cooks", "hat_diag", "resid", "dfbeta"}
        ax : Axes, optional
        idx : int
            For "dfbeta", the coefficient's place.
        """
        d = self._deletions
        if y_var.startswith("cook"):
            (values,), label = d.gather(d.cooks), "Cook's distance"
        elif y_var.startswith(("hat", "lev")):
            (values,), label = d.gather(d.leverage), "Leverage"
        elif y_var.startswith("res"):
            (values,), label = d.gather(d.standardised()), "Standardised Pearson residual"
        else:
            if not y_var.startswith("dfb"):
                choose("y_var", y_var, ("cooks", "hat_diag", "resid", "dfbeta"))
            changes, label = d.scaled_changes, f"DFBETAS for {self._fit.spec.names[idx]}"
            (values,) = d.gather(lambda deleted: changes(deleted)[idx])
        return canvas.figure_of(residuals.by_row(self._fit, values, label, ax))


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
