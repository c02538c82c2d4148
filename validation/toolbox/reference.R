# R's answers for the quasi and Tweedie families, Firth's adjustment, ordered responses and
# penalties. To write data.csv and reference.json again, run in this folder: Rscript reference.R
# Made with R 4.5.3, statmod 1.5.2, mgcv 1.9.4, brglm2 0.9, ordinal 2025.12.29, VGAM 1.1.14, glmnet 5.0.
suppressMessages({library(statmod); library(brglm2); library(glmnet)})

set.seed(20)
n <- 240
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n, -1, 1), 2),
                g = factor(sample(c("a", "b", "c"), n, TRUE)), w = sample(1:3, n, TRUE),
                o = round(rnorm(n, sd = 0.2), 2), trials = sample(3:12, n, TRUE))
eta <- with(d, 0.5 * x - 0.4 * z + 0.5 * (g == "b") + o)
d$count <- rnbinom(n, mu = exp(0.5 + eta), size = 3)
d$s <- rbinom(n, d$trials, plogis(eta + rnorm(n, sd = 0.7)))
d$event <- rbinom(n, 1, plogis(eta))
d$rare <- rbinom(n, 1, 0.2 * exp(eta / 2))
d$amount <- round(mapply(mgcv::rTweedie, exp(eta), 1.45, 1.5 / d$w), 4)
d$size <- round(rgamma(n, 4, 4 / exp(eta)), 4)
d$rating <- findInterval(eta + rlogis(n) * exp(0.25 * d$z), c(-1, 0.2, 1.4)) + 1
d$sure <- as.integer(d$x > 0.1)                   # completely separated
d$none <- d$count * (d$g != "c")                  # a level without counts
d$top <- ifelse(d$g == "c", 4, d$rating)          # a level that is always in the last class
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)

tight <- glm.control(1e-15, 500)
rhs <- function(y) as.formula(paste(y, "~ x + z + g + offset(o)"), env = globalenv())
X <- model.matrix(~ x + z + g, d)
out <- list()

# Quasi-likelihood and fixed Tweedie powers
fit <- function(y, family, ...) {
  m <- glm(rhs(y), family, d, weights = w, control = tight, ...)
  for (again in 1:8) m <- glm(rhs(y), family, d, weights = w, control = tight, start = coef(m))
  m
}
facts <- function(m) {
  s <- summary(m)
  list(coef = unname(coef(m)), se = unname(s$coefficients[, 2]), p = unname(s$coefficients[, 4]),
       scale = s$dispersion, deviance = deviance(m))
}
wedderburn <- quasibinomial()
wedderburn$variance <- function(mu) (mu * (1 - mu))^2
wedderburn$dev.resids <- function(y, mu, wt) wt * (y - mu)^2 / (mu * (1 - mu))^2
out$quasi <- lapply(list(
  poisson = fit("count", quasipoisson()),
  binomial = fit("cbind(s, trials - s)", quasibinomial("probit")),
  constant = fit("size", quasi("log", "constant")),
  square = fit("size", quasi("log", "mu^2")),
  cube = fit("size", quasi("log", "mu^3")),
  square_zeros = fit("count", quasi("log", "mu^2")),
  wedderburn = fit("I(s / trials)", wedderburn),
  negative_binomial = local({
    family <- MASS::negative.binomial(2); family$family <- "quasi"; fit("count", family)
  })), facts)

loglik <- function(m, p) {
  at <- function(t) sum(sapply(1:3, function(w)
    sum(mgcv::ldTweedie(m$y[d$w == w], fitted(m)[d$w == w], p, exp(t) / w)[, 1])))
  optimize(at, c(-2.5, 2), maximum = TRUE, tol = 1e-10)$objective
}
out$tweedie <- lapply(c(-1, 1.1, 1.5, 1.9, 2.5, 4), function(p) {
  y <- if (p > 1 && p < 2) "amount" else "size"
  m <- fit(y, tweedie(p, 0), start = c(0, 0.4, -0.4, 0.5, 0))
  c(list(power = p, y = y, llf = if (p > 1 && p < 2) loglik(m, p) else NA), facts(m))
})
profile <- function(p) loglik(fit("amount", tweedie(p, 0)), p)
top <- optimize(profile, c(1.2, 1.8), maximum = TRUE, tol = 1e-9)
limit <- function(range) {
  uniroot(function(p) top$objective - profile(p) - qchisq(0.95, 1) / 2, range, tol = 1e-10)$root
}
out$power <- list(
  power = top$maximum, llf = top$objective,
  se = (-optimHess(top$maximum, profile, control = list(ndeps = 2e-4))[1])^-0.5,
  interval = c(limit(c(1.2, top$maximum)), limit(c(top$maximum, 1.8))))
grid <- expand.grid(y = c(0, 0.01, 1, 6), p = c(1.05, 1.5, 1.9), phi = c(0.05, 1, 8))
grid$cdf <- mapply(function(y, p, phi) {
  rate <- 1.3^(2 - p) / (phi * (2 - p)); j <- 1:5000
  exp(-rate) + sum(dpois(j, rate) * pgamma(y, j * (2 - p) / (p - 1), scale = phi * (p - 1) * 1.3^(p - 1)))
}, grid$y, grid$p, grid$phi)
out$cdf <- grid

# Firth
br <- list(type = "AS_mean", epsilon = 1e-10, maxit = 1000, slowit = 0.3, max_step_factor = 1)
firth <- function(y, family, offset = TRUE, ...) {
  formula <- if (offset) rhs(y) else update(rhs(y), ~ x + z + g)
  m <- glm(formula, family, d, weights = w, method = brglmFit,
           control = br, ...)
  stopifnot(m$converged)
  list(y = y, family = family$family, link = family$link, offset = offset, coef = unname(coef(m)),
       se = unname(sqrt(diag(vcov(m)))), deviance = deviance(m))
}
out$firth <- c(
  unlist(lapply(c("logit", "probit", "cloglog", "cauchit"), function(link)
    lapply(c("event", "cbind(s, trials - s)", if (link %in% c("logit", "probit")) "sure"), firth, binomial(link))),
    recursive = FALSE),
  list(firth("rare", binomial("log"), FALSE, start = c(-1.5, 0, 0, 0, 0)), firth("count", poisson()),
       firth("none", poisson()), firth("count", poisson("sqrt"), FALSE, start = c(1.5, 0, 0, 0, 0))))
by_name <- function(m) list(coef = c(t(coef(m))), se = unname(sqrt(diag(vcov(m)))))
out$firth_classes <- lapply(c(rating = "rating", top = "top"), function(y) {
  d$y <- factor(d[[y]])
  list(multinomial = by_name(brmultinom(y ~ x + z + g, d, weights = w, control = br)),
       adjacent = by_name(bracl(ordered(y) ~ x + z + g, d, weights = w, parallel = TRUE, control = br)))
})

# Ordered responses
d$y <- ordered(d$rating)
clm <- function(formula, ...) {
  ordinal::clm(formula, data = d, weights = w, control = list(gradTol = 1e-11, relTol = 1e-13), ...)
}
out$nominal <- lapply(c(logit = "logit", probit = "probit", cloglog = "cloglog"), function(link) {
  m <- clm(y ~ x + offset(o), nominal = ~ z + g, link = link)
  list(coef = unname(coef(m)), se = unname(sqrt(diag(vcov(m)))), llf = m$logLik)
})
vglm <- function(family) {
  m <- suppressWarnings(VGAM::vglm(y ~ x + z + g, family, d, weights = w, epsilon = 1e-14, maxit = 200,
                                   criterion = "coefficients"))
  list(coef = unname(VGAM::coefvlm(m)), se = unname(sqrt(diag(VGAM::vcovvlm(m)))),
       deviance = VGAM::deviance(m), first = unname(VGAM::fittedvlm(m)[1, ]))
}
library(VGAM, warn.conflicts = FALSE, quietly = TRUE)
out$vgam <- lapply(list(parallel = TRUE, partial = FALSE ~ z), function(parallel) list(
  cumulative = vglm(cumulative(parallel = parallel)),
  adjacent = vglm(acat(reverse = TRUE, parallel = parallel)),
  continuation = vglm(sratio(parallel = parallel)),
  hazards = vglm(sratio("clogloglink", parallel = parallel))))
shared <- clm(y ~ x + z + g)$logLik
out$lr <- 2 * (c(clm(y ~ 1, nominal = ~ x + z + g)$logLik, clm(y ~ z + g, nominal = ~ x)$logLik,
                 clm(y ~ x + g, nominal = ~ z)$logLik, clm(y ~ x + z, nominal = ~ g)$logLik) - shared)
out$brant <- local({  # Brant (1990), from three calls of glm
  fits <- lapply(1:3, function(k) glm(rating > k ~ x + z + g, binomial, d, weights = w, control = tight))
  P <- sapply(fits, fitted)
  G <- function(k, l) crossprod(X, d$w * (P[, max(k, l)] - P[, k] * P[, l]) * X)
  V <- do.call(rbind, lapply(1:3, function(k) do.call(cbind, lapply(1:3, function(l)
    solve(G(k, k)) %*% G(k, l) %*% solve(G(l, l))))))
  sapply(list(2:5, 2, 3, 4:5), function(at) {
    D <- kronecker(cbind(1, -diag(2)), diag(5)[at, , drop = FALSE])
    gap <- D %*% c(sapply(fits, coef))
    c(crossprod(gap, solve(D %*% V %*% t(D), gap)))
  })
})

# Penalties. glmnet divides by the sum of the weights, so they are frequencies. Its Gaussian
# shortcut rescales the response, and with it the ridge; a family object does not.
glmnet.control(epsnr = 1e-14, mxitnr = 500)
net <- function(y, family, lambda, alpha) {
  m <- glmnet(X[, -1], d[[y]], family, d$w, d$o, alpha = alpha, lambda = lambda * c(4, 2, 1),
              standardize = FALSE, control = list(thresh = 1e-24, maxit = 1e7))
  as.numeric(coef(m)[, 3])
}
families <- list(size = gaussian(), event = "binomial", count = "poisson", size = Gamma("log"),
                 event = binomial("probit"), amount = tweedie(1.5, 0))
labels <- c("gaussian", "binomial", "poisson", "gamma", "probit", "tweedie")
out$glmnet <- unlist(lapply(seq_along(families), function(i) lapply(c(0, 0.4, 1), function(alpha)
  list(y = names(families)[i], family = labels[i], alpha = 0.03, L1_wt = alpha,
       coef = net(names(families)[i], families[[i]], 0.03, alpha)))), recursive = FALSE)

jsonlite::write_json(out, "reference.json", digits = NA, auto_unbox = TRUE, na = "null")
