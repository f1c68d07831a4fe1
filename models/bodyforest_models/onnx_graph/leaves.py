"""From leaves to each cell's parts and votes, as a graph. See `reference/leaves.py`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.structures import ChannelLeaves, Head, LinearSplits, PatchLeaves, SparseLeaves, SparseVotes
from bodyforest_kernels.structures.leaves import PATCH_GAP_MM, VOTE_UNIT_M
from bodyforest_models.onnx_graph.builder import Value, count_up
from bodyforest_models.onnx_graph.image import WorkImage
from bodyforest_models.onnx_graph.walk import soft_reach, walk
from bodyforest_protocol import Schema

_BLOCK = 32


def _filled(like: Value, value: Any, *trailing: int) -> Value:
    """An array with as many rows as `like`."""
    graph = like.graph
    return graph.op("Expand", value, graph.op("Concat", like.shape(0, 1), np.array(trailing, np.int64), axis=0))


def _tally(bins: Value, amounts: Value, *shape: int) -> Value:
    """For each cell (axis 0), the sum of its amounts in each bin (axis 1)."""
    zeros = _filled(bins, np.float32(0), *shape)
    return bins.graph.op("ScatterElements", zeros, bins.to(np.int32), amounts, axis=1, reduction="add")


def _by_cell(table: NDArray[Any], reached: Value, trees: int) -> Value:
    """From a table (leaves, slots, ...) to (cells, trees x slots, ...). `reached` is (cells, trees)."""
    return reached.graph.constant(table).take(reached).reshape(0, trees * table.shape[1], *table.shape[2:])


def _sparse_parts(reached: Value, trees: int, leaves: SparseLeaves, label_count: int) -> Value:
    shares = _tally(
        _by_cell(leaves.parts, reached, trees), _by_cell(leaves.shares, reached, trees).to(np.float32), label_count
    )
    background = [1] + [0] * (label_count - 1)
    return (shares + (shares.sum(1).expand(1) * -1 + 255 * trees) * background) / (255 * trees)


def _patch_parts(
    work: WorkImage, cells: Value, reached: Value, trees: int, leaves: PatchLeaves, label_count: int
) -> Value:
    graph, side = cells.graph, leaves.patches.shape[1]
    slots = graph.op("ScatterElements", work.x * 0 - 1, cells, count_up(cells.shape().take(0)))
    own_mm = work.depth_mm.take(cells).expand(1)
    step_px = ((own_mm / 2 + leaves.step_mm * work.focal_px // CELL_PX) / own_mm).at_least(1) * CELL_PX
    down, across = np.indices((side, side)).reshape(2, -1) - side // 2
    x, y = work.x.take(cells).expand(1) - step_px * across, work.y.take(cells).expand(1) - step_px * down
    _, inside = work.address(x, y)
    sources = (y / CELL_PX * (work.width / CELL_PX) + x / CELL_PX).where(inside, 0)
    slot = slots.take(sources)
    heard = inside & (slot >= 0) & (graph.op("Abs", work.depth_mm.take(sources) - own_mm) <= PATCH_GAP_MM)
    places = reached.take(slot.at_least(0)) * side**2 + np.arange(side**2)[:, None]
    labels = graph.constant(leaves.patches.reshape(-1)).take(places).reshape(0, side**2 * trees)
    counts = _tally(labels, (heard.to(np.float32).expand(2) * np.ones(trees)).reshape(0, side**2 * trees), label_count)
    return counts / counts.sum(1).expand(1)


def _sparse_votes(reached: Value, trees: int, votes: SparseVotes, joint_count: int) -> Value:
    roots = _by_cell(votes.weights, reached, trees).to(np.float32) / 255
    weights, joints = roots * roots, _by_cell(votes.joints, reached, trees).to(np.int32)
    offsets_m = _by_cell(votes.offsets, reached, trees).to(np.float32) * weights.expand(2) * VOTE_UNIT_M
    totals = _tally(joints, weights, joint_count).expand(2)
    means_m = _tally(joints.expand(2) + np.zeros(3), offsets_m, joint_count, 3) / totals.at_least(1e-9)
    return reached.graph.op("Concat", means_m, (totals / trees).at_most(1), axis=2)


def _none(like: Value) -> Value:
    """The votes of a schema without joints."""
    graph = like.graph
    return graph.op("ConstantOfShape", graph.op("Concat", like.shape(0, 1), [0, 4], axis=0), dtype=np.float32)


def _finish_votes(raw: Value, values: int) -> Value:
    # ONNX Runtime's Sigmoid is exact only to about 1e-7, and many votes weigh less than that.
    weights = raw.graph.op("Reciprocal", raw.graph.op("Exp", raw * -1) + 1)
    return weights.where(raw.graph.constant(np.arange(values) % 4 == 3), raw).reshape(0, values // 4, 4)


def _products_by_leaf(x: Value, reached: Value, trees: int, weights: NDArray[np.float16]) -> Value:
    """x[cell] @ weights[reached[cell, tree]], shaped (cells, trees, values).

    Visits are sorted by leaf into blocks that share a matrix. A matrix for each visit would take hundreds of megabytes.
    """
    graph, (leaves, _, values) = x.graph, weights.shape
    leaf = reached.reshape(-1)
    order = leaf.order()
    visits = graph.op("ScatterElements", np.zeros(leaves, np.int32), leaf, leaf * 0 + 1, reduction="add")
    spare = (visits + (_BLOCK - 1)) / _BLOCK * _BLOCK - visits
    places = count_up(leaf.shape().take(0)) + graph.op("CumSum", spare, 0, exclusive=1).pick(leaf.pick(order))
    room = graph.op("Expand", np.int32(0), (visits + spare).sum(0).to(np.int64).expand(0))
    visit_at = graph.op("ScatterElements", room, places, order).reshape(-1, _BLOCK)  # spare places repeat visit 0
    matrices = graph.constant(weights).to(np.float32).take(leaf.pick(visit_at.take(0, axis=1)))
    products = (x.take(visit_at / trees) @ matrices).reshape(-1, values)
    return products.take(graph.op("ScatterElements", order, order, places).reshape(-1, trees))


def _crisp_channel_leaves(x: Value, reached: Value, trees: int, leaves: ChannelLeaves) -> tuple[Value, Value]:
    graph, (count, channels, values), labels = x.graph, leaves.vote_weights.shape, leaves.part_logits.shape[1]
    part_weights = leaves.part_weights if leaves.part_weights.size else np.zeros((count, channels, labels))
    weights = np.concatenate([leaves.vote_weights, part_weights], axis=2, dtype=np.float16)
    bias = graph.constant(np.c_[leaves.vote_bias, leaves.part_logits])
    sums = _products_by_leaf(x, reached, trees, weights) + bias.take(reached)
    parts = graph.op("Softmax", sums.between(values, values + labels), axis=2)
    return parts.sum(1) / trees, _finish_votes(sums.between(0, values).sum(1) / trees, values) if values else _none(x)


def _soft_channel_leaves(x: Value, shares: Value, leaves: ChannelLeaves) -> tuple[Value, Value]:
    (count, channels, values), parts = leaves.vote_weights.shape, shares @ softmax(leaves.part_logits, axis=1)
    if not values:
        return parts, _none(x)
    models = shares @ x.graph.constant(leaves.vote_weights.reshape(count, -1)).to(np.float32)
    votes = (x.expand(1) @ models.reshape(0, channels, values)).sum(1) + shares @ leaves.vote_bias
    return parts, _finish_votes(votes, values)


def run_head(
    work: WorkImage | None, channels: Value | None, cells: Value, head: Head, schema: Schema
) -> tuple[Value, Value]:
    leaves, trees, labels, joints = head.leaves, head.trees.count, len(schema.labels), len(schema.joints)
    if isinstance(leaves, ChannelLeaves):
        assert channels is not None and isinstance(head.splits, LinearSplits)
        own = channels.take(cells).to(np.float32)
        if head.min_reach is not None:
            return _soft_channel_leaves(
                own / 255, soft_reach(own, head.trees, head.splits, head.min_reach) / trees, leaves
            )
    reached = walk(work, channels, cells, head).swap(0, 1, 2)
    if isinstance(leaves, ChannelLeaves):
        return _crisp_channel_leaves(own / 255, reached, trees, leaves)
    votes = _sparse_votes(reached, trees, leaves.votes, joints) if joints else _none(cells)
    if isinstance(leaves, PatchLeaves):
        assert work is not None
        return _patch_parts(work, cells, reached, trees, leaves, labels), votes
    return _sparse_parts(reached, trees, leaves, labels), votes
