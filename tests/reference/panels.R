# Records what fixest and lubridate say about the made-up table examples/wages.csv.
#
#   cd tests/reference && Rscript panels.R
#
# Needs jsonlite, fixest and lubridate.

suppressMessages({library(fixest); library(lubridate)})
setFixest_notes(FALSE)
data <- read.csv("../../examples/wages.csv")
data <- data[seq_len(nrow(data)) %% 7 != 0, ]
data$area <- letters[data$firm %% 4 + 1]

cases <- list(
  list(formula = "log(wage) ~ hours | worker + firm + year", cluster = "firm + year"),
  list(formula = "log(wage) ~ hours + distance | worker[year] + firm", cluster = "worker", weights = "distance"),
  list(formula = "log(wage) ~ hours | firm^year + worker", cluster = "worker"),
  list(formula = "log(wage) ~ hours + i(year) + area", cluster = "area + year"),
  list(formula = "log(wage) ~ i(year, covered, ref = c(2001, 2004)) + hours | worker + year", cluster = "worker"),
  list(formula = "log(wage) ~ i(area, hours) + i(year, area, keep = 2007:2008)", vcov = "HC1"),
  list(formula = "log(wage) ~ covered + area | hours ~ distance + voucher", weights = "distance"),
  list(formula = "log(wage) ~ 1 | worker + firm | hours ~ distance + voucher", cluster = "worker + year"),
  list(formula = "log(wage) ~ covered | year | hours + hours:covered ~ distance + distance:covered + voucher", vcov = "HC1"))
fits <- lapply(cases, function(case) {
  errors <- if (!is.null(case$cluster)) as.formula(paste("~", case$cluster)) else if (is.null(case$vcov)) "iid" else "hetero"
  weights <- if (!is.null(case$weights)) data[[case$weights]]
  fit <- suppressWarnings(suppressMessages(feols(as.formula(case$formula), data, vcov = errors, weights = weights, fixef.tol = 1e-11)))
  table <- coeftable(fit)
  found <- list(terms = I(sub("^fit_", "", rownames(table))), table = unname(table[, c(1, 2, 4), drop = FALSE]))
  if (!is.null(fit$iv_first_stage)) found$strengths <- I(unname(sapply(fitstat(fit, "ivwald"), `[[`, "stat")))
  c(case, found)
})

moments <- c("1969-12-31 23:30:00", "2000-02-29 00:00:00", "2023-12-31 12:00:01", "2024-07-04 05:59:59")
parts <- c("year(t)", "quarter(t)", "month(t)", "day(t)", "wday(t)", "wday(t, week_start = 1)", "yday(t)", "hour(t)")
t <- ymd_hms(moments)
answers <- list(fits = fits, moments = moments, parts = sapply(parts, function(p) eval(str2lang(p)), simplify = FALSE))
jsonlite::write_json(answers, "panels.json", auto_unbox = TRUE, digits = 13)
