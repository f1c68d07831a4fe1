"""The one way that this project compiles a function with numba."""

import gc
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
# No kernel is passed around as a C function, so that wrapper is not compiled.
_OPTIONS = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
_HERE = Path(__file__).parent


@cache
def _last_edit(folder: Path) -> int:
    """Of the files that a kernel in this folder may take helpers and constants from."""
    folders = folder, _HERE, _HERE / "structures"
    return max(path.stat().st_mtime_ns for place in folders for path in place.glob("*.py"))


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. The GIL is released, so plain threads run kernels in parallel."""
    compiled = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    # numba watches only the kernel's own file, and would keep running old helpers after an update. It has no public
    # way to widen that, so a test holds this line to its purpose.
    index = compiled._cache._cache_file
    index._source_stamp = index._source_stamp, _last_edit(Path(function.__code__.co_filename).parent)
    return cast(F, compiled)


def inlined(function: F) -> F:
    """A small helper that is compiled into its callers: by LLVM, since numba's own inlining leaves reference counts."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS)(function))


class _FirstRun(event.Listener):  # type: ignore[misc]
    """Says once why there is a wait, and shortens it by collecting no garbage until a kernel is done.

    numba compiles on one thread at a time, and sends no event for a kernel that it finds in its cache.
    """

    said = False
    pausing: object = None  # the kernel for which the collector was turned off

    def on_start(self, compiling: event.Event) -> None:
        dispatcher = compiling.data["dispatcher"]
        if not str(dispatcher.py_func.__module__).startswith("bodyforest"):
            return
        if not self.said:
            self.said = True
            message = "Compiling kernels for this processor. That takes up to 20 s, and later runs reuse them."
            logging.getLogger("bodyforest").warning(message)
        if gc.isenabled():
            self.pausing = dispatcher
            gc.disable()

    def on_end(self, compiled: event.Event) -> None:
        if compiled.data["dispatcher"] is self.pausing:
            self.pausing = None
            gc.enable()


event.register("numba:compile", _FirstRun())
