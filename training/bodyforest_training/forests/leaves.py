"""Filling the leaves of grown trees, from samples that had no say in the splits.

Leaves that were filled before, on other scenes, are blended with the new samples.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.arrays import I32, U8
from bodyforest_kernels.jit import kernel
from bodyforest_kernels.search import Batch, Samples
from bodyforest_kernels.structures import Gate, PatchLeaves, SparseLeaves, SparseVotes, Trees
from bodyforest_protocol import InputError
from bodyforest_training.forests.batches import count_parts, starts_of
from bodyforest_training.forests.patches import Patches
from bodyforest_training.forests.reader import node_ranges
from bodyforest_training.forests.recipe import HeadRecipe, PatchRecipe
from bodyforest_training.forests.resources import Resources
from bodyforest_training.forests.routing import AnySplits, leaves_reached
from bodyforest_training.forests.votes import best_votes, leaf_modes

#: The most of a leaf's samples that its votes and patch are found from.
_LEAF_SAMPLES = 256
#: Samples whose offsets and patches are in memory at a time.
_BATCH_SAMPLES = 1 << 20
#: An earlier leaf counts as this many new samples. Its votes and patch stay unless more arrive.
EARLIER_SAMPLES = 32


@kernel
def _gather(samples: Samples, reached: I32, sizes: I32, starts: I32) -> Samples:
    """Evenly spaced samples of each leaf, as many as `starts` has room for."""
    gathered, cursors, credit = np.empty(starts[-1], samples.dtype), starts[:-1].copy(), np.zeros(len(sizes), np.int64)
    for i in range(len(samples)):
        leaf = np.uint32(reached[i])
        credit[leaf] += starts[leaf + 1] - starts[leaf]
        if credit[leaf] >= sizes[leaf]:
            credit[leaf] -= sizes[leaf]
            gathered[cursors[leaf]] = samples[i]
            cursors[leaf] += 1
    return gathered


def _visit(resources: Resources, samples: Samples, trees: Trees, splits: AnySplits) -> Iterator[tuple[I32, I32]]:
    """For each tree, the leaf that each sample reaches and the parts in each of the forest's leaves."""
    for tree in range(trees.count):
        reached = leaves_reached(resources.reader, samples, trees, splits, tree)
        counts = np.zeros((trees.leaf_count, len(resources.schema.labels)), np.int32)
        count_parts(samples, reached, counts)
        yield reached, counts


def fit_gate(
    resources: Resources,
    trees: Trees,
    splits: AnySplits,
    samples: Samples,
    held_out: Samples,
    recall: float,
    earlier: U8 | None = None,
) -> Gate:
    """The threshold is the highest that keeps `recall` of the people in `held_out`."""
    counts = np.sum([counts for _, counts in _visit(resources, samples, trees, splits)], axis=0)
    prior, weight = (0.5, 1) if earlier is None else (earlier / 255, EARLIER_SAMPLES)
    presence = np.rint(255 * (counts[:, 1:].sum(1) + prior * weight) / (counts.sum(1) + weight)).astype(np.uint8)
    people = held_out[held_out["label"] != 0]
    if not len(people):
        raise InputError("the held-out scenes show no people to set a gate's threshold by: train on more images")
    sums = np.sum(
        [presence[reached] for reached, _ in _visit(resources, people, trees, splits)], axis=0, dtype=np.int32
    )
    return Gate(trees, splits, presence, int(np.quantile(sums, 1 - recall, method="lower")))


def sparse_parts(counts: NDArray[np.float64], slots: int) -> tuple[U8, U8]:
    """Each leaf's likeliest parts, with their shares raised to leave background its own."""
    parts = np.argsort(-counts[:, 1:], axis=1, kind="stable")[:, :slots] + 1
    running = np.take_along_axis(counts, parts, axis=1).cumsum(1)
    presence = counts[:, 1:].sum(1) / np.maximum(counts.sum(1), 1e-9)
    bounds = np.rint(255 * presence[:, None] * running / np.maximum(running[:, -1:], 1e-9))
    return parts.astype(np.uint8), np.diff(bounds, axis=1, prepend=0).astype(np.uint8)


def fit_leaves(
    resources: Resources,
    trees: Trees,
    splits: AnySplits,
    samples: Samples,
    rates: NDArray[np.float64],
    recipe: HeadRecipe,
    patch_recipe: PatchRecipe | None,
    earlier: SparseLeaves | PatchLeaves | None = None,
) -> SparseLeaves | PatchLeaves:
    """Patch leaves if there is a recipe for them. A leaf that no sample reaches is background."""
    totals = np.zeros((trees.leaf_count, len(resources.schema.labels)))
    modes = np.zeros((trees.leaf_count, len(resources.schema.joints), 4), np.float32)
    side, scale_mm = patch_recipe.side if patch_recipe else 0, splits.scale_mm(resources.focal_px)
    patches = np.zeros((trees.leaf_count, side, side), np.uint8)
    for reached, counts in _visit(resources, samples, trees, splits):
        totals += counts
        sizes = counts.sum(1, dtype=np.int32)
        starts, leaves = starts_of(np.minimum(sizes, _LEAF_SAMPLES)), np.flatnonzero(sizes)
        batch = Batch(_gather(samples, reached, sizes, starts), np.unique(starts))
        for first, stop in node_ranges(batch.starts, _BATCH_SAMPLES):
            part = batch.part(first, stop)
            if resources.schema.joints:
                modes[leaves[first:stop]] = leaf_modes(resources, part, scale_mm)
            if patch_recipe:
                patches[leaves[first:stop]] = Patches(resources, patch_recipe, scale_mm).of_leaves(part, rates)

    votes = best_votes(modes, recipe.vote_slots, resources.schema)
    if earlier is not None:
        few = totals[:, 1:].sum(1) <= EARLIER_SAMPLES
        for name in SparseVotes.__annotations__:
            getattr(votes, name)[few] = getattr(earlier.votes, name)[few]
    if isinstance(earlier, PatchLeaves):
        few = totals.sum(1) <= EARLIER_SAMPLES
        patches[few] = earlier.patches[few]
    if isinstance(earlier, SparseLeaves):
        np.add.at(totals, (np.arange(len(totals))[:, None], earlier.parts), earlier.shares * (EARLIER_SAMPLES / 255))
        totals[:, 0] += (255 - earlier.shares.sum(1)) * (EARLIER_SAMPLES / 255)
    if patch_recipe:
        return PatchLeaves(patch_recipe.step_mm, patches, votes)
    return SparseLeaves(*sparse_parts(totals, recipe.part_slots), votes)
