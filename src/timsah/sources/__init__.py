"""Anything that a user has -> batches that can be read again, and a map-reduce over them."""
