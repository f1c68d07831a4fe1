"""What speaks for and against a plane being the floor, and not a wall, the ceiling or a table.

Votes are rough log odds, and add up. They were tuned against synthetic rooms with true joints, at every roll.
"""

import math

from bodyforest.tracking.planes import NORMAL, ON_PERSON, POINTS, Plane, point
from bodyforest.tracking.state import MIN_SUPPORT, NECK, PELVIS, SPINE, joint_indices
from bodyforest.tracking.vectors import ZERO, Array, Vector, at, between, dot, length, minus, unit
from bodyforest_kernels.jit import helper, kernel

#: An upright camera sees the floor's normal within this angle of this direction: from 26 degrees up to 61 down.
#: A wall looks like a floor seen at 90 degrees more or less tilt, so the range must be narrower than that.
UPRIGHT: Vector = (0.0, -math.cos(math.radians(17.5)), -math.sin(math.radians(17.5)))
UPRIGHT_RAD = math.radians(44)
#: The people who vote are at least this sure.
MIN_CHANCE = 0.8
#: How far an upright trunk may lean from the floor's normal.
LEAN_RAD = math.radians(40)

_FEET = joint_indices("ankle", "foot")
_SUNK_M = 0.15
_TABLE_BELOW_M = 1.0  # a camera that is higher over a table sees past it
_TABLE_REACH_M, _BED_REACH_M = 2.4, 3.2  # from the camera to the far edge
_LOWEST_TOP_M, _HIGHEST_TOP_M, _LOWEST_CEILING_M = 0.3, 1.2, 2.3  # of furniture, and of a room
_FEW = 8  # points
_PARALLEL = math.cos(math.radians(25))  # for the noisy normal at one point
_SAME_AXIS = math.cos(math.radians(8))


@helper
def _above_m(plane: Plane, point_m: Vector) -> float:
    return dot(plane[0], point_m) + plane[1]


def by_camera(plane: Plane) -> float:
    """Most cameras are upright."""
    return 2.0 if math.dist(plane[0], UPRIGHT) < 2 * math.sin(UPRIGHT_RAD / 2) else -2.0


def by_world(plane: Plane) -> float:
    """For a plane in the frame of `camera_to_world`. Most worlds have the floor at z = 0, and the rest at y = 0."""
    (_, y, z), origin_height_m = plane
    if max(y, z) < _SAME_AXIS or abs(origin_height_m) > _SUNK_M:
        return 0.0
    return 6.0 if z > y else 5.0


@helper
def _height_and_facing(plane: Plane, points_m: Array, i: int) -> tuple[float, float]:
    """A point's height above the plane, and the cosine between their normals."""
    return _above_m(plane, point(points_m, i)), dot(plane[0], point(points_m, i, NORMAL))


@kernel
def by_furniture(plane: Plane, points_m: Array) -> float:
    """Against a plane that furniture turns its tops to, as it does to the ceiling."""
    opposite_m = _LOWEST_CEILING_M
    for i in range(POINTS):
        above_m, facing = _height_and_facing(plane, points_m, i)
        opposite_m = max(opposite_m, above_m * (facing < -_PARALLEL))
    standing, hanging = 0, 0
    for i in range(POINTS):
        above_m, facing = _height_and_facing(plane, points_m, i)
        standing += (facing > _PARALLEL) & (_LOWEST_TOP_M < above_m < _HIGHEST_TOP_M)
        hanging += (facing < -_PARALLEL) & (_LOWEST_TOP_M < opposite_m - above_m < _HIGHEST_TOP_M)
    return -3.0 if hanging > standing + _FEW else 0.0


@kernel
def by_size(plane: Plane, points_m: Array) -> float:
    """Against a plane as small as a table, if it is as near as one or something lower shows past it.

    Nothing else tells a table that stands against a wall from the floor before a low camera.
    """
    past_table, past_bed, lower, high = 0, 0, 0, 0
    for i in range(POINTS):
        above_m, facing = _height_and_facing(plane, points_m, i)
        lower, high = lower + (above_m < -_SUNK_M), high + (above_m > _LOWEST_CEILING_M)
        if facing > _PARALLEL and abs(above_m) < 0.05:
            distance_m = length(point(points_m, i))
            past_table, past_bed = past_table + (distance_m > _TABLE_REACH_M), past_bed + (distance_m > _BED_REACH_M)
    is_table = plane[1] < _TABLE_BELOW_M and past_table < 3 and high < _FEW
    return -3.0 if is_table or (lower > _FEW and past_bed < 3) else 0.0


@helper
def _rests_on_something(spine_m: Vector, points_m: Array) -> bool:
    near = 0
    for i in range(POINTS):
        offset_m = minus(point(points_m, i), spine_m)
        near += (dot(offset_m, offset_m) < 0.4**2) & (points_m[2, i] > 0) & (points_m[ON_PERSON, i] == 0)
    return near >= 3


@helper
def _by_person(plane: Plane, points_m: Array, joints_m: Array, confidences: Array) -> float:
    sunk, lowest_m, feet_m = 0.0, math.inf, math.inf
    for joint in range(len(joints_m)):
        if confidences[joint] >= MIN_SUPPORT:
            above_m = _above_m(plane, at(joints_m, joint))
            sunk += confidences[joint] * (above_m < -_SUNK_M)
            lowest_m = min(lowest_m, above_m)
    if sunk > 1.0:
        return -10.0
    pelvis = PELVIS if confidences[PELVIS] >= MIN_SUPPORT else SPINE
    if min(confidences[pelvis], confidences[NECK]) < MIN_SUPPORT:
        return 0.0
    for joint in _FEET:
        if confidences[joint] >= MIN_SUPPORT:
            feet_m = min(feet_m, _above_m(plane, at(joints_m, joint)))
    pelvis_m = _above_m(plane, at(joints_m, pelvis))
    upright = dot(plane[0], unit(between(joints_m, pelvis, NECK), ZERO))
    if lowest_m < -2 * _SUNK_M or (upright > 0.5 and pelvis_m < 0.3 and feet_m == math.inf):
        return -3.0  # hidden legs that must go on beneath it
    if lowest_m > 1.3 or (upright < -0.7 and lowest_m > 0.3):
        return -4.0  # in the air
    on_feet = pelvis_m > 0.7 if feet_m == math.inf else feet_m < 0.22 and pelvis_m > 0.3
    if upright > math.cos(LEAN_RAD) and on_feet and pelvis_m < 1.25:
        # Someone on a sofa with their feet at a wall stands on that wall just as well.
        return 2.5 if _rests_on_something(at(joints_m, SPINE), points_m) else 5.0
    return 0.0


@kernel
def by_people(plane: Plane, points_m: Array, chances: Array, joints_m: Array, confidences: Array) -> float:
    """For a plane that people stand or sit upright on; against one that they sink into or float over."""
    votes = 0.0
    for person in range(len(chances)):
        if chances[person] > MIN_CHANCE:
            votes += _by_person(plane, points_m, joints_m[person], confidences[person])
    return votes
