"""What a gesture model reads at one tick: a body's pose in its own frame and size, and how that has just changed.

So a person's place, heading and build, and the camera's angle, are gone before a model sees anything.
"""

import numpy as np

from bodyforest.gestures.snapshots import FACTS, FIRST_HAND, HAND_ROWS, PALM, POINTING, UP
from bodyforest.tracking.state import HEAD, LEFT_HIP, LEFT_SHOULDER, NECK, PELVIS, RIGHT_HIP, RIGHT_SHOULDER
from bodyforest.tracking.vectors import Array, Vector, at, between, cross, dot, length, minus, plus, scaled, unit
from bodyforest_kernels.jit import kernel
from bodyforest_models.gestures import BODY_INPUTS

_MOTION_INPUTS = 5  # these come first; then the body's pose and its change; then the hands' and theirs
_POSE_INPUTS = (BODY_INPUTS - _MOTION_INPUTS) // 2
_HAND_POSE_INPUTS = 2 * 3 * HAND_ROWS
_BONES_M = 1.6  # the trunk and both arms of someone 1.75 m tall, end to end
_MAX_STEP_M = 0.5  # in one tick; more is a jump of the frame of reference

#: Unit vectors to a body's left, along its trunk and to its front.
type Axes = tuple[Vector, Vector, Vector]


@kernel
def _axes(rows: Array) -> Axes:
    along = unit(between(rows, PELVIS, NECK), at(rows, UP))
    left = plus(between(rows, RIGHT_SHOULDER, LEFT_SHOULDER), between(rows, RIGHT_HIP, LEFT_HIP), 2.0)
    left = unit(plus(left, along, -dot(left, along)), (1.0, 0.0, 0.0))
    return left, along, cross(left, along)


@kernel
def _scale(rows: Array) -> float:
    """What brings this person to a stature of 1.75 m."""
    bones_m = length(between(rows, PELVIS, NECK))
    for shoulder in (LEFT_SHOULDER, RIGHT_SHOULDER):
        bones_m += length(between(rows, shoulder, shoulder + 1)) + length(between(rows, shoulder + 1, shoulder + 2))
    return _BONES_M / max(bones_m, 0.1)


@kernel
def _put(out: Array, place: int, vector: Vector, axes: Axes) -> int:
    out[place], out[place + 1], out[place + 2] = dot(vector, axes[0]), dot(vector, axes[1]), dot(vector, axes[2])
    return place + 3


@kernel
def _body_pose(rows: Array, out: Array) -> None:
    axes, scale, up = _axes(rows), _scale(rows), at(rows, UP)
    origin_m, has_floor, has_legs = at(rows, FACTS)
    has_floor, has_legs = 1.0 * (has_floor > 0.99), 1.0 * (has_legs > 0.5)
    chest = scaled(plus(at(rows, LEFT_SHOULDER), at(rows, RIGHT_SHOULDER), 1.0), 0.5)
    n = _put(out, 0, up, axes)
    n = _put(out, n, scaled(between(rows, NECK, HEAD), scale), axes)
    for shoulder, hip in ((LEFT_SHOULDER, LEFT_HIP), (RIGHT_SHOULDER, RIGHT_HIP)):
        wrist = scaled(minus(at(rows, shoulder + 2), chest), scale)
        knee = scaled(between(rows, hip, hip + 1), scale * has_legs)
        ankle = scaled(between(rows, hip, hip + 2), scale * has_legs)
        n = _put(out, n, scaled(minus(at(rows, shoulder + 1), chest), scale), axes)
        n = _put(out, n, wrist, axes)
        n = _put(out, n, scaled(between(rows, shoulder + 2, shoulder + 3), scale), axes)
        n = _put(out, n, knee, axes)
        n = _put(out, n, ankle, axes)
        out[n], out[n + 1], out[n + 2] = dot(wrist, up), dot(knee, up), dot(ankle, up)
        out[n + 3], out[n + 4] = length(between(rows, shoulder, shoulder + 2)) * scale, length(ankle)
        n += 5
    out[n] = length(between(rows, LEFT_SHOULDER + 2, RIGHT_SHOULDER + 2)) * scale
    out[n + 1] = length(between(rows, LEFT_SHOULDER + 3, RIGHT_SHOULDER + 3)) * scale
    out[n + 2] = dot(between(rows, RIGHT_SHOULDER, LEFT_SHOULDER), axes[2]) * scale  # the trunk's twist
    lower_ankle_m = min(dot(at(rows, LEFT_HIP + 2), up), dot(at(rows, RIGHT_HIP + 2), up))
    out[n + 3] = (dot(at(rows, PELVIS), up) + origin_m) * scale * has_floor
    out[n + 4] = (dot(at(rows, HEAD), up) + origin_m) * scale * has_floor
    out[n + 5] = (lower_ankle_m + origin_m) * scale * has_floor * has_legs
    out[n + 6], out[n + 7] = has_floor, has_legs


@kernel
def _hand_poses(rows: Array, out: Array) -> None:
    axes = _axes(rows)
    for row in range(2 * HAND_ROWS):
        vector = at(rows, FIRST_HAND + row)
        if row % HAND_ROWS == POINTING or row % HAND_ROWS == PALM:
            _put(out, 3 * row, vector, axes)
        else:
            out[3 * row], out[3 * row + 1], out[3 * row + 2] = vector


@kernel
def _motion(before: Array, now: Array, out: Array) -> None:
    """The pelvis's step in the body's frame and upward, and the body's turn."""
    axes, step_m = _axes(now), scaled(minus(at(now, PELVIS), at(before, PELVIS)), _scale(now))
    step_m = scaled(step_m, min(1.0, _MAX_STEP_M / (length(step_m) + 1e-9)))
    _put(out, 0, step_m, axes)
    out[3], out[4] = dot(step_m, at(now, UP)), dot(_axes(before)[2], axes[0])


@kernel
def read_tick(before: Array, now: Array, out: Array) -> None:
    """Fill a model's inputs from the snapshots of two ticks in a row. The hands' are filled if `out` has room."""
    _motion(before, now, out)
    body, hands = out[_MOTION_INPUTS:], out[BODY_INPUTS:]
    _body_pose(now, body)
    _body_pose(before, body[_POSE_INPUTS:])
    for n in range(_POSE_INPUTS):
        body[_POSE_INPUTS + n] = body[n] - body[_POSE_INPUTS + n]
    if len(hands):
        _hand_poses(now, hands)
        _hand_poses(before, hands[_HAND_POSE_INPUTS:])
        for n in range(_HAND_POSE_INPUTS):
            hands[_HAND_POSE_INPUTS + n] = hands[n] - hands[_HAND_POSE_INPUTS + n]


@kernel
def read_ticks(snapshots: Array, count: int) -> Array:
    """The `count` inputs of each of a run of ticks."""
    out = np.empty((len(snapshots), count), np.float32)
    for tick in range(len(snapshots)):
        read_tick(snapshots[max(tick - 1, 0)], snapshots[tick], out[tick])
    return out
