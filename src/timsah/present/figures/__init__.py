"""Matplotlib figures. None needs a screen or touches Matplotlib's global state."""
