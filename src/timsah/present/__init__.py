"""Finished numbers -> R's text, figures and HTML."""
