"""The covariances of least-squares coefficients, a module for each kind."""
