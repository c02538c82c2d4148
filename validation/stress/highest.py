"""Look for a higher maximum than a fit's, with none of the package's code.

Each row's loss is written from the textbook as a function of two linear forms in the parameters,
and is differentiated numerically. Levenberg and Marquardt's method then climbs from many random
starts at once. Any point that it reaches is a witness, whether or not it has converged.
"""

import numpy as np
from scipy import special

STARTS = 120
TOLERANCE = 1e-4  # in log-likelihood
INVERSES = {
    "log": np.exp,
    "identity": lambda eta: eta,
    "sqrt": lambda eta: np.where(eta >= 0, eta**2, np.nan),
    "cauchit": lambda eta: np.arctan2(1, -eta) / np.pi,
}
LINKS = {"log": np.log, "identity": lambda mu: mu, "sqrt": np.sqrt}
DEVIANCES = {
    "Gaussian": lambda y, mu: (y - mu) ** 2,
    "Gamma": lambda y, mu: 2 * (y / mu - 1 - np.log(y / mu)),
    "InverseGaussian": lambda y, mu: (y / mu - 1) ** 2 / y,
}
NOT_CONCAVE = {
    ("Binomial", "cauchit"),
    ("Ordinal", "cauchit"),
    ("NegativeBinomial", "log"),
    ("NegativeBinomial", "sqrt"),
    ("Gaussian", "log"),
    ("Gamma", "identity"),
    ("InverseGaussian", "log"),
}


def row_loss(family, link, y, u, v):
    """Return minus each row's log-likelihood, or half its deviance where that has a dispersion."""
    mean = INVERSES[link]
    if family == "Ordinal":  # u and v are the cuts above and below, less x'b
        return -np.log(np.where(y == y.max(), 1, mean(u)) - np.where(y == 0, 0, mean(v)))
    if family == "Binomial":
        return special.rel_entr(y, mean(u)) + special.rel_entr(1 - y, mean(-u))
    if family == "NegativeBinomial":  # v is log theta, kept where gammaln has digits to spare
        mu, t = mean(u), np.exp(np.minimum(v, 14))
        ways = special.gammaln(y + t) - special.gammaln(t) - special.gammaln(y + 1)
        return t * np.log1p(mu / t) - special.xlogy(y, mu / (mu + t)) - ways
    return DEVIANCES[family](y, mean(u)) / 2


def forms(family, X, y):
    """Return the matrices that give u and v from the parameters."""
    if family == "Ordinal":
        K = y.max()
        return [np.hstack([-X[:, 1:], np.eye(K + 1, K, k)[y]]) for k in (0, -1)]
    if family == "NegativeBinomial":
        U = np.pad(X, ((0, 0), (0, 1)))
        return U, np.eye(U.shape[1])[[-1] * len(y)]
    return X, 0 * X


def starts(family, link, X, y, offset, rng):
    """Return exact fits to random rows and random slopes, a row of parameters for each."""
    n, p = X.shape
    slopes = rng.normal(size=(STARTS, p)) * 10 ** rng.uniform(-1, 1.5, (STARTS, 1))
    if family == "Ordinal":
        cuts = np.sort(rng.normal(size=(STARTS, y.max()))) * np.abs(slopes).max(axis=1)[:, None]
        return np.hstack([slopes[:, 1:], cuts])
    if family == "Binomial":
        return slopes
    target = LINKS[link](np.where(y > 0, y, 0.05 * np.abs(y).mean())) - offset
    level = np.eye(p)[0] * LINKS[link](np.abs(y).mean())
    found = level + slopes * (0.3 if link == "log" else 0.1 * level[0])
    for i in range(STARTS // 3, STARTS):
        w = np.where(rng.permutation(n) < p + i % 3, 1, 1e-3)
        found[i] = np.linalg.lstsq(X * w[:, None], target * w)[0]
    if link != "log":  # lift the means into their range
        low = (found @ X.T).min(axis=1)
        found[:, 0] += np.where(low > 0, 0, target.min() - low)
    if family == "NegativeBinomial":
        return np.column_stack([found, rng.uniform(-3, 9, STARTS)])
    return found


def descend(loss, U, V, w, offsets, B, relative):
    """Return the least loss that the rows of B lead to. ``relative`` scales differences to u."""

    def total(B):
        value = loss(B @ U.T + offsets[0], B @ V.T + offsets[1]) @ w
        # Where vast terms cancel, rounding gives equal rows different means, and a false gain.
        vast = np.abs(B).max(axis=1) > 1e7 * (np.abs(B @ U.T).max(axis=1) if relative else 1)
        return np.where(np.isnan(value) | vast, np.inf, value)

    def gram(A, W, C):
        return (A.T * (W * w)[:, None, :]) @ C

    value, damping, least = total(B), np.full(len(B), 1e-2), np.inf
    for _ in range(150):
        least, going = min(least, value.min()), np.isfinite(value) & (damping < 1e6)
        B, value, damping = B[going], value[going], damping[going]
        if not len(B):
            break
        u, v = B @ U.T + offsets[0], B @ V.T + offsets[1]
        h, k = 1e-4 * (np.abs(u) if relative else 1), 1e-3
        here, up, down = loss(u, v), loss(u + h, v), loss(u - h, v)
        g, H = (w * (up - down) / (2 * h)) @ U, gram(U, (up - 2 * here + down) / h**2, U)
        if V.any():
            right, left = loss(u, v + k), loss(u, v - k)
            cross = gram(U, (loss(u + h, v + k) - up - right + here) / (h * k), V)
            g = g + (w * (right - left) / (2 * k)) @ V
            H = H + gram(V, (right - 2 * here + left) / k**2, V) + cross + cross.swapaxes(1, 2)
        roots, Q = np.linalg.eigh(np.nan_to_num(H, posinf=0, neginf=0).clip(-1e150, 1e150))
        roots = np.abs(roots) + (damping * np.abs(roots).mean(axis=1))[:, None]
        trial = B - np.einsum("sij,sj->si", Q, np.einsum("sij,si->sj", Q, g) / roots)
        new = total(trial)
        better, level = new < value, np.abs(new - value) < 1e-11 * value
        B, value = np.where(better[:, None], trial, B), np.minimum(new, value)
        damping = np.where(level, np.inf, np.where(better, damping / 5, damping * 10 + 1e-12))
    return min(least, value.min(initial=np.inf))


def least_loss(family, link, X, y, w, offset):
    """Return the least loss found. X has full rank, and its first column is the intercept."""
    rest = np.linalg.qr(X)[0][:, 1:] * len(y) ** 0.5
    X = np.column_stack([np.ones(len(y)), rest])
    with np.errstate(all="ignore"):
        B = starts(family, link, X, y, offset, np.random.default_rng(0))
        offsets = (-offset, -offset) if family == "Ordinal" else (offset, 0)
        return descend(
            lambda u, v: row_loss(family, link, y, u, v),
            *forms(family, X, y),
            w,
            offsets,
            B,
            relative=link in ("identity", "sqrt"),
        )


def shortfall(family, res, least, y, w):
    """Return how much higher than the fit's the log-likelihood is where the loss is ``least``."""
    if family == "NegativeBinomial":
        return -res.llf - least
    if family not in DEVIANCES:
        return res.deviance / 2 - least
    # An exact fit has a deviance that is all rounding error.
    exact = 1e-12 * (w @ DEVIANCES[family](y, np.full(len(y), 2 * np.abs(y).mean())))
    return len(y) / 2 * np.log((res.deviance + exact) / (2 * least + exact))
