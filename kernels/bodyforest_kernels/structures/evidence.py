"""What every model kind makes of a frame or a window."""

from typing import NamedTuple

from bodyforest_kernels.arrays import F32, I32, U16


class Evidence(NamedTuple):
    """A row for each cell that passed the gates; all other cells are background.

    A vote is (x, y, z, weight): the joint lies z metres deeper than the cell's surface, and then x and y metres
    to the side of the cell's line of sight. Measured so, a vote is the same wherever in the image the person is.
    """

    cells: I32  # (n,), ascending
    parts: F32  # (n, labels), each row summing to 1
    votes: F32  # (n, joints, 4), weights from 0 to 1


class People(NamedTuple):
    """The candidates that the decoder makes of Evidence."""

    positions_m: F32  # (people, joints, 3)
    confidences: F32  # (people, 1 + joints): the person's, then each joint's
    labels: U16  # the grid's shape: person << 8 | part, with people counted from 1
    traits: F32  # (people, traits): what the judge saw
