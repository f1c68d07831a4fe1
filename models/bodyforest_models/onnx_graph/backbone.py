"""The backbone as float operators between quantise and dequantise pairs.

ONNX Runtime fuses these into 8-bit kernels on a CPU, and other providers can run them as they stand.
"""

from typing import Any

import numpy as np
import onnx

from bodyforest_kernels.structures import Backbone, Conv
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_models.onnx_graph.builder import Graph, Value, count_up

_UNIT = np.float32(1), np.uint8(0)


def _widen(tensor: Value) -> Value:
    return tensor.graph.op("DequantizeLinear", tensor, *_UNIT, dtype=np.float32)


def _narrow(tensor: Value) -> Value:
    return tensor.graph.op("QuantizeLinear", tensor, *_UNIT, dtype=np.uint8)


def _channels_first(tensor: Value) -> Value:
    """As Conv is defined. The 8-bit kernels have channels last, so ONNX Runtime cancels every one of these."""
    return tensor.graph.op("Transpose", tensor, perm=[0, 3, 1, 2])


def _channels_last(tensor: Value) -> Value:
    return tensor.graph.op("Transpose", tensor, perm=[0, 2, 3, 1])


def _convolve(source: Value, layer: Conv) -> Value:
    graph, side = source.graph, layer.weights.shape[1]
    weights, bias = (
        graph.op("DequantizeLinear", array, layer.scales, np.zeros(len(array), array.dtype), axis=0, dtype=np.float32)
        for array in (layer.weights.transpose(0, 3, 1, 2), layer.bias)
    )
    geometry: dict[str, Any] = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4, "strides": [layer.stride] * 2}
    return _narrow(graph.op("Conv", _widen(source), weights, bias, dtype=np.float32, **geometry))


def _enlarge(coarse: Value, fine: Value, fine_shape: list[int] | None) -> Value:
    """Pixel x is pixel x // 2. These gathers copy whole pixels; ONNX Runtime's Resize goes a byte at a time."""
    if fine_shape:
        rows, columns = (fine.graph.constant(np.arange(side) // 2) for side in fine_shape)
    else:
        shape = fine.shape()
        rows, columns = (count_up(shape.take(axis)) / 2 for axis in (2, 3))
    return _channels_first(_channels_last(coarse).take(columns, axis=2).take(rows, axis=1))


def add_backbone(encoded: Value, backbone: Backbone, grid_shape: tuple[int, int] | None = None) -> Value:
    """From (grids, rows, columns, 16) to (grids, rows, columns, channels)."""
    tensors = [_channels_first(encoded)]
    for layer in backbone.layers:
        source = tensors[layer.source]
        if isinstance(layer, Conv):
            tensors.append(_convolve(source, layer))
        else:
            step = 1 << backbone.tensors[layer.source][0]
            shape = [-(-side // step) for side in grid_shape] if grid_shape else None
            tensors.append(_narrow(_widen(source) + _widen(_enlarge(tensors[layer.coarse], source, shape))))
    return _channels_last(tensors[-1])


def backbone_graph(backbone: Backbone, grid_shape: tuple[int, int] | None = None) -> onnx.ModelProto:
    """For any number of grids. If their shape is given, the small operators that count indices fall away."""
    graph, shape = Graph(), ("grids", *(grid_shape or ("rows", "columns")))
    encoded = graph.input("encoded", np.uint8, (*shape, INPUT_CHANNELS))
    graph.output("channels", add_backbone(encoded, backbone, grid_shape), (*shape, backbone.channels))
    return graph.finish("backbone")
