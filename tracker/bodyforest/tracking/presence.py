"""Who is reported.

Seeing the same thing again is no new evidence that it is a person, so confidences are averaged and never summed: a
coat on a chair stays as doubtful as it was. What lowers the bar is trust, which is earned by being seen clearly or by
walking while the camera stands still. The constants were tuned against people and empty rooms in real depth.
"""

import math
from typing import Any

from bodyforest.tracking.state import ESTABLISHED_S, ORIGIN, PLACE
from bodyforest.tracking.vectors import Array, Vector, at, length, minus, put
from bodyforest_kernels.jit import helper

_BAR = 0.5  # the belief that a stranger needs
_TRUSTED_BAR = 0.2
_CLEAR = 0.75  # a confidence that needs no history, and earns trust
_BELIEF_S = 0.4
_EARN_TRUST_S, _LOSE_TRUST_S = 0.25, 15.0
_WALK_M, _WALK_S, _WALK_TRUST = 0.6, 0.3, 0.7
# Models now and then take a limb for a second person, so more is asked of a newcomer within reach of someone known.
_REACH_M, _BESIDE_S, _BESIDE_BAR, _BEYOND_DOUBT = 1.0, 0.2, 0.6, 0.94
# Furniture that is looked at again and again is now and then taken for a person, but not steadily. So a newcomer to a
# room that has been watched needs this belief or this confidence; or to last this long, and be clear or have walked.
_SUDDEN_BAR, _CERTAIN, _SUDDEN_S = 0.88, 0.99, 0.2
_ZONE_MARGIN_M = 0.05  # by which someone inside must leave, so that standing on the edge does not flicker


@helper
def _weigh(track: Any, chance: float, walking_counts: bool, clear_counts: bool) -> None:
    first, place_m = track["frames"] == 1, at(track["path"], PLACE)
    if first:
        track["belief"], track["trust"] = chance, 0.0
    seen_s = min(track["step_s"], 0.1)  # one frame after a gap is still one frame
    track["belief"] += (chance - track["belief"]) * max(1 / track["frames"], 1 - math.exp(-seen_s / _BELIEF_S))
    trust = track["trust"] + seen_s / _EARN_TRUST_S * max(chance - _CLEAR, 0.0) / (1 - _CLEAR) * clear_counts
    if first or not walking_counts:
        put(track["path"], ORIGIN, place_m)
    elif track["age_s"] > _WALK_S and length(minus(place_m, at(track["path"], ORIGIN))) > _WALK_M:
        put(track["path"], ORIGIN, place_m)
        trust = max(trust, _WALK_TRUST)
    track["trust"] = min(max(trust - track["step_s"] / _LOSE_TRUST_S, 0.0), 1.0)


@helper
def _is_in_zone(track: Any, figure: Any, zone: Array) -> bool:
    place_m = at(track["fitted_m"], figure["place_joint"])
    margin_m = _ZONE_MARGIN_M if track["reported_s"] > 0 else 0.0
    is_inside = True
    for axis in range(3):
        is_inside &= zone[0, axis] - margin_m <= place_m[axis] <= zone[1, axis] + margin_m
    return is_inside


@helper
def _is_beside_someone(tracks: Array, track: Any, reach_m: float) -> bool:
    for slot in range(len(tracks)):
        other = tracks[slot]
        is_senior = other["candidate"] >= 0 and other["reported_s"] > track["reported_s"]
        if is_senior and length(minus(at(track["path"], PLACE), at(other["path"], PLACE))) < reach_m:
            return True
    return False


@helper
def rank(
    tracks: Array,
    figure: Any,
    chances: Array,
    camera_is_still: bool,
    is_watching: bool,
    camera_m: Vector,
    zone: Array,
) -> None:
    """Weigh each seen track's candidate, and give the track its claim to be reported.

    `is_watching` says that still cameras have shown the room up to a moment ago, so that a newcomer is a surprise.
    """
    reach_m = _REACH_M * figure["size"]
    for slot in range(len(tracks)):
        track = tracks[slot]
        track["rank"] = 0.0
        if track["candidate"] < 0:
            continue
        chance = chances[track["candidate"]]
        may_be_a_limb = track["reported_s"] < ESTABLISHED_S and _is_beside_someone(tracks, track, reach_m)
        is_sudden = is_watching and track["id"] == 0
        _weigh(track, chance, camera_is_still and not may_be_a_limb, not is_sudden)
        if may_be_a_limb:
            has_lasted = track["id"] > 0 or track["age_s"] >= _BESIDE_S
            is_believed = chance >= _BEYOND_DOUBT or (has_lasted and track["belief"] >= _BESIDE_BAR)
        else:
            is_believed = chance >= _CLEAR or track["belief"] >= _BAR + (_TRUSTED_BAR - _BAR) * track["trust"]
        if is_sudden and chance < _CERTAIN and track["belief"] < _SUDDEN_BAR:
            has_shown_itself = track["trust"] > 0 or track["belief"] >= _CLEAR
            is_believed = is_believed and track["age_s"] >= _SUDDEN_S and has_shown_itself
        if not _is_in_zone(track, figure, zone):
            track["reported_s"] = 0.0
        elif is_believed:
            # Those reported longest keep their places; of newcomers, the surest and nearest come first.
            newcomer = track["belief"] + 1 / (2 + length(minus(at(track["path"], PLACE), camera_m)))
            track["rank"] = 2 + track["reported_s"] if track["reported_s"] > 0 else newcomer


@helper
def choose(tracks: Array, candidates: int, state: Any) -> tuple[int, int]:
    """Pick the people to report by rank. Returns their number, and the end of the used slots.

    The state's `slots` get theirs in the order of their candidates, and `labels` what each value of a map becomes.
    """
    originals, slots, labels = state["originals"], state["slots"], state["labels"]
    for label in range(len(labels)):
        labels[label] = 0
    for _ in range(state["max_people"]):
        best = 0
        for slot in range(len(tracks)):
            if tracks[slot]["rank"] > tracks[best]["rank"]:
                best = slot
        if tracks[best]["rank"] == 0:
            break
        tracks[best]["rank"], labels[tracks[best]["candidate"] + 1] = 0.0, best + 1  # for now its slot, plus one
    count = 0
    for label in range(1, candidates + 1):
        if labels[label]:
            slots[count] = labels[label] - 1
            track = tracks[slots[count]]
            track["reported_s"] += max(min(track["step_s"], 0.1), 1e-3)
            if track["id"] == 0:
                state["last_id"] += 1
                track["id"] = state["last_id"]
            count += 1
            labels[label] = count
    for candidate in range(candidates):
        labels[candidate + 1] = labels[originals[candidate] + 1]
    used = len(tracks)
    while used and tracks[used - 1]["frames"] == 0:
        used -= 1
    return count, used
