"""From a window's labelled cells back to the frame. See `reference/window.py`."""

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.arrays import F32, I32, U8, U16, Whole, read_only
from bodyforest_kernels.cpu.image import Maps
from bodyforest_kernels.cpu.vectors import prefetch
from bodyforest_kernels.grid import CELL_COST_MM, CELL_PX
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.lens import Lens
from bodyforest_kernels.window import MIN_RAY_Z, LabelledCells, WindowCamera
from bodyforest_protocol import Schema

#: Pixels that are labelled together: as many as keep their 32 bytes each inside the L1 cache.
_BATCH_PX = 512
#: The processor does not foresee the jump from one row's span to the next, so each is asked for this many rows early.
_AHEAD_ROWS, _CACHE_LINE_PX = 4, 32
#: A cost, and a cell whose low 16 bits are the label.
type _Choice = tuple[np.float32, np.int32]
type _Pairs = NDArray[np.int64]


@kernel
def _trim(labels: U16, work: U16, slopes: tuple[F32, F32], joints_m: F32, parents: I32, stray_m: float) -> None:
    bones = np.empty((7, len(parents)), np.float32)  # rows: a start's x, y and z, the bone's, and 1 / its square
    for joint in range(len(parents)):
        square = np.float32(1e-9)
        for axis in range(3):
            bones[axis, joint] = joints_m[max(parents[joint], 0), axis]
            bones[3 + axis, joint] = joints_m[joint, axis] - bones[axis, joint]
            square += bones[3 + axis, joint] ** 2
        bones[6, joint] = 1 / square
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            if not labels[row, column]:
                continue
            depth_m, is_near = np.float32(work[row * CELL_PX, column * CELL_PX] / 1000), False
            for k in range(len(parents)):
                x, y = slopes[0][column] * depth_m - bones[0, k], slopes[1][row] * depth_m - bones[1, k]
                z = depth_m - bones[2, k]
                along = (x * bones[3, k] + y * bones[4, k] + z * bones[5, k]) * bones[6, k]
                along = min(max(along, np.float32(0)), np.float32(1))
                x, y, z = x - along * bones[3, k], y - along * bones[4, k], z - along * bones[5, k]
                is_near |= bool(x * x + y * y + z * z <= np.float32(stray_m * stray_m))
            labels[row, column] *= is_near


def trim(labels: U16, work: U16, view: WindowCamera, joints_m: F32, schema: Schema) -> U16:
    trimmed = labels.copy()
    _trim(trimmed, work, view.cell_slopes, joints_m, np.array(schema.parents, np.int32), float(schema.stray_m))
    return trimmed


@inlined
def _row_and_column(pixel: Whole, width: int) -> tuple[int, int]:
    row, column = divmod(np.uint32(pixel), np.uint32(width))
    return int(np.int64(row)), int(np.int64(column))


@kernel
def _find_spans(labels: U16, sources: I32, width: int, spans: I32) -> None:
    """Fill the two rows of `spans` with where, in each row of the frame, labelled cells start and stop reaching."""
    (rows, columns), height, step = labels.shape, spans.shape[1], 0
    firsts, lasts = np.empty(height, np.int32), np.empty(height, np.int32)
    for y in range(height):
        firsts[y], lasts[y], spans[0, y], spans[1, y] = width, -1, width, 0
    for row in range(rows):
        for column in range(columns):
            if not labels[row, column] or sources[row, column] < 0:
                continue
            y, x = _row_and_column(sources[row, column], width)
            firsts[y], lasts[y] = min(firsts[y], x), max(lasts[y], x)
            for way in (-1, 1):
                for other in (
                    sources[min(max(row + way, 0), rows - 1), column],
                    sources[row, min(max(column + way, 0), columns - 1)],
                ):
                    other_y, other_x = _row_and_column(other, width)
                    step = max(step, (abs(other_y - y) + abs(other_x - x)) * (other >= 0))
    step += 2  # the furthest that a cell is from its neighbour, and rounding
    for y in range(height):
        if lasts[y] >= 0:
            start, stop = np.int32(max(firsts[y] - step, 0)), np.int32(min(lasts[y] + step, width))
            starts, stops = spans[0, max(y - step, 0) : y + step], spans[1, max(y - step, 0) : y + step]
            for i in range(len(starts)):
                starts[i], stops[i] = min(starts[i], start), max(stops[i], stop)


@inlined
def _cheaper(best: _Choice, cell: np.int32, z: np.float32, across: np.float32, gap_mm: np.float32) -> _Choice:
    """The better of `best` and `cell`, a depth << 16 | label."""
    gap = abs(np.float32(np.int32(np.uint32(cell) >> 16)) - z)
    cost, label = gap + np.float32(CELL_COST_MM) * across, cell if gap <= gap_mm else np.int32(0)
    return (cost if cost < best[0] else best[0]), (label if cost < best[0] else best[1])


@inlined
def _pack(cells: LabelledCells) -> _Pairs:
    """Each cell as depth << 16 | label, with its right neighbour above it in one word, in a border of one cell.

    Two more rows have no labels, for pixels outside the window.
    """
    rows, columns = cells.labels.shape
    pairs = np.zeros((rows + 4, columns + 1), np.int64)
    for row in range(rows + 2):
        own = np.uint32(min(max(row - 1, 0), rows - 1))
        left = np.int64(cells.depth_mm[own, 0]) << 16 | cells.labels[own, 0]
        for column in range(columns + 1):
            at = np.uint32(min(column, columns - 1))
            right = np.int64(cells.depth_mm[own, at]) << 16 | cells.labels[own, at]
            pairs[row, column], left = right << 32 | left, right
    return pairs.reshape(-1)


@inlined
def _label_pixels(cells: LabelledCells, pairs: _Pairs, count: int, rays: F32, corners: _Pairs, labels: I32) -> None:
    """Fill `labels` for the first `count` columns of `rays`, whose rows are x / z, y / z and the reading.

    The loops that calculate are in vectors; the one between them only loads.
    """
    m, (rows, columns), one = cells.to_pixels, cells.labels.shape, np.float32(1)
    stride, gap_mm, shrink = columns + 1, np.float32(cells.gap_mm), np.float32(1 / cells.size)
    (xx, xy, x1), (yx, yy, y1) = (m[0, 0], m[0, 1], m[0, 2]), (m[1, 0], m[1, 1], m[1, 2])
    zx, zy, z1 = m[2, 0], m[2, 1], m[2, 2]
    for i in range(count):
        across, down, reading = rays[0, i], rays[1, i], rays[2, i]
        ratio = zx * across + zy * down + z1
        scale = np.float32(1 / CELL_PX) / ratio
        x, y = (xx * across + xy * down + x1) * scale + one, (yx * across + yy * down + y1) * scale + one
        inside = (x > 0) & (x < np.float32(columns + 1)) & (y > 0) & (y < np.float32(rows + 1))
        inside &= (ratio > np.float32(MIN_RAY_Z)) & (reading > 0)
        first = np.floor(y) * np.float32(stride) + np.floor(x)
        labels[i] = np.int32(first if inside else np.float32((rows + 2) * stride))
        rays[0, i], rays[1, i], rays[2, i] = x - np.floor(x), y - np.floor(y), reading * ratio * shrink
    for i in range(count):
        corners[0, i], corners[1, i] = pairs[np.uint32(labels[i])], pairs[np.uint32(labels[i] + stride)]
    halves = corners.view(np.int32)
    for i in range(count):
        x, y, z, left, right = rays[0, i], rays[1, i], rays[2, i], np.uint64(2 * i), np.uint64(2 * i + 1)
        best = _cheaper((np.float32(1e9), np.int32(0)), halves[0, left], z, y + x, gap_mm)
        best = _cheaper(best, halves[0, right], z, y + one - x, gap_mm)
        best = _cheaper(best, halves[1, left], z, one - y + x, gap_mm)
        labels[i] = _cheaper(best, halves[1, right], z, one - y + one - x, gap_mm)[1]


@kernel
def _paint(depth_mm: U16, slopes: F32, is_pinhole: bool, cells: LabelledCells, spans: I32, maps: Maps) -> None:
    """The spans of several rows are laid end to end and labelled together, so that vector loops are long.

    A pinhole camera's slopes repeat, so only their first row and column are read, which stay in the cache.
    """
    (height, width), (parts, person_map), pairs = depth_mm.shape, maps, _pack(cells)
    room, count, first_row = _BATCH_PX + width, 0, 0
    rays, corners, labels = np.empty((3, room), np.float32), np.empty((2, room), np.int64), np.empty(room, np.int32)
    for y in range(height):
        coming = min(y + _AHEAD_ROWS, height - 1)
        for pixel in range(coming * width + spans[0, coming], coming * width + spans[1, coming], _CACHE_LINE_PX):
            prefetch(depth_mm, pixel)
            prefetch(parts, pixel)
            prefetch(person_map, pixel)
        start, length = np.uint64(spans[0, y]), max(spans[1, y] - spans[0, y], 0)
        across_row, row_down = np.uint64(0 if is_pinhole else y), slopes[1, y, 0]
        for i in range(length):
            x, slot = start + np.uint64(i), np.uint64(count + i)
            rays[0, slot], rays[1, slot], rays[2, slot] = slopes[0, across_row, x], row_down, np.int32(depth_mm[y, x])
        for i in range(0 if is_pinhole else length):
            rays[1, np.uint64(count + i)] = slopes[1, y, start + np.uint64(i)]
        count += length
        if count >= _BATCH_PX or y == height - 1:
            _label_pixels(cells, pairs, count, rays, corners, labels)
            count = 0
            for row in range(first_row, y + 1):
                start, length = np.uint64(spans[0, row]), max(spans[1, row] - spans[0, row], 0)
                for i in range(length):
                    x = start + np.uint64(i)
                    label = np.int32(labels[np.uint64(count + i)] * (parts[row, x] == 0))
                    parts[row, x] |= np.uint8(label)
                    person_map[row, x] |= np.uint8(label >> 8)
                count += length
            count, first_row = 0, y + 1


def paint(depth_mm: U16, lens: Lens, cells: LabelledCells, parts: U8, person_map: U8) -> None:
    spans = np.empty((2, len(depth_mm)), np.int32)
    _find_spans(cells.labels, cells.sources, depth_mm.shape[1], spans)
    _paint(read_only(depth_mm), lens.slopes, lens.camera.is_pinhole, cells, spans, (parts, person_map))
