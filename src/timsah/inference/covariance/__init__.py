"""The covariances of every estimator's coefficients, a module for each kind."""
