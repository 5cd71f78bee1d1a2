"""How much input is accepted. Each limit lies above what users bring; docs/limits.md says why."""

FORMULA_LENGTH = 200_000
NESTING = 50
TERMS = 5_000
COLUMNS = 5_000
QUANTILE_COLUMNS = 1_000
QUANTILES = 1_000
DEGREE = 50
LINE_BYTES = 16 << 20
CELL_BYTES = 1 << 20  # of a quoted cell that spans lines
# Entries in a dense table by level or by group; each takes 16 bytes.
TABLE_ENTRIES = 100_000_000
