# Influence measures and tests of fit from R, on synthetic rows that this script also writes.
# Regenerate from this folder with: Rscript reference.R
suppressMessages({library(MASS); library(statmod); library(VGAM)})
set.seed(6)
n <- 60
d <- data.frame(x = round(rnorm(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                w = sample(2:9, n, TRUE), t = round(runif(n, 0.5, 3), 2))
d$z <- round(0.6 * d$x + 0.5 * (d$g == "b") + rnorm(n, sd = 0.6), 2)
d$w0 <- d$w * (seq_len(n) %% 9 != 0)
eta <- 0.5 * d$x - 0.4 * d$z + 0.4 * (d$g == "c")
d$real <- round(rnorm(n, eta), 2)
d$event <- rbinom(n, 1, plogis(2 * eta))
d$share <- rbinom(n, d$w, plogis(eta + rnorm(n, sd = 0.5))) / d$w
d$count <- rnegbin(n, d$t * exp(0.3 + eta), 1.5)
d$amount <- round(rgamma(n, 3, 3 / exp(eta)), 3)
d$cost <- d$amount * (d$count > 0)
d$class <- findInterval(2 * eta + rlogis(n), c(-0.7, 0.8))

tight <- glm.control(epsilon = 1e-10, maxit = 200)
# The last weights of a glm belong to its last but one iterate, so start again from the answer.
fit <- function(formula, family, weights = rep(1, n)) {
  eta <- NULL
  for (i in 1:60) {
    m <- do.call(glm, list(formula, family, d, weights, etastart = eta, control = tight))
    eta <- m$linear.predictors
  }
  m
}
theta <- glm.nb(count ~ x + z + g, d, control = glm.control(1e-13, 200))$theta
negative_binomial <- fit(count ~ x + z + g, negative.binomial(theta))
negative_binomial$family$dispersion <- 1
models <- list(
  gaussian = fit(real ~ x + z + g, gaussian(), d$w),
  zero_weights = fit(real ~ x + z + g, gaussian(), d$w0),
  logit = fit(event ~ x + z + g, binomial()),
  cloglog = fit(event ~ x * g + z, binomial("cloglog")),
  trials = fit(share ~ x + z + g, binomial(), d$w),
  probit = fit(share ~ x + z + g, binomial("probit"), d$w),
  poisson = fit(count ~ x + z + g + offset(log(t)), poisson()),
  aliased = fit(count ~ x + z + I(x - z) + g, poisson()),
  quasi = fit(count ~ poly(x, 2) + z + g, quasipoisson()),
  negative_binomial = negative_binomial,
  gamma = fit(amount ~ x + z + g, Gamma("log"), d$w),
  inverse_gaussian = fit(amount ~ x + z + g, inverse.gaussian("log")),
  tweedie = fit(cost ~ x + z + g, statmod::tweedie(1.5, 0)))

hosmer_lemeshow <- function(risk, observed, expected, groups) {
  group <- cut(risk, unique(quantile(risk, 0:groups / groups)), include.lowest = TRUE)
  sum((rowsum(observed, group) - rowsum(expected, group))^2 / rowsum(expected, group))
}

# With interactions car's depends on the coding. Here a term's covariance in the model without the
# terms that contain it is compared with that in the model of only the terms that it contains.
marginal_vif <- function(m) {
  X <- model.matrix(m); owner <- attr(X, "assign"); has <- attr(terms(m), "factors") > 0
  volume <- function(term, among) {
    at <- owner %in% c(0, which(among))
    det(solve(crossprod(X[, at] * sqrt(m$weights)))[owner[at] == term, owner[at] == term, drop = FALSE])
  }
  t(sapply(seq_len(ncol(has)), function(j) {
    contains <- colSums(has[has[, j], , drop = FALSE]) == sum(has[, j]) & seq_len(ncol(has)) != j
    gvif <- volume(j, !contains) / volume(j, colSums(has & !has[, j]) == 0)
    c(gvif, sum(owner == j), gvif^(1 / (2 * sum(owner == j))))
  }))
}

scalar <- function(name) {
  m <- models[[name]]
  y <- m$y; mu <- fitted(m); w <- m$prior.weights; h <- stats::hatvalues(m)
  phi <- summary(m)$dispersion
  estimated <- m$linear.predictors - if (is.null(m$offset)) 0 else m$offset
  out <- list(hat = h, cooks = cooks.distance(m), dfbetas = stats::dfbetas(m),
              rstandard = rstandard(m), pearson = rstandard(m, type = "pearson"),
              rstudent = rstudent(m),
              link = glm.scoretest(m, estimated^2, phi)^2)
  if (name == "zero_weights") out$link <- NULL
  if (name != "aliased") out$vif <- suppressMessages(car::vif(m))
  if (name == "logit") stopifnot(all.equal(marginal_vif(m), out$vif, check.attributes = FALSE))
  if (name == "cloglog") out$vif <- marginal_vif(m)
  if (name == "gamma") out$quantile <- qresiduals(m)
  if (name == "inverse_gaussian") out$quantile <- qresiduals(m, phi)
  if (name %in% c("poisson", "aliased")) {
    out$dean <- sum((y - mu)^2 - y + h * mu) / sqrt(2 * sum(mu^2))
    p0 <- exp(-mu)
    gradient <- colSums(-p0 * mu * model.matrix(m)[, !is.na(coef(m))])
    V <- sum(p0 * (1 - p0)) - drop(gradient %*% vcov(m, complete = FALSE) %*% gradient)
    shift <- -vcov(m, complete = FALSE) %*% colSums(h / 2 * model.matrix(m)[, !is.na(coef(m))])
    bias <- sum(gradient * shift) + sum(p0 * (mu - 1) * h) / 2
    out$zeros <- c(sum(y == 0), sum(p0), (sum((y == 0) - p0) + bias) / sqrt(V))
  }
  if (name == "trials") {
    # The score for a random intercept, with its variance by enumeration of each binomial.
    m2 <- function(k, i) (k - w[i] * mu[i])^2 - (1 - 2 * mu[i]) * (k - w[i] * mu[i]) - w[i] * mu[i] * (1 - mu[i])
    V <- sum(sapply(seq_len(n), function(i) sum(dbinom(0:w[i], w[i], mu[i]) * m2(0:w[i], i)^2)))
    out$dean <- sum(m2(y * w, seq_len(n)) + h * (w - 1) * mu * (1 - mu)) / sqrt(V)
  }
  if (m$family$family == "binomial") {
    k <- round(y * w)
    event <- unlist(lapply(seq_len(n), function(i) rep(1:0, c(k[i], w[i] - k[i]))))
    p <- rep(mu, w)
    out$auc <- as.numeric(pROC::auc(event, p, direction = "<", quiet = TRUE))
    out$brier <- mean((event - p)^2)
    out$table <- unclass(table(event, p > 0.4))
    out$hosmer <- hosmer_lemeshow(p, cbind(1 - event, event), cbind(1 - p, p), 10)
  }
  out
}

# Classes: VGAM's leverages, and the rest from the probabilities by numerical differentiation.
X <- model.matrix(~ x + z + g, d)
Y <- outer(d$class, 0:2, "==") * 1
classes <- function(m, theta, predictors, inverse, risk, squares) {
  P <- inverse(predictors(theta))
  pieces <- function(f, at) {
    D <- numDeriv::jacobian(function(b) c(f(b)), at)
    lapply(seq_len(n), function(i) {
      Di <- D[i + n * 0:2, ]
      list(U = colSums(Di * Y[i, ] / P[i, ]), H = crossprod(Di / sqrt(P[i, ])))
    })
  }
  total <- function(rows, part) Reduce(`+`, lapply(rows, `[[`, part))
  rows <- pieces(function(b) inverse(predictors(b)), theta)
  H <- total(rows, "H")
  step <- t(sapply(rows, function(r) solve(H - r$H, r$U)))
  Z <- squares(predictors(theta)); own <- seq_along(Z)
  wider <- pieces(function(b) inverse(predictors(b[-own]) + Reduce(`+`, Map(`*`, b[own], Z))),
                  c(0 * own, theta))
  U <- total(wider, "U")
  colnames(P) <- 0:2
  list(hat = rowSums(hatvalues(m)), d_params = step,
       cooks = rowSums((step %*% H) * step) / length(theta),
       link = drop(U %*% solve(total(wider, "H"), U)), brier = mean(rowSums((Y - P)^2)),
       hosmer = hosmer_lemeshow(drop(P %*% risk), Y, P, 5),
       hand_till = as.numeric(pROC::multiclass.roc(factor(d$class), P)$auc),
       harrell = survival::concordance(d$class ~ drop(P %*% risk))$concordance)
}
control <- vglm.control(epsilon = 1e-14, maxit = 300)
m <- vglm(factor(class) ~ x + z + g, multinomial(refLevel = 1), d, control = control)
multinomial <- classes(m, c(coef(m, matrix = TRUE)), function(b) X %*% matrix(b, 5),
                       function(e) cbind(1, exp(e)) / (1 + rowSums(exp(e))),
                       1 * (1:3 != which.max(colSums(Y))),
                       function(e) lapply(1:3, function(reference) {
                         squared <- (cbind(0, e) - cbind(0, e)[, reference])^2
                         squared[, -1] - squared[, 1]
                       }))
m <- vglm(ordered(class) ~ x + z + g, cumulative(parallel = TRUE), d, control = control)
ordinal <- classes(m, c(-coef(m)[-(1:2)], coef(m)[1:2]),
                   function(b) outer(-drop(X[, -1] %*% b[1:4]), b[5:6], "+"),
                   function(e) cbind(plogis(e), 1) - cbind(0, plogis(e)), 0:2,
                   function(e) list(e^2))
ordinal$vif <- car::vif(polr(ordered(class) ~ x + z + g, d, Hess = TRUE, control = list(reltol = 1e-15)))

answers <- c(sapply(names(models), scalar, simplify = FALSE),
             list(multinomial = multinomial, ordinal = ordinal))
answers <- rapply(answers, unname, how = "replace")
jsonlite::write_json(list(data = as.list(d), answers = answers), "answers.json",
                     digits = I(11), auto_unbox = TRUE)
