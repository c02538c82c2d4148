"""A model, as its results refer to it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, dense
from glmstats.caching import cached_property
from glmstats.data.design import Design, Layout
from glmstats.data.sources import Block
from glmstats.errors import DataError, InputError, choose, listing
from glmstats.families.base import BaseFamily
from glmstats.fitted.fitted_model import no_rows_error
from glmstats.formula.new_rows import require_non_negative, total_offset
from glmstats.inference.prediction import Predictions, columns_of
from glmstats.model.options import Options
from glmstats.model.sample import Sample
from glmstats.model.specification import Specification, require_log_link
from glmstats.parallel import numerics
from glmstats.solver.conditioning import condition
from glmstats.solver.objective import objective_for
from glmstats.uncertainty import clusters
from glmstats.uncertainty.coefficients import Location


class BaseGLM:
    """What a model tells of itself, under statsmodels' names."""

    def __init__(self, spec: Specification, sample: Sample | None) -> None:
        self._spec, self._sample = spec, sample

    @property
    def _rows(self) -> Sample:
        if self._sample is None:
            raise no_rows_error()
        return self._sample

    def _rows_for(self, options: Options) -> Sample:
        """Return the rows, with any clusters among the columns that a pickle keeps."""
        rows, groups = self._rows, options.groups
        if groups is None:
            return rows
        ways = clusters.groupings(groups)
        used = [column for way in ways for column in clusters.columns_of(way, rows.table.names)]
        return replace(rows, table=rows.table.using(used))

    @property
    def family(self) -> BaseFamily:
        """The family, before any shape parameter is estimated."""
        return self._spec.family

    @property
    def formula(self) -> str | None:
        """The formula, if the model has one."""
        return self._spec.formula

    @property
    def endog_names(self) -> str:
        """The response's name."""
        return self._spec.response

    @property
    def exog_names(self) -> list[str]:
        """The names of the columns of X. One that several equations use comes once."""
        return [self._spec.encoder.names[j] for j in self._spec.parameters.columns]

    @property
    def nobs(self) -> float:
        """The number of observations."""
        return self._rows.n

    def _gather(self, f: Any) -> Array:
        return np.concatenate(self._rows.source.sum(lambda block: [f(block)]))

    @property
    def endog(self) -> Array:
        """The fitted rows' response: numbers, proportions or class labels."""
        return self.family.decode(self._gather(lambda block: block.y))

    @property
    def exog(self) -> Array:
        """The fitted rows of X, written out in full. The fit itself never does that."""
        return self._gather(lambda b: dense(b.X.matrix()))[:, self._spec.parameters.columns]

    def _roles(self, role: str) -> Array | None:
        if role not in self._spec.roles:
            return None
        return self._gather(lambda block: block.variables.role(role))

    def _weights(self, role: str) -> Array:
        values = self._roles(role)
        return np.ones(self._rows.rows) if values is None else values

    @property
    def offset(self) -> Array | None:
        """The fitted rows' ``offset=``, if there is one."""
        return self._roles("offset")

    @property
    def exposure(self) -> Array | None:
        """The logarithm of the fitted rows' exposure, as in statsmodels, if there is one."""
        values = self._roles("exposure")
        return None if values is None else np.log(values)

    @property
    def var_weights(self) -> Array:
        """The fitted rows' variance weights."""
        return self._weights("var_weights")

    @property
    def freq_weights(self) -> Array:
        """The fitted rows' frequency weights."""
        return self._weights("freq_weights")

    @property
    def sample_weights(self) -> Array:
        """The fitted rows' sampling weights, as they were given."""
        return self._weights("sample_weights")

    wnobs = nobs

    @property
    def _any_shape(self) -> BaseFamily:
        """The family with its shapes fixed, at values that matter to no mean and to no rank."""
        return self.family.with_shape(np.ones(len(self._spec.parameters.shapes) or 1))

    @cached_property
    def _n_aliased(self) -> int:
        with numerics():
            repaired = condition(objective_for(self._rows, self._any_shape, self._spec.reported))
        return 0 if repaired is None else len(repaired[1].aliased)

    @property
    def df_model(self) -> int:
        """The number of coefficients, apart from intercepts, cut points and aliased ones."""
        return self._spec.df_model(self._spec.rank(self._n_aliased))

    @property
    def df_resid(self) -> float:
        """`nobs` less the number of coefficients that are not aliased."""
        return self._rows.nobs - self._spec.rank(self._n_aliased)

    def predict(
        self,
        params: Any,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        which: str = "mean",
    ) -> Array:
        """Return g⁻¹(Xβ + offset + log exposure) for any coefficients.

        Parameters
        ----------
        params : array-like
            In the shape and order of the results' ``params``. NaN, for an aliased column, is 0.
        exog : array-like, optional
            Rows of the model matrix, with the columns `exog_names`. By default, the fitted rows
            with their offset and exposure.
        exposure, offset : array-like, optional
            Those of the rows in ``exog``. They must be given if the model has them.
        which : {"mean", "linear"}
        """
        choose("which", which, ("mean", "linear"))
        spec, family = self._spec, self._any_shape
        theta = np.asarray(params, dtype=float).ravel(order="F")
        if len(theta) != len(spec.names):
            raise InputError(
                f"params has {len(theta)} values, but the model has {len(spec.names)}: "
                f"{listing(spec.names)}."
            )
        if np.isinf(theta).any():
            raise InputError("Some params are infinite. The results' predict() takes the limit.")
        location = Location(np.nan_to_num(theta), np.empty(0, dtype=int))
        predictions = Predictions(family, spec.reported, location)

        def values(block: Block) -> Array:
            return predictions.table(block, which)[0].T

        if exog is None and (exposure is not None or offset is not None):
            raise InputError("To predict with another offset or exposure, pass exog as well.")
        with numerics():
            block = None if exog is None else self._block(exog, exposure, offset)
            out = self._gather(values) if block is None else values(block)
        return out if columns_of(family, which, None) else out[:, 0]

    def _block(self, exog: Any, exposure: Any, offset: Any) -> Block:
        """Return rows of the model matrix as a block."""
        names = self.exog_names
        for name, side in self._spec.encoder.sides.items():
            if side.offsets:
                raise InputError(
                    f"exog does not hold the offset of {name}. Use the results' predict()."
                )
        if isinstance(exog, pd.DataFrame) and set(exog.columns) == set(names):
            exog = exog[names]
        X = np.asarray(exog, dtype=float)
        X = X.reshape((-1, 1) if len(names) == 1 else (1, -1)) if X.ndim < 2 else X
        if X.shape[1] != len(names):
            raise DataError(f"exog has {X.shape[1]} columns, but the model's are {listing(names)}.")
        roles = []
        for role, given in (("offset", offset), ("exposure", exposure)):
            in_formula = role == "offset" and len(self._spec.encoder.offsets) > 0
            if given is None and (role in self._spec.roles or in_formula):
                raise DataError(
                    f"The model has an {role}, so these rows need theirs: pass {role}=."
                )
            roles.append(None if given is None else np.broadcast_to(given, len(X)).astype(float))
        if roles[1] is not None:
            require_log_link(self.family)
            require_non_negative(roles[1], "exposure")
        D = np.vstack([np.ones((int(self.family.equations[0].cuts), len(X))), X.T])
        return Block(
            Design(Layout(np.arange(len(D)), len(D)), D), offset=total_offset(None, *roles)
        )

    def __repr__(self) -> str:
        what = self.formula or self.endog_names
        return f"<{type(self).__name__}: {what}; {self.family.name}, {self.family.link.name} link>"
