"""The one way that this project compiles a function with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. The GIL is released, so plain threads run kernels in parallel."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_FAST_MATH)(function))


def inlined(function: F) -> F:
    """A small helper that is compiled into its callers: by LLVM, since numba's own inlining leaves reference counts."""
    return cast(F, numba.njit(forceinline=True, error_model="numpy", fastmath=_FAST_MATH)(function))
