"""Growing a tree a level at a time, pruning it to its budget of leaves, and joining trees into a forest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from bodyforest_kernels.arrays import I32
from bodyforest_kernels.search import Batch, Samples
from bodyforest_kernels.structures import Trees
from bodyforest_training.forests.batches import child_counts, thinned, to_children
from bodyforest_training.forests.reader import node_ranges
from bodyforest_training.forests.recipe import StageRecipe
from bodyforest_training.forests.resources import Resources
from bodyforest_training.forests.routing import AnySplits, children, pick_splits

F64 = NDArray[np.float64]
Splitter = Callable[[Batch, np.random.Generator], AnySplits]

#: Samples given to a splitter at a time, which bounds its memory.
_BATCH_SAMPLES = 1 << 23
#: A smaller gain, in nats, is what the best of many candidates gets from noise alone.
_MIN_GAIN = 5.0
#: A child is tried only if its parent gained this share of what a split now needs to outlast the pruning.
_PROMISE = 0.8


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in breadth-first order."""

    depths: I32  # of each node
    is_split: NDArray[np.bool_]
    splits: AnySplits


class _Level(NamedTuple):
    tried: NDArray[np.intp]  # which of the level's nodes were split; the next level has two nodes for each
    gains: F64
    splits: AnySplits


def entropy(counts: I32) -> F64:
    """In nats, summed over the samples that each row counts."""
    sizes = counts.sum(-1)
    return np.asarray(xlogy(sizes, sizes) - xlogy(counts, counts).sum(-1))


def grow_tree(
    resources: Resources, samples: Samples, recipe: StageRecipe, splitter: Splitter, seed: Sequence[int], *, gate: bool
) -> Tree:
    """`samples` is overwritten. A gate's gains count only person against background."""
    batch, spare = Batch(samples, np.array([0, len(samples)], np.int32)), resources.empty_samples(len(samples))
    levels: list[_Level] = []
    tried = np.zeros(1, np.intp)
    while len(tried) and len(levels) < recipe.depth:
        splits = _split_level(resources, batch, recipe, splitter, np.random.default_rng([*seed, len(levels)]))
        sides = children(resources.reader, batch.samples, batch.starts, splits)
        counts = child_counts(resources.threads, batch, sides, len(resources.schema.labels))
        if gate:
            counts = np.c_[counts[:, 0], counts[:, 1:].sum(1)]
        left_over = entropy(counts)
        gains = entropy(counts[::2] + counts[1::2]) - left_over[::2] - left_over[1::2]
        levels.append(_Level(tried, gains, splits))

        all_gains = np.sort(np.concatenate([level.gains for level in levels]))
        needed = max(all_gains[-recipe.leaves] if len(all_gains) >= recipe.leaves else 0, _MIN_GAIN)
        promising = (left_over > needed) & np.repeat(gains > _PROMISE * needed, 2)
        tried = np.flatnonzero(promising)
        if len(tried):
            batch = to_children(resources.threads, batch, sides, np.asarray(counts.sum(1) * promising, np.int32), spare)
            samples, spare = spare, samples
    return _pruned(levels, recipe.leaves - 1)


def _split_level(
    resources: Resources, batch: Batch, recipe: StageRecipe, splitter: Splitter, random: np.random.Generator
) -> AnySplits:
    sizes = np.minimum(np.diff(batch.starts), recipe.node_samples)
    pieces = (batch.part(*nodes) for nodes in node_ranges(np.r_[0, np.cumsum(sizes)], _BATCH_SAMPLES))
    return pick_splits([splitter(thinned(resources.threads, piece, recipe.node_samples), random) for piece in pieces])


def _pruned(levels: list[_Level], budget: int) -> Tree:
    """Keep the splits of largest gain, and those on the way to them."""
    worth = [level.gains.copy() for level in levels]
    for depth in range(len(levels) - 1, 0, -1):
        np.maximum.at(worth[depth - 1], levels[depth].tried // 2, worth[depth])
    flat = np.concatenate(worth)
    best = np.argsort(-flat, kind="stable")[:budget]  # of equals, parents come first
    kept = np.zeros(len(flat), bool)
    kept[best] = flat[best] > _MIN_GAIN

    is_split, present = [], np.ones(1, bool)
    for level, keep in zip(levels, np.split(kept, np.cumsum([len(level.gains) for level in levels])), strict=False):
        splitting = np.zeros(len(present), bool)
        splitting[level.tried] = keep
        is_split.append(splitting[present])
        present = np.repeat(keep, 2)
    is_split.append(np.zeros(present.sum(), bool))
    depths = np.repeat(np.arange(len(is_split), dtype=np.int32), [len(level) for level in is_split])
    return Tree(depths, np.concatenate(is_split), pick_splits([level.splits for level in levels], kept))


def join_trees(trees: Sequence[Tree]) -> tuple[Trees, AnySplits]:
    depths = np.concatenate([tree.depths for tree in trees])
    is_split = np.concatenate([tree.is_split for tree in trees])
    shape = Trees(len(trees), np.packbits(is_split[np.argsort(depths, kind="stable")]))
    return shape, pick_splits([tree.splits for tree in trees], np.argsort(depths[is_split], kind="stable"))
