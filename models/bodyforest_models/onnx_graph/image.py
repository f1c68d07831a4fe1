"""The graph's first part: the work image, its cells, and the backbone's input. See `reference/image.py`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bodyforest_kernels.grid import CELL_PX, FAR_MM, MAX_RANGE_MM, MIN_RANGE_MM
from bodyforest_kernels.structures.backbone import (
    MISSING_CODE,
    NEIGHBOURS,
    RANGE_CODES,
    RANGE_SHIFT,
    STEP_CODES,
    STEP_LIMIT_MM,
)
from bodyforest_models.onnx_graph.builder import Value, count_up


def keep(cells: Value, condition: Value) -> Value:
    return cells.take(cells.graph.op("NonZero", condition, dtype=np.int64).reshape(-1))


def _sources(side_px: Value, focal_px: Value, work_focal_px: int) -> Value:
    step = focal_px / work_focal_px
    cells = side_px.graph.op("Ceil", side_px.to(np.float32) / (step * CELL_PX))
    return ((count_up(cells * CELL_PX).to(np.float32) + 0.5) * step).to(np.int32).at_most(side_px.to(np.int32) - 1)


@dataclass(frozen=True)
class WorkImage:
    """The vectors have an entry for each cell of the grid. All but the slopes are int32."""

    focal_px: int
    pixels: Value  # flat
    height: Value
    width: Value
    grid_shape: Value  # int64
    x: Value  # in work pixels
    y: Value
    depth_mm: Value
    slopes: Value  # (cells, 2)

    @classmethod
    def of(cls, depth_mm: Value, intrinsics: Value, focal_px: int) -> "WorkImage":
        graph, size = depth_mm.graph, depth_mm.shape()
        rows = _sources(size.take(0), intrinsics.take(1), focal_px)
        columns = _sources(size.take(1), intrinsics.take(0), focal_px)
        work = depth_mm.take(rows).take(columns, axis=1).to(np.int32)
        pixels = work.where(work > 0, FAR_MM).reshape(-1)
        height, width = (work.shape().take(axis).to(np.int32) for axis in (0, 1))
        across = width / CELL_PX
        cells = count_up(height / CELL_PX * across)
        y, x = cells / across * CELL_PX, (cells - cells / across * across) * CELL_PX
        at = graph.op("Concat", columns.take(x).expand(1), rows.take(y).expand(1), axis=1).to(np.float32)
        slopes = (at - intrinsics.take([2, 3])) / intrinsics.take([0, 1])
        return cls(focal_px, pixels, height, width, work.shape() / CELL_PX, x, y, pixels.take(y * width + x), slopes)

    def cells_in_range(self) -> Value:
        everything = count_up(self.x.shape().take(0))
        return keep(everything, (self.depth_mm >= MIN_RANGE_MM) & (self.depth_mm <= MAX_RANGE_MM))

    def address(self, x: Value, y: Value) -> tuple[Value, Value]:
        """The flat index of work pixels, 0 for those outside the image, and whether each is inside."""
        inside = (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        return (y * self.width + x).where(inside, 0), inside

    def read(self, x: Value, y: Value) -> Value:
        address, inside = self.address(x, y)
        return self.pixels.take(address).where(inside, FAR_MM)

    @cached_property
    def bordered(self) -> Value:
        """The pixels as flat floats, in a border of no readings one pixel wide, to which probes can be clipped."""
        graph = self.pixels.graph
        image = graph.op("Reshape", self.pixels.to(np.float32), self.grid_shape * CELL_PX)
        return graph.op("Pad", image, [1, 1, 1, 1], np.float32(FAR_MM)).reshape(-1)

    def on_grid(self, rows: Value, *trailing: int) -> Value:
        """From a row a cell to (grid rows, grid columns, *trailing)."""
        return rows.graph.op("Reshape", rows, rows.graph.op("Concat", self.grid_shape, trailing, axis=0))

    def encode(self) -> Value:
        graph = self.x.graph
        other_mm = self.read(self.x.expand(1) + NEIGHBOURS[:, 0], self.y.expand(1) + NEIGHBOURS[:, 1])
        steps = (other_mm - self.depth_mm.expand(1)).at_least(-STEP_LIMIT_MM).at_most(STEP_LIMIT_MM) + STEP_LIMIT_MM
        table = graph.constant(np.append(STEP_CODES, np.uint8(MISSING_CODE)))
        codes = table.take(steps.where(other_mm < FAR_MM, len(STEP_CODES)))
        ranges = graph.constant(RANGE_CODES).take(self.depth_mm / (1 << RANGE_SHIFT))
        return self.on_grid(graph.op("Concat", codes, ranges, axis=1), len(NEIGHBOURS) + 2).expand(0)
