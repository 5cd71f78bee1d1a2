"""Quantile regression: the exact minimum of the check loss."""
