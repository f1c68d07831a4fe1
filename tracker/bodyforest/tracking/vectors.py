"""Vectors and quaternions (x, y, z, w) for kernels, as tuples: they live in registers and are never allocated."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.jit import helper

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]
Array = NDArray[Any]
Index = int | np.integer[Any]

ZERO: Vector = (0.0, 0.0, 0.0)
IDENTITY: Quaternion = (0.0, 0.0, 0.0, 1.0)


@helper
def at(rows: Array, row: Index) -> Vector:
    return np.float64(rows[row, 0]), np.float64(rows[row, 1]), np.float64(rows[row, 2])


@helper
def put(rows: Array, row: Index, a: Vector) -> None:
    rows[row, 0], rows[row, 1], rows[row, 2] = a


@helper
def between(rows: Array, start: Index, end: Index) -> Vector:
    return minus(at(rows, end), at(rows, start))


@helper
def plus(a: Vector, b: Vector, times: float) -> Vector:
    """a + b * times"""
    return a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times


@helper
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@helper
def scaled(a: Vector, times: float) -> Vector:
    return a[0] * times, a[1] * times, a[2] * times


@helper
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def length(a: Vector) -> float:
    return math.sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2])


@helper
def unit(a: Vector, otherwise: Vector) -> Vector:
    """The direction of `a`, or `otherwise` where it is too short to have one."""
    size = length(a)
    return scaled(a, 1.0 / size) if size > 1e-9 else otherwise


@helper
def transformed(pose: Array, a: Vector, shift: float) -> Vector:
    """Through a 4x4 transform: a point with a `shift` of 1, a direction with 0."""
    return (
        dot(at(pose, np.int64(0)), a) + pose[0, 3] * shift,
        dot(at(pose, np.int64(1)), a) + pose[1, 3] * shift,
        dot(at(pose, np.int64(2)), a) + pose[2, 3] * shift,
    )


@helper
def rotated(q: Quaternion, a: Vector) -> Vector:
    axis = (q[0], q[1], q[2])
    return plus(a, cross(axis, plus(cross(axis, a), a, q[3])), 2.0)


@helper
def product(p: Quaternion, q: Quaternion) -> Quaternion:
    """The rotation q, then p."""
    return (
        p[3] * q[0] + p[0] * q[3] + p[1] * q[2] - p[2] * q[1],
        p[3] * q[1] + p[1] * q[3] + p[2] * q[0] - p[0] * q[2],
        p[3] * q[2] + p[2] * q[3] + p[0] * q[1] - p[1] * q[0],
        p[3] * q[3] - p[0] * q[0] - p[1] * q[1] - p[2] * q[2],
    )


@helper
def swing(start: Vector, end: Vector) -> Quaternion:
    """The shortest rotation between two unit vectors."""
    x, y, z = cross(start, end)
    w = 1 + dot(start, end)
    if w < 1e-9:  # opposite: half a turn about any perpendicular
        x, y, z = unit(cross(start, (0.0, 0.0, 1.0)), (1.0, 0.0, 0.0))
        w = 0.0
    size = math.sqrt(x * x + y * y + z * z + w * w)
    return x / size, y / size, z / size, w / size


@helper
def angle_about(axis: Vector, start: Vector, end: Vector) -> float:
    """In radians, as seen along a unit axis."""
    return math.atan2(dot(axis, cross(start, end)), dot(start, plus(end, axis, -dot(end, axis))))


@helper
def about(axis: Vector, angle_rad: float) -> Quaternion:
    """The rotation about a unit axis."""
    sine = math.sin(angle_rad / 2)
    return axis[0] * sine, axis[1] * sine, axis[2] * sine, math.cos(angle_rad / 2)


@helper
def turn_at(rows: Array, row: Index) -> Quaternion:
    return np.float64(rows[row, 0]), np.float64(rows[row, 1]), np.float64(rows[row, 2]), np.float64(rows[row, 3])


@helper
def put_turn(rows: Array, row: Index, q: Quaternion) -> None:
    rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3] = q
