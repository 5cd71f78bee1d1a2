"""The passes over rows: a design's batches -> one summary -> a solution; values for each row."""
