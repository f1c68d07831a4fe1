"""A convolutional network in 8-bit integers, and the encoding of depth that it reads.

Every tensor is uint8, shaped (rows, columns, channels). Tensor 0 is the encoded grid; layer i gives tensor i + 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bodyforest_kernels.arrays import F32, I8, I32, expect_array, expect_number
from bodyforest_kernels.structures.trees import MAX_CHANNELS
from bodyforest_protocol import InputError

#: Work-pixel offsets (x, y) whose depth, less the cell's own, makes the first 14 channels.
NEIGHBOURS = np.array(
    [
        *[(1, 0), (0, 1), (1, 1), (-1, -1)],
        *[(2, 0), (0, 2), (-2, 0), (0, -2), (2, -2), (-2, 2)],
        *[(5, 0), (0, 5), (-5, 0), (0, -5)],
    ],
    np.int32,
)
INPUT_CHANNELS = len(NEIGHBOURS) + 2
STEP_LIMIT_MM = 1023
_STEPS_MM = np.arange(-STEP_LIMIT_MM, STEP_LIMIT_MM + 1)
#: The code for each clipped difference: fine within a body's relief, coarse beyond it.
STEP_CODES = np.rint(112 + 112 * np.arcsinh(_STEPS_MM / 25) / np.arcsinh(STEP_LIMIT_MM / 25)).astype(np.uint8)
#: The code for a neighbour with no reading.
MISSING_CODE = 255
RANGE_SHIFT = 4
_RANGES_M = (np.arange(65536 >> RANGE_SHIFT) + 0.5) * (1 << RANGE_SHIFT) / 1000
#: The last two channels, for each depth >> RANGE_SHIFT: log depth and linear depth. No reading gives (0, 0).
RANGE_CODES = np.rint(np.stack([72 * np.log(_RANGES_M / 0.3), 32 * _RANGES_M], 1)).clip(1, 255).astype(np.uint8)
RANGE_CODES[-1] = 0

#: Two products of 255 and a weight fit in 16 bits, so processors without VNNI never saturate.
MAX_WEIGHT = 64
CHANNEL_MULTIPLE = 16
MAX_LAYERS = 64


@dataclass(frozen=True, eq=False)
class Conv:
    """clip(round(scale (weights * source + bias)), 0, 255), padded with zeros, rounding halves to even."""

    source: int
    stride: int
    weights: I8  # (outputs, side, side, inputs), with a side of 1 or 3
    bias: I32  # (outputs,)
    scales: F32  # (outputs,)

    def __post_init__(self) -> None:
        expect_number("stride", self.stride, int, 1, 2)
        expect_array("convolution weights", self.weights, np.int8, (None,) * 4, (-MAX_WEIGHT, MAX_WEIGHT))
        outputs = len(self.weights)
        if self.weights.shape[1:3] not in ((1, 1), (3, 3)):
            raise InputError(f"a convolution must be 1x1 or 3x3, not {self.weights.shape[1:3]}")
        if outputs % CHANNEL_MULTIPLE or not 0 < outputs <= MAX_CHANNELS:
            raise InputError(f"channels must be a multiple of {CHANNEL_MULTIPLE} up to {MAX_CHANNELS}, not {outputs}")
        expect_array("convolution bias", self.bias, np.int32, (outputs,), (-1e9, 1e9))
        expect_array("convolution scales", self.scales, np.float32, (outputs,), (1e-20, 200))


@dataclass(frozen=True, eq=False)
class AddUpsampled:
    """min(source[row, column] + coarse[row // 2, column // 2], 255)."""

    source: int
    coarse: int


@dataclass(frozen=True, eq=False)
class Backbone:
    layers: tuple[Conv | AddUpsampled, ...]

    def __post_init__(self) -> None:
        expect_number("the number of layers", len(self.layers), int, 1, MAX_LAYERS)
        if self.tensors[-1][0] != 0:
            raise InputError("the last layer must have the grid's size")

    @cached_property
    def tensors(self) -> tuple[tuple[int, int], ...]:
        """For each tensor, how often the grid was halved (rounding up), and its channels."""
        tensors = [(0, INPUT_CHANNELS)]
        for index, layer in enumerate(self.layers):
            expect_number(f"layer {index}'s source", layer.source, int, 0, index)
            level, channels = tensors[layer.source]
            if isinstance(layer, Conv):
                fits = layer.weights.shape[3] == channels
                tensors.append((level + layer.stride - 1, len(layer.weights)))
            else:
                expect_number(f"layer {index}'s coarse source", layer.coarse, int, 0, index)
                fits = tensors[layer.coarse] == (level + 1, channels)
                tensors.append((level, channels))
            if not fits:
                raise InputError(f"layer {index} does not fit its sources")
        return tuple(tensors)

    @property
    def channels(self) -> int:
        return self.tensors[-1][1]
