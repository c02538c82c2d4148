"""Check a fit without the package's numerics: scipy.stats, a dense X, and HiGHS.

A linear program finds the rows that are separated and the coefficients that run off. The other
rows must meet the score equations or, on a boundary, the Karush-Kuhn-Tucker conditions. Where the
likelihood is not concave, a search from many starts must find no higher point.
"""

import warnings

import formulaic
import numpy as np
from scipy import linalg, optimize, special, stats

import glmstats
from validation.stress import highest

LAWS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}
POWERS = {"identity": 1, "sqrt": 0.5, "inverse": -1, "1/mu^2": -2}
VARIANCE_POWERS = {"Gaussian": 0, "Poisson": 1, "Gamma": 2, "InverseGaussian": 3}
TOLERANCE = 1e-6  # standard errors from the maximum


def independent_columns(X):
    """Mark, from left to right, the columns that add to the rank."""
    keep = np.zeros(X.shape[1], dtype=bool)
    for j in range(X.shape[1]):
        keep[j] = True
        keep[j] = np.linalg.matrix_rank(X[:, keep], tol=1e-11) == keep.sum()
    return keep


def jacobians(problem, X, K):
    """Return the derivative of each row's predictors in the parameters, (rows, K, parameters)."""
    if problem.family == "Ordinal":
        cuts = np.broadcast_to(np.eye(K), (len(X), K, K))
        return np.concatenate([np.repeat(-X[:, None, 1:], K, axis=1), cuts], axis=2)
    return np.einsum("kl,ij->iklj", np.eye(K), X).reshape(len(X), K, -1)


def contrasts(problem, J, y, mu):
    """Return the contrasts that may run to +inf, the row of each, and those that must stay."""
    rows, K = np.arange(len(y)), J.shape[1]
    if problem.family == "Ordinal":
        up, down = rows[y < K], rows[y > 0]
        return np.vstack([J[up, y[up]], -J[down, y[down] - 1]]), np.r_[up, down], J[:0, 0]
    if problem.family == "Multinomial":
        J = np.pad(J, ((0, 0), (1, 0), (0, 0)))
        i, k = np.nonzero(y[:, None] != np.arange(K + 1))
        return J[i, y[i]] - J[i, k], i, J[:0, 0]
    up = (y == 1) & (problem.family == "Binomial") & (problem.link in LAWS)
    down = (y == 0) & (problem.link in (*LAWS, "log"))
    if (problem.family, problem.link) == ("Gaussian", "log"):  # not convex: test the claim
        down = mu == 0
    return np.vstack([J[up, 0], -J[down, 0]]), np.r_[rows[up], rows[down]], J[~up & ~down, 0]


def separated(A, E):
    """Mark the rows of A that some d makes positive, with Ad >= 0 and Ed = 0."""
    m, p = A.shape
    if not m:
        return np.zeros(0, dtype=bool)
    found = optimize.linprog(
        np.r_[np.zeros(p), -np.ones(m)],
        np.hstack([-A, np.eye(m)]),
        np.zeros(m),
        np.pad(E, ((0, 0), (0, m))),
        np.zeros(len(E)),
        [(None, None)] * p + [(0, 1)] * m,
    )
    return found.x[p:] > 0.5


def limits(A, N):
    """Return +1, -1 or NaN for each coefficient that moves in the cone {Nz: ANz >= 0}, else 0."""
    signs = np.zeros(len(N))
    for j in np.flatnonzero(np.abs(N).max(axis=1, initial=0) > 1e-9):
        can = [
            optimize.linprog(-s * N[j], -A @ N, np.zeros(len(A)), bounds=(-1, 1)).fun < -1e-9
            for s in (1, -1)
        ]
        signs[j] = np.nan if all(can) else 1 if can[0] else -1
    return signs


def ordinal_terms(law, y, eta):
    z = np.pad(eta, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    rows = np.arange(len(y))
    pi = np.where(z[:, :-1] < 0, np.diff(law.cdf(z)), -np.diff(law.sf(z)))
    f = np.nan_to_num(law.pdf(eta))
    K = eta.shape[1]
    slopes = (np.eye(K + 1, K) - np.eye(K + 1, K, -1)) * f[:, None]
    W = np.einsum("ick,icl,ic->ikl", slopes, slopes, np.where(pi > 1e-300, 1 / pi, 0))
    return slopes[rows, y] / pi[rows, y, None], W


def scalar_terms(problem, y, eta, alpha):
    """Return each row's score and weight, and the inward normal of any boundary it is on."""
    family, link = problem.family, problem.link
    if link in LAWS:
        law = LAWS[link]
        a, b = (np.exp(law.logpdf(eta) - tail(eta)) for tail in (law.logcdf, law.logsf))
        u, W = np.where(y > 0, y * a, 0) - np.where(y < 1, (1 - y) * b, 0), a * b
        return np.where(np.isinf(eta), 0, u), np.nan_to_num(W, posinf=0), np.zeros(len(y))
    normal, size = (
        np.zeros(len(y)),
        np.abs(eta[np.isfinite(eta)]).max(initial=float(family in ("Binomial", "Poisson"))),
    )
    if link in POWERS and family != "Gaussian":
        assert eta.min() > -1e-9 * size, "a mean is negative"
        normal[(eta < 1e-10 * size) & ((y == 0) | (link == "inverse" and family != "Gamma"))] = 1
    if family == "Binomial":
        top = float(link == "identity")
        assert eta.max() < top + 1e-9, "a probability is above 1"
        normal[(eta > top - 1e-10) & (y == 1)] = -1
    eta = eta + 1e-10 * size * normal
    mu = np.exp(eta) if link == "log" else eta ** (1 / POWERS[link])
    slope = mu if link == "log" else eta ** (1 / POWERS[link] - 1) / POWERS[link]
    variance = {"Binomial": mu * (1 - mu), "NegativeBinomial": mu + alpha * mu**2}
    V = variance[family] if family in variance else mu ** VARIANCE_POWERS[family]
    gone = (mu == 0) & (link == "log") | np.isinf(V)  # a row that is given up has no terms
    u, W = (np.where(gone, 0, v * (slope / V)) for v in (y - mu, slope))
    return u, np.where(normal == 0, W, 0), normal


def check_alpha(res, y, mu, w):
    """The score in alpha is zero or, at zero, not positive."""
    if res.alpha == 0:
        assert w @ ((y - mu) ** 2 - y) < 1e-6 * (w @ mu**2) ** 0.5, "alpha should be positive"
        return
    t = res.theta
    u = special.digamma(y + t) - special.digamma(t) - np.log1p(mu / t) + (mu - y) / (mu + t)
    rounding = 1e-14 * w.sum()
    assert abs(w @ u) < TOLERANCE / res.theta_bse + rounding, "the score in theta is not zero"


def check_score(problem, res, J, y, eta):
    """Return whether a boundary is touched, having checked the first-order conditions."""
    w, mu = problem.data.w.to_numpy(), np.asarray(res.fittedvalues)
    normal = np.zeros(len(y))
    if problem.family == "Multinomial":
        u = (y[:, None] == np.arange(mu.shape[1]))[:, 1:] - mu[:, 1:]
        W = mu[:, 1:, None] * (np.eye(u.shape[1]) - mu[:, None, 1:])
    elif problem.family == "Ordinal":
        u, W = ordinal_terms(LAWS[problem.link], y, eta)
    else:
        u, W, normal = scalar_terms(problem, y, eta[:, 0], getattr(res, "alpha", 0))
        u, W = u[:, None], W[:, None, None]
    g, boundaries = np.einsum("ikp,ik,i->p", J, u, w), (J[:, 0] * normal[:, None])[normal != 0]
    H = np.einsum("ikp,ikl,i,ilq->pq", J, W, w, J, optimize=True)
    H = H + boundaries.T @ boundaries * (H.trace() / len(y) or 1)
    s = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1))
    values, vectors = np.linalg.eigh(H / s / s[:, None])
    keep = values > 1e-14 * values[-1]
    whiten = (vectors[:, keep] / np.sqrt(values[keep])).T / s
    distance = np.linalg.norm(whiten @ g)
    if len(boundaries):
        distance = optimize.nnls(whiten @ boundaries.T, -whiten @ g, maxiter=10000)[1]
    phi = 1.0
    if problem.family in ("Gaussian", "Gamma", "InverseGaussian"):  # an exact fit has no error
        phi = max(res.deviance / len(y), 1e-14 * (w @ y ** (2 - VARIANCE_POWERS[problem.family])))
    assert distance < TOLERANCE * phi**0.5, f"{distance / phi**0.5:.1e} standard errors off"
    if problem.family == "NegativeBinomial":
        check_alpha(res, y, mu, w)
    # Where some rows' likelihood is linear in eta, the maximum can be a ridge between boundaries.
    linear = {("Poisson", "identity"): y == 0, ("Binomial", "log"): y == 1}
    curved = ~linear.get((problem.family, problem.link), np.zeros(len(y), dtype=bool))
    finite = np.isfinite(eta[:, 0])
    ranks = [np.linalg.matrix_rank(J[rows, 0], tol=1e-11) for rows in (finite & curved, finite)]
    return len(boundaries) > 0 or ranks[0] < ranks[1] or getattr(res, "alpha", 1) == 0


def check_highest(problem, res, X, y):
    """Return whether the fit tells of other maxima, having searched for a higher one."""
    if (problem.family, problem.link) not in highest.NOT_CONCAVE:
        return False
    w, offset = problem.data.w.to_numpy(float), problem.data.o.to_numpy()
    least = highest.least_loss(problem.family, problem.link, X, y, w, offset)
    missed = highest.shortfall(problem.family, res, least, y, w)
    assert missed < highest.TOLERANCE, f"the log-likelihood is {missed:.2g} higher elsewhere"
    return "more than one maximum" in " ".join(str(res.summary()).split())


def fit(problem):
    family = getattr(glmstats, problem.family)(problem.link)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        res = glmstats.glm(
            f"y ~ {problem.terms}", problem.data, family, var_weights="w", offset="o"
        )
        res.summary()
    return res, sorted(w.category.__name__ for w in caught)


def certify(problem):
    """Fit a problem, check it, and return its diagnoses. A fault raises an error."""
    res, warned = fit(problem)
    X = formulaic.model_matrix(problem.terms, problem.data).to_numpy(float)
    units = np.abs(X).max(axis=0) + ~X.any(axis=0)
    keep, y = independent_columns(X / units), problem.data.y.to_numpy()
    K, kept = 1, keep
    if problem.family in ("Multinomial", "Ordinal"):
        y = np.unique(y, return_inverse=True)[1]
        K = y.max()
        kept = np.tile(keep, K) if problem.family == "Multinomial" else np.r_[keep[1:], [True] * K]
    J, params = jacobians(problem, (X / units)[:, keep], K), np.ravel(res.params, order="F")
    assert np.isnan(params[~kept]).all(), "an aliased coefficient is not NaN"

    A, rows, E = contrasts(problem, J, y, np.asarray(res.fittedvalues))
    gone, params = separated(A, E), params[kept]
    signs = np.zeros(len(params))
    if gone.any():
        staying = np.vstack([A[~gone], E, np.zeros(len(params))])
        signs = limits(A[gone], linalg.null_space(staying, rcond=1e-11))
        assert f" in {len(set(rows[gone]))} of" in " ".join(str(res.summary()).split()), "rows"
    found = np.where(np.isfinite(params), 0, np.sign(params))
    assert np.array_equal(found, signs, equal_nan=True), f"limits {found}, but should be {signs}"

    with warnings.catch_warnings(action="ignore"):
        eta = np.asarray(res.predict(which="linear")).reshape(len(y), K)
        if not gone.any():  # the coefficients must give the predictors that are checked below
            raw = jacobians(problem, X[:, keep], K)
            offset = problem.data.o.to_numpy()[:, None] * (-1 if problem.family == "Ordinal" else 1)
            size = np.abs(raw) @ np.abs(params)
            assert (np.abs(raw @ params + offset - eta) <= 1e-9 * size.max()).all(), "predictors"
        if problem.link in POWERS:  # rounded coefficients lose the digits in which terms cancel
            exact = np.asarray(res.fittedvalues)[:, None] ** float(POWERS[problem.link])
            assert (np.abs(exact - eta) <= 1e-9 * np.abs(eta).max(initial=1e-300)).all(), "means"
            eta = exact
        on_wall = check_score(problem, res, J, y, eta)
    rivals = check_highest(problem, res, (X / units)[:, keep], y)
    due = {"Aliasing": not keep.all(), "Boundary": on_wall, "Inference": rivals}
    due["Separation"] = gone.any()
    assert warned == [f"{name}Warning" for name in due if due[name]], f"{warned}, but {due}"
    return [name.replace("Inference", "Rivals") for name in due if due[name]]
