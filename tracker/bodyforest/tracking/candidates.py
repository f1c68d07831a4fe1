"""One frame's candidates, before they are matched: where each is, and which are the same body seen twice."""

from typing import Any, NamedTuple

from bodyforest.tracking.vectors import ZERO, Array, at, between, length, minus, plus, put, scaled
from bodyforest_kernels.jit import helper

# Tuned against the crossings of benchmarks/tracking.py.
_SURE_M, _DOUBT_M = 0.04, 0.25  # the error of a candidate's middle, and what having no confidence adds to it
_SAME_TRUNK_M = 0.18  # two people's middles cannot be nearer
_SAME_JOINTS_M = 0.2  # nor can their joints, on average


class Candidates(NamedTuple):
    """Those who may be people, in the world."""

    chances: Array  # float32 (n,)
    joints_m: Array  # float64 (n, joints, 3)
    confidences: Array  # float32 (n, joints)


@helper
def _mean_distance_m(figure: Any, joints_m: Array, confidences: Array, other_m: Array) -> float:
    """From a candidate's sure joints to another's of the same kind, on whichever side is nearer."""
    total_m, weights = 0.0, 0.0
    for joint in range(figure["joints"]):
        place_m, weight = at(joints_m, joint), confidences[joint] + 1e-3
        same_m, mirrored_m = minus(place_m, at(other_m, joint)), minus(place_m, at(other_m, figure["mirrored"][joint]))
        total_m, weights = total_m + weight * min(length(same_m), length(mirrored_m)), weights + weight
    return total_m / weights


@helper
def survey(figure: Any, chances: Array, joints_m: Array, confidences: Array, middles: Array, originals: Array) -> None:
    """Fill for each candidate `middles`, with its trunk's x, y, z and their variance, and `originals`, with the surest
    candidate on the same body, which is usually itself.
    """
    for candidate in range(len(chances)):
        total_m, weights, sureness = ZERO, 0.0, 0.0
        for joint in range(figure["joints"]):
            share = figure["trunk_share"][joint]
            weight = share * (min(confidences[candidate, joint], 0.2) + 0.01)
            total_m, weights = plus(total_m, at(joints_m[candidate], joint), weight), weights + weight
            sureness += share * confidences[candidate, joint]
        put(middles, candidate, scaled(total_m, 1 / weights))
        middles[candidate, 3] = (_SURE_M + _DOUBT_M * (1 - sureness) ** 2) ** 2
    same_trunk_m, same_joints_m = _SAME_TRUNK_M * figure["crowding"], _SAME_JOINTS_M * figure["crowding"]
    for candidate in range(len(chances)):
        original = candidate
        for other in range(len(chances)):
            is_surer = chances[other] > chances[original] or (chances[other] == chances[original] and other < original)
            if is_surer and (
                length(between(middles, candidate, other)) < same_trunk_m
                or _mean_distance_m(figure, joints_m[candidate], confidences[candidate], joints_m[other])
                < same_joints_m
            ):
                original = other
        originals[candidate] = original
    for candidate in range(len(chances)):  # an original may itself be a copy of a surer one
        while originals[originals[candidate]] != originals[candidate]:
            originals[candidate] = originals[originals[candidate]]
