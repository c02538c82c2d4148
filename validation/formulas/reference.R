# R's fit of each formula in cases.py, which runs this script.
library(splines)
paths <- commandArgs(TRUE)
d <- read.csv(paths[1])
d$flag <- d$flag == "True"
d$old <- d$old == "True"
answers <- lapply(jsonlite::read_json(paths[2]), function(case) {
  fit <- glm(as.formula(case[[1]]), case[[2]], d, control = list(epsilon = 1e-14, maxit = 100))
  list(params = I(unname(coef(fit))), deviance = deviance(fit), fitted = unname(head(fitted(fit), 8)))
})
jsonlite::write_json(answers, paths[3], digits = 12, auto_unbox = TRUE)
