"""What makes a forest structured (Kontschieder et al. 2011): splits judged, and leaves filled, by label patches."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.arrays import F32, I8, I32, U8, U16
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.jit import kernel
from bodyforest_kernels.search import Batch, Samples
from bodyforest_kernels.structures.leaves import PATCH_GAP_MM
from bodyforest_protocol.schema import MAX_LABELS
from bodyforest_training.forests.recipe import PatchRecipe
from bodyforest_training.forests.resources import Resources
from bodyforest_training.forests.routing import node_numbers
from bodyforest_training.forests.sampling import MIRRORED, PART_MASK
from bodyforest_training.forests.store import Planes
from bodyforest_training.synthesis import UNLABELLED

#: A place that is unlabelled, or where a patch's label is never used: outside the image or across a step in depth.
UNHEARD = MAX_LABELS


@kernel
def labels_near(planes: Planes, samples: Samples, at: I32, places: I8, step_scale: int, scale_mm: int) -> U8:
    """Sample i's labels at places[at[i]], each (down, across) in steps of the patch."""
    work, labels = planes.work, planes.labels
    found = np.full((len(samples), places.shape[1]), UNHEARD, np.uint8)
    for i in range(len(samples)):
        sample = samples[i]
        image, own_mm, mirrored = sample["image"], np.int64(sample["depth_mm"]), sample["scale"] < 0
        zoomed_mm = own_mm * (scale_mm // own_mm) // abs(sample["scale"])
        step = max((step_scale + zoomed_mm // 2) // zoomed_mm, 1)
        for k in range(places.shape[1]):
            row = sample["row"] // CELL_PX + places[at[i], k, 0] * step
            column = sample["column"] // CELL_PX + places[at[i], k, 1] * (-step if mirrored else step)
            inside = 0 <= row < labels.shape[1] and 0 <= column < labels.shape[2]
            if inside and abs(work[image, row * CELL_PX, column * CELL_PX] - own_mm) <= PATCH_GAP_MM:
                part = labels[image, row, column] & PART_MASK
                found[i, k] = UNHEARD if part == UNLABELLED else MIRRORED[part] if mirrored else part
    return found


@kernel
def most_representative(patches: U8, starts: I32, rates: F32, first: int, stop: int, chosen: U8) -> None:
    """For each leaf, the training patch whose labels are likeliest together, taking the places as independent.

    A label counts by its part's sampling rate over that of the patch's centre, so that every place has the centre's
    balance of parts. Background beats the best part only if it beats them all together. Where the chosen patch is
    unheard, it takes the leaf's likeliest label.
    """
    places = patches.shape[1]
    for leaf in range(first, stop):
        counts = np.zeros((places, UNHEARD + 1), np.float32)
        for i in range(starts[leaf], starts[leaf + 1]):
            for k in range(places):
                counts[k, patches[i, k]] += rates[patches[i, k]] / rates[patches[i, places // 2]]
        likeliest = np.empty(places, np.uint8)
        for k in range(places):
            if counts[k, 1:].any():
                counts[k, 0] *= counts[k, 1:].max() / counts[k, 1:].sum()
            likeliest[k] = counts[k].argmax() if counts[k].any() else counts[places // 2].argmax()
            counts[k, UNHEARD] = counts[k, likeliest[k]]
        logs = np.log(counts + np.float32(1e-6))
        best, winner = -np.inf, 0
        for i in range(starts[leaf], starts[leaf + 1]):
            score = 0.0
            for k in range(places):
                score += logs[k, patches[i, k]]
            if score > best:
                best, winner = score, i
        for k in range(places):
            chosen[leaf, k] = likeliest[k] if patches[winner, k] == UNHEARD else patches[winner, k]


@dataclass(frozen=True)
class Patches:
    resources: Resources
    recipe: PatchRecipe
    scale_mm: int  # of the samples' probes

    @property
    def _places(self) -> I8:
        side = self.recipe.side
        return (np.indices((side, side)).reshape(2, -1).T - side // 2).astype(np.int8, order="C")

    def _labels(self, samples: Samples, at: I32, places: I8) -> U8:
        step_scale = self.recipe.step_mm * self.resources.focal_px // CELL_PX
        return self.resources.reader.each_sample(labels_near, samples, [at], places, step_scale, self.scale_mm)

    def classes(self, batch: Batch, random: np.random.Generator) -> U16:
        """The pair of the centre's label and that at one other place, which each node draws."""
        places = random.choice(self._places, (batch.nodes, 1))
        other = self._labels(batch.samples, node_numbers(batch.starts), places)[:, 0]
        own = batch.samples["label"] & PART_MASK
        return np.asarray(own * len(self.resources.schema.labels) + np.where(other == UNHEARD, own, other), np.uint16)

    def of_leaves(self, batch: Batch, rates: NDArray[np.float64]) -> U8:
        patches = self._labels(batch.samples, np.zeros(len(batch.samples), np.int32), self._places[None])
        chosen, weights = np.empty((batch.nodes, patches.shape[1]), np.uint8), np.zeros(UNHEARD + 1, np.float32)
        weights[: len(rates)] = rates / rates.max()
        self.resources.threads.over_nodes(
            batch.starts,
            lambda first, stop: most_representative(patches, batch.starts, weights, first, stop, chosen),
        )
        return chosen.reshape(-1, self.recipe.side, self.recipe.side)
