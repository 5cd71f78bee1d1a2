"""The public functions and results. They gather the values that `present` shows."""
