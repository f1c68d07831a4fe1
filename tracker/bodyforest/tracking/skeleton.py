"""One rigid skeleton for each person: bone lengths, a place for joints without support, and the fit."""

import math
from typing import Any

import numpy as np

from bodyforest.tracking.state import (
    IS_TRUNK,
    JOINT_COUNT,
    LEFT,
    MAX_BLIND_S,
    MIN_SUPPORT,
    MIRRORED,
    PARENT,
    PELVIS,
    SPINE,
    TRUNK,
    UP,
    joint_indices,
)
from bodyforest.tracking.tpose import REST_DIRECTIONS, REST_LENGTHS_M, REST_POSITIONS_M
from bodyforest.tracking.vectors import (
    ZERO,
    Array,
    Vector,
    at,
    between,
    cross,
    dot,
    length,
    minus,
    plus,
    put,
    scaled,
    unit,
)
from bodyforest_kernels.jit import helper

# Where each bone points when nothing is known of it: the T-pose with its arms let down.
_RELAXED = REST_DIRECTIONS.copy()
_RELAXED[joint_indices("elbow", "wrist", "hand"), 1] = 8.0
_RELAXED /= np.linalg.norm(_RELAXED, axis=1, keepdims=True)
_IS_LEG = np.isin(np.arange(JOINT_COUNT), joint_indices("knee", "ankle"))
_RELAX_S = 1.5  # in which a lost limb sinks to there

_PRIOR_S = 0.002  # the average build counts as much as this much clear measurement
_MEMORY_S = 30.0  # a bone is the mean of at most this much
_MAX_BONE_STEP = 0.3  # once a bone has settled, a measurement counts as no further off than this share of it
_FIRM_S = 0.3  # in which a new person's joints go over from the measured places to the fitted ones
_WEIGHT_S = 0.1  # over which confidences are averaged for the fit, lest their flicker shake it
_PASSES = 6


@helper
def _measure_bones(track: Any) -> None:
    """Update the lengths, which left and right share. Bones not yet seen go with the size of those that were."""
    bone_m, weight_s, support = track["bone_m"], track["bone_weight_s"], track["support"]
    if track["frames"] == 1:
        for joint in range(JOINT_COUNT):
            bone_m[joint], weight_s[joint] = REST_LENGTHS_M[joint], 0.0
    seen_s = 1 / 30 if track["frames"] == 1 else min(track["step_s"], 0.1)
    measured_m, average_m = _PRIOR_S, _PRIOR_S
    for joint in range(1, JOINT_COUNT):
        parent, twin = PARENT[joint], MIRRORED[joint]
        if min(support[joint], support[parent]) >= MIN_SUPPORT:
            weight = seen_s * (support[joint] * support[parent]) ** 2
            total_s = min(weight_s[joint] + weight, _MEMORY_S)
            limit_m = REST_LENGTHS_M[joint] * (_MAX_BONE_STEP + 0.02 / total_s)
            error_m = min(max(length(between(track["seen_m"], parent, joint)) - bone_m[joint], -limit_m), limit_m)
            settled_m = bone_m[joint] + error_m * weight / (total_s + _PRIOR_S / 10)
            bone_m[joint] = bone_m[twin] = min(max(settled_m, 0.2 * REST_LENGTHS_M[joint]), 2 * REST_LENGTHS_M[joint])
            weight_s[joint] = weight_s[twin] = total_s
        measured_m += weight_s[joint] * bone_m[joint]
        average_m += weight_s[joint] * REST_LENGTHS_M[joint]
    for joint in range(1, JOINT_COUNT):
        if weight_s[joint] < _PRIOR_S:
            bone_m[joint] = REST_LENGTHS_M[joint] * measured_m / average_m


@helper
def _in_trunk(axes: Array, rest: Vector) -> Vector:
    """A vector of the T-pose, turned with the trunk."""
    up, left = at(axes, UP), at(axes, LEFT)
    return plus(plus(scaled(left, rest[0]), up, -rest[1]), cross(up, left), rest[2])


@helper
def _place_trunk(track: Any, upward: Vector, rightward: Vector) -> Vector:
    """Turn the trunk's axes to its known joints, and return where those put the pelvis."""
    position_m, axes = track["position_m"], track["axes"]
    if track["frames"] == 1:
        put(axes, UP, upward)
        put(axes, LEFT, rightward)
    middle_m, rest_middle_m, weights = ZERO, ZERO, 0.0
    for joint in TRUNK:
        weight = 1.0 if track["blind_s"][joint] <= MAX_BLIND_S else 1e-6
        middle_m = plus(middle_m, at(position_m if weight == 1 else track["seen_m"], joint), weight)
        rest_middle_m, weights = plus(rest_middle_m, at(REST_POSITIONS_M, joint), weight), weights + weight
    middle_m, rest_middle_m = scaled(middle_m, 1 / weights), scaled(rest_middle_m, 1 / weights)
    # Regress the joints on their rest coordinates; the last axes decide what too few joints leave open.
    up, left = scaled(at(axes, UP), 0.005), scaled(at(axes, LEFT), 0.005)
    for joint in TRUNK:
        if track["blind_s"][joint] <= MAX_BLIND_S:
            offset_m, rest_m = minus(at(position_m, joint), middle_m), minus(at(REST_POSITIONS_M, joint), rest_middle_m)
            up, left = plus(up, offset_m, -rest_m[1]), plus(left, offset_m, rest_m[0])
    up = unit(up, at(axes, UP))
    put(axes, UP, up)
    put(axes, LEFT, unit(plus(left, up, -dot(left, up)), at(axes, LEFT)))
    size = track["bone_m"][SPINE] / REST_LENGTHS_M[SPINE]
    return plus(middle_m, _in_trunk(axes, rest_middle_m), -size)


@helper
def _infer(track: Any, upward: Vector, rightward: Vector) -> None:
    """Hang each joint without support from its parent: as it was last fitted, sinking to the relaxed pose."""
    position_m = track["position_m"]
    pelvis_m = _place_trunk(track, upward, rightward)
    if track["blind_s"][PELVIS] > MAX_BLIND_S:
        put(position_m, PELVIS, pelvis_m)
    for joint in range(1, JOINT_COUNT):
        if track["blind_s"][joint] > MAX_BLIND_S:
            parent = PARENT[joint]
            direction = _in_trunk(track["axes"], at(_RELAXED, joint))
            if _IS_LEG[joint] and dot(at(track["axes"], UP), upward) > 0.5:  # under someone not lying, legs are plumb
                direction = scaled(upward, -1.0)
            if track["frames"] > 1 and not IS_TRUNK[joint]:
                last = unit(between(track["fitted_m"], parent, joint), direction)
                direction = unit(plus(direction, minus(last, direction), math.exp(-track["step_s"] / _RELAX_S)), last)
            put(position_m, joint, plus(at(position_m, parent), direction, track["bone_m"][joint]))


@helper
def _fit(track: Any) -> None:
    """Give every bone its length, moving doubtful joints more than sure ones."""
    position_m, fitted_m, weight = track["position_m"], track["fitted_m"], track["fit_weight"]
    rate = 1.0 if track["frames"] == 1 else 1 - math.exp(-track["step_s"] / _WEIGHT_S)
    for joint in range(JOINT_COUNT):
        weight[joint] += rate * (track["confidence"][joint] ** 2 + 1e-3 - weight[joint])
        put(fitted_m, joint, at(position_m, joint))
    for sweep in range(_PASSES + 1):
        for joint in range(1, JOINT_COUNT):
            parent = PARENT[joint]
            bone = between(fitted_m, parent, joint)
            excess_m = plus(bone, unit(bone, at(REST_DIRECTIONS, joint)), -track["bone_m"][joint])
            # The last sweep moves only children, which makes every length exact.
            share = 0.0 if sweep == _PASSES else weight[joint] / (weight[joint] + weight[parent])
            put(fitted_m, parent, plus(at(fitted_m, parent), excess_m, share))
            put(fitted_m, joint, plus(at(fitted_m, joint), excess_m, share - 1))
    looseness = max(1 - track["age_s"] / _FIRM_S, 0.0)
    for joint in range(JOINT_COUNT):
        if track["blind_s"][joint] <= MAX_BLIND_S:
            put(
                fitted_m, joint, plus(at(fitted_m, joint), minus(at(position_m, joint), at(fitted_m, joint)), looseness)
            )


@helper
def fit_skeletons(tracks: Array, upward: Vector, rightward: Vector) -> None:
    """Fill `fitted_m` of every seen track. `upward` is against gravity, and `rightward` the camera's x axis."""
    for slot in range(len(tracks)):
        track = tracks[slot]
        if track["candidate"] >= 0:
            _measure_bones(track)
            _infer(track, upward, rightward)
            _fit(track)
