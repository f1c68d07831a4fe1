"""What every model kind makes of a frame."""

from typing import NamedTuple

from bodyforest_kernels.arrays import F32, I32


class Evidence(NamedTuple):
    """A row for each cell that passed the gates; all other cells are background.

    A vote is (x, y, z, weight): the joint lies z metres deeper than the cell's surface, and then x and y metres
    to the side of the cell's line of sight. Measured so, a vote is the same wherever in the image the person is.
    """

    cells: I32  # (n,), ascending
    parts: F32  # (n, 32), each row summing to 1
    votes: F32  # (n, 20, 4), weights from 0 to 1
