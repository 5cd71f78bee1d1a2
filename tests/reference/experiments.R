# Records what car, emmeans and stats say about the tests' farm.
#
#   cd tests/reference && Rscript experiments.R
#
# Needs jsonlite, car, emmeans, lmtest and sandwich.

suppressMessages({library(splines); library(car); library(emmeans); library(sandwich)})
emm_options(msg.interaction = FALSE, cov.keep = character(0))
invisible(Sys.setlocale("LC_ALL", "C.UTF-8"))
icuSetCollate(locale = "en_US")
data <- read.csv("farm.csv", stringsAsFactors = TRUE)
fitted_by <- function(formula, weights = NULL, ...) {
  given <- list(formula = as.formula(formula), data = quote(data), ...)
  if (!is.null(weights)) given$weights <- str2lang(weights)
  do.call(lm, given)
}
plain <- function(x) unname(as.matrix(x))

grids <- list(
  list(formula = "crop ~ soil * seed + log(rain) + pests", of = "soil", by = "seed", along = "rain"),
  list(formula = "crop ~ soil * fenced + ns(sun, 3) * soil + offset(noise)", of = "soil", along = "sun", weights = "area"),
  list(formula = "log(crop) ~ factor(dose) * rain + ordered(soil)", of = "dose", along = "rain", vcov = "HC2"))
means <- lapply(grids, function(case) {
  fit <- fitted_by(case$formula, case$weights)
  v <- if (is.null(case$vcov)) vcov(fit) else vcovHC(fit, case$vcov)
  grid <- emmeans(fit, case$of, case$by, vcov. = v, data = na.omit(data[unique(c(all.vars(formula(fit)), "area"))]))
  tests <- function(x) plain(summary(x, infer = TRUE)[c("estimate", "SE", "t.ratio", "p.value", "lower.CL", "upper.CL")])
  c(case, list(
    means = plain(summary(grid)[c("emmean", "SE", "df", "lower.CL", "upper.CL")]),
    pairs = sapply(c("tukey", "holm", "sidak"), function(a) tests(pairs(grid, adjust = a)), simplify = FALSE),
    contrasts = as.character(summary(pairs(grid))$contrast),
    control = tests(contrast(grid, "trt.vs.ctrl", ref = 2, adjust = "sidak")),
    slopes = plain(summary(emtrends(fit, case$of, case$along, vcov. = v, delta.var = 1e-7))[2:3])))
})

formulas <- c("crop ~ soil * seed * fenced + rain", "crop ~ soil / seed + poly(rain, 2) * soil", "crop ~ 0 + soil * seed")
anovas <- lapply(formulas, function(formula) {
  old <- options(contrasts = c("contr.sum", "contr.sum")); on.exit(options(old))
  fit <- fitted_by(formula)
  robust <- function(type) head(Anova(fit, type = type, white.adjust = "hc1")$F, -1)
  list(formula = formula, three = plain(Anova(fit, type = 3)), robust_three = robust(3), robust_two = robust(2),
       coef = as.list(coef(fit)))
})

fit <- fitted_by("crop ~ rain + soil", "area", subset = quote(-c(6, 16)))
cells <- lm(crop ~ soil * seed, data); line <- lm(crop ~ rain + sun, data)
profile <- MASS::boxcox(line, lambda = seq(-3, 4, 1e-4), plotit = FALSE, interp = FALSE)
jsonlite::write_json(list(
  means = means, anovas = anovas,
  deletions = plain(cbind(dffits(fit), dfbetas(fit))),
  shapiro = unname(unlist(shapiro.test(resid(cells))[1:2])),
  levene = unname(unlist(leveneTest(cells)[1, ])),
  white = unname(unlist(lmtest::bptest(line, ~ fitted(line) + I(fitted(line)^2))[c("statistic", "parameter", "p.value")])),
  boxcox = with(profile, c(x[which.max(y)], range(x[y > max(y) - qchisq(0.95, 1) / 2])))),
  "experiments.json", auto_unbox = TRUE, digits = NA, na = "null")
