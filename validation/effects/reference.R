# Freeze the answers of marginaleffects and emmeans, with the simulated rows that they are for.
# From the repository's root: Rscript validation/effects/reference.R

suppressMessages({
  library(emmeans); library(marginaleffects); library(splines); library(jsonlite)
  library(MASS); library(nnet); library(ordinal)
})
options(marginaleffects_safe = FALSE)
emm_options(msg.interaction = FALSE)

set.seed(7)
n <- 240
d <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 1, 5), 2), t = round(runif(n, 0.5, 2), 2),
  g = factor(sample(c("a", "b", "c"), n, TRUE, c(0.5, 0.3, 0.2))),
  h = factor(sample(c("u", "v"), n, TRUE, c(0.65, 0.35))),
  s = rbinom(n, 1, 0.3), w = sample(1:4, n, TRUE), site = sample(1:30, n, TRUE)
)
eta <- with(d, 0.4 * x + 0.5 * (g == "b") - 0.3 * (h == "v") + 0.3 * log(z) + 0.2 * s)
d$event <- rbinom(n, 1, plogis(eta - 0.4))
d$count <- rnbinom(n, size = 3, mu = d$t * exp(eta))
d$amount <- round(rgamma(n, 5, 5 / exp(eta / 2)), 3)
d$rating <- findInterval(eta + rlogis(n), c(-0.3, 1.2))

tight <- glm.control(epsilon = 1e-14, maxit = 200)
terms <- "x * g + g * h + log(z) + I(x^2) + s"
f <- function(y, more = "") as.formula(paste(y, "~", terms, more))
d$class <- factor(d$rating)
multinomial <- multinom(f("class"), d, reltol = 1e-16, abstol = 0, maxit = 5000, Hess = TRUE, trace = FALSE)
multinomial$call$formula <- f("class")
# The bases are fixed in full: marginaleffects would learn their knots again from shifted data.
models <- list(
  logit = glm(f("event"), binomial, d, control = tight),
  probit = glm(
    event ~ ns(z, knots = c(2, 3.5), Boundary.knots = c(1.5, 4.5)) * h + poly(x, 2, raw = TRUE) + g + s,
    binomial("probit"), d, control = tight
  ),
  poisson = glm(f("count", "+ offset(log(t))"), poisson, d, control = tight),
  gaussian = glm(f("amount"), gaussian, d, weights = w),
  gamma = glm(
    amount ~ bs(z, knots = c(2, 3.5), Boundary.knots = c(0, 6)) + x * g + h + s,
    Gamma, d, control = tight
  ),
  negative_binomial = glm.nb(f("count"), d, control = glm.control(epsilon = 1e-12, maxit = 200)),
  multinomial = multinomial,
  ordinal = clm(f("class"), data = d, control = clm.control(gradTol = 1e-11))
)

# Central differences in the coefficients, in place of the default forward ones.
central <- list("fdcenter", eps = 1e-4)
pick <- function(table, columns = c("term", "contrast", "group", "h", "x")) {
  table <- as.data.frame(table)
  table[intersect(c(columns, "estimate", "std.error"), names(table))]
}
slopes_of <- function(m, ...) {
  options <- list(variables = c("x", "z", "g", "h"), eps = 5e-4, numderiv = central, ...)
  pick(do.call(avg_slopes, c(list(m), options)))
}
elasticities <- function(m, slope) {
  pick(avg_slopes(m, variables = "z", slope = slope, eps = 5e-4, numderiv = central))
}
means_of <- function(m, specs = ~g, ..., adjust = "tukey") {
  means <- emmeans(m, specs, data = d, ...)
  list(
    means = as.data.frame(summary(means)),
    pairs = as.data.frame(summary(pairs(means, adjust = adjust), infer = TRUE))
  )
}

answers <- lapply(names(models), function(name) {
  m <- models[[name]]
  typical <- d[1, ]
  typical[c("x", "z", "s", "t")] <- lapply(d[c("x", "z", "s", "t")], median)
  typical[c("g", "h")] <- list(factor("a", levels(d$g)), factor("u", levels(d$h)))
  out <- list(
    overall = slopes_of(m),
    by = slopes_of(m, by = if (name %in% c("multinomial", "ordinal")) c("group", "h") else "h"),
    at = slopes_of(m, newdata = transform(d, x = 0.5)),
    median = slopes_of(m, newdata = typical),
    eyex = elasticities(m, "eyex"), eydx = elasticities(m, "eydx"), dyex = elasticities(m, "dyex"),
    predictions = pick(avg_predictions(m, variables = list(x = c(-1, 1)), numderiv = central)),
    ratios = pick(avg_comparisons(m, variables = "g", comparison = "lnratioavg", numderiv = central))
  )
  if (name == "multinomial") {
    out$link <- means_of(m, ~ g | class, mode = "latent", df = Inf)
    out$response <- means_of(m, ~ g | class, mode = "prob", df = Inf)
  } else if (name == "ordinal") {
    out$link <- means_of(m)
    out$response <- means_of(m, ~ g | class, mode = "prob")
  } else {
    out$link <- means_of(m)
    out$response <- means_of(m, type = "response")
    out$within <- means_of(m, ~ g | h, at = list(x = c(0, 1), z = 2), adjust = "holm")
    out$crossed <- means_of(m, ~ h * g)
    for (weights in c("proportional", "outer", "cells", "flat")) {
      out[[weights]] <- means_of(m, weights = weights)
    }
  }
  out
})
names(answers) <- names(models)
answers$logit$odds <- pick(
  avg_comparisons(models$logit, variables = "g", comparison = "lnoravg", numderiv = central)
)
answers$logit$HC3 <- slopes_of(models$logit, vcov = sandwich::vcovHC(models$logit, "HC3"))
answers$logit$cluster <- slopes_of(
  models$logit, vcov = sandwich::vcovCL(models$logit, cluster = d$site, type = "HC0")
)

d$class <- NULL
write.csv(d, "validation/effects/rows.csv", row.names = FALSE, quote = FALSE)
write_json(answers, "validation/effects/reference.json", digits = NA, dataframe = "columns")
