"""Trees laid out for walk.cu, and its launches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.cuda.batch import APART_BYTES
from bodyforest_kernels.cuda.defines import kernel
from bodyforest_kernels.cuda.device import WARP, DeviceArray, Launch, Memory, blocks_for
from bodyforest_kernels.cuda.image import Features
from bodyforest_kernels.structures import Gate, LinearSplits, MlpSplits, ThresholdSplits
from bodyforest_kernels.structures.stages import Stage
from bodyforest_kernels.structures.trees import MAX_MLP_HIDDEN, MAX_MLP_INPUTS, pack_nodes

#: The width of a warp's rectangle of cells.
TILE_COLUMNS = 8
_MLP_SPLIT = np.dtype(
    [
        ("probes", np.int8, (MAX_MLP_INPUTS, 2)),
        ("hidden", np.int8, (MAX_MLP_HIDDEN, MAX_MLP_INPUTS)),
        ("hidden_bias", np.int16, (MAX_MLP_HIDDEN,)),
        ("output", np.int8, (MAX_MLP_HIDDEN,)),
        ("output_bias", np.int32),
    ]
)


def pack_splits(stage: Stage) -> tuple[NDArray[Any], ...]:
    trees, splits = stage.trees, stage.splits
    if isinstance(splits, ThresholdSplits):
        return (np.pad(pack_nodes(trees, splits), [(trees.count % 2, 0), (0, 0)]),)
    if isinstance(splits, LinearSplits):
        return trees.links, splits.weights, splits.bias
    packed = np.zeros(len(splits), _MLP_SPLIT)
    for name in _MLP_SPLIT.names or ():
        values = getattr(splits, name)
        packed[name][tuple(map(slice, values.shape))] = values
    return trees.links, packed.view(np.uint8)


def _pack_presence(gate: Gate) -> tuple[NDArray[Any], ...]:
    return (gate.presence,)


def _launch(memory: Memory, name: str, features: Features, stage: Stage, *results: object) -> Launch:
    splits, defines = stage.splits, {"TILE_COLUMNS": TILE_COLUMNS}
    inputs: tuple[object, ...]
    if isinstance(splits, LinearSplits):
        defines["CHANNELS"] = splits.weights.shape[1]
        inputs = (features.channels,)
    else:
        inputs = splits.scale_mm(features.focal_px), splits.reach_mm
    if isinstance(splits, MlpSplits):
        defines["MLP_UNITS"], defines["MLP_INPUTS"] = splits.hidden.shape[1:]
    rows, columns = features.alive.shape
    return Launch(
        kernel("walk.cu", name, **defines),
        (blocks_for(columns, TILE_COLUMNS), blocks_for(rows, WARP // TILE_COLUMNS)),
        (WARP, stage.trees.count),
        (
            *features.work_arguments,
            features.alive,
            *memory.constants(stage, pack_splits),
            *inputs,
            *results,
            APART_BYTES,
        ),
    )


def pass_gate(memory: Memory, features: Features, gate: Gate) -> Launch:
    """Clears `features.alive` where the gate drops a cell."""
    return _launch(memory, "gate", features, gate, *memory.constants(gate, _pack_presence), gate.keep_from)


def walk(memory: Memory, features: Features, stage: Stage) -> tuple[Launch, DeviceArray]:
    """The launch, and the leaves that it finds for living cells, shaped (trees, cells)."""
    reached = memory.empty((stage.trees.count, features.alive.size), np.int32)
    return _launch(memory, "walk", features, stage, reached), reached
