# Makes ten tables with outliers, and records the residuals of MASS's least trimmed squares.
#
#   cd tests/reference && Rscript searches.R
#
# Needs jsonlite and MASS.

set.seed(2028)
made <- function(rows, width, far) {
  x <- matrix(rnorm(rows * width), rows)
  y <- drop(1 + x %*% seq_len(width)) + rnorm(rows)
  wrong <- seq_len(rows %/% 3)
  x[wrong, 1] <- x[wrong, 1] / 3 + far
  y[wrong] <- rnorm(length(wrong), -20)
  data <- round(data.frame(x, y), 3)
  fit <- MASS::lqs(y ~ ., data, method = "lts", quantile = (rows + 1) %/% 2)
  list(name = sprintf("%d by %d", rows, width), data = data, residuals = unname(resid(fit)))
}
tables <- Map(made, c(15, 24, 30, 41, 50, 60, 75, 90, 120, 200), c(1, 2, 3, 1, 4, 2, 3, 6, 5, 2), c(0, 10))
jsonlite::write_json(tables, "searches.json", dataframe = "columns", auto_unbox = TRUE, digits = NA)
