"""The lasso, ridge and elastic net, from Gram matrices alone."""
