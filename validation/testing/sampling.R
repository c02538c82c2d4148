# svyglm's answers for the models in sampling.py, which runs this script.

suppressMessages({library(survey); library(jsonlite)})
arguments <- commandArgs(TRUE)
d <- read.csv(file.path(arguments[1], "births.csv"))
d$race <- factor(d$race, c("white", "black", "other"))
exact <- glm.control(epsilon = 1e-15, maxit = 200)

answers <- lapply(fromJSON(file.path(arguments[1], "cases.json")), function(case) {
  fit <- function(ids) suppressWarnings(svyglm(
    as.formula(case$formula), svydesign(ids, weights = ~w, data = d),
    family = eval(parse(text = case$family)), control = exact))
  m <- fit(~1)
  mean <- predict(m, d[2:4, ], type = "response")
  list(params = as.list(coef(m)), bse = as.list(SE(m)),
       log_p = as.list(log(summary(m)$coefficients[, 4])), clustered = as.list(SE(fit(~unit))),
       mean = unname(coef(mean)), mean_se = as.vector(SE(mean)))
})
write_json(answers, arguments[2], digits = NA, auto_unbox = TRUE)
