"""Running a gesture model, one tick at a time."""

import math

import numpy as np

from bodyforest.gestures.inputs import read_tick
from bodyforest.tracking.vectors import Array
from bodyforest_kernels.jit import kernel
from bodyforest_models.gestures import TICK_S, GestureModel

_LOW_SHARE = 0.4  # of the threshold: a chance below this is low
_SETTLING_TICKS = 5  # a new person's first joints are still finding their places
_APART_TICKS = 4  # between any two events of one person


class Listener:
    """One model's memory of one person."""

    def __init__(self, model: GestureModel) -> None:
        self.model = model
        self._weights = model.spans, model.first_layer, model.second_layer, model.splits, model.leaves
        self._history = np.zeros((model.spans[-1], len(model.second_layer)), np.float32)
        self._waits_s = np.zeros(len(model.events))
        self._ticks, self._last_event_tick = 0, -_APART_TICKS
        #: For no event, each event and each posture; the mean of the last two ticks'.
        self.chances = np.zeros(model.leaves.shape[2], np.float32)
        self._last_chances = self.chances.copy()

    def hear(self, before: Array, now: Array) -> int:
        """Take in a tick by its snapshot and the one before. Return the index of the event that it ends, or -1."""
        model, tick = self.model, self._ticks
        self._ticks += 1
        _step(before, now, tick, *self._weights, len(model.events), self._history, self._last_chances, self.chances)
        may_give = tick >= max(_SETTLING_TICKS, self._last_event_tick + _APART_TICKS)
        event = _decide(self.chances, model.threshold, may_give, model.pauses_s, self._waits_s)
        if event >= 0:
            self._last_event_tick = tick
        return event


@kernel
def _layer(weights: Array, inputs: Array) -> Array:
    out, count = np.empty(len(weights), np.float32), len(inputs)
    for row in range(len(weights)):
        total = weights[row, count]
        for column in range(count):
            total += weights[row, column] * inputs[column]
        out[row] = total
    return out


@kernel
def _rectified(values: Array) -> Array:
    for n in range(len(values)):
        values[n] = max(values[n], np.float32(0))
    return values


@kernel
def _span_means(history: Array, tick: int, spans: Array) -> Array:
    """`history` is a ring of each tick's channels. Before a person was seen, they are taken to have held still."""
    channels = history.shape[1]
    means = np.zeros((len(spans) - 1) * channels, np.float32)
    for span in range(len(spans) - 1):
        mean, share = means[span * channels :], np.float32(1 / (spans[span + 1] - spans[span]))
        for ago in range(spans[span], spans[span + 1]):
            row = history[max(tick - ago, 0) % len(history)]
            for channel in range(channels):
                mean[channel] += share * row[channel]
    return means


@kernel
def _leaf_scores(decisions: Array, leaves: Array) -> Array:
    """The sum of all leaves, each weighted by the chance of reaching it. Node n's children are 2n + 1 and 2n + 2."""
    trees, count, width = leaves.shape
    scores, reach = np.zeros(width, np.float32), np.ones(2 * count - 1, np.float32)
    for tree in range(trees):
        for node in range(count - 1):
            reach[2 * node + 1] = reach[node] / (1 + math.exp(-decisions[tree * (count - 1) + node]))
            reach[2 * node + 2] = reach[node] - reach[2 * node + 1]
        for leaf in range(count):
            share, own = reach[count - 1 + leaf], leaves[tree, leaf]
            for n in range(width):
                scores[n] += share * own[n]
    return scores


@kernel
def _softmax(scores: Array) -> None:
    top, total = -math.inf, 0.0
    for score in scores:
        top = max(top, score)
    for n in range(len(scores)):
        scores[n] = math.exp(scores[n] - top)
        total += scores[n]
    for n in range(len(scores)):
        scores[n] /= total


@kernel
def _step(
    before: Array,
    now: Array,
    tick: int,
    spans: Array,
    first_layer: Array,
    second_layer: Array,
    splits: Array,
    leaves: Array,
    events: int,
    history: Array,
    last: Array,
    chances: Array,
) -> None:
    """Add a tick to `history`. Its chances replace the `last` tick's, and `chances` become the mean of the two."""
    inputs = np.empty(first_layer.shape[1] - 1, np.float32)
    read_tick(before, now, inputs)
    channels = _rectified(_layer(second_layer, _rectified(_layer(first_layer, inputs))))
    for n in range(len(channels)):
        history[tick % len(history), n] = channels[n]
    own = _leaf_scores(_layer(splits, _span_means(history, tick, spans)), leaves)
    _softmax(own[: 1 + events])
    _softmax(own[1 + events :])
    for n in range(len(own)):
        chances[n], last[n] = (own[n] + last[n]) / 2 if tick else own[n], own[n]


@kernel
def _decide(chances: Array, threshold: float, may_give: bool, pauses_s: Array, waits_s: Array) -> int:
    """The event to give, or -1. One that was given waits until its chance has been low for its pause."""
    given, least = -1, threshold
    for event in range(len(pauses_s)):
        chance = chances[1 + event]
        if waits_s[event] > 0:
            waits_s[event] = waits_s[event] - TICK_S if chance < _LOW_SHARE * threshold else max(pauses_s[event], 1e-6)
        elif may_give and chance >= least:
            given, least = event, chance
    if given >= 0:
        waits_s[given] = max(pauses_s[given], 1e-6)
    return given
