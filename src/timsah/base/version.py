"""The release, and the process that first imported it."""

import os

__version__ = "0.2.0"
FIRST_PROCESS = os.getpid()  # any other is a fork
