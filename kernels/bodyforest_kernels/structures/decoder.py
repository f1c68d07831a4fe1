"""The settings and weights that turn Evidence into people."""

from dataclasses import dataclass

import numpy as np

from bodyforest_kernels.arrays import F32, expect_array, expect_number
from bodyforest_kernels.structures.leaves import JOINT_COUNT, PART_COUNT
from bodyforest_protocol import JOINTS, PARENTS, PARTS, InputError

MAX_CANDIDATES = 12
#: Cells are grouped into people by their votes for this joint.
ANCHOR = JOINTS.index("spine")
#: How many votes are drawn to find where mean shift starts.
ANCHOR_SAMPLES, JOINT_SAMPLES = 384, 32
SHIFT_STEPS = 4
#: Two people's spines are at least this far apart.
ANCHORS_APART_M = 0.3
#: The spread of a vote for the anchor, when people of different weight compete for a cell.
ANCHOR_SPREAD_M = 0.15
#: No cell of a person lies further from their spine.
BODY_RADIUS_M = 1.45
#: A part's pixels vote for the point this far behind them (Shotton et al. 2011).
PART_PUSH_M = 0.039
#: Votes lighter than this, in weighted square metres, are left out.
MIN_VOTE_MASS = 1e-10
#: Candidates that the judge rates lower are dropped.
MIN_CONFIDENCE = 0.15
TRAIT_COUNT = 3 * JOINT_COUNT + PART_COUNT

PARENT_JOINTS = np.array(PARENTS, np.int32)
_JOINT_PARTS = {joint: [joint] for joint in JOINTS if joint in PARTS} | {
    "head": [part for part in PARTS if part.endswith("_head")]
}
#: The parts that lie on joint j are JOINT_PART_LIST[JOINT_PART_STARTS[j] : JOINT_PART_STARTS[j + 1]].
JOINT_PART_STARTS = np.cumsum([0] + [len(_JOINT_PARTS.get(joint, ())) for joint in JOINTS]).astype(np.int32)
JOINT_PART_LIST = np.array([PARTS.index(part) for joint in JOINTS for part in _JOINT_PARTS.get(joint, ())], np.int32)


@dataclass(frozen=True, eq=False)
class Judge:
    """A small network from a candidate's traits to the logits of being a person, then of each joint being right.

    logits = output . concatenate(traits, relu(hidden . traits + hidden_bias)) + output_bias
    """

    hidden: F32  # (units, TRAIT_COUNT)
    hidden_bias: F32  # (units,)
    output: F32  # (21, TRAIT_COUNT + units)
    output_bias: F32  # (21,)

    def __post_init__(self) -> None:
        expect_array("the judge's hidden weights", self.hidden, np.float32, (None, TRAIT_COUNT))
        units = len(self.hidden)
        expect_number("the judge's units", units, int, 1, 128)
        expect_array("the judge's hidden bias", self.hidden_bias, np.float32, (units,))
        expect_array("the judge's output weights", self.output, np.float32, (1 + JOINT_COUNT, TRAIT_COUNT + units))
        expect_array("the judge's output bias", self.output_bias, np.float32, (1 + JOINT_COUNT,))

    @classmethod
    def undecided(cls) -> "Judge":
        """Rates everything one half: the judge of a model that has not been calibrated yet."""
        shapes = (1, TRAIT_COUNT), (1,), (1 + JOINT_COUNT, TRAIT_COUNT + 1), (1 + JOINT_COUNT,)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))


@dataclass(frozen=True, eq=False)
class Decoder:
    """Radii are those of the mean shift kernel, (1 - distance^2 / radius^2)^2."""

    judge: Judge
    max_background: float = 0.5  # cells with more are left out
    anchor_radius_m: float = 0.25
    min_anchor_mass: float = 0.002  # weighted square metres
    member_radius_m: float = 0.6  # how far a cell's vote may miss its person's anchor
    joint_radius_m: float = 0.12
    part_share: float = 0.0  # 0 places joints by offset votes, 1 by mean shift over their parts; between, by both
    part_floor: float = 0.0  # taken off a part's probability, so that faint guesses do not drag a hidden joint to them
    part_pull: float = 0.0  # how far a part's point is moved from PART_PUSH_M behind its cell to the cell's own vote

    def __post_init__(self) -> None:
        for name in ("max_background", "part_share", "part_floor", "part_pull"):
            expect_number(name, getattr(self, name), float, 0, 1)
        for name in ("anchor_radius_m", "member_radius_m", "joint_radius_m"):
            expect_number(name, getattr(self, name), float, 0.01, 2)
        expect_number("min_anchor_mass", self.min_anchor_mass, float, 1e-6, 1)
        if self.max_background == 1:
            raise InputError("max_background must be less than 1")

    @property
    def part_rule(self) -> tuple[float, float, float]:
        """As the kernels take it."""
        return float(self.part_share), float(self.part_floor), float(self.part_pull)

    @property
    def vote_gains(self) -> F32:
        """What each joint's offset votes are weighted by. A trace remains, to place joints whose parts are hidden."""
        has_parts = np.diff(JOINT_PART_STARTS) > 0
        return np.where(has_parts, max(1 - self.part_share, 1e-3), 1).astype(np.float32)
