"""The one conversion from text to values, and the evidence that settles how a column is written."""
