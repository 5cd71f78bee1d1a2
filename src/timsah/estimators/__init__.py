"""Ways to find a model's coefficients, a module or a folder each."""
