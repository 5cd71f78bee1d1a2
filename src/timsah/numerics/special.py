"""SciPy's special functions. Their package takes five times as long to import as they do."""

import contextlib
import functools
import importlib.util
import sys
import threading
from types import ModuleType

from timsah.base.locks import fork_safe_lock

_PACKAGE = "scipy.special"
_importing = fork_safe_lock()


@functools.cache
def special() -> ModuleType:
    """They need their package to exist, so an empty one stands in while nobody else can look."""
    with _importing:
        others = [
            thread for thread in threading.enumerate() if not thread.name.startswith("timsah")
        ]
        if _PACKAGE not in sys.modules and len(others) == 1:
            spec = importlib.util.find_spec(_PACKAGE)
            assert spec is not None
            sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
            try:
                with contextlib.suppress(ImportError):
                    return importlib.import_module(f"{_PACKAGE}._ufuncs")
            finally:
                del sys.modules[_PACKAGE]
        return importlib.import_module(_PACKAGE)
