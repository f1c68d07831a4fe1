"""The encoding of depth and the integer network."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bodyforest_kernels.arrays import U8, U16
from bodyforest_kernels.grid import CELL_PX, FAR_MM
from bodyforest_kernels.reference.image import cell_depths, read
from bodyforest_kernels.structures import Backbone, Conv
from bodyforest_kernels.structures.backbone import (
    MISSING_CODE,
    NEIGHBOURS,
    RANGE_CODES,
    RANGE_SHIFT,
    STEP_CODES,
    STEP_LIMIT_MM,
)


def encode(work: U16) -> U8:
    own_mm = cell_depths(work)
    rows, columns = np.indices(own_mm.shape, np.int32)[..., None] * CELL_PX
    other_mm = read(work, rows + NEIGHBOURS[:, 1], columns + NEIGHBOURS[:, 0])
    steps = STEP_CODES[np.clip(other_mm - own_mm[..., None], -STEP_LIMIT_MM, STEP_LIMIT_MM) + STEP_LIMIT_MM]
    steps[other_mm == FAR_MM] = MISSING_CODE
    return np.concatenate([steps, RANGE_CODES[own_mm >> RANGE_SHIFT]], axis=2)


def convolve(source: U8, layer: Conv) -> U8:
    side = layer.weights.shape[1]
    padded = np.pad(source, [(side // 2,) * 2] * 2 + [(0, 0)]).astype(np.float64)  # exact for these sums
    windows = sliding_window_view(padded, (side, side), axis=(0, 1))[:: layer.stride, :: layer.stride]
    sums = np.tensordot(windows, layer.weights.astype(np.float64), axes=([3, 4, 2], [1, 2, 3])) + layer.bias
    return np.asarray(np.rint(sums.astype(np.float32) * layer.scales).clip(0, 255), np.uint8)


def run_backbone(encoded: U8, backbone: Backbone) -> U8:
    tensors = [encoded]
    for layer in backbone.layers:
        source = tensors[layer.source]
        if isinstance(layer, Conv):
            tensors.append(convolve(source, layer))
        else:
            rows, columns = np.indices(source.shape[:2]) // 2
            tensors.append(np.minimum(source + tensors[layer.coarse][rows, columns].astype(int), 255).astype(np.uint8))
    return tensors[-1]
