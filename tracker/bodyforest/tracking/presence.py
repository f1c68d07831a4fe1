"""Who is reported.

Seeing the same thing again is no new evidence that it is a person, so confidences are averaged and never summed: a
coat on a chair stays as doubtful as it was. What lowers the bar is trust, which is earned by being seen clearly or by
walking while the camera stands still. The constants were tuned against people and empty rooms in real depth.
"""

import math
from typing import Any

from bodyforest.tracking.state import JOINT_COUNT, MIRRORED, ORIGIN, PELVIS, PLACE, SLOTS
from bodyforest.tracking.vectors import Array, at, length, minus, put
from bodyforest_kernels.jit import kernel

_BAR = 0.5  # the belief that a stranger needs
_TRUSTED_BAR = 0.2
_CLEAR = 0.75  # a confidence that needs no history, and earns trust
_BELIEF_S = 0.4
_EARN_TRUST_S, _LOSE_TRUST_S = 0.25, 15.0
_WALK_M, _WALK_S, _WALK_TRUST = 0.6, 0.3, 0.7
_SAME_BODY_M = 0.2  # two candidates whose joints are on average nearer than this are one person
_ZONE_MARGIN_M = 0.05  # by which someone inside must leave, so that standing on the edge does not flicker


@kernel
def _weigh(track: Any, chance: float, camera_is_still: bool) -> None:
    first, place_m = track["frames"] == 1, at(track["path"], PLACE)
    if first:
        track["belief"], track["trust"], track["reported_s"] = chance, 0.0, 0.0
    seen_s = min(track["step_s"], 0.1)  # one frame after a gap is still one frame
    track["belief"] += (chance - track["belief"]) * max(1 / track["frames"], 1 - math.exp(-seen_s / _BELIEF_S))
    trust = track["trust"] + seen_s / _EARN_TRUST_S * max(chance - _CLEAR, 0.0) / (1 - _CLEAR)
    if first or not camera_is_still:
        put(track["path"], ORIGIN, place_m)
    elif track["age_s"] > _WALK_S and length(minus(place_m, at(track["path"], ORIGIN))) > _WALK_M:
        put(track["path"], ORIGIN, place_m)
        trust = max(trust, _WALK_TRUST)
    track["trust"] = min(max(trust - track["step_s"] / _LOSE_TRUST_S, 0.0), 1.0)


@kernel
def _is_in_zone(track: Any, pose: Array, zone: Array) -> bool:
    x, y, z = at(track["fitted_m"], PELVIS)
    margin_m = _ZONE_MARGIN_M if track["reported_s"] > 0 else 0.0
    for axis in range(3):
        place_m = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z + pose[axis, 3]
        if not zone[0, axis] - margin_m <= place_m <= zone[1, axis] + margin_m:
            return False
    return True


@kernel
def _is_same_body(track: Any, other: Any) -> bool:
    total_m, weights = 0.0, 1e-6
    for joint in range(JOINT_COUNT):
        place_m, weight = at(track["seen_m"], joint), track["evidence"][joint] + 1e-3
        same = length(minus(place_m, at(other["seen_m"], joint)))
        total_m += weight * min(same, length(minus(place_m, at(other["seen_m"], MIRRORED[joint]))))
        weights += weight
    return total_m < _SAME_BODY_M * weights


@kernel
def choose(
    tracks: Array,
    chances: Array,
    camera_is_still: bool,
    pose: Array,
    zone: Array,
    max_people: int,
    last_id: int,
    slots: Array,
    labels: Array,
) -> tuple[int, int]:
    """Pick the people to report, and return their number and the last id given out.

    `slots` gets their slots, in the order of their candidates, and `labels` what each value of the person map becomes.
    """
    # First `labels` holds for each candidate the slot that owns its pixels, plus one.
    for label in range(len(labels)):
        labels[label] = 0
    for slot in range(SLOTS):
        track = tracks[slot]
        track["rank"] = 0.0
        if track["candidate"] < 0:
            continue
        chance = chances[track["candidate"]]
        _weigh(track, chance, camera_is_still)
        if not _is_in_zone(track, pose, zone):
            track["reported_s"] = 0.0
        elif chance >= _CLEAR or track["belief"] >= _BAR + (_TRUSTED_BAR - _BAR) * track["trust"]:
            # Those reported longest keep their places; of newcomers, the surest and nearest come first.
            newcomer = track["belief"] + 1 / (2 + length(at(track["path"], PLACE)))
            track["rank"] = 2 + track["reported_s"] if track["reported_s"] > 0 else newcomer
    count = 0
    while count < max_people:
        best = 0
        for slot in range(SLOTS):
            if tracks[slot]["rank"] > tracks[best]["rank"]:
                best = slot
        track = tracks[best]
        if track["rank"] == 0:
            break
        track["rank"], owner = 0.0, best
        for person in range(count):
            if _is_same_body(track, tracks[slots[person]]):
                owner = slots[person]
        labels[track["candidate"] + 1] = owner + 1
        if owner == best:
            slots[count] = best
            count += 1
            track["reported_s"] += max(min(track["step_s"], 0.1), 1e-3)
            if track["id"] == 0:
                last_id += 1
                track["id"] = last_id
    _number_people(tracks, slots, labels)
    return count, last_id


@kernel
def _number_people(tracks: Array, slots: Array, labels: Array) -> None:
    """Sort the chosen `slots` by candidate, and turn the owners in `labels` into places in that order."""
    count = 0
    for label in range(1, len(labels)):
        if labels[label] and tracks[labels[label] - 1]["candidate"] == label - 1:
            slots[count] = labels[label] - 1
            count += 1
    for label in range(1, len(labels)):
        for person in range(count):
            if labels[label] == slots[person] + 1:
                labels[label] = person + 1
                break
