"""A lock for what threads share."""

import os
import threading


def fork_safe_lock() -> "threading.Lock":
    """A lock that a fork waits for, since the child would otherwise find it held for ever."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
