"""What deleting one observation would change, by one step of Fisher scoring.

In terms of η, an observation has score u, information W and covariance Q. Deleting it moves the
parameters by H⁻¹Jᵀv, where v = (I − WQ)⁻¹u and J = ∂η/∂θ. With one predictor, WQ is the leverage.
"""

from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Array, Information, Matrix, dense, row_squares, row_width
from glmstats.data.sources import Block
from glmstats.inference.diagnostics.rows import gather, precisions, require_interior
from glmstats.inference.fit import Fit
from glmstats.inference.statistics import Goodness
from glmstats.lazy import cached_property
from glmstats.parallel import numerics

_EXACT = 1e-10  # a row with 1 − h below this determines its own fit


def deleted_score(u: Array, WQ: Array) -> Array:
    """Return v = (I − WQ)⁻¹u, or NaN where the row cannot be spared."""
    if len(u) == 1:
        return np.where(1 - WQ[:, 0, 0] > _EXACT, u / (1 - WQ[:, 0, 0]), np.nan)
    rest = np.eye(len(u)) - WQ
    # The eigenvalues of WQ are not negative, so only a trace near 1 or above allows one of 1.
    exact = np.einsum("mkk->m", WQ) > 1 - _EXACT
    exact[exact] = np.linalg.eigvals(rest[exact]).real.min(axis=1) < _EXACT
    rest[exact] = np.eye(len(u))
    return np.where(exact, np.nan, np.linalg.solve(rest, u.T[..., None])[..., 0].T)


def _measures(goodness: Goodness, root: Matrix, kind: Information, block: Block) -> Array:
    """Return h, vᵀQv, uᵀQv, the Pearson and deviance residuals and v, at unit dispersion."""
    rows, family = goodness.rows, goodness.family
    u, Q, eta = rows.score(block)[: family.K], rows.covariance(block, root), goodness.eta(block)
    WQ = rows.weight(block, kind) * Q if family.K == 1 else rows.weight(block, kind) @ Q
    v, root_w = deleted_score(u, WQ), np.sqrt(precisions(block))
    Qv = np.einsum("mkl,lm->km", Q, v)
    pearson = family.residuals("pearson", block.y, eta)
    pearson = pearson if pearson.ndim == 1 else np.linalg.norm(pearson, axis=0)
    deviance = family.residuals("deviance", block.y, eta)
    h = np.einsum("mkk->m", WQ)
    return np.vstack(
        [h, (v * Qv).sum(axis=0), (u * Qv).sum(axis=0), pearson * root_w, deviance * root_w, v]
    )


@dataclass(frozen=True)
class Deletions:
    """The influence of each fitted row. One with a frequency stands for one of its copies."""

    fit: Fit
    kind: Information = "expected"

    @cached_property
    def _root(self) -> Matrix:
        require_interior(self.fit, "A measure of influence")
        return self.fit.inverse_root(self.kind)

    @cached_property
    def _table(self) -> Array:
        goodness, root, kind = self.fit.goodness, self._root, self.kind
        return gather(self.fit, lambda block: _measures(goodness, root, kind, block))

    @property
    def leverage(self) -> Array:
        return self._table[0]

    @cached_property
    def cooks(self) -> Array:
        with numerics():
            return self._table[1] / (self.fit.rank * self.fit.scale)

    @cached_property
    def _inflation(self) -> Array:
        """1 / (1 − h) or, with several predictors, its like in the direction of the residual."""
        h, _, gain, pearson = self._table[:4]
        with numerics():
            if self.fit.family.K == 1:
                return np.where(np.isnan(gain), np.nan, 1 / (1 - h))
            return 1 + gain / np.where(pearson == 0, 1.0, pearson**2)

    def standardised(self, kind: str) -> Array:
        """Return the Pearson or deviance residuals over √(φ(1 − h))."""
        with numerics():
            return self._table[3 if kind == "pearson" else 4] * np.sqrt(
                self._inflation / self.fit.scale
            )

    @cached_property
    def _sigma(self) -> Array:
        """R's estimate of √φ without each row, from the deviance."""
        with numerics():
            rest = self.fit.deviance - self._table[4] ** 2 * self._inflation
            return np.sqrt(rest / (self.fit.df_resid - 1 if self.fit.df_resid > 1 else np.nan))

    @cached_property
    def studentised(self) -> Array:
        """The signed root of the fall in the scaled deviance."""
        gain, deviance = self._table[2], self._table[4]
        with numerics():
            sigma = self._sigma if self.fit.estimates_scale else self.fit.scale**0.5
            return np.sign(deviance) * np.sqrt(deviance**2 + gain) / sigma

    @cached_property
    def dffits(self) -> Array:
        """The change in a row's own η, in standard errors."""
        return np.sign(self._table[3]) * np.sqrt(np.abs(self.cooks) * self.fit.rank)

    @cached_property
    def _user_root(self) -> Matrix:
        with numerics():
            return self.fit.solution.basis.to_user(self._root)[: len(self.fit.spec.names)]

    @cached_property
    def changes(self) -> Array:
        """θ less its estimate without each row, of shape (parameters, rows)."""
        fit, root, kind, goodness = self.fit, self._root, self.kind, self.fit.goodness
        predictor = goodness.rows.objective.predictor
        with numerics():
            inverse = dense(root @ self._user_root.T)

        def changes(block: Block) -> Array:
            v, out = (
                _measures(goodness, root, kind, block)[5:],
                np.empty((inverse.shape[1], len(block))),
            )
            for rows, X in block.X.chunks(row_width(inverse)):
                out[:, rows] = (predictor.jacobian(X, v[:, rows]) @ inverse).T
            return out

        changed = gather(fit, changes)
        changed[~np.isfinite(fit.location.values()[: len(changed)])] = np.nan
        return changed

    @cached_property
    def scaled_changes(self) -> Array:
        """`changes` in standard errors, as R's ``dfbetas`` defines them where it has a method."""
        pearson, deviance = self._table[3:5]
        with numerics():
            scaled = self.changes / np.sqrt(row_squares(self._user_root))[:, None]
            if self.fit.family.outcomes is not None:
                return scaled / self.fit.scale**0.5
            scaled *= np.where(pearson == 0, 1.0, deviance / pearson) / self._sigma
            return scaled
