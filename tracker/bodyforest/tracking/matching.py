"""Which candidate is which person.

Each track's trunk follows a path at nearly constant velocity, also while hidden. A pairing costs its negative log
likelihood from that path, the build of the body and, while it is fresh, the pose. The cheapest assignment wins.
The constants were tuned against the crossings of benchmarks/tracking.py.
"""

import math
from typing import Any

from bodyforest.tracking.kalman import narrowed, widened
from bodyforest.tracking.state import CARRIED, ESTABLISHED_S, PLACE, SPREAD, VELOCITY
from bodyforest.tracking.vectors import ZERO, Array, Vector, at, between, dot, length, minus, plus, put, transformed
from bodyforest_kernels.jit import helper, kernel

MAX_HIDDEN_S = 3.0  # after which a person's id is retired
_MAX_UNCONFIRMED_HIDDEN_S = 0.25
_AGILITY = 0.15  # m^2/s^3
_FIRST_SPEED_M_S = 1.0
_REACH_M, _REACH_M_S = 1.0, 1.5  # nobody is found further than this from where they were expected
_COAST_S = 6.0  # in which a hidden person is expected to slow down
_SIZE_ERROR = 0.06  # as a share of the size, with the whole body in view
_POSE_M, _POSE_S = 0.15, 0.4  # the difference of pose that costs 1, and for how long a pose is remembered
_NEW_TRACK_COST, _NEW_SURE_COST = 7.0, 7.0  # the second counts by the candidate's confidence
_WEAK_COST = 1.3  # for someone with an id to take a doubtful candidate
_UNCONFIRMED_COST = 4.0  # so that a stray candidate's track does not take over a person who has an id
_NEVER = 1e6
_UNIT_M2 = 0.01  # the variance of a place that costs nothing
# Who comes back after this long must have the same build. Only a clear view tells: one frame, for a large difference
# in the logarithm of size, and else their mean over a while. A partly hidden body measures up to a third too small.
_AWAY_S, _CLEAR_BONES = 0.3, 10.0
_OTHER_AT_ONCE, _OTHER_IN_THE_END, _PROOF_S = 0.18, 0.12, 0.25
# Someone whom a moving camera has swept past has either stayed or walked on, and it comes upon strangers all the time.
# Tuned against the drives of benchmarks/robots.py.
#: What it costs to take a candidate for such a person, by where the camera's motion comes from.
SWEPT_BY_POSES, SWEPT_BY_ESTIMATE = 2.5, 3.0
_MAX_SWEPT_HIDDEN_S = 6.0
_MIN_LEAD = 1.5  # by which one of those must be the likeliest, where the camera's motion is only estimated
_WALKERS_STAY, _OTHERS_STAY, _WALKING_M_S = 0.1, 0.85, 0.4  # the shares that stay, and the speed between the two
_SWAY_M = 0.12  # of someone who stays
_DRIFT_M, _DRIFT_M_S = 0.1, 0.08  # the error of an estimated motion, and what time adds to it
_STRAIGHT_S = 2.0  # after which a walker has made half the way that a straight line would
_STRAY_SHARE, _STROLL_M_S = 0.62, 0.7  # their miss as a share of the way walked, at no less than this speed


@helper
def _size_change(track: Any, figure: Any, joints_m: Array, confidences: Array) -> tuple[float, float]:
    """The logarithm of a candidate's size beside the track's, and how many bones' worth of support says so."""
    expected_m, found_m, bones = 0.0, 0.0, 0.0
    for joint in range(1, figure["joints"]):
        parent = figure["parent"][joint]
        weight = confidences[joint] * confidences[parent] * min(track["bone_weight_s"][joint] * 4, 1.0)
        expected_m += weight * track["bone_m"][joint]
        found_m += weight * length(between(joints_m, parent, joint))
        bones += weight
    return math.log((found_m + 0.01) / (expected_m + 0.01)), bones


@helper
def _likeness_cost(track: Any, figure: Any, joints_m: Array, confidences: Array, shift_m: Vector) -> float:
    """How unlike the track a candidate is, in size and in pose, once moved back by `shift_m`."""
    change, bones = _size_change(track, figure, joints_m, confidences)
    if track["step_s"] > _AWAY_S and bones >= _CLEAR_BONES and abs(change) > _OTHER_AT_ONCE:
        return _NEVER
    error, weights = 0.0, 0.0
    for joint in range(1, figure["joints"]):
        place_m = minus(at(joints_m, joint), shift_m)
        same = length(minus(place_m, at(track["position_m"], joint)))
        other = length(minus(place_m, at(track["position_m"], figure["mirrored"][joint])))
        weight = confidences[joint] * track["confidence"][joint]
        error, weights = error + weight * min(min(same, other) / figure["size"], 0.4), weights + weight
    size_error = change / (_SIZE_ERROR * (1 + 5 / (bones + 0.5)))
    pose_cost = error / (weights + 1) / _POSE_M * math.exp(-track["step_s"] / _POSE_S)
    return 2 * math.log(1 + size_error * size_error / 4) + pose_cost


@helper
def _return_cost(track: Any, shift_m: Vector, variance_m2: float) -> float:
    """The negative log likelihood of finding someone `shift_m` from where the camera swept past them."""
    hidden_s, velocity = track["step_s"], at(track["path"], VELOCITY)
    speed_m_s, by_estimate = length(velocity), track["swept"] == SWEPT_BY_ESTIMATE
    staying = _WALKERS_STAY + (_OTHERS_STAY - _WALKERS_STAY) / (1 + (speed_m_s / _WALKING_M_S) ** 4)
    stayed_m2 = variance_m2 + _SWAY_M**2 + by_estimate * (_DRIFT_M + _DRIFT_M_S * hidden_s) ** 2
    walked_s = hidden_s / (1 + hidden_s / _COAST_S)
    walked_m2 = stayed_m2 + (_STRAY_SHARE * max(speed_m_s, _STROLL_M_S) * walked_s) ** 2
    miss_m = plus(shift_m, velocity, -walked_s / (1 + hidden_s / _STRAIGHT_S))
    density = staying / stayed_m2 * math.exp(-dot(shift_m, shift_m) / (2 * stayed_m2))
    density += (1 - staying) / walked_m2 * math.exp(-dot(miss_m, miss_m) / (2 * walked_m2))
    cost: float = track["swept"] - math.log(_UNIT_M2 * density + 1e-30)
    return cost


@helper
def _proves_another(track: Any, figure: Any, joints_m: Array, confidences: Array) -> bool:
    """Whether the first clear views since a track was hidden have now shown someone of another build."""
    proof = track["proof"]
    if track["step_s"] > _AWAY_S:
        proof[0] = proof[1] = 0.0
    if proof[0] >= _PROOF_S:
        return False
    change, bones = _size_change(track, figure, joints_m, confidences)
    seen_s = min(track["step_s"], 0.1) * (bones >= _CLEAR_BONES)
    proof[0], proof[1] = proof[0] + seen_s, proof[1] + seen_s * change
    is_other: bool = proof[0] >= _PROOF_S and abs(proof[1]) > _OTHER_IN_THE_END * proof[0]
    return is_other


@helper
def fill_costs(
    tracks: Array,
    figure: Any,
    step_s: float,
    swept: float,
    chances: Array,
    joints_m: Array,
    confidences: Array,
    middles: Array,
    originals: Array,
    costs: Array,
) -> None:
    """Move time on, and fill `costs`: a row a candidate; a column a slot, then a column a candidate for being new.

    `swept` is 0 while the cameras are still, and otherwise one of the SWEPT constants.
    """
    for slot in range(len(tracks)):
        track = tracks[slot]
        track["step_s"] = step_s + (track["step_s"] if track["candidate"] < 0 else 0.0)
        track["swept"] = max(swept, track["swept"] if track["candidate"] < 0 else 0.0)
        track["age_s"] += step_s
        track["candidate"] = -1
        max_hidden_s = _MAX_SWEPT_HIDDEN_S if track["swept"] else MAX_HIDDEN_S
        if track["step_s"] > (max_hidden_s if track["id"] else max(_MAX_UNCONFIRMED_HIDDEN_S, step_s)):
            track["frames"] = 0
    for candidate in range(len(chances)):
        middle_m, variance = at(middles, candidate), middles[candidate, 3]
        for column in range(len(tracks), costs.shape[1]):
            costs[candidate, column] = _NEW_TRACK_COST + _NEW_SURE_COST * chances[candidate]
        for slot in range(len(tracks)):
            track = tracks[slot]
            costs[candidate, slot] = _NEVER
            if track["frames"] == 0 or originals[candidate] != candidate:
                continue
            hidden_s, path = track["step_s"], track["path"]
            shift_m = minus(middle_m, at(path, PLACE))
            miss_m = plus(shift_m, at(path, VELOCITY), -hidden_s / (1 + hidden_s / _COAST_S))
            if min(length(miss_m), length(shift_m)) > _REACH_M + _REACH_M_S * hidden_s:
                continue
            if track["swept"] and hidden_s > _AWAY_S:
                cost = _return_cost(track, shift_m, variance)
            else:  # Student's t in the two directions that people walk in: its long tail forgives a sudden turn
                total = widened(at(path, SPREAD), hidden_s, _AGILITY)[0] + variance
                cost = 3 * math.log(1 + dot(miss_m, miss_m) / (4 * total)) + math.log(total / _UNIT_M2)
            shift_m = plus(shift_m, at(path, CARRIED), 1.0)
            cost += _likeness_cost(track, figure, joints_m[candidate], confidences[candidate], shift_m)
            standing = 0.5 + 0.5 * min(track["reported_s"] / ESTABLISHED_S, 1.0) if track["id"] else 0.0
            cost += standing * _WEAK_COST * (1 - chances[candidate])
            cost += (1 - standing) * _UNCONFIRMED_COST * chances[candidate]
            costs[candidate, slot] = min(cost, _NEVER)
        _refuse_if_in_doubt(tracks, costs[candidate])


@helper
def _refuse_if_in_doubt(tracks: Array, costs: Array) -> None:
    """A candidate that two people whom the camera has swept past could be is neither: a new id is the lesser harm."""
    best, second = _NEVER, _NEVER
    for slot in range(len(tracks)):
        if _is_placed_by_estimate(tracks[slot]):
            best, second = min(best, costs[slot]), min(second, max(best, costs[slot]))
    for slot in range(len(tracks)):
        if second - best < _MIN_LEAD and _is_placed_by_estimate(tracks[slot]):
            costs[slot] = _NEVER


@helper
def _is_placed_by_estimate(track: Any) -> bool:
    is_placed: bool = track["swept"] == SWEPT_BY_ESTIMATE and track["step_s"] > _AWAY_S and track["id"] > 0
    return is_placed


@helper
def assign(
    tracks: Array, figure: Any, columns: Array, joints_m: Array, confidences: Array, middles: Array, originals: Array
) -> None:
    """Hand each candidate to the track in its column of the costs, or to a new one, and update the paths."""
    for candidate in range(len(columns)):
        if columns[candidate] < len(tracks):
            tracks[columns[candidate]]["candidate"] = candidate
    for candidate in range(len(columns)):
        if originals[candidate] != candidate:
            continue
        slot = columns[candidate]
        middle_m, variance = at(middles, candidate), middles[candidate, 3]
        if slot >= len(tracks) or _proves_another(tracks[slot], figure, joints_m[candidate], confidences[candidate]):
            slot = _spare_slot(tracks) if slot >= len(tracks) else slot
            track = tracks[slot]
            track["frames"], track["id"], track["age_s"], track["step_s"] = 0, 0, 0.0, 0.0
            track["reported_s"], track["proof"][0] = 0.0, _PROOF_S
            put(track["path"], PLACE, middle_m)
            put(track["path"], VELOCITY, ZERO)
            put(track["path"], SPREAD, (1.0, 0.0, _FIRST_SPEED_M_S**2))
        track = tracks[slot]
        track["candidate"] = candidate
        track["frames"] += 1
        for joint in range(joints_m.shape[1]):
            put(track["seen_m"], joint, at(joints_m[candidate], joint))
            track["support"][joint] = confidences[candidate, joint]
        path = track["path"]
        expected_m = plus(at(path, PLACE), at(path, VELOCITY), track["step_s"])
        miss_m = minus(middle_m, expected_m)
        gain, velocity_gain, spread = narrowed(widened(at(path, SPREAD), track["step_s"], _AGILITY), variance)
        put(path, PLACE, plus(expected_m, miss_m, gain))
        put(path, VELOCITY, plus(at(path, VELOCITY), miss_m, velocity_gain))
        put(path, SPREAD, spread)
        put(path, CARRIED, ZERO)


@kernel
def carry(tracks: Array, motion: Array, only_hidden: bool) -> None:
    """Move paths as the room has moved in the frame of a camera that has no pose."""
    for slot in range(len(tracks)):
        track = tracks[slot]
        if track["frames"] > 0 and (track["candidate"] < 0 or not only_hidden):
            path = track["path"]
            place_m = transformed(motion, at(path, PLACE), 1.0)
            put(path, CARRIED, plus(at(path, CARRIED), minus(place_m, at(path, PLACE)), 1.0))
            put(path, PLACE, place_m)
            put(path, VELOCITY, transformed(motion, at(path, VELOCITY), 0.0))


@helper
def _spare_slot(tracks: Array) -> int:
    """A free slot, or else that of the unseen track that will be missed least."""
    spare, most = 0, -1.0
    for slot in range(len(tracks)):
        track = tracks[slot]
        if track["frames"] == 0:
            return slot
        staleness = track["step_s"] + (0.0 if track["id"] else MAX_HIDDEN_S)
        if track["candidate"] < 0 and staleness > most:
            spare, most = slot, staleness
    return spare
