"""The backbone as float operators between quantise and dequantise pairs.

ONNX Runtime fuses these into 8-bit kernels on a CPU, and other providers can run them as they stand.
"""

import numpy as np
import onnx

from bodyforest_kernels.structures import Backbone, Conv
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_models.onnx_graph.builder import Graph, Value

_UNIT = np.float32(1), np.uint8(0)


def _widen(tensor: Value) -> Value:
    return tensor.graph.op("DequantizeLinear", tensor, *_UNIT, dtype=np.float32)


def _narrow(tensor: Value) -> Value:
    return tensor.graph.op("QuantizeLinear", tensor, *_UNIT, dtype=np.uint8)


def _convolve(source: Value, layer: Conv) -> Value:
    graph, side = source.graph, layer.weights.shape[1]
    weights, bias = (
        graph.op("DequantizeLinear", array, layer.scales, np.zeros(len(array), array.dtype), axis=0, dtype=np.float32)
        for array in (layer.weights.transpose(0, 3, 1, 2), layer.bias)
    )
    geometry = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4, "strides": [layer.stride] * 2}
    return _narrow(graph.op("Conv", _widen(source), weights, bias, dtype=np.float32, **geometry))


def add_backbone(encoded: Value, backbone: Backbone) -> Value:
    """From (1, rows, columns, 16) to (1, rows, columns, channels)."""
    graph = encoded.graph
    tensors = [graph.op("Transpose", encoded, perm=[0, 3, 1, 2])]
    for layer in backbone.layers:
        source = tensors[layer.source]
        if isinstance(layer, Conv):
            tensors.append(_convolve(source, layer))
        else:
            # To an odd size too, this mode takes pixel x from x // 2.
            mode = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            enlarged = graph.op("Resize", tensors[layer.coarse], None, None, source.shape(), dtype=np.uint8, **mode)
            tensors.append(_narrow(_widen(source) + _widen(enlarged)))
    return graph.op("Transpose", tensors[-1], perm=[0, 2, 3, 1])


def backbone_graph(backbone: Backbone) -> onnx.ModelProto:
    graph = Graph()
    encoded = graph.input("encoded", np.uint8, (1, "rows", "columns", INPUT_CHANNELS))
    graph.output("channels", add_backbone(encoded, backbone), (1, "rows", "columns", backbone.channels))
    return graph.finish("backbone")
