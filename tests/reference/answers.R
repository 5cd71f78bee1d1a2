# Makes the tests' data, and records what R says about it.
#
#   cd tests/reference && Rscript answers.R
#
# Needs jsonlite, car, sandwich, lmtest and fixest.

library(splines)
options(width = 80, useFancyQuotes = TRUE, warn = -1)
invisible(Sys.setlocale("LC_ALL", "C.UTF-8"))
icuSetCollate(locale = "en_US")
set.seed(2027)

n <- 120
farm <- data.frame(
  rain = round(runif(n, 20, 90), 1), sun = round(rnorm(n, 8, 2), 2),
  dose = sample(c(5, 10, 20, 40), n, TRUE), soil = sample(c("clay", "Loam", "sand"), n, TRUE),
  seed = sample(c("old", "new"), n, TRUE), fenced = runif(n) > 0.4,
  plot = sprintf("p%02d", sample(15, n, TRUE)), year = sample(2019:2023, n, TRUE),
  area = round(runif(n, 0.5, 4), 2), pests = ifelse(runif(n) < 0.1, NA, rpois(n, 4)),
  noise = round(rnorm(n), 3))
farm$region <- ifelse(farm$plot < "p05", "east", ifelse(farm$plot < "p09", "north",
                      ifelse(farm$plot < "p13", "south", "west")))
farm$crop <- with(farm, round(30 + 0.4 * rain - 0.002 * rain^2 + 1.5 * sun + 2 * log(dose) +
  3 * (soil == "Loam") + (seed == "new") * sun / 2 + as.integer(factor(plot)) / 3 +
  rnorm(n) * rain / 25, 2))
write.csv(farm, "farm.csv", row.names = FALSE)
farm <- read.csv("farm.csv", stringsAsFactors = TRUE)
new <- transform(farm[1:8, ], rain = rain * 1.3 - 15)

text_of <- function(x) paste(capture.output(print(x)), collapse = "\n")
fit_of <- function(case) {
  call <- call("lm", as.formula(case$formula), data = quote(farm), na.action = na.exclude)
  for (key in intersect(c("subset", "weights"), names(case))) call[[key]] <- str2lang(case[[key]])
  eval(call, globalenv())
}
case <- function(formula, ...) list(formula = formula, ...)
errors <- function(v) unname(sqrt(diag(v)))

models <- lapply(list(
  case("crop ~ rain + sun"),
  case("crop ~ 1"),
  case("crop ~ 0 + soil + rain"),
  case("crop ~ 0 + rain:seed + fenced"),
  case("crop ~ soil * seed * sun"),
  case("crop ~ (rain + sun + soil)^2 - rain:sun"),
  case("crop ~ soil/rain + sun %in% seed"),
  case("crop ~ soil:seed"),
  case("crop ~ . - plot - pests - region"),
  case("crop ~ rain + I(2 * rain) + sun"),
  case("crop ~ region + plot + sun"),
  case("log(crop) ~ log2(dose) + sqrt(rain) + offset(area/10)"),
  case("crop ~ poly(rain, 3) * seed"),
  case("crop ~ poly(rain, sun, degree = 2) + poly(area, 2, raw = TRUE)"),
  case("crop ~ bs(rain, df = 6) + bs(sun, knots = c(7, 9), degree = 2)"),
  case("crop ~ ns(rain, 3) + ns(sun, df = 2) + ns(dose, 3)"),
  case("crop ~ ns(rain, knots = c(40, 60), Boundary.knots = c(30, 80))"),
  case("crop ~ scale(rain) * scale(sun, scale = FALSE)"),
  case("crop ~ ordered(dose) * seed"),
  case("crop ~ C(soil, contr.sum) * rain + C(factor(year), contr.helmert)"),
  case("crop ~ C(soil, contr.treatment, base = 2) + C(factor(dose), contr.SAS)"),
  case("crop ~ relevel(soil, ref = \"sand\") + relevel(factor(dose), 3)"),
  case("crop ~ factor(dose, levels = c(40, 20, 10, 5), labels = c(\"a\", \"b\", \"c\", \"d\"))"),
  case("crop ~ cut(rain, c(-Inf, 40, 60, Inf)) + cut(sun, c(0, 8, 20), right = FALSE)"),
  case("crop ~ interaction(soil, seed) + I(dose %in% c(5, 40))"),
  case("crop ~ ifelse(sun > 8, \"hi\", \"lo\") + pmin(rain, 50) + round(area, 1) + I(year%%2)"),
  case("crop ~ is.na(pests) + sin(2 * pi * rain/100) + as.numeric(fenced)"),
  case("crop ~ pests + soil", weights = "area"),
  case("crop ~ rain * fenced", weights = "pests", subset = "soil != \"clay\" & year > 2019"),
  case("crop ~ rain + sun", weights = "1/area", subset = "plot == \"p01\""),
  case("I(crop * 1e+09) ~ I(rain/1e+06) + noise")
), function(case) {
  fit <- fit_of(case)
  c(case, list(
    terms = I(names(coef(fit))), coef = I(unname(coef(fit))), errors = I(errors(vcov(fit))),
    aic = AIC(fit), summary = sub("(?s)^.*?\n\n", "", text_of(summary(fit)), perl = TRUE),
    anova = text_of(anova(fit)), drop1 = I(drop1(fit)$RSS),
    interval = if (is.null(case$subset)) unname(predict(fit, new, interval = "prediction"))))
})

analyses <- lapply(list(
  case("crop ~ rain + sun + soil"),
  case("crop ~ soil * seed + sun * rain + pests", weights = "area"),
  case("crop ~ 0 + rain + poly(sun, 2)")
), function(case) {
  fit <- fit_of(case)
  used <- farm[rownames(fit$model), ]
  omitted <- update(fit, na.action = na.omit)
  outlier <- car::outlierTest(fit, cutoff = Inf, n.max = 1)
  # lmtest's tests do not all take weights, so they are given the weighted columns.
  root <- sqrt(if (is.null(fit$weights)) 1 else fit$weights)
  y <- root * model.response(fit$model)
  x <- root * model.matrix(fit)
  f <- fitted(omitted)
  c(case, list(
    type_two = text_of(car::Anova(fit)),
    robust = sapply(c("HC0", "HC1", "HC2", "HC3"), simplify = FALSE,
                    function(type) errors(sandwich::vcovHC(omitted, type = type))),
    clustered = errors(sandwich::vcovCL(omitted, cluster = as.character(used$plot))),
    vif = if (attr(terms(fit), "intercept")) unname(as.matrix(suppressMessages(car::vif(fit)))[, 1]),
    influence = unname(cbind(hatvalues(omitted), cooks.distance(omitted), rstandard(omitted),
                             rstudent(omitted))),
    breusch_pagan = {
      z <- model.matrix(fit)
      if (!attr(terms(fit), "intercept")) z <- cbind(1, z)
      test <- lmtest::bptest(y ~ 0 + x, varformula = ~ 0 + z, data = data.frame(y, x = I(x), z = I(z)))
      unname(c(test$statistic, test$p.value))
    },
    durbin_watson = unname(unlist(lmtest::dwtest(y ~ 0 + x, exact = FALSE)[c("statistic", "p.value")])),
    reset = unname(unlist(anova(lm(y ~ 0 + x), lm(y ~ 0 + x + I(root * f^2) + I(root * f^3)))[2, 5:6])),
    outlier = unname(c(as.integer(names(outlier$rstudent)), outlier$rstudent, outlier$bonf.p))))
})

small <- lm(crop ~ rain + sun + soil, farm)
contrast <- c(0, 1, 2, 0, -1)
upper <- "~ (rain + sun + soil + seed)^2 + log(dose) + noise + fenced"
steps <- lapply(list(
  list(formula = "crop ~ 1", direction = "forward", scope = upper, criterion = "AIC"),
  list(formula = "crop ~ noise + rain", direction = "both", scope = upper, criterion = "BIC"),
  list(formula = paste("crop", upper), direction = "backward", criterion = "AIC"),
  list(formula = "crop ~ 0 + fenced + soil + noise + rain", direction = "backward", criterion = "BIC")
), function(case) {
  fit <- fit_of(case)
  arguments <- list(fit, direction = case$direction, trace = 0,
                    k = if (case$criterion == "BIC") log(n) else 2)
  if (!is.null(case$scope)) arguments$scope <- list(upper = as.formula(case$scope), lower = ~1)
  chosen <- do.call(step, arguments)
  c(case, list(terms = names(coef(chosen)), coef = unname(coef(chosen))))
})

absorbed <- lapply(list(
  case("crop ~ rain + sun | plot", cluster = "plot"),
  case("crop ~ rain + soil | plot + year", cluster = "plot"),
  case("crop ~ rain + soil | plot + year", cluster = "region", weights = "area"),
  case("crop ~ rain * seed | year + plot", cluster = "dose"),
  case("crop ~ sun | year + plot", cluster = "year"),
  case("crop ~ sun | region^seed", cluster = "region"),
  case("crop ~ sun | plot^year", cluster = "region"),
  case("crop ~ sun | plot^year + dose", cluster = "soil")
), function(case) {
  fit <- fixest::feols(as.formula(case$formula), farm, fixef.tol = 1e-11, fixef.rm = "none",
                       weights = if (is.null(case$weights)) rep(1, n) else farm[[case$weights]])
  # By default fixest drops rows that are alone in a level, which alters its clustered errors.
  clustered <- update(fit, fixef.rm = "perfect_fit", cluster = case$cluster, notes = FALSE)
  c(case, list(terms = I(names(coef(fit))), coef = I(unname(coef(fit))),
               classical = I(errors(vcov(fit, "iid"))), hetero = I(errors(vcov(fit, "hetero"))),
               clustered = I(unname(fixest::se(clustered))), p = I(unname(fixest::pvalue(clustered))),
               r2 = unname(fixest::r2(fit, c("r2", "ar2", "wr2")))))
})

answers <- list(
  version = R.version.string, models = models, analyses = analyses, steps = steps,
  absorbed = absorbed,
  hypothesis = text_of(car::linearHypothesis(small, c("rain = 2*sun", "soilLoam - soilsand = 1"))),
  nested = text_of(anova(small, lm(crop ~ rain, farm))),
  drop1 = text_of(drop1(small, test = "F")),
  estimate = c(sum(contrast * coef(small)), sqrt(contrast %*% vcov(small) %*% contrast)),
  exact_durbin_watson = unname(lmtest::dwtest(lm(crop ~ rain + sun, farm[1:40, ]))$p.value),
  sorted = sort(c("b", "A", "a", "B", "_z", "a b", "ab", "a-b", "é", "e", "f", "10", "9", "ı", "i",
                  "İ", "I", "j", "ß", "st", "ø", "p", "Ç", "cz", "d", "<5", "(x)")))
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = I(13), na = "null", null = "null",
                            pretty = TRUE), "answers.json", useBytes = TRUE)
