"""Drawing training pixels from the cells that pass the gates.

A cell is drawn at its part's rate times its area, so a near person counts no more than a far one. Draws are spread
evenly along the running sum of those weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.arrays import U8
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.search import I64, SAMPLE, Samples
from bodyforest_kernels.structures.trees import ProbeSplits
from bodyforest_protocol import MIRRORED_PARTS, InputError
from bodyforest_training.forests.recipe import HELD_OUT_EVERY
from bodyforest_training.forests.resources import Resources
from bodyforest_training.forests.store import BLOCK_IMAGES, Planes, Store
from bodyforest_training.forests.survivors import Cascade, list_cells, survivors
from bodyforest_training.synthesis import UNLABELLED

#: Only the body's scenes are mirrored by this trainer. Clips are mirrored before they are stored.
MIRRORED = np.array(MIRRORED_PARTS, np.uint8)
#: A sample's label is person << 8 | part.
PART_MASK = 255
#: The weight of all the cells. Sums are integers, so every machine draws the same ones.
_WHOLE = 1 << 61
#: Cells count as no larger beyond this depth, or far walls would take most of the background's draws.
_LARGEST_AT_MM = 4000
#: Which of the training images and the held-out ones a draw takes.
_GROUPS = {"training": (True, False), "held out": (False, True), "all": (True, True)}


class Views(NamedTuple):
    """Ways to see a stored image that cost nothing, since they only change a sample's probe scale."""

    mirror: bool = False
    zoom: tuple[float, float] = (1.0, 1.0)  # how much larger across and down, most often 1


@inlined
def _area(depth_mm: int) -> int:
    return min(depth_mm, _LARGEST_AT_MM) ** 2 >> 12


@kernel
def _weigh(planes: Planes, first: int, alive: U8, labels: int) -> I64:
    sums, cells = np.zeros((2, 2, labels), np.int64), np.empty(8 * alive.shape[1], np.int32)
    for image in range(first, first + len(alive)):
        group = np.int64(image % HELD_OUT_EVERY == HELD_OUT_EVERY - 1)
        for index in range(list_cells(alive[image - first], cells)):
            row, column = divmod(np.uint32(cells[index]), np.uint32(planes.labels.shape[2]))
            part = planes.labels[image, row, column] & PART_MASK
            if part != UNLABELLED:
                sums[0, group, part] += _area(planes.work[image, row * CELL_PX, column * CELL_PX])
                sums[1, group, part] += 1
    return sums


def _weigh_block(store: Store, block: range, cascade: Cascade, labels: int) -> I64:
    return _weigh(store.planes, block.start, survivors(store, block, cascade), labels)


@kernel
def _draw(planes: Planes, first: int, alive: U8, rates: I64, marks: I64, scales_mm: I64) -> Samples:
    samples, cells = np.empty(len(marks), SAMPLE), np.empty(8 * alive.shape[1], np.int32)
    drawn, running = 0, 0
    for image in range(first, first + len(alive)):
        group = np.int64(image % HELD_OUT_EVERY == HELD_OUT_EVERY - 1)
        for index in range(list_cells(alive[image - first], cells)):
            row, column = divmod(np.uint32(cells[index]), np.uint32(planes.labels.shape[2]))
            label, depth_mm = planes.labels[image, row, column], planes.work[image, row * CELL_PX, column * CELL_PX]
            part = label & PART_MASK
            if part == UNLABELLED:
                continue
            running += rates[group, part] * _area(depth_mm)
            while drawn < len(marks) and marks[drawn] < running:
                sample = samples[drawn]
                sample["image"], sample["row"], sample["column"] = image, row * CELL_PX, column * CELL_PX
                sample["depth_mm"], sample["label"] = depth_mm, label
                sample["scale"] = max(abs(scales_mm[drawn]) // depth_mm, 1)
                if scales_mm[drawn] < 0:
                    sample["scale"], sample["label"] = -sample["scale"], label - part + MIRRORED[part]
                drawn += 1
    return samples


def _draw_block(
    store: Store, block: range, cascade: Cascade, rates: I64, quotas: I64, scale_mm: int, views: Views, seed: list[int]
) -> Samples:
    (count, weight), random = quotas[block.start // BLOCK_IMAGES], np.random.default_rng([*seed, block.start])
    step = max(weight // max(count, 1), 1)
    marks = np.arange(count) * step + random.integers(step, size=count)
    least, most = views.zoom
    zooms = random.triangular(least, 1, most, count) if least < most else np.ones(count)
    if views.mirror:
        zooms[random.integers(2) :: 2] *= -1  # by turns, so a cell drawn twice is seen both ways
    scales_mm = (scale_mm / zooms).astype(np.int64)
    return _draw(store.planes, block.start, survivors(store, block, cascade), rates, marks, scales_mm)


@dataclass(frozen=True)
class Population:
    """The cells that reach one stage."""

    resources: Resources
    cascade: Cascade
    weights: I64  # (blocks, 2, parts): summed area, in the training images and the held-out ones
    cells: I64  # (parts,)
    shares: NDArray[np.float64]  # (parts,): how a draw divides

    @classmethod
    def of(cls, resources: Resources, cascade: Cascade, balance: float, background_share: float) -> Population:
        sums = np.stack(list(resources.reader.each_block(_weigh_block, cascade, len(resources.schema.labels))))
        totals = sums[:, 0].sum((0, 1))
        if not totals[1:].any():
            raise InputError(
                f"the training scenes show no {'people' if resources.schema.joints else 'label but the first'}"
            )
        shares = np.where(totals > 0, totals ** (1.0 - balance), 0)
        shares[0] = background_share * (totals[0] > 0) if resources.schema.joints else shares[0] / shares.sum()
        shares[1:] *= (1 - shares[0]) / shares[1:].sum()
        return cls(resources, cascade, sums[:, 0], sums[:, 1].sum((0, 1)), shares)

    @property
    def rates(self) -> NDArray[np.float64]:
        """The chance that one draw takes a given cell of each part, for each unit of its area."""
        return np.asarray(self.shares / np.maximum(self.weights.sum((0, 1)), 1))

    def draw(
        self,
        count: int,
        probes: ProbeSplits,
        seed: Sequence[int],
        images: Literal["training", "held out", "all"],
        views: Views,
    ) -> Samples:
        """`count` samples if from all the images, or else those images' share; in the order of the images."""
        rates = np.outer(_GROUPS[images], self.rates * _WHOLE).astype(np.int64)
        weights = (self.weights * rates).sum((1, 2))
        stops = np.rint(np.cumsum(weights) * (count / _WHOLE)).astype(np.int64)
        quotas = np.c_[np.diff(stops, prepend=0), weights]
        samples, scale_mm = self.resources.empty_samples(stops[-1]), probes.scale_mm(self.resources.focal_px)
        blocks = self.resources.reader.each_block(_draw_block, self.cascade, rates, quotas, scale_mm, views, list(seed))
        for stop, drawn in zip(stops, blocks, strict=True):
            samples[stop - len(drawn) : stop].view(np.int64)[:] = drawn.view(np.int64)  # records copy field by field
        return samples
