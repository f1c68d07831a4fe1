"""The stages of a model: gates that discard background, then one head that gives the Evidence."""

from dataclasses import dataclass

import numpy as np

from bodyforest_kernels.arrays import U8, expect_array, expect_number
from bodyforest_kernels.structures.leaves import ChannelLeaves, PatchLeaves, SparseLeaves
from bodyforest_kernels.structures.trees import LinearSplits, Splits, Trees
from bodyforest_protocol import InputError

MAX_SOFT_DEPTH = 10


@dataclass(frozen=True, eq=False)
class Stage:
    trees: Trees
    splits: Splits

    def __post_init__(self) -> None:
        if len(self.splits) != self.trees.split_count:
            raise InputError(f"the trees have {self.trees.split_count} splits but {len(self.splits)} are given")


@dataclass(frozen=True, eq=False)
class Gate(Stage):
    """Keeps a cell where its leaves' `presence`, summed over the trees, is at least `keep_from`."""

    presence: U8  # (leaves,): the chance of a person, out of 255
    keep_from: int

    def __post_init__(self) -> None:
        super().__post_init__()
        expect_array("presence", self.presence, np.uint8, (self.trees.leaf_count,))
        expect_number("keep_from", self.keep_from, int, 0, 255 * self.trees.count)


@dataclass(frozen=True, eq=False)
class Head(Stage):
    """Routing is crisp where `min_reach` is None.

    Otherwise it is soft: leaves reached with less than that probability are left out, and each tree's other leaves
    are scaled to sum to one.
    """

    leaves: SparseLeaves | PatchLeaves | ChannelLeaves
    min_reach: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.leaves) != self.trees.leaf_count:
            raise InputError(f"the trees have {self.trees.leaf_count} leaves but {len(self.leaves)} are given")
        if isinstance(self.leaves, ChannelLeaves) != isinstance(self.splits, LinearSplits):
            raise InputError("linear splits and channel leaves go together")
        if self.min_reach is not None:
            if not isinstance(self.splits, LinearSplits) or self.trees.depth > MAX_SOFT_DEPTH:
                raise InputError(f"soft routing needs linear splits and trees at most {MAX_SOFT_DEPTH} deep")
            if isinstance(self.leaves, ChannelLeaves) and self.leaves.part_weights.size:
                raise InputError("soft routing needs leaves with fixed distributions")
            # The likeliest leaf is reached with at least 2 ** -depth, so one always remains.
            expect_number("min_reach", self.min_reach, float, 0, 0.9 * 2.0**-self.trees.depth)
