"""Running a gesture model, one tick at a time."""

import math
from functools import lru_cache

import numpy as np

from bodyforest.gestures.inputs import read_tick
from bodyforest.tracking.vectors import Array
from bodyforest_kernels.jit import kernel
from bodyforest_models.gestures import TICK_S, GestureModel

#: The rows of a listener's state. The last is how long each event that was given must still wait.
_LAST_CHANCES, _MEAN_CHANCES, _WAITS_S = range(3)
_LOW_SHARE = 0.4  # of the threshold: a chance below this is low
_SETTLING_TICKS = 5  # a new person's first joints are still finding their places
_APART_TICKS = 4  # between any two events of one person


@lru_cache(4)
def _packed_layers(model: GestureModel) -> tuple[Array, ...]:
    """For each layer, 16-bit weights with a row for each input and one for the bias, and the scale of each row.

    That halves what a tick reads from memory, and the rows of inputs that a ReLU has left at 0 are not read at all.
    """
    fields = []
    for weights in (model.first_layer, model.second_layer, model.splits):
        scales = np.abs(weights).max(axis=0) / np.float32(32767) + np.float32(1e-30)
        fields += [np.ascontiguousarray(np.rint(weights / scales).T, np.int16), scales]
    return tuple(fields)


class Listener:
    """One model's memory of one person."""

    def __init__(self, model: GestureModel) -> None:
        self.model = model
        self._weights = *_packed_layers(model), model.leaves, model.spans, model.pauses_s
        self._history = np.zeros((model.spans[-1], len(model.second_layer)), np.float32)
        self._state = np.zeros((3, model.leaves.shape[2]), np.float32)
        self._ticks, self._last_event_tick = 0, -_APART_TICKS
        #: For no event, each event and each posture; the mean of the last two ticks'.
        self.chances = self._state[_MEAN_CHANCES]

    def hear(self, before: Array, now: Array) -> int:
        """Take in a tick by its snapshot and the one before. Return the index of the event that it ends, or -1."""
        tick, self._ticks = self._ticks, self._ticks + 1
        may_give = tick >= max(_SETTLING_TICKS, self._last_event_tick + _APART_TICKS)
        event = _step(before, now, tick, may_give, self.model.threshold, self._weights, self._history, self._state)
        if event >= 0:
            self._last_event_tick = tick
        return event


@kernel
def _layer(steps: Array, scales: Array, inputs: Array) -> Array:
    out = np.zeros(steps.shape[1], np.float32)
    for row in range(len(steps)):
        factor, own = scales[row] * inputs[row] if row < len(inputs) else scales[row], steps[row]
        if factor != 0:
            for column in range(len(out)):
                out[column] += factor * np.float32(own[column])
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
    may_give: bool,
    threshold: float,
    weights: tuple[Array, ...],
    history: Array,
    state: Array,
) -> int:
    """Add a tick to a listener's `history` and `state`, and return the event to give, or -1."""
    first, first_scales, second, second_scales, splits, split_scales, leaves, spans, pauses_s = weights
    inputs = np.empty(len(first) - 1, np.float32)
    read_tick(before, now, inputs)
    channels = _rectified(_layer(second, second_scales, _rectified(_layer(first, first_scales, inputs))))
    for n in range(len(channels)):
        history[tick % len(history), n] = channels[n]
    own = _leaf_scores(_layer(splits, split_scales, _span_means(history, tick, spans)), leaves)
    _softmax(own[: 1 + len(pauses_s)])
    _softmax(own[1 + len(pauses_s) :])
    for n in range(len(own)):
        state[_MEAN_CHANCES, n] = (own[n] + state[_LAST_CHANCES, n]) / 2 if tick else own[n]
        state[_LAST_CHANCES, n] = own[n]
    return _decide(state[_MEAN_CHANCES], threshold, may_give, pauses_s, state[_WAITS_S])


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
