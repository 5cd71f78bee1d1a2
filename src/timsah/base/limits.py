"""How much input is accepted. Each limit lies above what users bring; docs/limits.md says why."""

FORMULA_LENGTH = 200_000
NESTING = 50
TERMS = 5_000
COLUMNS = 5_000
QUANTILE_COLUMNS = 1_000
QUANTILES = 1_000
LEAST_TAIL = 1e-7  # of tau, from 0 or 1
POPULATION = 10_000
SEARCHED_COEFFICIENTS = 100
UPDATES_IN_EPOCH = 10_000
WRITTEN_ENTRIES = 100_000_000  # of rows that a cost needs all at once
ORDERED_ENTRIES = 1_000_000_000  # held to put rows in the order of their time
ROLLING_COLUMNS = 100
DEGREE = 50
LINE_BYTES = 16 << 20
CELL_BYTES = 1 << 20  # of a quoted cell that spans lines
# Entries in a dense table by level or by group; each takes 16 bytes.
TABLE_ENTRIES = 100_000_000
MEANS = 5_000  # combinations of levels in one table
PAIRS = 100_000
FOLDS = 10_000
PENALTIES = 10_000  # in a grid
