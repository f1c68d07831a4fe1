"""Planes that could be the floor, among about a thousand points of one frame.

Such a plane is well supported and has next to nothing beneath it, which tells it from a table or a bed past whose
edge the camera sees lower things. A wall passes too: `floor_votes.py` tells those apart.
The constants were tuned against synthetic rooms, and checked by eye on real ones.

A sample is (FIELDS, POINTS) float32, a row for each field so that loops over points vectorise: x, y and z (0 for no
reading), the normal of the surface there (0 where it is unknown or on a person), and 1 on a person.
"""

import math
from functools import lru_cache

import numpy as np

from bodyforest.tracking.vectors import ZERO, Array, Index, Vector, cross, dot, length, minus, plus, scaled, unit
from bodyforest_kernels.jit import helper, kernel
from bodyforest_protocol import Camera

#: A unit normal that faces the camera, and the camera's height above the plane in metres.
Plane = tuple[Vector, float]

COLUMNS, ROWS = 32, 36
POINTS = COLUMNS * ROWS
NORMAL, ON_PERSON, FIELDS = 3, 6, 7  # rows of a sample
MAX_STILL_CHANGE = 0.08  # the share of points that may change before a still camera
_GLANCE_STEP, _MIN_GLANCED = 13, 16  # a glance takes one point in this many, and needs this many with readings
_MAX_RANGE_MM = 8000
_MIN_HEIGHT_M, _MAX_HEIGHT_M = 0.12, 6.0
_MIN_REACH_M = 1.3  # a plane that is only seen nearer than this may be the desk that the camera stands on
_TRIALS = 160
_ENOUGH_DRAWS = 4  # a search ends once a plane as good as its best would have been drawn this often
_MIN_SUPPORT, _MIN_KNOWN_SUPPORT = np.int64(18), np.int64(12)  # points on a new plane, and on a followed one
_ON_M, _ON_SLOPE = 0.01, 0.008  # a point is on a plane within this, plus this share of its depth
_BENEATH_M, _BENEATH_SLOPE = 0.04, 0.025
_FIT_WIDTH = 1.6  # points count in the fit out to this many times that
_BENEATH_COST = 3  # a point beneath a plane cancels this many on it
_MAX_BENEATH = 0.025  # as a share of all points: shiny floors mirror a few
_ALIKE_RAD = math.radians(22)  # how far the surface at a point may lean from the plane
_ALIKE = math.cos(_ALIKE_RAD)
_TURN_RAD = math.radians(3)  # of the camera in one frame, at most, for a plane to be followed
_DRAWS = np.random.default_rng(0).random(4099)  # a fixed table, so that a stream's results can be repeated


@lru_cache(64)
def sight_lines(camera: Camera) -> tuple[Array, Array]:
    """The sampled pixels as (2, POINTS) columns and rows, and likewise their x / z and y / z; NaN outside the lens."""
    rows, columns = 2 * np.indices((ROWS, COLUMNS)).reshape(2, POINTS) + 1
    pixels = np.array((columns * camera.width // (2 * COLUMNS), rows * camera.height // (2 * ROWS)), np.uint16)
    return pixels, np.ascontiguousarray(camera.slopes(pixels.T).T)


@kernel
def sample(depth_mm: Array, person_map: Array, pixels: Array, slopes: Array, points_m: Array) -> None:
    """Fill the sample `points_m` along a camera's `sight_lines`."""
    for i in range(POINTS):
        reading_mm = depth_mm[pixels[1, i], pixels[0, i]]
        if reading_mm < _MAX_RANGE_MM and not math.isnan(slopes[0, i]):
            z_m = np.float32(reading_mm) * np.float32(0.001)
            points_m[0, i], points_m[1, i], points_m[2, i] = slopes[0, i] * z_m, slopes[1, i] * z_m, z_m
        else:
            points_m[0, i] = points_m[1, i] = points_m[2, i] = 0
        points_m[ON_PERSON, i] = person_map[pixels[1, i], pixels[0, i]] > 0
    x, y, z = points_m[0], points_m[1], points_m[2]
    for above in range(POINTS - COLUMNS):  # each point's normal, from the one above and the one to its left
        i, left = above + COLUMNS, above + (COLUMNS - 1)
        ax, ay, az = x[i] - x[left], y[i] - y[left], z[i] - z[left]
        bx, by, bz = x[above] - x[i], y[above] - y[i], z[above] - z[i]
        nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        known = (above % COLUMNS > 0) & (points_m[ON_PERSON, i] == 0) & (z[i] * z[above] * z[left] > 0)
        scale = np.float32(known) / np.sqrt(nx * nx + ny * ny + nz * nz + np.float32(1e-30))
        points_m[NORMAL, i], points_m[NORMAL + 1, i], points_m[NORMAL + 2, i] = nx * scale, ny * scale, nz * scale


@helper
def _differs(z_m: float, earlier_z_m: float) -> bool:
    return abs(z_m - earlier_z_m) > 0.02 + 0.012 * z_m * z_m


@kernel
def changed_share(points_m: Array, earlier_m: Array) -> float:
    """The share of the room's points whose depth differs between two samples."""
    changed, both = 0, 0
    for i in range(POINTS):
        z_m, earlier_z_m = points_m[2, i], earlier_m[2, i]
        valid = (z_m > 0) & (earlier_z_m > 0) & (points_m[ON_PERSON, i] + earlier_m[ON_PERSON, i] == 0)
        both += valid
        changed += valid & _differs(np.float64(z_m), np.float64(earlier_z_m))
    return changed / max(both, 1)


@kernel
def is_as_sampled(depth_mm: Array, person_map: Array, pixels: Array, points_m: Array) -> bool:
    """Whether a frame shows the room as a sample does, by a few of its points."""
    changed, both = 0, 0
    for i in range(0, POINTS, _GLANCE_STEP):
        row, column, sampled_z_m = pixels[1, i], pixels[0, i], points_m[2, i]
        z_m = depth_mm[row, column] / 1000
        valid = (z_m > 0) & (sampled_z_m > 0) & (person_map[row, column] == 0) & (points_m[ON_PERSON, i] == 0)
        both += valid
        changed += valid & _differs(z_m, np.float64(sampled_z_m))
    return both >= _MIN_GLANCED and changed <= MAX_STILL_CHANGE * both


@helper
def point(points_m: Array, i: int, first_row: int = 0) -> Vector:
    """A point of a sample, or its normal with NORMAL as the first row."""
    return (
        np.float64(points_m[first_row, i]),
        np.float64(points_m[first_row + 1, i]),
        np.float64(points_m[first_row + 2, i]),
    )


@helper
def _gather_level(points_m: Array, level: Array, upward: Vector, within_rad: float) -> int:
    """Copy into `level` the points that may be on a plane which faces `upward` within the angle, and count them."""
    count, least = 0, math.cos(within_rad + _ALIKE_RAD)
    for i in range(POINTS):
        if dot(point(points_m, i, NORMAL), upward) > least:
            for row in range(ON_PERSON):
                level[row, count] = points_m[row, i]
            count += 1
    return count


@helper
def _score(points_m: Array, level: Array, count: int, normal: Vector, height_m: float, to_beat: int) -> int:
    """A plane's support, less what lies beneath it; 0 if it cannot be the floor or pass `to_beat`. Loops vectorise."""
    if not _MIN_HEIGHT_M < height_m < _MAX_HEIGHT_M:
        return 0
    x, y, z, height = np.float32(normal[0]), np.float32(normal[1]), np.float32(normal[2]), np.float32(height_m)
    support, far, beneath, readings = np.int32(0), np.int32(0), np.int32(0), np.int32(0)
    for i in range(count):
        above_m = x * level[0, i] + y * level[1, i] + z * level[2, i] + height
        alike = x * level[3, i] + y * level[4, i] + z * level[5, i] > np.float32(_ALIKE)
        on_it = alike & (abs(above_m) < np.float32(_ON_M) + np.float32(_ON_SLOPE) * level[2, i])
        support, far = np.int32(support + on_it), np.int32(far + (on_it & (level[2, i] > np.float32(_MIN_REACH_M))))
    if far < _MIN_SUPPORT // 2 or support <= to_beat:
        return 0
    for i in range(POINTS):
        above_m = x * points_m[0, i] + y * points_m[1, i] + z * points_m[2, i] + height
        beneath = np.int32(beneath + (above_m < np.float32(-_BENEATH_M) - np.float32(_BENEATH_SLOPE) * points_m[2, i]))
        readings = np.int32(readings + (points_m[2, i] > 0))
    return 0 if beneath > _MAX_BENEATH * readings else int(support - _BENEATH_COST * beneath)


@helper
def _refined(level: Array, count: int, normal: Vector, height_m: float, tolerance: float) -> Plane:
    """Weighted least squares in inverse depth, where a plane is linear and a depth camera's noise is even."""
    first, second, third, target = ZERO, ZERO, ZERO, ZERO
    for i in range(count):
        point_m = point(level, i)
        error = (dot(normal, point_m) + height_m) / (tolerance * (_ON_M + _ON_SLOPE * point_m[2]))
        if abs(error) < 1 and dot(normal, point(level, i, NORMAL)) > _ALIKE:
            weighted = scaled(point_m, ((1 - error * error) / point_m[2]) ** 2)
            first, second = plus(first, weighted, point_m[0]), plus(second, weighted, point_m[1])
            third, target = plus(third, weighted, point_m[2]), plus(target, weighted, -1.0)
    # Cramer's rule gives the normal divided by the height.
    plane = plus(
        plus(scaled(cross(second, third), target[0]), cross(third, first), target[1]), cross(first, second), target[2]
    )
    determinant, size = dot(first, cross(second, third)), length(plane)
    if determinant < 1e-9 or size < 1e-12:
        return normal, height_m
    return scaled(plane, 1 / size), determinant / size


@helper
def _fitted(points_m: Array, level: Array, count: int, plane: Plane, first_widening: float, support: Index) -> Plane:
    """The plane moved onto the points near it. Its height is 0 if it then cannot be the floor."""
    normal, height_m = plane
    for widening in (first_widening, 1.2, 1.0):
        normal, height_m = _refined(level, count, normal, height_m, widening * _FIT_WIDTH)
    return normal, height_m if _score(points_m, level, count, normal, height_m, 0) >= support else 0.0


@kernel
def follow(points_m: Array, level: Array, plane: Plane) -> Plane:
    """Where the last frame's plane is now, with a height of 0 if it is not seen. `level` is a sample to work in."""
    count = _gather_level(points_m, level, plane[0], _TURN_RAD)
    return _fitted(points_m, level, count, plane, 2.5, _MIN_KNOWN_SUPPORT)


@kernel
def search(points_m: Array, level: Array, upward: Vector, within_rad: float, seed: int) -> Plane:
    """The best plane that faces `upward` within the angle, with a height of 0 if there is none."""
    count, least = _gather_level(points_m, level, upward, within_rad), math.cos(within_rad)
    best, normal, height_m = 0, upward, 0.0
    for trial in range(_TRIALS if count >= _MIN_SUPPORT else 0):
        if trial * (best / count) ** 3 > _ENOUGH_DRAWS:
            break
        draw = (seed * _TRIALS + trial) * 3 % (len(_DRAWS) - 2)
        corner_m = point(level, int(_DRAWS[draw] * count))
        if trial % 4 == 3:  # parallel to the best so far: finds a little floor beneath a large table
            tried = normal
        else:
            edge_m = minus(point(level, int(_DRAWS[draw + 1] * count)), corner_m)
            tried = unit(cross(edge_m, minus(point(level, int(_DRAWS[draw + 2] * count)), corner_m)), ZERO)
            tried = scaled(tried, -1.0 if dot(tried, corner_m) > 0 else 1.0)
        if dot(tried, upward) > least:
            score = _score(points_m, level, count, tried, -dot(tried, corner_m), best)
            if score > best:
                best, normal, height_m = score, tried, -dot(tried, corner_m)
    return _fitted(points_m, level, count, (normal, height_m), 1.5, _MIN_SUPPORT) if best else (upward, 0.0)
