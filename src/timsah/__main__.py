"""`python -m timsah`."""

from timsah.cli import run

run()
