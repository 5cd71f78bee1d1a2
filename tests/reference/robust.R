# Records what MASS and quantreg say about the tests' farm, with some crops mistyped.
#
#   cd tests/reference && Rscript robust.R
#
# Needs jsonlite, MASS and quantreg.

suppressMessages({library(splines); library(MASS); library(quantreg)})
options(width = 80)
invisible(Sys.setlocale("LC_ALL", "C.UTF-8"))
icuSetCollate(locale = "en_US")
data <- read.csv("farm.csv", stringsAsFactors = TRUE)
data$crop <- ifelse(seq_len(nrow(data)) %% 17 == 3, data$crop * 3, data$crop)

text_of <- function(x) paste(capture.output(print(x)), collapse = "\n")
fitted_by <- function(estimator, formula, weights, ...) {
  given <- c(list(formula = as.formula(formula), data = quote(data)), list(...))
  if (!is.null(weights)) given$weights <- str2lang(weights)
  do.call(estimator, given)
}
models <- list(
  list(formula = "crop ~ rain + sun"),
  list(formula = "crop ~ ns(rain, 3) + soil * sun + pests + offset(noise)"),
  list(formula = "log(crop) ~ rain + soil + sun", weights = "area"))

robust <- list(); quantiles <- list()
for (model in models) {
  # Neither package takes an offset, so it is moved to the left.
  formula <- sub("^crop(.*) \\+ offset\\(noise\\)", "I(crop - noise)\\1", model$formula)
  for (psi in c("huber", "bisquare")) {
    fit <- fitted_by("rlm", formula, model$weights, psi = as.name(paste0("psi.", psi)), acc = 1e-13, maxit = 5000)
    robust[[length(robust) + 1]] <- c(model, list(
      psi = psi, table = unname(coef(summary(fit))), sigma = fit$s, robust_weight = unname(fit$w),
      summary = text_of(summary(fit))))
  }
  for (tau in c(0.3, 0.55)) for (se in c("nid", "ker")) {
    fit <- fitted_by("rq", formula, model$weights, tau = tau)
    r <- resid(fit); w <- if (is.null(model$weights)) 1 else data$area
    found <- suppressWarnings(summary(fit, se = se, covariance = TRUE))
    quantiles[[length(quantiles) + 1]] <- c(model, list(
      tau = tau, se = se, table = unname(coef(found)), vcov = unname(found$cov),
      loss = sum(w * r * (tau - (r < 0))), summary = text_of(found)))
  }
}
jsonlite::write_json(list(rlm = robust, rq = quantiles), "robust.json", auto_unbox = TRUE, digits = NA)
