"""How a camera without a pose moves, from the room that it sees.

Each frame is averaged into a coarse grid of points, which is laid on the one before by point-to-plane ICP. Walls and
furniture show turns, but a slide along a bare wall shows nothing. So the estimate serves only to keep identities: no
reported position depends on it. The constants were tuned against the drives of benchmarks/robots.py.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from bodyforest.tracking import planes
from bodyforest.tracking.pose import NO_POSE
from bodyforest.tracking.room import Room
from bodyforest.tracking.vectors import (
    ZERO,
    Array,
    at,
    between,
    cross,
    dot,
    minus,
    plus,
    put,
    scaled,
    transformed,
    unit,
)
from bodyforest_kernels.arrays import read_only
from bodyforest_kernels.jit import kernel
from bodyforest_protocol import Camera, Frame
from bodyforest_protocol.poses import Matrix

_COLUMNS, _ROWS, _TAPS = 48, 36, 5  # the grid, and the pixels a side that are read in each of its cells
_POINTS = _COLUMNS * _ROWS
_MAX_ROUGHNESS = 0.05  # a cell whose depths spread by more than this share lies on an edge
_BINS = 160  # a side, of the table from a ray to its cell
_NOISE_M, _NOISE_PER_M2 = 0.018, 0.0055  # of a point's distance from a plane, and what its depth squared adds
_WIDTHS = (6.6, 3.3, 1.6, 1.1)  # for each round: how many times its noise a point may be off and count a quarter
_ALIKE = 0.8  # the cosine between two normals of one surface
_FITS = 2.0  # a point agrees with the estimate within this many times its noise
_MIN_POINTS, _MIN_FITTING_SHARE = 60, 0.3
_PRIOR = np.diag([1 / 0.03**2] * 3 + [1 / 0.005**2] * 3)  # a step is like the last, within these radians and metres
_FIRST_PRIOR = _PRIOR / 25  # after a rest, or for a motion that has gone unnoticed for some frames
_KEPT = np.array([1.0] * 3 + [0.95] * 3)  # a shift that nothing confirms dies away
_MAX_DOUBT_RAD = math.radians(0.7)  # of one step's turn, beyond which the camera has lost its bearings
_STARTS_RAD, _STARTS_M = math.radians(1.0), 0.04  # less is noise, for a camera that was still
_STOPS_RAD, _STOPS_M = math.radians(0.2), 0.008  # in one frame
_MAX_STRETCH = 4.0  # by which the last step is lengthened to guess one after dropped frames


class Motion(NamedTuple):
    """How the room has moved in the camera's frame."""

    matrix: Matrix | None  # None where the camera has lost its bearings
    is_first: bool = False  # whether it has only now been noticed, and so began some frames ago


@lru_cache(16)
def _rays(camera: Camera) -> tuple[Array, Array, Array]:
    """Each cell's x / z and y / z; their lowest, with the bins to a unit of each; and each bin's cell, or -1."""
    size, cells = np.array([camera.width, camera.height]), np.array([_COLUMNS, _ROWS])
    slopes = camera.slopes((np.indices((_ROWS, _COLUMNS))[::-1].reshape(2, -1).T + 0.5) * size / cells - 0.5)
    low, span = np.nan_to_num(slopes).min(axis=0), np.ptp(np.nan_to_num(slopes), axis=0) + 1e-6
    rays = (np.indices((_BINS, _BINS)).transpose(1, 2, 0) + 0.5) / _BINS * span + low
    places = np.floor((camera.project(np.insert(rays, 2, 1, axis=2)) + 0.5) / size * cells).astype(np.int64)
    table = np.where(((places >= 0) & (places < cells)).all(axis=2), places[..., 1] * _COLUMNS + places[..., 0], -1)
    return np.ascontiguousarray(slopes), np.array([low, _BINS / span], np.float64), np.ascontiguousarray(table)


@lru_cache(16)
def _taps(side_px: int, cells: int) -> Array:
    """The pixels that are read along one side of the image, shaped (cells, _TAPS)."""
    return ((2 * np.arange(cells * _TAPS) + 1) * side_px // (2 * cells * _TAPS)).reshape(cells, _TAPS).astype(np.uint32)


@kernel
def _average(depth_mm: Array, person_map: Array, rows: Array, columns: Array, slopes: Array, grid: Array) -> None:
    """Fill each cell's point and normal, with zeros where they are not known. People are left out."""
    points_m, normals = grid[0], grid[1]
    for cell in range(_POINTS):
        count, total_mm, squares_mm2 = 0, 0, 0
        for down in range(_TAPS):
            row = rows[cell // _COLUMNS, down]
            for across in range(_TAPS):
                column = columns[cell % _COLUMNS, across]
                z_mm = np.int64(depth_mm[row, column]) * (person_map[row, column] == 0)
                count, total_mm, squares_mm2 = count + (z_mm > 0), total_mm + z_mm, squares_mm2 + z_mm * z_mm
        z_m = total_mm / max(count, 1) / 1000
        is_flat = 4 * count >= _TAPS**2 and squares_mm2 * count < total_mm * total_mm * (1 + _MAX_ROUGHNESS**2)
        is_known = is_flat and not math.isnan(slopes[cell, 0])
        put(points_m, cell, (slopes[cell, 0] * z_m, slopes[cell, 1] * z_m, z_m) if is_known else ZERO)
        put(normals, cell, ZERO)
    for cell in range(_COLUMNS, _POINTS - _COLUMNS):
        left, right, above, below = cell - 1, cell + 1, cell - _COLUMNS, cell + _COLUMNS
        least_m = min(points_m[cell, 2], points_m[left, 2], points_m[right, 2], points_m[above, 2], points_m[below, 2])
        if least_m > 0 and 0 < cell % _COLUMNS < _COLUMNS - 1:
            put(normals, cell, unit(cross(between(points_m, left, right), between(points_m, below, above)), ZERO))


@kernel
def _gather(
    earlier: Array, later: Array, bins: Array, table: Array, motion: Array, width: float, terms: Array, sums: Array
) -> tuple[int, int]:
    """Fill `sums` with the normal equations of the earlier points that `motion` lays on a like surface.

    A grid is its points and its normals. `terms` is to work in: a column is the change of a point's distance with a
    turn (3) and a shift (3), then that distance. Returns how many points fell on any surface, and how many fit it.
    """
    earlier_m, earlier_normals, later_m, later_normals = earlier[0], earlier[1], later[0], later[1]
    count, compared, fitting = 0, 0, 0
    for cell in range(_POINTS):
        facing = transformed(motion, at(earlier_normals, cell), 0.0)
        place_m = transformed(motion, at(earlier_m, cell), 1.0)
        if dot(facing, facing) < 0.5 or place_m[2] < 0.1:
            continue
        across = (place_m[0] / place_m[2] - bins[0, 0]) * bins[1, 0]
        down = (place_m[1] / place_m[2] - bins[0, 1]) * bins[1, 1]
        other = table[int(across), int(down)] if 0 <= across < _BINS and 0 <= down < _BINS else -1
        if other < 0 or dot(at(later_normals, other), at(later_normals, other)) < 0.5:
            continue
        compared += 1
        if dot(at(later_normals, other), facing) < _ALIKE:
            continue
        normal = scaled(plus(at(later_normals, other), facing, 1.0), 0.5)
        noise_m = _NOISE_M + _NOISE_PER_M2 * place_m[2] ** 2
        off_m = dot(normal, minus(at(later_m, other), place_m))
        fitting += abs(off_m) < _FITS * noise_m
        weight = 1 / (noise_m * (1 + (off_m / (width * noise_m)) ** 2))
        lever = cross(place_m, normal)
        for axis in range(3):
            terms[axis, count], terms[3 + axis, count] = weight * lever[axis], weight * normal[axis]
        terms[6, count] = weight * off_m
        count += 1
    for one in range(7):
        for other in range(one + 1):
            total = 0.0
            for point in range(count):
                total += terms[one, point] * terms[other, point]
            sums[one, other] = sums[other, one] = total
    return compared, fitting


def _matrix(step: Array) -> Matrix:
    """Of a rotation vector and a shift."""
    matrix = NO_POSE.matrix.copy()
    matrix[:3, :3], matrix[:3, 3] = cv2.Rodrigues(step[:3])[0], step[3:]
    return matrix


def _is_over(step: Array, angle_rad: float, shift_m: float) -> bool:
    return math.hypot(*step[:3]) > angle_rad or math.hypot(*step[3:]) > shift_m


class Odometry:
    """One camera's. While its depth stays as it was, a frame costs at most one comparison."""

    def __init__(self) -> None:
        self._sample_m = np.zeros((planes.FIELDS, planes.POINTS), np.float32)  # of the frame that `_grid` is of
        self._grid, self._earlier = np.zeros((2, 2, _POINTS, 3))
        self._terms = np.empty((7, _POINTS))
        self._camera: Camera | None = None
        self._rate: Array | None = None  # the last step for each second; None while the camera is still
        self._step_s = 0.0

    def expected(self, step_s: float) -> Matrix | None:
        """The next motion, if the camera goes on as it did."""
        return None if self._rate is None else _matrix(self._guess(step_s))

    def update(self, frame: Frame, person_map: Array, room: Room, step_s: float) -> Motion | None:
        """Take in an upright frame that the room has just seen. None for a still camera."""
        if room.is_unchanged and self._rate is None:
            return None
        camera, was_moving, is_new = frame.camera, self._rate is not None, frame.camera != self._camera
        if not (was_moving or is_new) and planes.changed_share(room.points_m, self._sample_m) < planes.MAX_STILL_CHANGE:
            return None
        self._camera, self._sample_m[:], self._grid, self._earlier = camera, room.points_m, self._earlier, self._grid
        taps = _taps(camera.height, _ROWS), _taps(camera.width, _COLUMNS)
        _average(read_only(frame.depth), person_map, *taps, _rays(camera)[0], self._grid)
        step, compared, is_sound = self._aligned(camera, self._guess(step_s))  # also the first, which compiles it
        self._step_s, self._rate = step_s, None
        if is_new or (compared < _MIN_POINTS and not was_moving):
            return None
        if not is_sound:
            self._rate = None if room.camera_is_still else step / step_s * was_moving
            return Motion(None) if was_moving or not room.camera_is_still else None
        if was_moving:
            self._rate = None if room.camera_is_still and not _is_over(step, _STOPS_RAD, _STOPS_M) else step / step_s
        elif _is_over(step, _STARTS_RAD, _STARTS_M):
            self._rate = np.zeros(6)
        return None if self._rate is None else Motion(_matrix(step), not was_moving)

    def _guess(self, step_s: float) -> Array:
        return np.zeros(6) if self._rate is None else _KEPT * self._rate * min(step_s, _MAX_STRETCH * self._step_s)

    def _aligned(self, camera: Camera, guess: Array) -> tuple[Array, int, bool]:
        """The step from the earlier grid to this one, how many points were compared, and whether to trust it."""
        step, prior, (_, bins, table) = guess, _PRIOR if guess.any() else _FIRST_PRIOR, _rays(camera)
        sums = np.empty((7, 7))
        for width in _WIDTHS:
            compared, fitting = _gather(self._earlier, self._grid, bins, table, _matrix(step), width, self._terms, sums)
            spread = cv2.invert(sums[:6, :6] + prior, flags=cv2.DECOMP_CHOLESKY)[1]
            step = step + spread @ (sums[:6, 6] + prior @ (guess - step))
        fits = compared >= _MIN_POINTS and fitting >= _MIN_FITTING_SHARE * compared
        return step, compared, fits and bool(spread.diagonal()[:3].max() < _MAX_DOUBT_RAD**2)
