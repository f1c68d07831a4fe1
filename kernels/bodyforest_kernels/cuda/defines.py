"""The constants of the reference, handed to the kernels by their Python names."""

from typing import Any

from bodyforest_kernels import grid
from bodyforest_kernels.cuda.compile import Kernel
from bodyforest_kernels.structures import backbone, decoder, leaves, stages, trees

_CONSTANTS = {
    name: value
    for module in (grid, backbone, decoder, leaves, stages, trees)
    for name, value in vars(module).items()
    if name.isupper()
}


def kernel(file: str, name: str, **defines: Any) -> Kernel:
    """Only the constants that the file mentions reach its source."""
    return Kernel(file, name, _CONSTANTS | defines)
