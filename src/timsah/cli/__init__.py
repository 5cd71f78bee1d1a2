"""The command line. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings

from timsah.base.errors import TimsahError
from timsah.cli.wording import as_flags


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"timsah: warning: {as_flags(str(message))}", file=sys.stderr)


def main() -> None:
    """Run a command. Bad input gives one short message and a status of 1."""
    # Importing makes many objects and little garbage; collecting it took a fifth of a small run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and fits use ours
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by the caller
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    from timsah.cli.commands import app

    # Unwind on being told to stop, so that temporary files are removed.
    for stop in (getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")):
        if stop and signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="timsah", windows_expand_args=False)  # %% and ~ are the formula's
        finally:
            sys.stdout.flush()
    except TimsahError as error:
        sys.exit(f"timsah: {as_flags(str(error))}")
    except OSError as error:
        # Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        quiet = isinstance(error, BrokenPipeError)  # the reader has all that it wants
        sys.exit(1 if quiet else f"timsah: the output could not be written: {error.strerror}.")


def run() -> None:
    """The installed command. On success it skips Python's teardown, a tenth of a small run."""
    try:
        main()
    except SystemExit as ending:
        if ending.code:
            raise
        atexit._run_exitfuncs()
        sys.stderr.flush()
        os._exit(0)
