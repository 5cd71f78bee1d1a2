"""SciPy's special functions. Their package takes five times as long to import as they do."""

import contextlib
import functools
import importlib.util
import sys
import threading
from types import ModuleType
from typing import Any

from timsah.base.locks import fork_safe_lock

_PACKAGE = "scipy.special"
_importing = fork_safe_lock()


def _stand_in() -> ModuleType:
    """An empty package. A thread that comes upon it is sent on to the real one."""
    spec, owner = importlib.util.find_spec(_PACKAGE), threading.get_ident()
    assert spec is not None

    def forward(name: str) -> Any:
        if threading.get_ident() == owner:
            raise AttributeError(name)
        with _importing:
            return getattr(importlib.import_module(_PACKAGE), name)

    package = importlib.util.module_from_spec(spec)
    vars(package)["__getattr__"] = forward
    return package


@functools.cache
def special() -> ModuleType:
    """They need their package to exist, so another stands in while no other thread is at work."""
    with _importing:
        others = [each for each in threading.enumerate() if not each.name.startswith("timsah")]
        if _PACKAGE not in sys.modules and len(others) == 1:
            sys.modules[_PACKAGE] = _stand_in()
            try:
                with contextlib.suppress(ImportError):
                    return importlib.import_module(f"{_PACKAGE}._ufuncs")
            finally:
                # The real package gets its submodules as attributes only by importing them itself.
                for name in [name for name in sys.modules if name.startswith(_PACKAGE)]:
                    del sys.modules[name]
        return importlib.import_module(_PACKAGE)
