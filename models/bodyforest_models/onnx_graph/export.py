"""A whole model as one graph: depth and intrinsics in, parts and joint votes out. See docs/onnx.md."""

import json
from pathlib import Path

import numpy as np
import onnx

from bodyforest_kernels.structures.leaves import JOINT_COUNT, PART_COUNT
from bodyforest_models.atomic import atomic_path
from bodyforest_models.model import Model
from bodyforest_models.onnx_graph.backbone import add_backbone
from bodyforest_models.onnx_graph.builder import Graph
from bodyforest_models.onnx_graph.image import WorkImage
from bodyforest_models.onnx_graph.leaves import run_head
from bodyforest_models.onnx_graph.walk import pass_gate
from bodyforest_protocol import JOINTS, PARTS


def model_graph(model: Model) -> onnx.ModelProto:
    graph = Graph()
    depth_mm = graph.input("depth_mm", np.uint16, ("height", "width"), "0 for no reading")
    intrinsics = graph.input("intrinsics", np.float32, (4,), "fx, fy, cx, cy in pixels")
    work = WorkImage.of(depth_mm, intrinsics, model.focal_px)
    channels = None
    if model.backbone:
        channels = add_backbone(work.encode(), model.backbone).reshape(-1, model.backbone.channels)
    cells = work.cells_in_range()
    for gate in model.gates:
        cells = pass_gate(work, channels, cells, gate)
    parts, votes = run_head(work, channels, cells, model.head)

    background = (work.x * 0).to(np.float32).expand(1) + (np.arange(PART_COUNT) == 0)
    everywhere = graph.op("ScatterND", background, cells.to(np.int64).expand(1), parts)
    slopes = work.slopes.take(cells)
    rays = graph.op("Concat", slopes, slopes.take([0], axis=1) * 0 + 1, axis=1)
    depth_m = votes.between(2, 3) + (work.depth_mm.take(cells).to(np.float32) / 1000).expand(1, 2)
    across_m = votes.between(0, 3) * np.tile((1, 1, 0), (JOINT_COUNT, 1))  # a short last axis would broadcast slowly
    targets_m = rays.expand(1) * depth_m + across_m

    graph.output("parts", work.on_grid(everywhere, PART_COUNT), ("rows", "columns", PART_COUNT), "probabilities")
    graph.output("cells", cells, ("voters",), "row * columns + column of each cell that may be a person")
    graph.output("votes", votes, ("voters", JOINT_COUNT, 4), "x, y, z offsets in metres, and a weight")
    graph.output("vote_positions_m", targets_m, ("voters", JOINT_COUNT, 3), "where each vote points, camera frame")
    exported = graph.finish(model.kind)
    facts = {"kind": model.kind, "focal_px": model.focal_px, "parts": PARTS, "joints": JOINTS}
    onnx.helper.set_model_props(exported, {name: json.dumps(value) for name, value in facts.items()})
    return exported


def export_onnx(model: Model, path: Path) -> None:
    exported = model_graph(model)
    onnx.checker.check_model(exported, full_check=True)
    with atomic_path(path) as partial:
        partial.write_bytes(exported.SerializeToString())
