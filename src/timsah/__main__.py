"""`python -m timsah`."""

from timsah.cli import main

main()
