"""Marginal means: the fit on a grid of its inputs, averaged over the factors not asked about."""
