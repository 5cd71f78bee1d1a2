"""Calls made in a forked process.

A fork has none of its parent's threads, so once the parent has used Polars, much of Polars waits
for ever there. Such a process hands each public call to a fresh one, which it keeps.
"""

import functools
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

from timsah.base.errors import TimsahError, TimsahWarning, warn
from timsah.base.version import FIRST_PROCESS

_PATIENCE = 1.0  # seconds, for work on three cells
_REMEDY = "Start the process with multiprocessing's 'spawn' method, not 'fork'."


def _use_threads() -> None:
    import polars as pl

    pl.read_csv(b"a\n2\n1\n3\n").sort("a")


@functools.cache
def is_stranded(process: int) -> bool:
    """Whether Polars' threads are gone from this process."""
    multiprocessing = sys.modules.get("multiprocessing")
    if process == FIRST_PROCESS and not (multiprocessing and multiprocessing.parent_process()):
        return False
    __import__("polars")  # importing is slow, and is not what is timed
    probe = threading.Thread(target=_use_threads, daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return probe.is_alive()


def serve(questions: int, answers: int) -> None:
    """In the fresh process: make each call that comes, until the fork goes."""
    with open(questions, "rb") as incoming, open(answers, "wb") as outgoing:
        while incoming.peek(1):
            question = pickle.load(incoming)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", TimsahWarning)
                try:
                    folder, function, arguments, named = pickle.loads(question)
                    os.chdir(folder)
                    outcome = pickle.dumps(function(*arguments, **named))
                except Exception as error:
                    known = isinstance(error, TimsahError | TypeError)
                    outcome = pickle.dumps(error if known else TimsahError(f"{error!r}. {_REMEDY}"))
            said = [str(w.message) for w in caught if w.category is TimsahWarning]
            pickle.dump((outcome, said), outgoing)
            outgoing.flush()


class _Deputy:
    """The fresh process, and the pipes to it."""

    def __init__(self) -> None:
        import subprocess

        (questions, asking), (hearing, answers) = os.pipe(), os.pipe()
        script = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import serve; "
        command = [sys.executable, "-c", f"{script}serve({questions}, {answers})"]
        self.process = subprocess.Popen(command, pass_fds=(questions, answers))
        os.close(questions)
        os.close(answers)
        self.asking, self.hearing = os.fdopen(asking, "wb"), os.fdopen(hearing, "rb")
        self.turn = threading.Lock()

    def ask(self, question: bytes) -> Any:
        with self.turn:
            try:
                pickle.dump(question, self.asking)
                self.asking.flush()
                return pickle.load(self.hearing)
            except BaseException:  # its answer would reach the next call
                self.process.kill()
                _deputy.cache_clear()
                raise


@functools.cache
def _deputy(process: int) -> _Deputy:
    return _Deputy()


def relayed(function: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """The result of a call, made in the fresh process."""
    try:
        if named.get("ax") is not None:
            raise TypeError("it would draw on a copy of ax")
        question = pickle.dumps((os.getcwd(), function, arguments, named))
        outcome, said = _deputy(os.getpid()).ask(question)
    except (TypeError, AttributeError, pickle.PicklingError, EOFError, OSError) as error:
        raise TimsahError(f"This call cannot be made in a fork ({error}). {_REMEDY}") from None
    for message in said:
        warn(message)
    if isinstance(result := pickle.loads(outcome), Exception):
        raise result
    return result
