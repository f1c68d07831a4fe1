"""What a network learns from: encoded images with their labels, and how whole frames become them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bodyforest_kernels.cpu.image import encode, padded_work
from bodyforest_kernels.grid import CELL_PX, MAX_RANGE_MM, MIN_RANGE_MM
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_protocol import BODY, Schema
from bodyforest_training.clips import Variation
from bodyforest_training.scenes import MAX_PEOPLE, Example, Scenes
from bodyforest_training.schemas import joint_places
from bodyforest_training.synthesis import UNLABELLED

#: How the further views of a scene differ from the first.
_VIEWS = Variation(scale=0.1, stretch=0.12, turn_deg=4.0)


class Batch(NamedTuple):
    """Each has a row for every image, and a value for every cell."""

    encoded: Tensor
    depth_mm: Tensor  # int16; negative beyond 32 m and for no reading
    worth: Tensor  # float16: how much a cell counts; 0 if it is out of range or unlabelled
    parts: Tensor
    people: Tensor
    slopes_x: Tensor
    slopes_y: Tensor
    joints_m: Tensor  # (images, the most people an image, joints, 3), NaN where unknown


#: One image's row of each field of a Batch.
Image = tuple[NDArray[Any], ...]


def stacked(images: Sequence[Image]) -> Batch:
    return Batch(*(torch.from_numpy(np.stack(rows)) for rows in zip(*images, strict=True)))


class Images(Protocol):
    """An endless, repeatable supply."""

    @property
    def chunk(self) -> int:
        """How many are best made at once."""

    def batch(self, indices: range) -> Batch: ...


@dataclass(frozen=True)
class FrameImages:
    """Images of whole scenes. A schema other than the scenes' has some of its joints, and one label for all parts."""

    scenes: Scenes
    schema: Schema = BODY
    max_range_mm: int = MAX_RANGE_MM
    chunk: int = 32

    def batch(self, indices: range) -> Batch:
        return stacked([self._image(example) for example in self._examples(indices)])

    def _examples(self, indices: range) -> Iterator[Example]:
        """Making a scene takes ten times as long as making another view of it."""
        scenes = self.scenes
        for number, views in groupby(indices, lambda index: index // scenes.views):
            scene = scenes.scene(number)
            for index in views:
                rng = np.random.default_rng(index)
                view = _VIEWS.of(scene, scenes.source.schema, scenes.may_mirror, rng) if index % scenes.views else scene
                yield scenes.example_of(view, index)

    def _image(self, example: Example) -> Image:
        depth_mm, parts, people = (plane[::CELL_PX, ::CELL_PX] for plane in example[:3])
        encoded = np.empty((*depth_mm.shape, INPUT_CHANNELS), np.uint8)
        encode(example.work.ravel(), padded_work(self.scenes.shape), encoded)
        shown, joints = self.scenes.source.schema, len(self.schema.joints)
        # Between counting cells, which would favour near people, and counting area. Labels alone are scored by pixel.
        worth = (depth_mm * np.float32(0.001 / shown.size)).clip(1, 4 if joints else 1) ** 1.5
        worth *= (depth_mm >= MIN_RANGE_MM) & (depth_mm <= self.max_range_mm) & (parts != UNLABELLED)
        joints_m = np.zeros((MAX_PEOPLE, joints, 3), np.float32)
        joints_m[: len(example.joints_m)] = example.joints_m[:, joint_places(self.schema, shown)]
        parts = parts * (parts != UNLABELLED)
        labels = parts if self.schema.labels == shown.labels else np.minimum(parts, 1)
        slopes = example.slopes_x[::CELL_PX], example.slopes_y[::CELL_PX]
        return encoded, depth_mm.view(np.int16), worth.astype(np.float16), labels, people, *slopes, joints_m
