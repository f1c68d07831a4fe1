"""The numba kernels. They write into buffers that the caller owns, and check no bounds.

A work image is passed flat, with one extra FAR_MM at its end that stands for everything outside it.
Arithmetic is cast back to 32 bits at each step, since numba would widen it and halve the vector lanes, and indices
are unsigned, since numba would otherwise test each for being negative.
"""
