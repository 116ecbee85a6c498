"""Defers the loading of modules that a library imports and never uses.

scipy runs `from numpy import *`, which loads numpy's test and Fortran tools, and pytest if it is installed. That is
half of scipy's import time. A deferred module loads when one of its attributes is first read.
"""

from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
lazy from importlib.util import LazyLoader

DEFERRED_MODULES = frozenset({"numpy.char", "numpy.f2py", "numpy.testing"})


class DeferringFinder:
    """An entry for `sys.meta_path`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in DEFERRED_MODULES else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec
