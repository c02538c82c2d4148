# R's answers for the fits in cases.py, which exports the data and runs this script:
#     python validation/core/cases.py [path to Rscript]
# It needs MASS, VGAM, ordinal, statmod, numDeriv and jsonlite. Wherever an answer is not R's own,
# a comment beside it says why.

library(MASS)
library(splines)
tight <- glm.control(epsilon = 1e-14, maxit = 500)

# The data ----------------------------------------------------------------------------------------

read_rows <- function(case, ...) {
  d <- read.csv(..., na.strings = "")
  for (name in names(case$levels)) d[[name]] <- factor(d[[name]], unlist(case$levels[[name]]))
  for (name in names(Filter(is.character, d))) d[[name]] <- as.logical(d[[name]])
  d
}

# Frequency weights are repeated rows, so R gets the rows repeated. It also gets only the complete
# ones, since it would otherwise take knots and scales from rows that it then drops.
prepare <- function(case) {
  d <- read_rows(case, case$file)
  o <- case$options
  rows <- rep(seq_len(nrow(d)), if (is.null(o$freq_weights)) 1 else d[[o$freq_weights]])
  w <- if (is.null(o$var_weights)) rep(1, nrow(d)) else d[[o$var_weights]]
  formula <- paste(c(if (is.null(case[["r"]])) case$formula else case[["r"]],
                     sprintf("offset(%s)", o$offset), sprintf("offset(log(%s))", o$exposure)),
                   collapse = " + ")
  formula <- as.formula(formula, globalenv())
  rows <- rows[complete.cases(d[names(d) %in% all.vars(formula)])[rows]]
  list(formula = formula, data = d[rows, ], w = w[rows],
       probes = as.character(unlist(case$probes)), new = read_rows(case, text = case$new))
}

call_with <- function(f, m, ...) {
  suppressWarnings(do.call(f, list(m$formula, data = m$data, weights = m$w, ...)))
}

wald_table <- function(coef, se, df = Inf) {
  list(names = names(coef), params = coef, bse = se, pvalues = 2 * pt(-abs(coef / se), df))
}

# glm and glm.nb ----------------------------------------------------------------------------------

loglog <- structure(class = "link-glm", list(
  linkfun = function(mu) -log(-log(mu)), linkinv = function(eta) exp(-exp(-eta)),
  mu.eta = function(eta) exp(-eta - exp(-eta)), valideta = function(eta) TRUE, name = "loglog"))

link_of <- function(case) {
  if (is.numeric(case$link)) power(case$link)
  else if (case$link == "loglog") loglog
  else make.link(case$link)
}

# glm stops when the deviance settles, which leaves half the digits of the coefficients, and takes
# its standard errors from the iterate before the last. Restarting it until nothing moves mends both.
settle <- function(m, family, start = NULL) {
  for (i in 1:500) {
    fit <- call_with(glm, m, family = family, start = start, control = tight)
    if (!is.null(start) && max(abs(coef(fit) - start) / sqrt(diag(vcov(fit)))) < 1e-11) return(fit)
    start <- coef(fit)
  }
  stop("glm did not settle")
}

# The log-likelihood with weights as precisions, maximised over the dispersion. R's logLik differs
# where it reads weights as frequencies, counts rows of weight zero, gives up on a count that is not
# whole, or takes deviance / n for the gamma's dispersion.
by_density <- function(case, fit) {
  keep <- fit$prior.weights > 0
  y <- fit$y[keep]; mu <- fitted(fit)[keep]; w <- fit$prior.weights[keep]
  density <- function(phi) sum(switch(case$family,
    Gaussian = dnorm(y, mu, sqrt(phi / w), log = TRUE),
    Gamma = dgamma(y, w / phi, scale = mu * phi / w, log = TRUE),
    InverseGaussian = statmod::dinvgauss(y, mu, dispersion = phi / w, log = TRUE),
    Binomial = dbinom(round(w * y), w, mu, log = TRUE),
    Poisson = w * y * log(w * mu) - w * mu - lgamma(w * y + 1)))
  free <- !case$family %in% c("Binomial", "Poisson")
  best <- optimize(function(t) density(exp(t)), c(-20, 15), maximum = TRUE, tol = 1e-10)$objective
  list(llf = best, aic = -2 * best + 2 * (fit$rank + free))
}

likelihood <- function(case, fit) {
  own <- list(llf = as.numeric(logLik(fit)), aic = AIC(fit))
  if (case$family == "NegativeBinomial") return(own)
  exact <- by_density(case, fit)
  if (isTRUE(abs(own$llf / exact$llf - 1) < 1e-10)) return(own)
  c(exact, note = sprintf("llf and aic are from the density; R's AIC is %.8g.", own$aic))
}

# R keeps a probability 2e-16 short of 1, so its working residual of an event is wrong out there.
residuals_of <- function(fit, kind) {
  r <- resid(fit, kind)
  if (kind == "working" && fit$family$link == "cloglog") {
    r[fit$y == 1] <- exp(-fit$linear.predictors[fit$y == 1])  # (1 - mu) / mu'
  }
  r
}

glm_answers <- function(case, m, fit, dispersion) {
  s <- summary(fit, dispersion = dispersion)
  df <- if (is.null(dispersion)) fit$df.residual else Inf
  at <- function(type) predict(fit, m$new, type = type, se.fit = TRUE, dispersion = s$dispersion)
  mean <- at("response"); eta <- at("link")
  limits <- fit$family$linkinv(eta$fit + outer(eta$se.fit, c(-1, 1) * qt(0.975, df)))
  kinds <- c("response", "pearson", "deviance", "working")
  table <- unname(coef(s))
  c(list(names = names(coef(fit)), params = table[, 1], bse = table[, 2], pvalues = table[, 4],
         deviance = fit$deviance, null_deviance = fit$null.deviance, scale = s$dispersion,
         pearson_chi2 = sum(resid(fit, "pearson")^2), df_resid = fit$df.residual, nobs = nobs(fit),
         residuals = sapply(kinds, function(k) residuals_of(fit, k)[m$probes], simplify = FALSE),
         predictions = list(mean = mean$fit, mean_se = mean$se.fit,
                            mean_ci_lower = apply(limits, 1, min),
                            mean_ci_upper = apply(limits, 1, max))),
    likelihood(case, fit))
}

by_glm <- function(case, m) {
  family <- switch(case$family, Gaussian = gaussian, Binomial = binomial, Poisson = poisson,
                   Gamma = Gamma, InverseGaussian = inverse.gaussian)(link_of(case))
  start <- NULL
  if (case$family == "Binomial" && case$link %in% c("log", "identity")) {  # glm finds no start
    start <- c(family$linkfun(0.3), rep(0, ncol(model.matrix(m$formula, m$data)) - 1))
  }
  glm_answers(case, m, settle(m, family, start), if (case$family %in% c("Binomial", "Poisson")) 1)
}

by_glm_nb <- function(case, m) {
  family <- function(theta) do.call(negative.binomial, list(theta, link = case$link))
  if (!is.null(case$settings$alpha)) {
    return(glm_answers(case, m, settle(m, family(1 / case$settings$alpha)), 1))
  }
  # glm.nb finds theta to about 1e-4, so its alternation is carried on with a tighter theta.ml.
  fit <- first <- call_with(glm.nb, m, link = case$link, control = glm.control(1e-10, 200))
  for (i in 1:15) {
    w <- fit$prior.weights
    theta <- theta.ml(fit$y, fitted(fit), sum(w), w, limit = 200, eps = 1e-9)
    fit <- settle(m, family(c(theta)), coef(fit))
  }
  stopifnot(abs(theta / first$theta - 1) < 1e-4)
  modifyList(glm_answers(case, m, fit, 1), list(
    theta = c(theta), theta_bse = attr(theta, "SE"), llf = first$twologlik / 2, aic = first$aic))
}

# VGAM and clm ------------------------------------------------------------------------------------

with_response <- function(m, ordered) {
  y <- all.vars(m$formula)[1]
  m$data[[y]] <- factor(m$data[[y]], ordered = ordered)
  m$new[[y]] <- NULL
  m
}

null_of <- function(m) {
  parts <- terms(m$formula)
  offsets <- as.character(attr(parts, "variables"))[1 + attr(parts, "offset")]
  m$formula <- reformulate(c("1", offsets), m$formula[[2]], env = globalenv())
  m
}

class_likelihood <- function(llf, llnull, k) {
  list(llf = llf, aic = 2 * k - 2 * llf, deviance = -2 * llf, null_deviance = -2 * llnull)
}

vgam_family <- function(case, m) {
  if (case$family == "Multinomial") {
    classes <- levels(m$data[[all.vars(m$formula)[1]]])
    return(VGAM::multinomial(refLevel = max(1, match(case$settings$reference, classes))))
  }
  switch(case$link, adjacent = VGAM::acat(parallel = TRUE, reverse = TRUE),
         continuation = VGAM::sratio(parallel = TRUE),
         do.call(VGAM::cumulative, list(paste0(case$link, "link"), parallel = TRUE)))
}

# VGAM has no standard errors for probabilities, so they come from the delta method.
by_vgam <- function(case, m, covariance = VGAM::vcov) {
  m <- with_response(m, case$family == "Ordinal")
  vglm <- function(m) call_with(VGAM::vglm, m, family = vgam_family(case, m), epsilon = 1e-12,
                                criterion = "coefficients", maxit = 500, half.stepsizing = FALSE)
  fit <- vglm(m)
  b <- VGAM::coef(fit); V <- covariance(fit); K <- VGAM::npred(fit)
  probabilities <- function(b) {
    fit@coefficients <- b
    VGAM::predictvglm(fit, m$new, type = "response")
  }
  J <- numDeriv::jacobian(probabilities, b)
  se <- sqrt(diag(V))
  # Ours are by class and then term; or the slopes, with the other sign, and then the cut points.
  j <- seq_along(b)
  order <- if (case$family == "Multinomial") c(t(matrix(j, K))) else c(j[-(1:K)], 1:K)
  sign <- ifelse(case$family == "Ordinal" & order > K, -1, 1)
  c(wald_table(sign * b[order], se[order]),
    class_likelihood(VGAM::logLik(fit), VGAM::logLik(vglm(null_of(m))), length(b)),
    list(residuals = list(response = VGAM::resid(fit, "response")[m$probes, ]),
         predictions = list(mean = probabilities(b),
                            mean_se = matrix(sqrt(rowSums((J %*% V) * J)), nrow(m$new)))))
}

# clm puts the outer cut points at 1e5 rather than infinity, which the Cauchy's tails notice in the
# fifth digit. So the estimates are VGAM's, and the observed information is differentiated here.
by_cauchit <- function(case, m) {
  observed <- function(fit) {
    K <- VGAM::npred(fit); y <- max.col(fit@y); X <- fit@x[, -1]
    gradient <- function(b) {
      cuts <- c(-Inf, b[1:K], Inf); eta <- drop(X %*% b[-(1:K)])
      upper <- cuts[y + 1] + eta; lower <- cuts[y] + eta
      colSums((dcauchy(upper) * cbind(outer(y, 1:K, "=="), X) -
               dcauchy(lower) * cbind(outer(y - 1, 1:K, "=="), X)) / (pcauchy(upper) - pcauchy(lower)))
    }
    solve(-numDeriv::jacobian(gradient, VGAM::coef(fit)))
  }
  c(by_vgam(case, m, observed), note = "From VGAM and the observed information; clm is inexact.")
}

by_clm <- function(case, m) {
  m <- with_response(m, TRUE)
  clm <- function(m) call_with(ordinal::clm, m, link = case$link,
                               control = list(gradTol = 1e-11, relTol = 1e-11, maxIter = 500))
  fit <- clm(m)
  order <- c(names(fit$beta), names(fit$alpha))
  at <- predict(fit, m$new, se.fit = TRUE)
  c(wald_table(coef(fit)[order], sqrt(diag(vcov(fit)))[order]),
    class_likelihood(fit$logLik, clm(null_of(m))$logLik, length(order)),
    list(predictions = list(mean = at$fit, mean_se = at$se.fit)))
}

# All the cases -----------------------------------------------------------------------------------

fitter <- function(case) {
  if (case$family == "NegativeBinomial") by_glm_nb
  else if (case$family == "Multinomial" || !is.null(case$options$information)) by_vgam
  else if (case$family != "Ordinal") by_glm
  else if (case$link == "cauchit") by_cauchit
  else by_clm
}

paths <- commandArgs(trailingOnly = TRUE)
lines <- sapply(jsonlite::read_json(paths[1]), function(case) {
  message(case$name)
  answers <- suppressWarnings(fitter(case)(case, prepare(case)))
  sprintf('"%s": %s', case$name, jsonlite::toJSON(answers, digits = NA, auto_unbox = TRUE))
})
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), paths[2])
