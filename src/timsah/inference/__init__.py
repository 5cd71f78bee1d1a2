"""Plain functions from a solved model to tables."""
