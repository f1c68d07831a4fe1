"""Several cameras' candidates as one list, with each joint from the cameras that see it best.

The nearest pairs of candidates are grouped first, and a group takes at most one from each camera. A joint is then the
mean of those of the group that agree with the best supported one. Tuned against the rigs of benchmarks/robots.py.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from bodyforest.tracking.candidates import Candidates
from bodyforest.tracking.figure import figure_of
from bodyforest.tracking.state import JOINT_COUNT, PLACE, SLOTS, TRACK, VELOCITY
from bodyforest.tracking.vectors import ZERO, Array, at, length, minus, plus, put, scaled
from bodyforest_kernels.jit import helper, kernel
from bodyforest_protocol import BODY

_SAME_BODY_M = 0.45  # the mean distance within which two cameras' joints may be one person's
_SAME_JOINT_M = 0.15  # within which two cameras agree on a joint
_OWN_TRACK_M = 0.6  # a candidate this near to a track is taken to move as that does
_STALE_S = 0.15  # in which a measurement's weight falls by a factor of e
_PART_OF_A_VOTE = 0.05  # bounds the odds of a joint, so that no one camera is beyond doubt


def fuse(
    views: Sequence[Candidates], ages_s: Sequence[float], tracks: Array, figures: Array
) -> tuple[Candidates, list[Array]]:
    """The joint candidates, at most SLOTS; and for each view, which of them each of its own is, or -1.

    Each view's are in the world, and `ages_s` older than the moment that is wanted.
    """
    counts = [len(view.chances) for view in views]
    chances, joints_m, confidences = (np.concatenate(column) for column in zip(*views, strict=True))
    cameras, age_s = np.repeat(np.arange(len(views)), counts), np.repeat(np.array(ages_s, np.float64), counts)
    _catch_up(tracks, figures, age_s, joints_m)
    apart_m = np.empty((len(chances), len(chances)))
    _measure_pairs(figures, cameras, joints_m, confidences, apart_m)
    pairs = np.flatnonzero(apart_m < _SAME_BODY_M * figures["crowding"])
    groups = np.empty(len(chances), np.int64)
    count = _group(pairs[apart_m.take(pairs).argsort()], np.argsort(-chances, kind="stable"), 1 << cameras, groups)
    fused = Candidates(
        np.empty(count, np.float32),
        np.empty((count, *joints_m.shape[1:])),
        np.empty((count, confidences.shape[1]), np.float32),
    )
    _merge(figures, groups, age_s, Candidates(chances, joints_m, confidences), fused)
    return fused, [groups[cameras == n] for n in range(len(views))]


@cache
def compile_fusion() -> None:
    """Have the kernels ready, so that a rig's first frame does not wait for them."""
    nobody = Candidates(np.empty(0, np.float32), np.empty((0, JOINT_COUNT, 3)), np.empty((0, JOINT_COUNT), np.float32))
    fuse([nobody], [0.0], np.zeros(SLOTS, TRACK), np.array([figure_of(BODY)]))


@kernel
def _catch_up(tracks: Array, figures: Array, age_s: Array, joints_m: Array) -> None:
    """Move each candidate on by its age, as the nearest track moves."""
    figure = figures[0]
    for candidate in range(len(age_s)):
        own_m, nearest_m, velocity = joints_m[candidate], _OWN_TRACK_M * figure["size"], ZERO
        for slot in range(SLOTS):
            track = tracks[slot]
            if track["frames"] > 0 and track["candidate"] >= 0:
                away_m = length(minus(at(own_m, figure["place_joint"]), at(track["path"], PLACE)))
                if away_m < nearest_m:
                    nearest_m, velocity = away_m, at(track["path"], VELOCITY)
        for joint in range(figure["joints"]):
            put(own_m, joint, plus(at(own_m, joint), velocity, age_s[candidate]))


@helper
def _distances_m(figure: Any, joints_m: Array, confidences: Array, one: int, other: int) -> tuple[float, float]:
    """The mean distance between the joints that two candidates are both sure of: as they are, and swapped."""
    same_m, same_weight, swapped_m, swapped_weight = 0.0, 0.0, 0.0, 0.0
    for joint in range(figure["joints"]):
        place_m, twin = at(joints_m[one], joint), figure["mirrored"][joint]
        weight = confidences[one, joint] * confidences[other, joint] + 1e-3
        same_m += weight * length(minus(place_m, at(joints_m[other], joint)))
        same_weight += weight
        weight = confidences[one, joint] * confidences[other, twin] + 1e-3
        swapped_m += weight * length(minus(place_m, at(joints_m[other], twin)))
        swapped_weight += weight
    return same_m / same_weight, swapped_m / swapped_weight


@kernel
def _measure_pairs(figures: Array, cameras: Array, joints_m: Array, confidences: Array, apart_m: Array) -> None:
    """Fill `apart_m` for each pair from two cameras once, and with infinity elsewhere."""
    figure = figures[0]
    for one in range(len(cameras)):
        for other in range(len(cameras)):
            apart_m[one, other] = math.inf
            if cameras[one] < cameras[other]:
                same_m, swapped_m = _distances_m(figure, joints_m, confidences, one, other)
                apart_m[one, other] = min(same_m, swapped_m)


@kernel
def _group(pairs: Array, surest_first: Array, camera_bits: Array, groups: Array) -> int:
    """Fill `groups` with numbers from 0, the surest first, or -1 past SLOTS of them. Returns their count.

    `pairs` are flat indices into a square of candidates, the nearest first. `camera_bits` are used up.
    """
    count = len(groups)
    leaders = np.arange(count)
    for pair in pairs:
        one, other = leaders[pair // count], leaders[pair % count]
        if camera_bits[one] & camera_bits[other] == 0:
            camera_bits[one] |= camera_bits[other]
            for candidate in range(count):
                if leaders[candidate] == other:
                    leaders[candidate] = one
    numbers, made = np.full(count, -1), 0
    for candidate in surest_first:
        if numbers[leaders[candidate]] < 0 and made < SLOTS:
            numbers[leaders[candidate]] = made
            made += 1
        groups[candidate] = numbers[leaders[candidate]]
    return made


@helper
def _odds(confidence: float) -> float:
    return (confidence + 1e-3) / (1 + _PART_OF_A_VOTE - confidence)


@helper
def _choose_sides(figure: Any, members: Array, seen: Candidates, is_swapped: Array) -> None:
    """Fill `is_swapped` for each member of a group, so that all have left and right as most of their weight does."""
    weights, surest = np.zeros(len(members)), 0
    for n in range(len(members)):
        for joint in range(figure["joints"]):
            weights[n] += _odds(seen.confidences[members[n], joint]) * (figure["mirrored"][joint] != joint)
        if weights[n] > weights[surest]:
            surest = n
    lead = 0.0
    for n in range(len(members)):
        same_m, swapped_m = _distances_m(figure, seen.joints_m, seen.confidences, members[surest], members[n])
        is_swapped[n] = swapped_m < same_m
        lead += -weights[n] if is_swapped[n] else weights[n]
    for n in range(len(members)):
        is_swapped[n] = is_swapped[n] != (lead < 0)


@kernel
def _merge(figures: Array, groups: Array, age_s: Array, seen: Candidates, fused: Candidates) -> None:
    """Fill `fused` with a candidate for each group."""
    figure = figures[0]
    members, is_swapped = np.empty(len(groups), np.int64), np.empty(len(groups), np.bool_)
    places_m, weights, sureness = np.empty((len(groups), 3)), np.empty(len(groups)), np.empty(len(groups))
    same_m = _SAME_JOINT_M * figure["size"]
    for group in range(len(fused.chances)):
        count, chance = 0, 0.0
        for candidate in range(len(groups)):
            if groups[candidate] == group:
                members[count], chance = candidate, max(chance, seen.chances[candidate])
                count += 1
        fused.chances[group] = chance
        _choose_sides(figure, members[:count], seen, is_swapped)
        for joint in range(figure["joints"]):
            for n in range(count):
                own = figure["mirrored"][joint] if is_swapped[n] else joint
                put(places_m, n, at(seen.joints_m[members[n]], own))
                sureness[n] = seen.confidences[members[n], own]
                weights[n] = _odds(sureness[n]) * math.exp(-age_s[members[n]] / _STALE_S)
            most = -1.0
            for n in range(count):
                total_m, support, confidence = ZERO, 0.0, 0.0
                for other in range(count):
                    if length(minus(at(places_m, n), at(places_m, other))) < same_m:
                        total_m, support = plus(total_m, at(places_m, other), weights[other]), support + weights[other]
                        confidence = max(confidence, sureness[other])
                if support > most:
                    most, fused.confidences[group, joint] = support, confidence
                    put(fused.joints_m[group], joint, scaled(total_m, 1 / support))
