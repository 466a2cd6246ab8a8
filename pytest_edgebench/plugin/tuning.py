"""Sets up the interpreter so that a run starts sooner, and its many workers stay small."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

import pytest

# The numbers of glibc's M_MMAP_THRESHOLD and M_ARENA_MAX, and our values for them.
_MALLOC_OPTIONS = {-3: 2**17, -8: 1}


class Tuning:
    def __init__(self, config: pytest.Config) -> None:
        self._is_worker = hasattr(config, "workerinput")
        if self._is_worker:
            _give_memory_back()
        self._is_paused = gc.isenabled()
        gc.disable()  # imports make much that stays, and next to no garbage
        config.add_cleanup(self._resume_collector)
        sys.meta_path.insert(0, finder := _PlainImports())
        config.add_cleanup(lambda: sys.meta_path.remove(finder))

    def pytest_collection_finish(self) -> None:
        if self._is_worker:
            gc.freeze()  # no later collection need look at any of it
        self._resume_collector()

    def _resume_collector(self) -> None:
        if self._is_paused:
            self._is_paused = False
            gc.enable()


class _PlainImports:
    """pytest would rewrite the asserts in our modules, in place of using their bytecode."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_edgebench.") else None


def _give_memory_back() -> None:
    """Left alone, glibc lets each thread keep as much as the largest request that it handled."""
    with contextlib.suppress(ImportError, AttributeError, OSError):
        import ctypes

        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
