"""Trees as a graph, unrolled by depth into gathers. See `reference/walk.py`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.structures import Gate, LinearSplits, MlpSplits, ThresholdSplits, Trees
from bodyforest_kernels.structures.stages import Stage
from bodyforest_kernels.structures.trees import MLP_BIAS_UNIT, PROBE_BITS, ProbeSplits
from bodyforest_models.onnx_graph.builder import Value
from bodyforest_models.onnx_graph.image import WorkImage, keep

#: Div truncates towards zero. Lifted by this many pixels, more than any probe reaches, a sum is floored instead.
_LIFT_PX = 1 << 14


class _Router:
    """The decisions of one stage's splits for some cells. Splits are given as (trees, cells)."""

    def __init__(self, work: WorkImage, channels: Value | None, cells: Value, stage: Stage) -> None:
        self._work, self._splits, self._graph = work, stage.splits, cells.graph
        self._tables: dict[int, Value] = {}
        if isinstance(stage.splits, ProbeSplits):
            self._x, self._y, self._own_mm = (value.take(cells).expand(1) for value in (work.x, work.y, work.depth_mm))
            self._scale = (self._graph.constant(np.int32(stage.splits.scale_mm(work.focal_px))) / self._own_mm).expand(
                2
            )
        elif channels is not None:
            self._channels = channels.take(cells).to(np.int32)

    def _of(self, table: NDArray[Any], at: Value) -> Value:
        if id(table) not in self._tables:
            self._tables[id(table)] = self._graph.constant(table)
        return self._tables[id(table)].take(at).to(np.int32)

    def _readings(self, splits: ThresholdSplits | MlpSplits, at: Value) -> Value:
        lifted = self._of(splits.probes, at) * self._scale + ((_LIFT_PX << PROBE_BITS) + (1 << PROBE_BITS - 1))
        steps_px = lifted / (1 << PROBE_BITS) - _LIFT_PX
        other_mm = self._work.read(steps_px.take(0, axis=3) + self._x, steps_px.take(1, axis=3) + self._y)
        return (other_mm - self._own_mm).at_least(-splits.reach_mm).at_most(splits.reach_mm)

    def goes_right(self, at: Value) -> Value:
        splits = self._splits
        if isinstance(splits, LinearSplits):
            return (self._of(splits.weights, at) * self._channels).sum(2) + self._of(splits.bias, at) > 0
        readings = self._readings(splits, at)
        if isinstance(splits, ThresholdSplits):
            return readings.take(0, axis=2) - readings.take(1, axis=2) > self._of(splits.thresholds_mm, at)
        units = (self._of(splits.hidden, at) * readings.expand(2)).sum(3) + self._of(
            splits.hidden_bias, at
        ) * MLP_BIAS_UNIT
        return (self._of(splits.output, at) * units.at_least(0)).sum(2) + self._of(splits.output_bias, at) > 0


def walk(work: WorkImage, channels: Value | None, cells: Value, stage: Stage) -> Value:
    """Leaf numbers shaped (trees, cells)."""
    graph, trees = cells.graph, stage.trees
    router, table = _Router(work, channels, cells, stage), graph.constant(trees.links)
    links = (cells * 0).expand(0) + trees.links[: trees.count, None]
    for _ in range(trees.depth):
        at = links.at_least(0)
        links = table.take(at * 2 + trees.count + router.goes_right(at).to(np.int32)).where(links >= 0, links)
    return links * -1 - 1


def pass_gate(work: WorkImage, channels: Value | None, cells: Value, gate: Gate) -> Value:
    presence = cells.graph.constant(gate.presence).take(walk(work, channels, cells, gate)).to(np.int32)
    return keep(cells, presence.sum(0) >= gate.keep_from)


def soft_reach(channels: Value, trees: Trees, splits: LinearSplits, min_reach: float) -> Value:
    """The probability of reaching each leaf, shaped (cells, leaves), from the cells' channels as floats."""
    graph, count = channels.graph, len(splits)
    # Each leaf's path, as positions in a cell's (lefts, rights, 1), padded with the last.
    paths = np.full((len(trees.links), max(trees.depth, 1)), 2 * count)
    tree_of = np.arange(len(trees.links))
    for split, node in enumerate(np.flatnonzero(trees.links >= 0)):
        for side in range(2):
            child = trees.count + 2 * split + side
            paths[child], tree_of[child] = [side * count + split, *paths[node, :-1]], tree_of[node]
    paths, tree_of = paths[trees.links < 0], tree_of[trees.links < 0]

    right = graph.op("Sigmoid", (channels @ splits.weights.T + splits.bias) * splits.scales)
    factors = graph.op("Concat", right * -1 + 1, right, channels.take([0], axis=1) * 0 + 1, axis=1)
    reach = graph.op("ReduceProd", factors.take(paths, axis=1), [2], keepdims=0)
    reach = reach.where(reach >= min_reach, 0)
    return reach / (reach @ np.eye(trees.count)[tree_of]).take(tree_of, axis=1)
