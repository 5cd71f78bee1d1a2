"""Saved models, and tables written out."""
