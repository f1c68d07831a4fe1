"""Sending samples down splits. Unlike a frame's cells, each sample lies in an image of its own and may be mirrored."""

from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.arrays import I8, I16, I32, U8, U16
from bodyforest_kernels.cpu.walk import probe_px, reading
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.search import Samples
from bodyforest_kernels.structures import MlpSplits, ThresholdSplits, Trees
from bodyforest_kernels.structures.trees import MLP_BIAS_UNIT
from bodyforest_training.forests.reader import Reader
from bodyforest_training.forests.store import Planes

AnySplits = ThresholdSplits | MlpSplits
#: Samples that descend together, so that their reads from memory overlap.
_BLOCK = 128


class Networks(NamedTuple):
    """The weights of MlpSplits, as kernels take them."""

    hidden: I8
    hidden_bias: I16
    output: I8
    output_bias: I32

    @classmethod
    def of(cls, splits: AnySplits) -> Networks:
        """A threshold is exactly a network of one unit, so one walk serves both."""
        if isinstance(splits, MlpSplits):
            return cls(splits.hidden, splits.hidden_bias, splits.output, splits.output_bias)
        difference = np.tile(np.array([MLP_BIAS_UNIT, -MLP_BIAS_UNIT], np.int8), (len(splits), 1, 1))
        ones, zeros = np.ones((len(splits), 1), np.int8), np.zeros(len(splits), np.int32)
        return cls(difference, -splits.thresholds_mm[:, None], ones, zeros)


def split_arrays(splits: AnySplits) -> dict[str, NDArray[Any]]:
    """The fields that have a row for each split."""
    values = {field.name: getattr(splits, field.name) for field in fields(splits)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def pick_splits[S: AnySplits](groups: list[S], at: NDArray[Any] | slice = slice(None)) -> S:
    """The groups end to end, and then those at `at`."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(group, name) for group in groups])[at] for name in split_arrays(groups[0])
    }
    return replace(groups[0], **arrays)


@inlined
def _read(images: U16, sample: Any, x: int, y: int, reach_mm: int) -> np.int32:
    column = np.uint32(sample["column"] + probe_px(x, sample["scale"]))
    row = np.uint32(sample["row"] + probe_px(y, abs(sample["scale"])))
    inside = (row < images.shape[1]) & (column < images.shape[2])
    other_mm = images[
        np.uint32(sample["image"]), row if inside else sample["row"], column if inside else sample["column"]
    ]
    return reading(other_mm, sample["depth_mm"], reach_mm) if inside else np.int32(reach_mm)


@kernel
def read_probes(planes: Planes, samples: Samples, at: I32, probes: I8, reach_mm: int) -> I16:
    """Sample i's readings at probes[at[i]]."""
    images, readings = planes.work, np.empty((len(samples), probes.shape[1]), np.int16)
    for i in range(len(samples)):
        for k in range(probes.shape[1]):
            readings[i, k] = _read(images, samples[i], probes[at[i], k, 0], probes[at[i], k, 1], reach_mm)
    return readings


@kernel
def decide(readings: I16, at: I32, networks: Networks, right: U8) -> None:
    """Whether network at[i] sends readings[i] right."""
    hidden, hidden_bias, output, output_bias = networks
    for i in range(len(at)):
        split = np.uint32(at[i])
        total = np.int64(output_bias[split])
        for unit in range(hidden.shape[1]):
            value = hidden_bias[split, unit] * MLP_BIAS_UNIT
            for k in range(hidden.shape[2]):
                value += hidden[split, unit, k] * readings[i, k]
            total += output[split, unit] * max(value, 0)
        right[i] = total > 0


@kernel
def _descend(
    planes: Planes, samples: Samples, roots: I32, links: I32, trees: int, probes: I8, networks: Networks, reach_mm: int
) -> I32:
    reached = np.empty(len(samples), np.int32)
    slots, at, right = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.int32), np.empty(_BLOCK, np.uint8)
    moving = np.empty(_BLOCK, samples.dtype)
    for first in range(0, len(samples), _BLOCK):
        count = min(_BLOCK, len(samples) - first)
        for i in range(count):
            moving[i], slots[i], at[i] = samples[first + i], first + i, links[roots[first + i]]
        while count:
            kept = np.uint64(0)
            for i in range(count):
                link = at[i]
                reached[slots[i]] = ~link  # overwritten later unless this is a leaf
                moving[kept], slots[kept], at[kept] = moving[i], slots[i], link
                kept += np.uint64(link >= 0)
            count = int(np.int64(kept))
            decide(read_probes(planes, moving[:count], at, probes, reach_mm), at[:count], networks, right)
            for i in range(count):
                at[i] = links[np.uint32(trees + 2 * at[i] + right[i])]
    return reached


def node_numbers(starts: I32) -> I32:
    """The node of each sample."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def _walk(reader: Reader, samples: Samples, roots: I32, links: I32, trees: int, splits: AnySplits) -> I32:
    return reader.each_sample(
        _descend, samples, [roots], links, trees, splits.probes, Networks.of(splits), splits.reach_mm
    )


def children(reader: Reader, samples: Samples, starts: I32, splits: AnySplits) -> I32:
    """For each of samples[starts[i] : starts[i + 1]], 2 i if split i sends it left and 2 i + 1 if right."""
    stumps = np.concatenate([np.arange(len(splits)), ~np.arange(2 * len(splits))], dtype=np.int32)
    return _walk(reader, samples, node_numbers(starts), stumps, len(splits), splits)


def leaves_reached(reader: Reader, samples: Samples, trees: Trees, splits: AnySplits, tree: int) -> I32:
    return _walk(reader, samples, np.full(len(samples), tree, np.int32), trees.links, trees.count, splits)
