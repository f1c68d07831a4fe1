"""The one way that this project compiles a function with numba."""

import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from bodyforest_kernels import kernel_cache

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
# No kernel is passed around as a C function, so that wrapper is not compiled.
_OPTIONS = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
_NOT_KEPT = "is repeated at every start until NUMBA_CACHE_DIR names a folder that this user may write in"

log = logging.getLogger("bodyforest")


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use and cache on disk. The GIL is released, so plain threads run kernels in parallel."""
    path = Path(function.__code__.co_filename)
    digest = kernel_cache.source_digest(path)
    # numba caches a function by its name, so under a new one an edited helper or constant is compiled in afresh.
    function.__qualname__ += f"_{digest}"
    with suppress(RuntimeError):  # numba has found no folder that it may write in
        cached = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
        if kernel_cache.clean(Path(cached.stats.cache_path), path.stem, digest):
            return cast(F, cached)
    _FIRST_RUN.is_kept = False
    return cast(F, numba.njit(nogil=True, **_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A small helper that is compiled into its callers: by LLVM, since numba's own inlining leaves reference counts."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS)(function))


def helper[F: Callable[..., Any]](function: F) -> F:
    """A function that kernels call. It compiles sooner than a kernel, and is plain Python when Python calls it."""
    return cast(F, register_jitable(**_OPTIONS)(function))


class _FirstRun(event.Listener):  # type: ignore[misc]
    """Says once why there is a wait, and shortens it by collecting no garbage until a kernel is done.

    numba compiles on one thread at a time, and sends no event for a kernel that it finds in its cache.
    """

    said = False
    is_kept = True  # whether the kernels are cached on disk
    pausing: object = None  # the kernel for which the collector was turned off

    def on_start(self, compiling: event.Event) -> None:
        dispatcher = compiling.data["dispatcher"]
        if not str(dispatcher.py_func.__module__).startswith("bodyforest"):
            return
        if not self.said:
            self.said = True
            later = "later runs reuse them" if self.is_kept else _NOT_KEPT
            log.warning("Compiling kernels for this processor. That takes up to half a minute, and %s.", later)
        if gc.isenabled():
            self.pausing = dispatcher
            gc.disable()

    def on_end(self, compiled: event.Event) -> None:
        if compiled.data["dispatcher"] is self.pausing:
            self.pausing = None
            gc.enable()


_FIRST_RUN = _FirstRun()
event.register("numba:compile", _FIRST_RUN)
