# R's tests, intervals and sandwiches for the models in cases.py, which runs this script:
#     python validation/testing/cases.py [path to Rscript]
# R's own functions give the answer wherever they answer the same question. Elsewhere (the negative
# binomial, whose theta drop1 and confint hold fixed, and exact profile limits) models are refitted.

suppressMessages({library(MASS); library(sandwich); library(jsonlite)})
arguments <- commandArgs(TRUE)
invisible(Sys.setlocale("LC_COLLATE", "C"))
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")), stringsAsFactors = TRUE)
tight <- glm.control(1e-15, 200)
column <- function(table, j, rows = TRUE) I(unname(table[rows, j]))
labels_of <- function(formula) attr(terms(formula), "term.labels")
sum_coded <- function(value) {
  old <- options(contrasts = c("contr.sum", "contr.poly"))
  on.exit(options(old))
  value
}

# The two values b at which deviance(b) exceeds `least` by `rise`.
limits <- function(deviance, estimate, se, least, rise) sapply(c(-1, 1), function(side) {
  excess <- function(t) sqrt(max(deviance(estimate + side * t * se) - least, 0)) - sqrt(rise)
  estimate + side * se * uniroot(excess, c(1, 3), extendInt = "upX", tol = 1e-11)$root
})

sandwiches <- function(m, d, leverage = TRUE) {
  se <- function(V) I(unname(sqrt(diag(V))))
  out <- list(
    HC0 = se(sandwich(m)), HC1 = se(sandwich(m, adjust = TRUE)),
    cluster = se(vcovCL(m, d$firm, type = "HC0")),
    two_way = se(vcovCL(m, d[c("firm", "year")], type = "HC0")),
    HAC = se(NeweyWest(m, lag = 3, prewhite = FALSE)))
  if (leverage) for (type in c("HC2", "HC3")) out[[type]] <- se(vcovHC(m, type))
  out
}

# Likelihood-ratio tables from any function that gives -2 log-likelihood for some columns.
by_refits <- function(formula, d, deviance, added) {
  X <- model.matrix(formula, d); Z <- sum_coded(model.matrix(formula, d))
  term <- attr(X, "assign"); k <- max(term); has <- attr(terms(formula), "factors") > 0
  without <- function(M, terms) deviance(M[, !term %in% terms, drop = FALSE])
  list(
    type1 = list(lr = I(sapply(1:k, function(i) without(X, i:k) - without(X, (1:k)[-(1:i)])))),
    type2 = list(lr = I(sapply(1:k, function(i) {
      within <- which(colSums(has[has[, i], , drop = FALSE]) == sum(has[, i]))
      without(X, within) - without(X, setdiff(within, i))
    }))),
    type3 = list(lr = I(sapply(1:k, function(i) without(Z, i) - deviance(Z)))),
    add1 = list(lr = I(deviance(X) - deviance(model.matrix(update(formula, paste("~ . +", added)), d)))))
}

scalar <- function(name, case, d, formula) {
  family <- eval(parse(text = case$r))
  # glm's tolerance for aliasing is a thousandth of epsilon.
  control <- if (name %in% c("aliased", "separated")) glm.control(1e-11, 200) else tight
  fit <- function(f) {
    call <- list(f, family, d, weights = d$w_, control = control)
    m <- do.call(glm, call)
    if (name == "separated") m else do.call(glm, c(call, list(etastart = m$linear.predictors)))
  }
  m <- fit(formula); z <- sum_coded(fit(formula)); phi <- summary(m)$dispersion
  estimated <- !family$family %in% c("binomial", "poisson")
  regular <- !name %in% c("aliased", "separated")
  k <- length(labels_of(formula))
  Anova <- function(m, type, test, ...) {
    table <- car::Anova(m, type = type, test.statistic = test, singular.ok = TRUE, ...)
    table[labels_of(formula), ]
  }
  first <- anova(m, test = "Rao"); big <- fit(update(formula, paste("~ . +", case$added)))
  pair <- anova(m, big, test = "Rao"); dropped <- drop1(m, test = "Rao")
  out <- list(
    type1 = list(df = column(first, "Df", -1), lr = column(first, "Deviance", -1) / phi,
                 score = column(first, "Rao", -1) / phi, deviance = column(first, "Resid. Dev", -1)),
    type2 = list(df = column(Anova(m, 2, "LR"), "Df"), lr = column(Anova(m, 2, "LR"), 1),
                 lr_p = column(Anova(m, 2, "LR"), 3)),
    type3 = list(df = column(sum_coded(Anova(z, 3, "LR")), "Df"), lr = column(sum_coded(Anova(z, 3, "LR")), 1)),
    drop1 = list(df = column(dropped, "Df", -1), deviance = column(dropped, "Deviance", -1),
                 score = column(dropped, ncol(dropped) - 1, -1)),
    add1 = list(df = column(pair, "Df", 2), deviance = column(pair, "Resid. Dev", 2),
                lr = column(pair, "Deviance", 2) / summary(big)$dispersion,
                score = column(pair, "Rao", 2) / summary(big)$dispersion))
  if (estimated) {
    out$type2$f <- column(Anova(m, 2, "F"), "F value"); out$type2$f_p <- column(Anova(m, 2, "F"), 4)
    out$type1$f <- column(anova(m, test = "F"), "F", -1)
    out$add1$f <- column(anova(m, big, test = "F"), "F", 2)
  } else out$drop1$aic <- column(dropped, "AIC", -1)
  if (regular) {
    out$type2$wald <- column(Anova(m, 2, "Wald"), "Chisq")
    out$type3$wald <- column(Anova(z, 3, "Wald"), "Chisq")
    out$add1$wald <- column(lmtest::waldtest(m, big, test = "Chisq"), "Chisq", 2)
    out$robust_type2 <- column(Anova(m, 2, "Wald", vcov. = vcovHC(m, "HC3")), "Chisq")
    out$robust_added <- lmtest::waldtest(m, big, vcov = vcovHC(big, "HC3"), test = "Chisq")[2, "Chisq"]
    out$confint <- unname(suppressMessages(confint(m)))
    ratio <- car::deltaMethod(setNames(coef(m), paste0("b", seq_along(coef(m)))), "b1 / b2", vcov(m))
    out$ratio <- c(ratio$Estimate, ratio$SE)
  }
  if (name != "separated") out$sandwich <- sandwiches(m, d)
  X <- model.matrix(m)[, !is.na(coef(m))]; b <- na.omit(coef(m)); se <- na.omit(sqrt(diag(vcov(m))))
  offset <- if (is.null(m$offset)) 0 else m$offset
  held <- function(j, value, x = X[, -j, drop = FALSE]) glm.fit(x, m$y, m$prior.weights,
    etastart = if (name != "separated") m$linear.predictors,
    offset = offset + value * X[, j], family = family, control = control)
  rise <- phi * if (estimated) qf(0.95, 1, m$df.residual) else qchisq(0.95, 1)
  out$profile <- t(sapply(seq_along(b), function(j) {
    deviance <- function(value) held(j, value)$deviance
    if (se[j] < 100) return(limits(deviance, b[[j]], se[[j]], m$deviance, rise))
    c(NA, uniroot(function(value) deviance(value) - m$deviance - rise, c(-2, 6), tol = 1e-11)$root)
  }))
  if (regular) {  # the last coefficient is held at half of its estimate
    j <- length(b); value <- b[[j]] / 2
    small <- glm(m$y ~ 0 + X[, -j], family, weights = m$prior.weights, offset = offset + value * X[, j],
                 etastart = held(j, value)$linear.predictors, control = tight)
    step <- lm.wfit(X, small$residuals, small$weights)
    out$constrained <- list(value = value, params = unname(coef(small)), bse = unname(sqrt(diag(vcov(small)))),
      df_resid = small$df.residual, lr = (small$deviance - m$deviance) / phi,
      score = sum(small$weights * step$fitted.values^2) / phi)
  }
  out
}

negative_binomial <- function(name, case, d, formula) {
  environment(formula) <- environment()
  control <- glm.control(1e-13, 200); y <- d$Days
  deviance <- function(X, o = 0 * y) -glm.nb(y ~ 0 + X + offset(o), control = control)$twologlik
  m <- glm.nb(formula, d, control = control); X <- model.matrix(m); se <- sqrt(diag(vcov(m)))
  m <- glm.nb(formula, d, etastart = m$linear.predictors, init.theta = m$theta, control = control)
  out <- by_refits(formula, d, deviance, case$added)
  out$type2$wald <- column(car::Anova(m, test.statistic = "Wald"), "Chisq")
  out$profile <- t(sapply(seq_along(se), function(j) limits(function(b) deviance(X[, -j], b * X[, j]),
    coef(m)[[j]], se[[j]], -m$twologlik, qchisq(0.95, 1))))
  at <- function(alpha) {
    mu <- fitted(glm(formula, negative.binomial(1 / alpha), d, control = tight))
    -2 * sum(dnbinom(y, 1 / alpha, mu = mu, log = TRUE))
  }
  out$alpha <- limits(at, 1 / m$theta, 0.08, -m$twologlik, qchisq(0.95, 1))
  out$against_poisson <- m$twologlik - 2 * c(logLik(glm(formula, poisson(), d, control = tight)))
  out$sandwich <- sandwiches(m, d)
  out
}

# A multinomial logit is a Poisson model for the class indicators, with a constant for each row.
multinomial <- function(name, case, d, formula) {
  n <- nrow(d); Y <- model.matrix(~ 0 + partic, d); classes <- diag(3)[, -1]
  rows <- kronecker(rep(1, 3), diag(n))
  fit <- function(Z, o = NULL) glm.fit(cbind(Z, rows), c(Y), offset = o, family = poisson(), control = glm.control(1e-13, 100))
  out <- by_refits(formula, d, function(X) fit(kronecker(classes, X))$deviance, case$added)
  X <- model.matrix(formula, d); Z <- kronecker(classes, X); p <- ncol(Z); m <- fit(Z)
  terms <- function(P) lapply(1:n, function(i) list(J = kronecker(diag(2), t(X[i, ])),
    W = diag(P[i, -1]) - tcrossprod(P[i, -1]), u = Y[i, -1] - P[i, -1]))
  total <- function(each, f) Reduce(`+`, lapply(each, f))
  information <- function(each) total(each, function(r) t(r$J) %*% r$W %*% r$J)
  each <- terms(matrix(m$fitted.values, n)); V <- solve(information(each))
  out$profile <- t(sapply(1:p, function(j) limits(function(b) fit(Z[, -j], b * Z[, j])$deviance,
    m$coefficients[[j]], sqrt(V[j, j]), m$deviance, qchisq(0.95, 1))))
  small <- terms(matrix(fit(kronecker(classes, X[, -4]))$fitted.values, n))
  U <- total(small, function(r) t(r$J) %*% r$u)
  out$drop1 <- list(score = I(c(t(U) %*% solve(information(small), U))))
  scores <- t(sapply(each, function(r) t(r$J) %*% r$u))
  out$sandwich <- sandwiches(structure(list(scores = scores, V = V), class = "given"), d, FALSE)
  for (power in 1:2) {  # each row's residuals are multiplied by (I - H)^(-power / 2)
    meat <- total(each, function(r) {
      e <- eigen(diag(2) - r$W %*% r$J %*% V %*% t(r$J))
      tcrossprod(t(r$J) %*% e$vectors %*% (e$values^(-power / 2) * solve(e$vectors, r$u)))
    })
    out$sandwich[[paste0("HC", power + 1)]] <- sqrt(diag(V %*% meat %*% V))
  }
  out
}
.S3method("estfun", "given", function(x, ...) x$scores)
.S3method("bread", "given", function(x, ...) x$V * nrow(x$scores))

ordinal <- function(name, case, d, formula) {
  environment(formula) <- environment()
  d$rating <- ordered(d$rating); y <- d$rating; w <- d$w_
  control <- ordinal::clm.control(gradTol = 1e-11, relTol = 1e-11, convergence = "silent")
  clm <- function(f, ...) do.call(ordinal::clm, list(f, data = d, weights = w, link = case$r, control = control, ...))
  deviance <- function(X, o = 0 * w) {
    X <- X[, -1, drop = FALSE]
    -2 * clm(if (ncol(X)) y ~ X + offset(o) else y ~ offset(o))$logLik
  }
  m <- clm(formula); X <- model.matrix(formula, d); se <- sqrt(diag(vcov(m)))[-(1:4)]
  out <- by_refits(formula, d, deviance, case$added)
  out$drop1 <- list(lr = column(drop1(m, test = "Chisq"), "LRT", -1), aic = column(drop1(m), "AIC", -1))
  out$type2$wald <- column(car::Anova(m), "Chisq"); out$type3$wald <- column(anova(m, type = 3), "Chisq")
  out$profile <- t(sapply(seq_along(se), function(j) limits(function(b) deviance(X[, -(j + 1)], b * X[, j + 1]),
    m$beta[[j]], se[[j]], -2 * m$logLik, qchisq(0.95, 1))))
  out$confint <- unname(confint(m))
  parallel <- clm(rating ~ temp + contact)
  out$nonparallel <- anova(parallel, clm(rating ~ temp, nominal = ~contact))$LR.stat[2]
  # glmstats puts the slopes before the cut points.
  out$sandwich <- lapply(sandwiches(m, d, FALSE), function(se) c(se[-(1:4)], se[1:4]))
  out
}

firth <- function(name, case, d, formula) {
  environment(formula) <- environment()
  control <- logistf::logistf.control(maxit = 500, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10)
  fit <- function(f) do.call(logistf::logistf, list(f, d, control = control,
    plcontrol = logistf::logistpl.control(maxit = 2000, lconv = 1e-11, xconv = 1e-11)))
  m <- fit(formula); big <- fit(update(formula, paste("~ . +", case$added)))
  test <- function(m, term) 2 * diff(logistf::logistftest(m, reformulate(term, intercept = FALSE), control = control)$loglik)
  list(profile = unname(cbind(m$ci.lower, m$ci.upper)), pvalues = unname(m$prob),
       drop1 = list(lr = column(drop1(m, data = d), "ChiSq")), add1 = list(lr = I(unname(abs(test(big, case$added))))))
}

cases <- fromJSON(file.path(arguments[1], "cases.json"))
answers <- Map(function(name, case) {
  d <- read(case$table); d$w_ <- if (is.null(case$weights)) rep(1, nrow(d)) else d[[case$weights]]
  answer <- switch(case$r, nb = negative_binomial, multi = multinomial, logit = , probit = ordinal, firth = firth, scalar)
  message(name)
  suppressWarnings(answer(name, case, d, as.formula(case$formula)))
}, names(cases), cases)

p <- c(0.04, 0.001, NA, 0.03, 0.5, 0.012, 0.03, 0.9, 0.2)
methods <- c("holm", "bonferroni", "BH", "BY")
answers$adjusted <- c(list(none = p), sapply(methods, p.adjust, p = p, simplify = FALSE))
write_json(answers, arguments[2], digits = NA, auto_unbox = TRUE, na = "null")
