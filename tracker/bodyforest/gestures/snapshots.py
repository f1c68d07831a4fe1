"""A snapshot: all that gestures are told from, for one person at one moment, as rows of three numbers.

The snapshot of a moment between two frames is the mean of theirs, weighted by time.
"""

import math
from collections.abc import Sequence

import numpy as np

from bodyforest.tracking.state import JOINT_COUNT, joint_indices
from bodyforest.tracking.vectors import ZERO, Array, Vector, at, between, cross, length, put, unit
from bodyforest_kernels.jit import kernel
from bodyforest_protocol import HAND_JOINTS, Hand, Person, Result
from bodyforest_protocol.hand import HAND_SIDES, HAND_STATES

#: The rows after the joints' positions. UP is a unit vector. FACTS are the origin's height above the floor, whether
#: the floor is known and whether the legs are seen.
UP, FACTS, FIRST_HAND = range(JOINT_COUNT, JOINT_COUNT + 3)
#: A hand's rows: its state as one of three; the way it points; the way its palm faces; and in two rows how far each
#: digit is stretched out, and whether the hand is seen. All are 0 without a hand.
STATE, POINTING, PALM, DIGITS = range(4)
HAND_ROWS = 5
ROWS = FIRST_HAND + len(HAND_SIDES) * HAND_ROWS

_LEVEL: Vector = (0.0, -1.0, 0.0)  # a camera is taken to be level until a floor is seen
_KNEES = joint_indices("knee")
_SEEN_KNEE = 0.3  # the confidence from which legs are believed
_INDEX, _MIDDLE, _LITTLE = (HAND_JOINTS.index(f"{finger}_mcp") for finger in ("index", "middle", "little"))


class Ground:
    """Which way is up in a stream's results, and where the floor is. Up stays as it was when the floor is lost."""

    def __init__(self) -> None:
        self.up = _LEVEL
        self.origin_height_m = math.nan  # while there is no floor
        self._has_had_floor = False

    def update(self, result: Result) -> None:
        if floor := result.floor:
            self.up, self.origin_height_m, self._has_had_floor = floor.normal, floor.height_m, True
            return
        self.origin_height_m = math.nan
        if not self._has_had_floor:
            pose = result.camera_to_world
            self.up = _LEVEL if pose is None else (-pose.item(0, 1), -pose.item(1, 1), -pose.item(2, 1))


def snapshot(person: Person, ground: Ground, hands: Sequence[Hand]) -> Array:
    """`hands` may be anyone's."""
    rows = np.zeros((ROWS, 3), np.float32)
    _put_body(person.positions, person.confidences, *ground.up, ground.origin_height_m, rows)
    for hand in hands:
        if hand.person_id == person.id:
            own = rows[FIRST_HAND + HAND_SIDES.index(hand.side) * HAND_ROWS :]
            put_hand(hand.positions, HAND_STATES.index(hand.state), hand.has_fingers, own)
    return rows


@kernel
def _put_body(
    positions_m: Array, confidences: Array, x: float, y: float, z: float, height_m: float, rows: Array
) -> None:
    """`x`, `y` and `z` point up, and `height_m` is a Ground's."""
    for joint in range(JOINT_COUNT):
        put(rows, joint, at(positions_m, joint))
    put(rows, UP, (x, y, z))
    if not math.isnan(height_m):
        rows[FACTS, 0], rows[FACTS, 1] = height_m, 1
    rows[FACTS, 2] = max(confidences[_KNEES[0]], confidences[_KNEES[1]]) >= _SEEN_KNEE


@kernel
def put_hand(positions_m: Array, state: int, has_fingers: bool, rows: Array) -> None:
    if state < 3:
        rows[STATE, state] = 1
    along = between(positions_m, 0, _MIDDLE)
    put(rows, POINTING, unit(along, ZERO))
    put(rows, PALM, unit(cross(along, between(positions_m, _INDEX, _LITTLE)), ZERO))
    for digit in range(5 * has_fingers):
        stretch = length(between(positions_m, 0, 4 * digit + 4)) / max(length(along), 0.01) - 1.3
        rows[DIGITS + digit // 3, digit % 3] = min(stretch, 1.0)
    rows[DIGITS + 1, 2] = 1
