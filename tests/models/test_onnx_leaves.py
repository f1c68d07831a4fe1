"""The graph's leaf products under ONNX's own reference, which holds to the specification more than runtimes do."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from bodyforest_models.onnx_graph.builder import Graph
from bodyforest_models.onnx_graph.leaves import _products_by_leaf

pytest.importorskip("onnx", minversion="1.24")  # before it, the reference's GatherElements takes at most 64 values


@pytest.mark.parametrize("cells", [0, 1, 32, 33, 101])
@pytest.mark.parametrize(("leaves", "trees"), [(1, 1), (5, 2), (300, 3)])
def test_each_cell_meets_its_own_leaves_weights(cells, leaves, trees):
    rng, graph = np.random.default_rng(0), Graph()
    weights = rng.normal(size=(leaves, 16, 7)).astype(np.float16)
    x, reached = rng.random((cells, 16), np.float32), rng.integers(leaves, size=(cells, trees), dtype=np.int32)
    inputs = graph.input("x", np.float32, ("cells", 16)), graph.input("reached", np.int32, ("cells", trees))
    graph.output("products", _products_by_leaf(*inputs, trees, weights), ("cells", trees, 7))
    (products,) = ReferenceEvaluator(graph.finish("leaves")).run(None, {"x": x, "reached": reached})
    np.testing.assert_allclose(products, np.einsum("nc,ntcv->ntv", x, weights[reached].astype(float)), atol=1e-4)
