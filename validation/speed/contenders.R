# R's ways from a data frame to slopes and standard errors. run.py calls this with a peer, a
# family and a table's folder, and reads the best time and the slopes from its output.
arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
kind <- arguments[2]
files <- list.files(arguments[3], full.names = TRUE)
data <- as.data.frame(lapply(files, function(f) readBin(f, "double", file.size(f) / 8)))
names(data) <- sub("^[0-9]+-", "", basename(files))
xs <- grep("^x", names(data), value = TRUE)
gs <- grep("^g", names(data), value = TRUE)
data[gs] <- lapply(data[gs], factor)
if (kind == "ordinal") data$y <- ordered(data$y)
formula <- reformulate(c(xs, gs), "y")
family <- switch(kind, binomial = binomial(), poisson = poisson(), gamma = Gamma("log"))

slopes <- function(fit) {
  vcov(fit)
  coef(fit)[xs]
}
fit <- switch(peer,
  "R glm" = function() slopes(if (kind == "negbin") MASS::glm.nb(formula, data) else glm(formula, family, data)),
  fastglm = function() {
    X <- model.matrix(formula, data)
    # Method 2 is Cholesky, its fastest. The fit holds the standard errors.
    found <- if (kind == "negbin") {
      fastglm::fastglm_nb(X, data$y, method = 2)
    } else {
      fastglm::fastglmPure(X, data$y, family, method = 2)
    }
    found$coefficients[1 + seq_along(xs)]
  },
  fixest = function() {
    absorbed <- if (length(gs)) paste("|", paste(gs, collapse = "+"))
    f <- as.formula(paste("y ~", paste(xs, collapse = "+"), absorbed))
    cores <- parallel::detectCores()
    slopes(if (kind == "negbin") {
      fixest::fenegbin(f, data, vcov = "iid", nthreads = cores, notes = FALSE)
    } else {
      fixest::feglm(f, data, family, vcov = "iid", nthreads = cores, notes = FALSE)
    })
  },
  ordinal = function() slopes(ordinal::clm(formula, data = data))
)

times <- c()
while (length(times) < 300 && (sum(times) < 2 || (length(times) < 2 && sum(times) < 5))) {
  started <- Sys.time()
  answer <- fit()
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
cat("\n", jsonlite::toJSON(list(min(times), unname(answer)), digits = NA, auto_unbox = TRUE), "\n", sep = "")
