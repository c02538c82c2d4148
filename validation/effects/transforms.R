# Freeze emmeans' answers for transformed responses, and for factors that calls make.
# From the repository's root, after reference.R: Rscript validation/effects/transforms.R

suppressMessages({library(emmeans); library(jsonlite)})

d <- read.csv("validation/effects/rows.csv", stringsAsFactors = TRUE)
d$age <- round(10 * d$z)

# Formulas that R and glmstats read alike, each with its link.
responses <- c(
  "log(amount)", "log2(amount)", "log10(amount)", "log1p(amount)", "log(amount + 2)",
  "sqrt(amount)", "scale(amount)"
)
bands <- c(
  "cut(age, c(0, 20, 35, 99))", "factor(age %/% 10)", "age + cut(age, c(0, 20, 35, 99))",
  "g:cut(age, c(0, 30, 99))", "age + I(age > 30)"
)
models <- c(
  lapply(responses, function(y) list(formula = paste(y, "~ g + h + x"), link = "identity")),
  list(list(formula = "sqrt(amount) ~ g + h + x", link = "log")),
  lapply(bands, function(b) list(formula = paste("amount ~ g + h +", b), link = "log"))
)

answers <- lapply(models, function(model) {
  m <- glm(as.formula(model$formula), gaussian(model$link), d, epsilon = 1e-14, maxit = 200)
  m$call$formula <- as.formula(model$formula)
  means <- function(weights) emmeans(m, "g", type = "response", weights = weights, data = d, nesting = NULL)
  columns <- function(table) unname(as.list(as.data.frame(table)[c(2, 3, 5, 6)]))
  c(model, list(
    equal = columns(summary(means("equal"))),
    proportional = columns(summary(means("proportional"))),
    pairs = columns(confint(pairs(means("equal"))))
  ))
})
write_json(answers, "validation/effects/transforms.json", digits = 12, auto_unbox = TRUE)
