"""A whole model as one graph, with depth and intrinsics as its inputs. See docs/onnx.md."""

import json
from pathlib import Path

import numpy as np
import onnx

from bodyforest_kernels.grid import MIN_RANGE_MM
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_models.model import Model, Pair
from bodyforest_models.onnx_graph.builder import Graph, Value
from bodyforest_models.onnx_graph.evidence import evidence_of, voters_of
from bodyforest_models.onnx_graph.image import WorkImage
from bodyforest_models.onnx_graph.pair import find_and_look
from bodyforest_protocol.atomic import atomic_path


def _frame_inputs(graph: Graph) -> tuple[Value, Value]:
    depth_mm = graph.input("depth_mm", np.uint16, ("height", "width"), "0 for no reading")
    return depth_mm, graph.input("intrinsics", np.float32, (4,), "fx, fy, cx, cy in pixels")


def _add_frame_model(graph: Graph, model: Model) -> None:
    labels, joints = len(model.schema.labels), len(model.schema.joints)
    work = WorkImage.of(*_frame_inputs(graph), model.focal_px)
    in_range = work.cells_in_range(MIN_RANGE_MM, model.max_range_mm)
    cells, voters = voters_of(model, work, work.encode() if model.backbone else None, in_range)
    background = (work.x * 0).to(np.float32).expand(1) + (np.arange(labels) == 0)
    everywhere = graph.op("ScatterND", background, cells.to(np.int64).expand(1), voters.parts)
    graph.output("parts", work.on_grid(everywhere, labels), ("rows", "columns", labels), "probabilities")
    graph.output("cells", cells, ("voters",), "row * columns + column of each cell that may be a person")
    graph.output("votes", voters.votes, ("voters", joints, 4), "x, y, z offsets in metres, and a weight")
    if joints:
        graph.output("vote_positions_m", voters.targets_m(joints), ("voters", joints, 3), "in the camera's frame")


def _add_look(graph: Graph, look: Model) -> None:
    encoded = graph.input("encoded", np.uint8, (1, "rows", "columns", INPUT_CHANNELS), "one window")
    cells, parts, votes = evidence_of(look, None, encoded, graph.input("in_range", np.int32, ("in_range",)))
    graph.output("cells", cells, ("voters",))
    graph.output("parts", parts, ("voters", len(look.schema.labels)))
    graph.output("votes", votes, ("voters", len(look.schema.joints), 4))


def _add_pair(graph: Graph, pair: Pair) -> None:
    joints = len(pair.schema.joints)
    positions_m, ratings = find_and_look(*_frame_inputs(graph), pair)
    graph.output("confidences", ratings.take(0, axis=1), ("people",), "the chance of being a person")
    graph.output("joints_m", positions_m, ("people", joints, 3), "in the camera's frame")
    graph.output("joint_confidences", ratings.between(1, 1 + joints), ("people", joints), "of lying within 10 cm")


def model_graph(model: Model | Pair) -> onnx.ModelProto:
    """A pair's graph ends at people. Another model's ends at its Evidence, and a look's starts at an encoded window."""
    graph = Graph()
    facts: dict[str, object] = {"kind": model.kind, "parts": model.schema.labels, "joints": model.schema.joints}
    if isinstance(model, Pair):
        _add_pair(graph, model)
    else:
        (_add_look if model.window_px else _add_frame_model)(graph, model)
        facts["focal_px"] = model.focal_px
    exported = graph.finish(model.kind)
    onnx.helper.set_model_props(exported, {name: json.dumps(value) for name, value in facts.items()})
    return exported


def export_onnx(model: Model | Pair, path: Path) -> None:
    exported = model_graph(model)
    onnx.checker.check_model(exported, full_check=True)
    with atomic_path(path) as partial:
        partial.write_bytes(exported.SerializeToString())
