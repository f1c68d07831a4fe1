"""From a frame to a window's image and the network's input. See `reference/window.py`."""

import math

import numpy as np

from bodyforest_kernels import window as w
from bodyforest_kernels.arrays import F32, F64, I32, U8, U16, read_only
from bodyforest_kernels.cpu.image import encode, padded_work
from bodyforest_kernels.cpu.vectors import prefetch
from bodyforest_kernels.grid import CELL_PX, FAR_MM
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.lens import Straightening
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_kernels.window import Vector, WindowCamera
from bodyforest_protocol import Schema


@kernel
def _gather(depth_mm: U16, sources: I32, readings: U16) -> None:
    for i in range(len(sources)):
        readings[i] = depth_mm[np.uint32(max(sources[i], 0))] * (sources[i] >= 0)


def gather(depth_mm: U16, sources: I32) -> U16:
    readings = np.empty(sources.shape, np.uint16)
    _gather(read_only(depth_mm).ravel(), sources.ravel(), readings.ravel())
    return readings


@kernel
def _cut(
    depth_mm: U16, table: I32, rays: F64, pinhole: tuple[float, ...], size: float, work: U16, sources: I32
) -> None:
    """`pinhole` is a camera's width, height, fx, fy, cx and cy. `table` leads from its pixels to the frame's, or is
    empty if they are the same. The loads have a loop of their own, so that many misses of the cache overlap.
    """
    (width, height, fx, fy, cx, cy), (rows, columns) = pinhole, work.shape
    gains, pixels, readings = np.empty(work.size), sources.reshape(-1), work.reshape(-1)
    step_x, step_y, step_z = rays[0, 0] * fx, rays[1, 0] * fy, rays[2, 0]
    for row in range(rows):
        x, y = (rays[0, 1] * row + rays[0, 2]) * fx, (rays[1, 1] * row + rays[1, 2]) * fy
        z = rays[2, 1] * row + rays[2, 2]
        for column in range(columns):
            steps, at = np.float64(np.int32(column)), np.uint64(row * columns + column)
            forward = z + step_z * steps
            inverse = 1 / max(forward, w.MIN_RAY_Z)
            u = np.floor((x + step_x * steps) * inverse + cx + 0.5)
            v = np.floor((y + step_y * steps) * inverse + cy + 0.5)
            inside = (forward > w.MIN_RAY_Z) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
            pixels[at], gains[at] = np.int32(v * width + u if inside else -1.0), inverse / size
    for i in range(len(pixels) if len(table) else 0):
        pixels[i] = table[np.uint32(pixels[i])] if pixels[i] >= 0 else -1
    for i in range(0, len(pixels), 4):
        prefetch(depth_mm, max(pixels[i], 0))
    for i in range(len(pixels)):
        readings[i] = depth_mm[np.uint32(max(pixels[i], 0))]
    for i in range(len(pixels)):
        along_mm = np.int32(min(readings[i] * gains[i] + 0.5, FAR_MM))
        readings[i] = along_mm if (readings[i] > 0) & (pixels[i] >= 0) else FAR_MM


def cut(depth_mm: U16, straight: Straightening, view: WindowCamera) -> tuple[U16, I32]:
    camera, work, sources = straight.camera, np.empty(view.shape, np.uint16), np.empty(view.shape, np.int32)
    pinhole = float(camera.width), float(camera.height), camera.fx, camera.fy, camera.cx, camera.cy
    _cut(read_only(depth_mm).ravel(), straight.sources.ravel(), view.rays, pinhole, view.size, work, sources)
    return work, sources


@inlined
def _code(value: np.float32, has_reading: bool) -> np.int32:
    code = np.int32(min(max(value, np.float32(1)), np.float32(255)) + np.float32(0.5))
    return code if has_reading else np.int32(0)


@kernel
def _mark(
    work: U16, slopes: tuple[F32, F32], distance_m: float, axis: Vector, axis_m: float, size_code: int, encoded: U8
) -> None:
    """Replace the channels that say who is meant. A row's codes are worked out in vectors, and then scattered."""
    slopes_x, slopes_y = slopes
    up_x, up_y, up_z, reach = np.float32(axis[0]), np.float32(axis[1]), np.float32(axis[2]), np.float32(w.AXIS_REACH)
    unit, anchor, codes = (
        np.float32(0.001 / axis_m),
        np.float32(distance_m / axis_m),
        np.empty((3, len(slopes_x)), np.int32),
    )
    for row in range(len(slopes_y)):
        line = work[row * CELL_PX]
        for column in range(len(slopes_x)):
            own_mm = line[np.uint64(column * CELL_PX)]
            depth, seen = np.float32(own_mm) * unit, own_mm < FAR_MM
            x, y, z = slopes_x[column] * depth, slopes_y[row] * depth, depth - anchor
            along = x * up_x + y * up_y + z * up_z
            foot = min(max(along, -reach), reach)
            away = np.sqrt((x - foot * up_x) ** 2 + (y - foot * up_y) ** 2 + (z - foot * up_z) ** 2)
            codes[0, column] = _code(np.float32(128) + np.float32(w.ALONG_CODES) * along, seen)
            codes[1, column] = _code(np.float32(255) - np.float32(w.NEARNESS_CODES) * away, seen)
            codes[2, column] = _code(np.float32(128) + np.float32(w.DEPTH_CODES) * z, seen)
        for column in range(len(slopes_x)):
            encoded[row, column, w.ALONG_CHANNEL] = codes[0, column]
            encoded[row, column, w.NEARNESS_CHANNEL] = codes[1, column]
            encoded[row, column, w.DEPTH_CHANNEL] = codes[2, column]
            encoded[row, column, w.SIZE_CHANNEL] = size_code


def encode_window(work: U16, view: WindowCamera, schema: Schema) -> U8:
    encoded = np.empty((view.shape[0] // CELL_PX, view.shape[1] // CELL_PX, INPUT_CHANNELS), np.uint8)
    encode(work.ravel(), padded_work(view.shape), encoded)
    size_code = round(128 + w.SIZE_CODES * math.log(view.size))
    _mark(work, view.cell_slopes, view.distance_m, view.axis, float(schema.axis_m), size_code, encoded)
    return encoded
