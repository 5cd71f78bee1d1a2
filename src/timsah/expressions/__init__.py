"""A small R interpreter: functions, operators, splines, and what they learn from data."""
