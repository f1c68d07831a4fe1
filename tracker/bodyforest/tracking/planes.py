"""Finding the floor among a few hundred points of one frame.

The floor is the best-supported plane that faces up and has next to nothing beneath it. The second condition is what
tells it from a table or a bed, past whose edge the camera sees lower things; the first, from a wall.
The constants were tuned against synthetic rooms, and checked by eye on real ones.
"""

import math

import numpy as np

from bodyforest.tracking.vectors import ZERO, Array, Vector, at, cross, dot, length, minus, plus, scaled, unit
from bodyforest_kernels.jit import kernel

COLUMNS, ROWS = 32, 36
POINTS = COLUMNS * ROWS
_MAX_RANGE_M = 8.0
# Of the camera. A wall looks like a floor seen at 90 degrees more or less tilt, so the range is narrower than that.
_MIN_TILT_SINE, _MAX_TILT_SINE = math.sin(math.radians(-25)), math.sin(math.radians(60))
_MAX_ROLL_TANGENT = math.tan(math.radians(25))
_MIN_HEIGHT_M, _MAX_HEIGHT_M = 0.12, 6.0
_MIN_REACH_M = 1.3  # a plane that is only seen nearer than this may be the desk that the camera stands on
_SUNK_M = 0.15
_TRIALS = 32
_MIN_SUPPORT = 18  # points
_ON_M, _ON_SLOPE = 0.01, 0.008  # a point is on a plane within this, plus this share of its depth
_BENEATH_M, _BENEATH_SLOPE = 0.04, 0.025
_FIT_WIDTH = 1.6  # points count in the fit out to this many times that
_BENEATH_COST = 3  # a point beneath a plane cancels this many on it
_MAX_BENEATH = 0.025  # as a share of all points: shiny floors mirror a few
_ALIKE = math.cos(math.radians(22))  # how far the surface at a point may lean from the plane
_DRAWS = np.random.default_rng(0).random(4099)  # a fixed table, so that a stream's results can be repeated


@kernel
def sample(depth_mm: Array, person_map: Array, intrinsics: tuple[float, float, float, float], points_m: Array) -> None:
    """Fill `points_m`, (4, POINTS) float32, from a grid of pixels: x, y, z (0 for no reading), and 1 on a person."""
    fx, fy, cx, cy = intrinsics
    height, width = depth_mm.shape
    for row in range(ROWS):
        v = (2 * row + 1) * height // (2 * ROWS)
        for column in range(COLUMNS):
            u, i = (2 * column + 1) * width // (2 * COLUMNS), row * COLUMNS + column
            z_m = depth_mm[v, u] / 1000 if depth_mm[v, u] < _MAX_RANGE_M * 1000 else 0.0
            points_m[0, i], points_m[1, i], points_m[2, i] = (u - cx) / fx * z_m, (v - cy) / fy * z_m, z_m
            points_m[3, i] = person_map[v, u] > 0


@kernel
def changed_share(points_m: Array, earlier_m: Array) -> float:
    """The share of the room's points whose depth differs between two samples."""
    changed, both = 0, 0
    for i in range(POINTS):
        z_m, earlier_z_m = points_m[2, i], earlier_m[2, i]
        valid = (z_m > 0) & (earlier_z_m > 0) & (points_m[3, i] + earlier_m[3, i] == 0)
        both += valid
        changed += valid & (abs(z_m - earlier_z_m) > 0.02 + 0.012 * z_m * z_m)
    return changed / max(both, 1)


@kernel
def _point(points_m: Array, i: int) -> Vector:
    return np.float64(points_m[0, i]), np.float64(points_m[1, i]), np.float64(points_m[2, i])


@kernel
def _faces_up(normal: Vector) -> bool:
    return _MIN_TILT_SINE < -normal[2] < _MAX_TILT_SINE and abs(normal[0]) < -normal[1] * _MAX_ROLL_TANGENT


@kernel
def _gather_level(points_m: Array, level: Array) -> int:
    """Copy the points whose surroundings might face up into `level`: rows x, y, z, then their normals. Count them."""
    count = 0
    for row in range(1, ROWS):
        for column in range(1, COLUMNS):
            i = row * COLUMNS + column
            here, above, beside = _point(points_m, i), _point(points_m, i - COLUMNS), _point(points_m, i - 1)
            if points_m[3, i] or here[2] * above[2] * beside[2] == 0:
                continue
            normal = unit(cross(minus(here, beside), minus(above, here)), ZERO)
            if normal[1] < -0.35 and abs(normal[0]) < 0.7:
                for axis in range(3):
                    level[axis, count], level[3 + axis, count] = here[axis], normal[axis]
                count += 1
    return count


@kernel
def _score(points_m: Array, level: Array, count: int, normal: Vector, height_m: float) -> int:
    """A plane's support, less what lies beneath it; 0 if it cannot be the floor. Both loops vectorise."""
    if not (_faces_up(normal) and _MIN_HEIGHT_M < height_m < _MAX_HEIGHT_M):
        return 0
    x, y, z, height = np.float32(normal[0]), np.float32(normal[1]), np.float32(normal[2]), np.float32(height_m)
    support, far, beneath, readings = np.int32(0), np.int32(0), np.int32(0), np.int32(0)
    for i in range(count):
        above_m = x * level[0, i] + y * level[1, i] + z * level[2, i] + height
        alike = x * level[3, i] + y * level[4, i] + z * level[5, i] > np.float32(_ALIKE)
        on_it = alike & (abs(above_m) < np.float32(_ON_M) + np.float32(_ON_SLOPE) * level[2, i])
        support, far = np.int32(support + on_it), np.int32(far + (on_it & (level[2, i] > np.float32(_MIN_REACH_M))))
    if far < _MIN_SUPPORT // 2:
        return 0
    for i in range(POINTS):
        above_m = x * points_m[0, i] + y * points_m[1, i] + z * points_m[2, i] + height
        beneath = np.int32(beneath + (above_m < np.float32(-_BENEATH_M) - np.float32(_BENEATH_SLOPE) * points_m[2, i]))
        readings = np.int32(readings + (points_m[2, i] > 0))
    return 0 if beneath > _MAX_BENEATH * readings else int(support - _BENEATH_COST * beneath)


@kernel
def _refined(level: Array, count: int, normal: Vector, height_m: float, tolerance: float) -> tuple[Vector, float]:
    """Weighted least squares in inverse depth, where a plane is linear and a depth camera's noise is even."""
    first, second, third, target = ZERO, ZERO, ZERO, ZERO
    for i in range(count):
        point_m = _point(level, i)
        error = (dot(normal, point_m) + height_m) / (tolerance * (_ON_M + _ON_SLOPE * point_m[2]))
        if abs(error) < 1 and normal[0] * level[3, i] + normal[1] * level[4, i] + normal[2] * level[5, i] > _ALIKE:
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


@kernel
def find_floor(points_m: Array, level: Array, normal: Vector, height_m: float, seed: int) -> tuple[Vector, float, int]:
    """The floor's normal, the camera's height above it, and its support, which is 0 if there is none.

    `normal` and `height_m` are the first guess. `level` is (6, POINTS) float32 to work in.
    """
    count = _gather_level(points_m, level)
    if count < _MIN_SUPPORT:
        return normal, height_m, 0
    best = _score(points_m, level, count, normal, height_m)
    for trial in range(_TRIALS):
        draw = (seed * _TRIALS + trial) * 3 % (len(_DRAWS) - 2)
        corner_m = _point(level, int(_DRAWS[draw] * count))
        if trial % 2 and height_m > 0:  # parallel to the best so far: finds a little floor beneath a large table
            tried = normal
        else:
            edge_m = minus(_point(level, int(_DRAWS[draw + 1] * count)), corner_m)
            tried = unit(cross(edge_m, minus(_point(level, int(_DRAWS[draw + 2] * count)), corner_m)), ZERO)
            tried = scaled(tried, -1.0 if tried[1] > 0 else 1.0)
        score = _score(points_m, level, count, tried, -dot(tried, corner_m))
        if score > best:
            best, normal, height_m = score, tried, -dot(tried, corner_m)
    if best <= 0:
        return normal, height_m, 0
    for widening in (1.5, 1.2, 1.0):
        normal, height_m = _refined(level, count, normal, height_m, widening * _FIT_WIDTH)
    best = _score(points_m, level, count, normal, height_m)
    return normal, height_m, best if best >= _MIN_SUPPORT else 0


@kernel
def sinks_someone(normal: Vector, height_m: float, chances: Array, joints_m: Array, confidences: Array) -> bool:
    """Whether a sure person's hips or legs are beneath the plane, as they are beneath a table that they sit behind."""
    for person in range(len(chances)):
        sunk = 0.0
        for joint in range(joints_m.shape[1]):
            if dot(normal, at(joints_m[person], joint)) + height_m < -_SUNK_M:
                sunk += confidences[person, joint]
        if chances[person] > 0.8 and sunk > 1.0:
            return True
    return False
