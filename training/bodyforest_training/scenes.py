"""Labelled scenes as a model sees them, from a synthesiser or from a folder."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bodyforest_kernels.arrays import F32, U8, U16
from bodyforest_kernels.grid import FAR_MM, Grid
from bodyforest_kernels.reference.image import resample
from bodyforest_protocol import InputError
from bodyforest_training.source import Folder, Source
from bodyforest_training.synthesis import LabelledFrame, generate

#: Synthetic scenes from here on are never trained on.
HELD_OUT = 1 << 30
#: The share of a folder's scenes that is held out.
HELD_OUT_SHARE = 0.1
MAX_PEOPLE = 16


class Example(NamedTuple):
    work: U16  # the work image
    parts: U8  # at every work pixel
    people: U8  # n is joints_m[n - 1]
    slopes_x: F32  # x / z of each column of work pixels
    slopes_y: F32
    joints_m: F32  # (people, joints, 3)


def vote_offsets[Points: Any](
    joints_m: Points, slope_x: Points, slope_y: Points, depth_m: Points
) -> tuple[Points, Points, Points]:
    """The x, y and z of the votes that would hit `joints_m` (..., 3), as Evidence measures them.

    Takes NumPy arrays or torch tensors; the others must broadcast against joints_m[..., 0].
    """
    z = joints_m[..., 2]
    return joints_m[..., 0] - slope_x * z, joints_m[..., 1] - slope_y * z, z - depth_m


def _window(array: Any, shape: tuple[int, ...], corner: tuple[int, ...], **padding: Any) -> Any:
    cut = array[tuple(slice(first, first + side) for first, side in zip(corner, shape, strict=True))]
    return np.pad(cut, [(0, side - have) for side, have in zip(shape, cut.shape, strict=True)], **padding)


@dataclass(frozen=True)
class Scenes:
    """Any index gives a scene: a folder's repeat. Every example has `shape`, as a window of its scene if need be."""

    source: Source
    focal_px: int
    shape: tuple[int, int]
    may_mirror: bool = True  # whether trainers may mirror the scenes; clips come mirrored already, or must not be
    views: int = 1  # how many images a network makes of each scene

    @cached_property
    def identity(self) -> str:
        """Differs whenever the scenes do."""
        return json.dumps([self.source.describe(), self.focal_px, self.shape], sort_keys=True)

    def held_out(self, count: int, workers: int) -> Iterator[LabelledFrame]:
        """Up to `count` different scenes that no trainer learns from."""
        if not isinstance(self.source, Folder):
            return generate(self.source, range(HELD_OUT, HELD_OUT + count), workers)
        return map(self.scene, range(HELD_OUT, HELD_OUT + min(count, self._held_out_count())))

    def _held_out_count(self) -> int:
        assert isinstance(self.source, Folder)
        return max(1, int(len(self.source) * HELD_OUT_SHARE))

    def scene(self, index: int) -> LabelledFrame:
        if not isinstance(self.source, Folder):
            return self.source.scene(index)
        held_out = self._held_out_count()
        if index >= HELD_OUT:
            return self.source.scene(len(self.source) - 1 - (index - HELD_OUT) % held_out)
        return self.source.scene(index % max(1, len(self.source) - held_out))

    def example(self, index: int) -> Example:
        return self.example_of(self.scene(index), index)

    def example_of(self, scene: LabelledFrame, seed: int) -> Example:
        if len(scene.joints_m) > MAX_PEOPLE:
            raise InputError(f"a scene may have at most {MAX_PEOPLE} people, not {len(scene.joints_m)}")
        camera, grid = scene.camera, Grid.of(scene.camera, self.focal_px)
        rows, columns = grid.y.sources, grid.x.sources
        whole = Example(
            resample(scene.depth_mm, grid),
            scene.parts[rows][:, columns],
            scene.person_map[rows][:, columns],
            ((columns - camera.cx) / camera.fx).astype(np.float32),
            ((rows - camera.cy) / camera.fy).astype(np.float32),
            scene.joints_m,
        )
        if whole.work.shape == self.shape:
            return whole
        spare = np.maximum(np.subtract(whole.work.shape, self.shape), 0)
        top, left = corner = tuple(np.random.default_rng(seed).integers(spare + 1))
        return Example(
            _window(whole.work, self.shape, corner, constant_values=FAR_MM),
            _window(whole.parts, self.shape, corner),
            _window(whole.people, self.shape, corner),
            _window(whole.slopes_x, self.shape[1:], (left,)),
            _window(whole.slopes_y, self.shape[:1], (top,)),
            whole.joints_m,
        )
