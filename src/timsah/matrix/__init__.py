"""The model matrix, its Gram matrix, the linear predictor, and the passes over the rows."""
