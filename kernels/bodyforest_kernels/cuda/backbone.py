"""The backbone as launches: one a layer."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.cuda.batch import APART_BYTES
from bodyforest_kernels.cuda.defines import kernel
from bodyforest_kernels.cuda.device import WARP, DeviceArray, Launch, Memory, blocks_for
from bodyforest_kernels.cuda.image import Features
from bodyforest_kernels.structures import Backbone, Conv
from bodyforest_kernels.structures.backbone import CHANNEL_MULTIPLE, INPUT_CHANNELS, RANGE_CODES, STEP_CODES

_THREADS = 128
_STRIP_CELLS, _TILE_OUTPUTS, _STEP_BYTES = 16, 8, 64
#: A warp holds all its operands in registers: five steps of four tiles take 120 of them.
_MAX_STEPS = 5


class _Tiling(NamedTuple):
    """The defines of convolve.cu."""

    tiles: int  # a warp's outputs, in eights
    shares: int  # the warps that divide one sum
    steps: int  # of each
    strips: int  # a block's cells, in sixteens

    @classmethod
    def of(cls, layer: Conv) -> _Tiling:
        steps = blocks_for(layer.weights[0].size, _STEP_BYTES)
        shares = blocks_for(steps, _MAX_STEPS)
        # Long sums belong to coarse layers, whose few cells need narrow warps to reach many multiprocessors.
        tiles = 4 if len(layer.weights) % (4 * _TILE_OUTPUTS) == 0 and shares <= 2 else 2
        return cls(tiles, shares, blocks_for(steps, shares), max(_THREADS // WARP // shares, 1))


def _pack_conv(layer: Conv) -> tuple[NDArray[Any], ...]:
    tiles, shares, steps, _ = _Tiling.of(layer)
    weights = layer.weights.reshape(len(layer.weights), -1)
    weights = np.pad(weights, [(0, 0), (0, shares * steps * _STEP_BYTES - weights.shape[1])])
    # Column 2t + i of each tile is output (t, tile, i) of its group, so lane t ends up with outputs in a row.
    weights = weights.reshape(-1, 4, tiles, 2, shares * steps, _STEP_BYTES)  # group, t, tile, i, step, byte
    return weights.transpose(0, 4, 2, 1, 3, 5), layer.bias, layer.scales


def _pack_codes(_: Backbone) -> tuple[NDArray[Any], ...]:
    return STEP_CODES, RANGE_CODES


def code_tables(memory: Memory, backbone: Backbone) -> tuple[DeviceArray, ...]:
    """What `encode_cell` of encoding.cuh reads."""
    return memory.constants(backbone, _pack_codes)


def _convolve(memory: Memory, layer: Conv, source: DeviceArray, target: DeviceArray) -> Launch:
    tiles, shares, steps, strips = _Tiling.of(layer)
    outputs, side, _, inputs = layer.weights.shape
    rows, columns, _ = target.shape
    return Launch(
        kernel(
            "convolve.cu", "convolve", INPUTS=inputs, SIDE=side, TILES=tiles, SHARES=shares, STEPS=steps, STRIPS=strips
        ),
        (blocks_for(rows * columns, strips * _STRIP_CELLS), outputs // (tiles * _TILE_OUTPUTS)),
        (WARP, shares, strips),
        (
            source,
            *source.shape[:2],
            layer.stride,
            *memory.constants(layer, _pack_conv),
            *target.shape,
            target,
            APART_BYTES,
        ),
    )


def _over_vectors(name: str, target: DeviceArray, *arguments: object) -> Launch:
    blocks = blocks_for(target.size // CHANNEL_MULTIPLE, _THREADS)
    return Launch(kernel("tensors.cu", name), (blocks,), (_THREADS,), (*arguments, target, APART_BYTES))


def encode(memory: Memory, features: Features, backbone: Backbone) -> tuple[Launch, DeviceArray]:
    """The launch, and the backbone's input that it leaves."""
    encoded = memory.empty((*features.alive.shape, INPUT_CHANNELS), np.uint8)
    return _over_vectors("encode", encoded, *features.work_arguments, *code_tables(memory, backbone)), encoded


def run_backbone(memory: Memory, encoded: DeviceArray, backbone: Backbone) -> tuple[list[Launch], DeviceArray]:
    """The launches, and the channels that they leave."""
    tensors, steps = [encoded], []
    for layer, (level, channels) in zip(backbone.layers, backbone.tensors[1:], strict=True):
        shape = [blocks_for(side, 1 << level) for side in encoded.shape[:2]]
        source, target = tensors[layer.source], memory.empty((*shape, channels), np.uint8)
        if isinstance(layer, Conv):
            steps.append(_convolve(memory, layer, source, target))
        else:
            vectors = channels // CHANNEL_MULTIPLE
            steps.append(_over_vectors("add_upsampled", target, source, tensors[layer.coarse], *shape, vectors))
        tensors.append(target)
    return steps, tensors[-1]
