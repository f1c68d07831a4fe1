"""ONNX Runtime's TreeEnsemble operator, with one target a tree."""

import os

import numpy as np
from forest_job import COLUMNS, MATRICES, TREES, check_and_serve
from onnx import TensorProto, helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

sizes = [len(tree) for tree in TREES]
roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(TREES)
is_leaf = nodes["left"] < 0
numbers = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1  # splits and leaves are counted apart
left, right = ((nodes[side] + np.repeat(roots, sizes))[~is_leaf] for side in ("left", "right"))
ensemble = helper.make_node(
    "TreeEnsemble",
    ["features"],
    ["leaves"],
    domain="ai.onnx.ml",
    n_targets=len(TREES),
    tree_roots=numbers[roots].tolist(),
    nodes_modes=numpy_helper.from_array(np.zeros(len(left), np.uint8)),  # true where at most the threshold
    nodes_featureids=nodes["column"][~is_leaf].tolist(),
    nodes_splits=numpy_helper.from_array(nodes["threshold"][~is_leaf]),
    nodes_truenodeids=numbers[left].tolist(),
    nodes_trueleafs=is_leaf[left].astype(int).tolist(),
    nodes_falsenodeids=numbers[right].tolist(),
    nodes_falseleafs=is_leaf[right].astype(int).tolist(),
    leaf_targetids=np.repeat(np.arange(len(TREES)), sizes)[is_leaf].tolist(),
    leaf_weights=numpy_helper.from_array(nodes["leaf"][is_leaf].astype(np.float32)),
)
graph = helper.make_graph(
    [ensemble],
    "forest",
    [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, COLUMNS])],
    [helper.make_tensor_value_info("leaves", TensorProto.FLOAT, [None, len(TREES)])],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 5)], ir_version=10)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
check_and_serve(
    f"ONNX Runtime {onnxruntime.__version__} TreeEnsemble",
    lambda matrix: session.run(None, {"features": matrix})[0],
    MATRICES,
)
