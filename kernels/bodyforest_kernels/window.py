"""A window: a small virtual camera that looks straight at an anchor, turned so that a body is upright in it.

The window's own space is the camera's, turned to look along z at the anchor and divided by the body's size. So
distance, roll, place in the image and most of a person's size are gone before a model sees anything.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from bodyforest_kernels.arrays import F32, F64, I32, U16
from bodyforest_kernels.grid import CELL_PX, FAR_MM, MAP_GAP_MM
from bodyforest_protocol import Schema

#: How far down a window its anchor lies, as a share of its height: legs reach further than raised arms.
ANCHOR_HEIGHT = 0.45
#: A body's size is its axis over the usual one, to this power, within these limits. A full correction would let one
#: short guess of the axis cut the limbs off.
SIZE_POWER, MIN_SIZE, MAX_SIZE = 0.75, 0.5, 1.2
#: Rays this near to the plane of the camera's lens, by their z, see nothing.
MIN_RAY_Z = 0.05

#: A window is encoded as a frame is, and then these channels are replaced by what says who is meant: how far along
#: the axis a cell lies, how near to it, the body's size, and the cell's depth beyond the anchor.
ALONG_CHANNEL, NEARNESS_CHANNEL, SIZE_CHANNEL, DEPTH_CHANNEL = 3, 8, 9, 15
#: Codes for one usual length of the axis: along it, away from it, and in depth; and for a factor of e in size.
ALONG_CODES, NEARNESS_CODES, DEPTH_CODES, SIZE_CODES = 42.0, 166.0, 33.0, 128.0
#: Nearness is to the stretch of the axis that reaches this many of its usual lengths each way from the anchor.
AXIS_REACH = 0.75

Vector = tuple[float, float, float]


class Window(NamedTuple):
    """Where to look, in the camera's frame."""

    anchor_m: Vector
    axis_m: Vector  # between the schema's two axis joints: its direction is up, and its length gives the size

    @classmethod
    def of(cls, anchor_m: F32 | F64, axis_m: F32 | F64) -> Window:
        (x, y, z), (across, down, away) = anchor_m.tolist(), axis_m.tolist()
        return cls((x, y, z), (across, down, away))

    @classmethod
    def on(cls, joints_m: F32 | F64, schema: Schema) -> Window:
        """The window for a body whose joints, shaped (joints, 3), are known."""
        return cls.of(joints_m[schema.anchor], joints_m[schema.axis[1]] - joints_m[schema.axis[0]])


class LabelledCells(NamedTuple):
    """The cells of another camera at the frame's camera's place, from which the frame's maps are painted."""

    labels: U16  # (rows, columns): person << 8 | part
    depth_mm: U16
    to_pixels: F32  # from a frame's (x / z, y / z, 1) to that camera's (column, row, 1), times the ratio of depths
    size: float  # by which its depths are divided
    sources: I32  # the frame's pixel that each cell shows, as a flat index, or -1
    gap_mm: int = MAP_GAP_MM  # a pixel further than this in depth from its best cell is not painted


def _unit(vector: Vector, otherwise: Vector) -> Vector:
    length = math.hypot(*vector)
    return (vector[0] / length, vector[1] / length, vector[2] / length) if length > 1e-6 else otherwise


def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@cache
def _cell_offsets_px(side_px: int, centre_px: float) -> F32:
    return np.arange(0, side_px, CELL_PX, dtype=np.float32) - np.float32(centre_px)


@dataclass(frozen=True, eq=False)
class WindowCamera:
    """A window as one model sees it. Lengths are in the window's space."""

    shape: tuple[int, int]  # of its image
    focal_px: float
    turn: F64  # (3, 3): its x, y and z axes in the camera's frame, a row each
    size: float
    distance_m: float  # of the anchor
    axis: Vector  # the direction of the body's axis

    @classmethod
    def of(cls, window: Window, schema: Schema, shape: tuple[int, int], pixels_a_metre: int) -> WindowCamera:
        forward, up = _unit(window.anchor_m, (0.0, 0.0, 1.0)), _unit(window.axis_m, (0.0, -1.0, 0.0))
        right = _unit(_cross(forward, up), _unit((forward[2], 0.0, -forward[0]), (1.0, 0.0, 0.0)))
        down = _cross(forward, right)
        size = min(max(math.pow(math.hypot(*window.axis_m) / schema.axis_m, SIZE_POWER), MIN_SIZE), MAX_SIZE)
        distance_m = math.hypot(*window.anchor_m) / size
        axis = _dot(right, up), _dot(down, up), _dot(forward, up)
        focus_m = max(distance_m, schema.axis_m)  # which bounds the field of view for a very near anchor
        return cls(shape, pixels_a_metre * focus_m, np.array((right, down, forward)), size, distance_m, axis)

    @property
    def centre_px(self) -> tuple[float, float]:
        """The anchor's column and row."""
        return (self.shape[1] - 1) / 2, self.shape[0] * ANCHOR_HEIGHT

    @cached_property
    def cell_slopes(self) -> tuple[F32, F32]:
        """x / z of each column of cells, and y / z of each row."""
        (rows, columns), (cx, cy), focal_px = self.shape, self.centre_px, float(self.focal_px)
        return _cell_offsets_px(columns, cx) / focal_px, _cell_offsets_px(rows, cy) / focal_px

    @property
    def rays(self) -> F64:
        """The matrix from a pixel's (column, row, 1) to its line of sight in the camera's frame."""
        (cx, cy), step = self.centre_px, 1 / self.focal_px
        axes = zip(*self.turn.tolist(), strict=True)
        return np.array([(x * step, y * step, z - (x * cx + y * cy) * step) for x, y, z in axes])

    @property
    def to_pixels(self) -> F32:
        """The inverse of `rays`."""
        (cx, cy), focal_px = self.centre_px, self.focal_px
        (a, b, c), (d, e, f), (x, y, z) = self.turn.tolist()
        columns = focal_px * a + cx * x, focal_px * b + cx * y, focal_px * c + cx * z
        rows = focal_px * d + cy * x, focal_px * e + cy * y, focal_px * f + cy * z
        return np.array((columns, rows, (x, y, z)), np.float32)

    def range_mm(self, schema: Schema) -> tuple[int, int]:
        """The nearest and furthest depth of cells that may be the body's."""
        nearest_m, furthest_m = self.distance_m - schema.radius_m, self.distance_m + schema.radius_m
        return max(round(1000 * nearest_m), 1), min(round(1000 * furthest_m), FAR_MM - 1)

    def from_camera(self, points_m: F32) -> F32:
        return np.asarray(points_m @ (self.turn.T / self.size), np.float32)

    def to_camera(self, points_m: F32) -> F32:
        return np.asarray(points_m @ (self.turn * self.size), np.float32)
