"""Neural splits. A network starts as its node's best threshold split, and reads the probes that best mend that."""

from dataclasses import dataclass, replace

import numpy as np

from bodyforest_kernels.arrays import F32, I8, I16, U8, U16
from bodyforest_kernels.jit import kernel
from bodyforest_kernels.search import N_LOG_N, Batch
from bodyforest_kernels.structures import MlpSplits
from bodyforest_kernels.structures.trees import MLP_BIAS_UNIT
from bodyforest_protocol.schema import MAX_LABELS
from bodyforest_training.forests.batches import by_class, child_counts, to_children
from bodyforest_training.forests.mlp import Fitting, quantise, standardise, train
from bodyforest_training.forests.recipe import MlpRecipe
from bodyforest_training.forests.routing import Networks, children, decide, node_numbers, read_probes
from bodyforest_training.forests.thresholds import Random, ThresholdSplitter, parts

#: Random starting points that the nodes take turns at.
_NOISES = 61


@kernel
def _choose_probes(features: I16, inputs: int) -> tuple[I8, I8]:
    """Each node's first distinct probes, and each feature as weights on them: none if its probes found no room.

    A probe on the pixel itself always reads 0, so it takes no place.
    """
    nodes, count = features.shape[:2]
    probes, weights = np.zeros((nodes, inputs, 2), np.int8), np.zeros((nodes, count, inputs), np.int8)
    for node in range(nodes):
        used = 0
        for feature in range(count):
            for side in range(2):
                x, y, k = features[node, feature, 2 * side], features[node, feature, 2 * side + 1], 0
                while k < used and (probes[node, k, 0] != x or probes[node, k, 1] != y):
                    k += 1
                if (x or y) and k == inputs:
                    weights[node, feature] = 0
                    break
                if x or y:
                    probes[node, k, 0], probes[node, k, 1], used = x, y, max(used, k + 1)
                    weights[node, feature, k] += 1 - 2 * side
    return probes, weights


@kernel
def _start(inputs: F32, means: F32, spreads: F32, features: I8, thresholds_mm: I16, noise: F32, flip: bool) -> F32:
    """Unit j is feature j against its threshold. The first alone decides, as the threshold split does."""
    weights, count, size = noise.copy(), len(noise) - 1, inputs.shape[1]
    sign, distances = -1 if flip else 1, np.empty(size, np.float32)
    for unit in range(min(count, len(features))):
        bias = -thresholds_mm[unit] - 0.5
        for k in range(len(means)):
            bias += features[unit, k] * means[k]
        distances[:] = bias
        for k in range(len(means)):
            weight = features[unit, k] * spreads[k]
            for i in range(size):
                distances[i] += weight * inputs[k, i]
        # The harmonic mean, so that the bend is as sharp as the samples near the threshold need.
        nearness = np.float32(0)
        for i in range(size):
            nearness += np.float32(1) / (abs(distances[i]) + np.float32(10))
        gain = nearness / size * (sign if unit == 0 or unit % 2 else -sign)
        for k in range(len(means)):
            weights[unit, k] += gain * features[unit, k] * spreads[k]
        weights[unit, len(means)] += gain * bias + (unit == 0)
    weights[count, 0], weights[count, count] = 2 * sign, -2 * sign
    return weights


@kernel
def _entropy_left(labels: U16, right: U8) -> int:
    counts, total = np.zeros((2, MAX_LABELS), np.int32), 0
    for i in range(len(labels)):
        counts[right[i], labels[i]] += 1
    for side in range(2):
        total += N_LOG_N[counts[side].sum()]
        for part in range(MAX_LABELS):
            total -= N_LOG_N[counts[side, part]]
    return total


@kernel
def fit_node(
    readings: I16, labels: U16, features: I8, thresholds_mm: I16, noises: F32, fitting: Fitting, trials: Networks
) -> int:
    """Fill `trials` with a network for each restart, after the threshold split itself; return the best one's number.

    They are compared as they will run: in integers, with crisp routing.
    """
    trials.hidden[0], trials.hidden_bias[0], trials.output[0], trials.output_bias[0] = 0, 0, 0, 0
    for k in range(readings.shape[1]):
        trials.hidden[0, 0, k] = features[0, k] * MLP_BIAS_UNIT
    trials.hidden_bias[0, 0], trials.output[0, 0] = -thresholds_mm[0], 1
    inputs, means, spreads = standardise(readings, fitting.normalise)
    at, right = np.empty(len(labels), np.int32), np.empty(len(labels), np.uint8)
    least, best = 1 << 62, 0
    for trial in range(fitting.restarts + 1):
        if trial:
            weights = _start(inputs, means, spreads, features, thresholds_mm, noises[trial - 1], trial % 2 == 0)
            train(inputs, labels, weights, fitting)
            quantise(weights, means, spreads, trials, trial)
        at.fill(trial)
        decide(readings, at, trials, right)
        left_over = _entropy_left(labels, right)
        if left_over < least:
            least, best = left_over, trial
    return best


@kernel
def _fit_nodes(
    batch: Batch,
    readings: I16,
    features: I8,
    thresholds_mm: I16,
    noises: F32,
    fitting: Fitting,
    out: Networks,
    nodes: tuple[int, int],
) -> None:
    count, (units, inputs) = fitting.restarts + 1, out.hidden.shape[1:]
    hidden, hidden_bias = np.empty((count, units, inputs), np.int8), np.empty((count, units), np.int16)
    trials = Networks(hidden, hidden_bias, np.empty((count, units), np.int8), np.empty(count, np.int32))
    for node in range(nodes[0], nodes[1]):
        start, stop = batch.starts[node], batch.starts[node + 1]
        labels = batch.samples["label"][start:stop].copy()
        noise = noises[node % len(noises)]
        best = fit_node(readings[start:stop], labels, features[node], thresholds_mm[node], noise, fitting, trials)
        for unit in range(units):
            for k in range(inputs):
                out.hidden[node, unit, k] = hidden[best, unit, k]
            out.hidden_bias[node, unit], out.output[node, unit] = hidden_bias[best, unit], trials.output[best, unit]
        out.output_bias[node] = trials.output_bias[best]


@dataclass(frozen=True)
class NeuralSplitter:
    thresholds: ThresholdSplitter
    recipe: MlpRecipe

    def __call__(self, batch: Batch, random: Random) -> MlpSplits:
        resources, recipe, (nodes, unit_mm) = (
            self.thresholds.resources,
            self.recipe,
            (batch.nodes, self.thresholds.probes.unit_mm),
        )
        reach_mm = self.thresholds.probes.reach_mm
        batch = by_class(resources.threads, batch, parts(batch, random))
        features = self._features(batch, random)
        probes, weights = _choose_probes(features, recipe.inputs)
        readings = resources.reader.each_sample(
            read_probes, batch.samples, [node_numbers(batch.starts)], probes, reach_mm
        )

        shape = recipe.units + 1, max(recipe.inputs, recipe.units) + 1
        noises = random.normal(0, 0.1, (_NOISES, recipe.restarts, *shape)).astype(np.float32)
        fitting = Fitting(
            recipe.steps, recipe.restarts, recipe.normalise, float(recipe.l1), len(resources.schema.labels)
        )
        out = Networks(
            np.empty((nodes, recipe.units, recipe.inputs), np.int8),
            np.empty((nodes, recipe.units), np.int16),
            np.empty((nodes, recipe.units), np.int8),
            np.empty(nodes, np.int32),
        )
        arguments = batch, readings, weights, features[..., 4].copy(), noises, fitting, out
        resources.threads.over_nodes(batch.starts, lambda first, stop: _fit_nodes(*arguments, (first, stop)))
        return MlpSplits(unit_mm, reach_mm, probes, *out)

    def _features(self, batch: Batch, random: Random) -> I16:
        """The best threshold split, then twice for each of its sides the split that best finds who is on the wrong one.

        A part belongs on the side where it is likelier. Shaped (nodes, 5, 5).
        """
        resources, first = self.thresholds.resources, self.thresholds.search(batch, random)
        sides = children(resources.reader, batch.samples, batch.starts, self.thresholds.splits(first))
        counts = child_counts(resources.threads, batch, sides, len(resources.schema.labels))
        sizes = counts.sum(1)
        belongs_right = counts[1::2] * sizes[::2, None] > counts[::2] * sizes[1::2, None]
        halves = to_children(resources.threads, batch, sides, sizes.astype(np.int32), np.empty_like(batch.samples))
        targets = belongs_right[np.flatnonzero(sizes)[node_numbers(halves.starts)] // 2, halves.samples["label"]]
        halves = by_class(resources.threads, halves, targets.astype(np.uint16))

        recipe = self.thresholds.recipe
        quick = replace(self.thresholds, recipe=replace(recipe, features=-(-recipe.features // 2)))
        mending = np.zeros((2, len(sizes), 5), np.int16)
        for turn in mending:
            turn[sizes > 0] = quick.search(halves, random)
        return np.concatenate([first[:, None], *mending.reshape(2, -1, 2, 5)], axis=1)
