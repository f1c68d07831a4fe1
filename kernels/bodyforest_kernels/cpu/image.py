"""From a frame to the work image, its cells and the network's input; and from labelled cells back to the frame."""

import numpy as np

from bodyforest_kernels.arrays import F32, I32, U8, U16
from bodyforest_kernels.cpu.vectors import prefetch
from bodyforest_kernels.grid import CELL_COST_MM, CELL_PX, FAR_MM, MAP_GAP_MM, Cells
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.structures.backbone import (
    MISSING_CODE,
    NEIGHBOURS,
    RANGE_CODES,
    RANGE_SHIFT,
    STEP_CODES,
    STEP_LIMIT_MM,
)

_NEIGHBOUR_COUNT = len(NEIGHBOURS)
_MARGIN_PX = int(abs(NEIGHBOURS).max())
_CODES = np.append(STEP_CODES, np.uint8(MISSING_CODE))
_CACHE_LINE_PX = 32
_MISSING = len(STEP_CODES)

#: An `Axis`'s cell_before and cost_before.
type CellsBefore = tuple[I32, I32]
#: The parts and the person map, each of the frame's shape.
type Maps = tuple[U8, U8]


@kernel
def resample(depth_mm: U16, rows: I32, columns: I32, work: U16) -> None:
    """Fill the flat work image."""
    width = len(columns)
    for y in range(len(rows)):
        source, line = depth_mm[rows[y]], work[y * width :]
        for x in range(0, len(source), _CACHE_LINE_PX):  # the processor does not foresee the jump to the next row
            prefetch(depth_mm, rows[min(y + 1, len(rows) - 1)] * len(source) + x)
        for x in range(width):
            reading = source[np.uint32(columns[x])]
            line[x] = reading if reading else FAR_MM


@kernel
def list_cells(work: U16, range_mm: tuple[int, int], cell_mm: U16, cells: I32) -> int:
    """Fill the grid of the cells' depths; list the cells that are in range, and return their count."""
    (height, width), count = cell_mm.shape, 0
    for y in range(height):
        line = work[y * CELL_PX * width * CELL_PX :]
        for x in range(width):
            cell_mm[y, x] = reading = line[np.uint32(x * CELL_PX)]
            cells[np.uint32(count)] = y * width + x
            count += (reading >= range_mm[0]) & (reading <= range_mm[1])
    return count


@kernel
def keep_in_boxes(grid: Cells, boxes_m: F32) -> int:
    """Move the cells that lie in any box to the front of `grid.in_range`, and return their count."""
    (rows, columns), cells, kept = grid.depth_mm.shape, grid.in_range, 0
    is_inside = np.zeros(rows * columns, np.uint8)
    for box in range(len(boxes_m)):
        left, top, near = boxes_m[box, 0, 0], boxes_m[box, 0, 1], boxes_m[box, 0, 2]
        right, bottom, far = boxes_m[box, 1, 0], boxes_m[box, 1, 1], boxes_m[box, 1, 2]
        for row in range(rows):
            slope_y = grid.slopes_y[row]
            for column in range(columns):
                z = np.float32(np.int32(grid.depth_mm[row, column])) * np.float32(0.001)
                x, y = grid.slopes_x[column] * z, slope_y * z
                is_inside[np.uint64(row * columns + column)] |= np.uint8(
                    (x >= left) & (x <= right) & (y >= top) & (y <= bottom) & (z >= near) & (z <= far)
                )
    for i in range(len(cells)):
        if is_inside[np.uint32(cells[i])]:
            cells[np.uint32(kept)] = cells[i]
            kept += 1
    return kept


@kernel
def encode(work: U16, padded: U16, encoded: U8) -> None:
    """`padded` is the work image within a border of FAR_MM, so that no neighbour needs a bounds test.

    A row's table positions are worked out a neighbour at a time, in vectors; only the look-ups are scalar.
    """
    height, width = encoded.shape[:2]
    for y in range(height * CELL_PX):
        source, line = work[y * width * CELL_PX :], padded[y + _MARGIN_PX, _MARGIN_PX:]
        for x in range(width * CELL_PX):
            line[x] = source[x]
    positions = np.empty((_NEIGHBOUR_COUNT, width), np.uint16)
    for y in range(height):
        own = padded[y * CELL_PX + _MARGIN_PX, _MARGIN_PX:]
        for k in range(_NEIGHBOUR_COUNT):
            others = padded[y * CELL_PX + _MARGIN_PX + NEIGHBOURS[k, 1], _MARGIN_PX + NEIGHBOURS[k, 0] :]
            for x in range(width):
                other = others[np.uint64(x * CELL_PX)]
                step = np.int32(np.int32(other) - np.int32(own[np.uint64(x * CELL_PX)]))
                step = min(max(step, np.int32(-STEP_LIMIT_MM)), np.int32(STEP_LIMIT_MM))
                positions[k, x] = _MISSING if other == FAR_MM else step + STEP_LIMIT_MM
        for x in range(width):
            for k in range(_NEIGHBOUR_COUNT):
                encoded[y, x, k] = _CODES[positions[k, x]]
            band = np.uint32(own[np.uint64(x * CELL_PX)] >> RANGE_SHIFT)
            encoded[y, x, _NEIGHBOUR_COUNT] = RANGE_CODES[band, 0]
            encoded[y, x, _NEIGHBOUR_COUNT + 1] = RANGE_CODES[band, 1]


def padded_work(work_shape: tuple[int, int]) -> U16:
    return np.full((work_shape[0] + 2 * _MARGIN_PX, work_shape[1] + 2 * _MARGIN_PX), FAR_MM, np.uint16)


@inlined
def _cheaper(best: tuple[np.int32, np.int32], cell: np.int32, z: np.int32, across: int) -> tuple[np.int32, np.int32]:
    """The better of `best`, a (cost, label), and `cell`, a depth << 16 | label."""
    gap = np.int32(abs(np.int32(((cell >> 16) & 0xFFFF) - z)))
    cost = np.int32(gap + across)
    label = np.int32(cell & 0xFFFF) if gap <= MAP_GAP_MM else np.int32(0)
    return (cost if cost < best[0] else best[0]), (label if cost < best[0] else best[1])


@kernel
def fill_maps(depth_mm: U16, cell_mm: U16, labels: U16, rows: CellsBefore, columns: CellsBefore, maps: Maps) -> None:
    """Label each pixel of a frame as the cheapest of its four cells, a band between two rows of cells at a time.

    The band's four corner cells are first spread out to one entry a pixel, over the span that has any label, so that
    each of its rows is one branch-free vector loop.
    """
    (row_cells, row_costs), (column_cells, column_costs), (parts, person_map) = rows, columns, maps
    height, width = labels.shape
    corners = np.empty((4, len(column_cells)), np.int32)
    firsts_px = np.empty(width + 1, np.int64)  # for each column of cells, the first pixel that is at or after it
    start = stop = 0
    for column in range(width + 1):
        while start < len(column_cells) and column_cells[start] < column:
            start += 1
        firsts_px[column] = start
    for y in range(len(row_cells)):
        above = row_cells[y]
        if y == 0 or above != row_cells[y - 1]:
            below = min(above + 1, height - 1)
            first, last = width, -1
            for x in range(width):
                if labels[above, x] | labels[below, x]:
                    first, last = min(first, x), x
            stop = firsts_px[last + 1]
            start = min(firsts_px[max(first - 1, 0)], stop)
            for side in range(2):
                row = below if side else above
                row_mm, row_labels, spanned = cell_mm[row * width :], labels[row], column_cells[start:stop]
                for x in range(stop - start):
                    left = np.uint32(spanned[x])
                    right = np.uint32(min(left + 1, width - 1))
                    corners[2 * side, x] = np.int32(row_mm[left]) << 16 | row_labels[left]
                    corners[2 * side + 1, x] = np.int32(row_mm[right]) << 16 | row_labels[right]
        for x in range(len(column_cells)):
            parts[y, x] = 0
        for x in range(len(column_cells)):
            person_map[y, x] = 0
        up, depths, costs = row_costs[y], depth_mm[y, start:stop], column_costs[start:stop]
        row_parts, row_people = parts[y, start:stop], person_map[y, start:stop]
        for x in range(stop - start):
            z, across = np.int32(depths[x]), costs[x]
            best = _cheaper((np.int32(1 << 30), np.int32(0)), corners[0, x], z, up + across)
            best = _cheaper(best, corners[1, x], z, up + CELL_COST_MM - across)
            best = _cheaper(best, corners[2, x], z, CELL_COST_MM - up + across)
            best = _cheaper(best, corners[3, x], z, 2 * CELL_COST_MM - up - across)
            label = best[1] if z else np.int32(0)
            row_parts[x], row_people[x] = label & 255, label >> 8
