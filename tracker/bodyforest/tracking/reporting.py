"""From tracks to the arrays of a Result."""

import math

import numpy as np

from bodyforest.tracking.state import MIN_SUPPORT
from bodyforest.tracking.vectors import Array, Vector, at, put, put_turn, transformed, turn_at
from bodyforest_kernels.arrays import F32
from bodyforest_kernels.jit import helper, kernel
from bodyforest_protocol import Camera
from bodyforest_protocol.surfaces import GRID_NUMBERS

_MAX_PROUD_M = 0.10
_PROBE_M = 0.035  # limbs are thin, so the surface is also looked for this far round the joint
_PROBES = np.array([(across, down) for across in (0, -1, 1) for down in (0, -1, 1)])
_BLOCK_PX = 256
_GRID_M, _ROUND_JOINTS_M = 0.03, 0.25  # between the points of a person's surface, and how far out they are looked for
#: The most points along a side of that grid.
GRID_SIDE = 112
Grid = tuple[int, int, int, int, int]


@kernel
def relabel(labels: Array, first_changed: int, person_map: Array, parts: Array) -> None:
    """Pass the person map through `labels`, and clear the parts of those who are dropped.

    Both maps are flat. Most blocks hold no label from `first_changed` on, which a few vector instructions find out.
    """
    for start in range(0, len(person_map), _BLOCK_PX):
        people, block_parts = person_map[start : start + _BLOCK_PX], parts[start : start + _BLOCK_PX]
        highest = np.uint8(0)
        for i in range(len(people)):
            highest = max(highest, people[i])
        if highest >= first_changed:
            for i in range(len(people)):
                label = labels[people[i]]
                people[i] = label
                block_parts[i] = block_parts[i] if label else 0


@helper
def project(point_m: Vector, projection: tuple[Vector, Vector], pixel: Array) -> None:
    """Fill a pinhole's pixel for a point in the upright camera's frame. See Mounting.projection."""
    x, y, z = point_m
    for axis in range(2):
        pixel[axis] = projection[axis][2] + (projection[axis][0] * x + projection[axis][1] * y) / max(z, 1e-3)


def through_lens(pixels: F32, camera: Camera) -> F32:
    """Where the camera shows what a pinhole with its intrinsics would show at these pixels, shaped (n, joints, 2)."""
    if camera.is_pinhole:
        return pixels
    slopes = (pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
    return np.ascontiguousarray(camera.project(np.insert(slopes, 2, 1, axis=2)))


@kernel
def describe(
    tracks: Array, slots: Array, positions_m: Array, velocities_m_s: Array, orientations: Array, confidences: Array
) -> None:
    """Fill a row of each output for each slot."""
    for person in range(len(slots)):
        track = tracks[slots[person]]
        for joint in range(positions_m.shape[1]):
            put(positions_m[person], joint, at(track["fitted_m"], joint))
            put(velocities_m_s[person], joint, at(track["reported_m_s"], joint))
            put_turn(orientations[person], joint, turn_at(track["orientation"], joint))
            confidences[person, joint] = track["confidence"][joint]


@kernel
def locate(
    tracks: Array, slots: Array, to_camera: Array, projection: tuple[Vector, Vector], pixels: Array, depths_m: Array
) -> None:
    """Fill a row of `pixels` and `depths_m` for each slot, as a pinhole sees its joints."""
    for person in range(len(slots)):
        track = tracks[slots[person]]
        for joint in range(pixels.shape[1]):
            point_m = transformed(to_camera, at(track["fitted_m"], joint), 1.0)
            project(point_m, projection, pixels[person, joint])
            depths_m[person, joint] = point_m[2]


@kernel
def read_people(
    tracks: Array,
    figures: Array,
    slots: Array,
    pixels: Array,
    depths_m: Array,
    focal_px: float,
    depth_mm: Array,
    person_map: Array,
    seen: Array,
    surfaces: Array,
) -> None:
    """Fill a row of `seen`, and one of `surfaces` as `Readings.grid`, for each slot. `locate` gives their pixels.

    A joint is seen if it has support and, at or beside its pixel, its own person's surface lies just before it.
    A surface cannot wait until someone asks for it, since the caller may by then have reused the frame's memory.
    """
    figure = figures[0]
    for person in range(len(slots)):
        track = tracks[slots[person]]
        for joint in range(pixels.shape[1]):
            sizes_m = _PROBE_M * figure["size"], _MAX_PROUD_M * figure["size"], figure["max_buried_m"][joint]
            seen[person, joint] = track["support"][joint] >= MIN_SUPPORT and is_under_surface(
                pixels[person, joint], depths_m[person, joint], sizes_m, focal_px, depth_mm, person_map, person + 1
            )
        grid = _grid_round(pixels[person], depths_m[person], figure["size"], focal_px, depth_mm.shape)
        _read_surface(grid, depth_mm, person_map, person + 1, surfaces[person])


@helper
def _grid_round(pixels: Array, depths_m: Array, size: float, focal_px: float, shape: tuple[int, int]) -> Grid:
    """Where to read the surface of someone whose joints are at these pixels and depths."""
    left, right, top, bottom, z_m = math.inf, -math.inf, math.inf, -math.inf, 0.0
    for joint in range(len(pixels)):
        left, right = min(left, pixels[joint, 0]), max(right, pixels[joint, 0])
        top, bottom = min(top, pixels[joint, 1]), max(bottom, pixels[joint, 1])
        z_m += depths_m[joint] / len(pixels)
    px_a_metre = size * focal_px / max(z_m, 0.1 * size)
    margin_px = _ROUND_JOINTS_M * px_a_metre
    column, row = int(min(max(left - margin_px, 0), shape[1])), int(min(max(top - margin_px, 0), shape[0]))
    width = int(max(min(right + margin_px, shape[1]), column)) - column
    height = int(max(min(bottom + margin_px, shape[0]), row)) - row
    step = max(int(_GRID_M * px_a_metre + 0.5), max(width, height) // GRID_SIDE + 1)
    return column, row, step, (width + step - 1) // step, (height + step - 1) // step


@helper
def _read_surface(grid: Grid, depth_mm: Array, person_map: Array, owner: int, surface: Array) -> None:
    left, top, step, columns, rows = grid
    surface[0], surface[1], surface[2], surface[3], surface[4] = grid
    for down in range(rows):
        row, start = np.uint64(top + down * step), GRID_NUMBERS + down * columns
        for across in range(columns):
            column = np.uint64(left + across * step)  # unsigned, so that numba does not test for negative indices
            surface[np.uint64(start + across)] = depth_mm[row, column] * (person_map[row, column] == owner)


@helper
def is_under_surface(
    pixel: Array, z_m: float, sizes_m: Vector, focal_px: float, depth_mm: Array, person_map: Array, owner: int
) -> bool:
    """Whether a joint is in the image, with a surface just before it: `owner`'s in the map, or anyone's for 0.

    `sizes_m` are how far round the joint to look, and how far before and behind the surface it may lie.
    """
    (height, width), (probe_m, proud_m, max_buried_m) = depth_mm.shape, sizes_m
    u, v = pixel[0] + 0.5, pixel[1] + 0.5
    if not (z_m > 0.01 and 0 <= u < width and 0 <= v < height):
        return False
    reach_px = probe_m * focal_px / z_m
    for across, down in _PROBES:
        column = min(max(int(u + across * reach_px), 0), width - 1)
        row = min(max(int(v + down * reach_px), 0), height - 1)
        is_own = owner == 0 or person_map[row, column] == owner
        if is_own and -proud_m < z_m - depth_mm[row, column] / 1000 < max_buried_m:
            return True
    return False
