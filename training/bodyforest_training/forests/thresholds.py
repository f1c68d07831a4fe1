"""Threshold splits: the best of many random candidates, and then of a few rounds of candidates close to that one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bodyforest_kernels.arrays import I16, U16
from bodyforest_kernels.search import MAX_STEPS, Batch, Candidates
from bodyforest_kernels.structures import ThresholdSplits
from bodyforest_kernels.structures.trees import ProbeSplits
from bodyforest_training.forests.batches import by_class
from bodyforest_training.forests.recipe import StageRecipe
from bodyforest_training.forests.resources import Resources
from bodyforest_training.forests.sampling import PART_MASK

Random = np.random.Generator
#: What a node's samples are to be told apart by.
Classes = Callable[[Batch, Random], U16]

#: A level's nodes take turns at this many sets of candidates: enough for neighbours to differ, few enough to cache.
_SETS = 32
#: The range of a feature's scale, in steps, which is drawn evenly in its logarithm: from a wrist to a whole body.
_SCALES = 4, 100
#: Thresholds are spread evenly below this depth, which is about the sensors' noise, and by ratios above it.
_FINE_MM = 25


def parts(batch: Batch, _: Random) -> U16:
    return np.asarray(batch.samples["label"] & PART_MASK, np.uint16)


def presence(batch: Batch, _: Random) -> U16:
    return np.asarray(batch.samples["label"] != 0, np.uint16)


def _thresholds_mm(random: Random, shape: tuple[int, int, int], fine_mm: float, limit_mm: float) -> I16:
    """One from each of equal slices of the range."""
    evenly = (np.arange(shape[1])[:, None] + random.random(shape, np.float32)) / shape[1] * 2 - 1
    return np.asarray(np.rint(fine_mm * np.sinh(evenly * np.arcsinh(limit_mm / fine_mm))), np.int16)


def random_candidates(random: Random, nodes: int, features: int, thresholds: int, reach_mm: int) -> Candidates:
    """Half have their second probe on the pixel itself."""
    sets = min(nodes, _SETS)
    scales = np.exp(random.uniform(np.log(_SCALES[0]), np.log(_SCALES[1]), (sets, 1, features)))
    probes = np.rint(random.normal(0, scales, (sets, 4, features))).clip(-MAX_STEPS, MAX_STEPS).astype(np.int8)
    probes[:, 2:, : features // 2] = 0
    # Neighbouring lanes then read the same rows of the image, and often the same cache lines.
    order = np.lexsort((probes[:, 0], probes[:, 1], probes[:, 2:].any(1)))
    return Candidates(
        np.take_along_axis(probes, order[:, None], axis=2),
        _thresholds_mm(random, (sets, thresholds, features), _FINE_MM, reach_mm),
        np.arange(nodes, dtype=np.int32) % sets,
        np.zeros((nodes, 5), np.int16),
    )


def nearby_candidates(random: Random, centres: I16, features: int, thresholds: int, reach_mm: int) -> Candidates:
    """A third each move the first probe, the second, and both."""
    sets = min(len(centres), _SETS)
    scales = np.exp(random.uniform(0, np.log(12), (sets, 1, features)))
    moves = np.rint(random.normal(0, scales, (sets, 4, features))).astype(np.int8)
    moves[:, 2:, : features // 3], moves[:, :2, features - features // 3 :] = 0, 0
    thresholds_mm = _thresholds_mm(random, (sets, thresholds, features), _FINE_MM / 4, reach_mm / 3)
    return Candidates(moves, thresholds_mm, np.arange(len(centres), dtype=np.int32) % sets, centres)


@dataclass(frozen=True)
class ThresholdSplitter:
    resources: Resources
    recipe: StageRecipe
    probes: ProbeSplits
    classes: Classes

    def __call__(self, batch: Batch, random: Random) -> ThresholdSplits:
        return self.splits(self.search(by_class(self.resources.threads, batch, self.classes(batch, random)), random))

    def search(self, batch: Batch, random: Random) -> I16:
        """Five numbers a node, as in Candidates, for a batch that is sorted by class."""
        recipe, reader, reach_mm = self.recipe, self.resources.reader, self.probes.reach_mm
        candidates = random_candidates(random, batch.nodes, recipe.features, recipe.thresholds, reach_mm)
        gains, winners = reader.best_splits(batch, candidates, reach_mm)
        best = candidates.splits(winners)
        for _ in range(recipe.refinements):
            candidates = nearby_candidates(random, best, -(-recipe.features // 4), recipe.thresholds, reach_mm)
            choice = reader.best_splits(batch, candidates, reach_mm)
            best = np.where((choice.gains > gains)[:, None], candidates.splits(choice.winners), best)
            gains = np.maximum(gains, choice.gains)
        return best

    def splits(self, best: I16) -> ThresholdSplits:
        offsets = best[:, :4].astype(np.int8).reshape(-1, 2, 2)
        return ThresholdSplits(self.probes.unit_mm, self.probes.reach_mm, offsets, best[:, 4].copy())
