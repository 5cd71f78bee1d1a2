"""Least squares from the Gram matrix: rank, the residual sum of squares, refitting."""
