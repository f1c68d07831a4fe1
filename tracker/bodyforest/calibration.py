"""Cameras' poses, from one person who walks where their views overlap.

The person's trunk ties the cameras to one another, and each camera's floor fixes its height, tilt and roll. Only the
middles of left and right joints are used, so a camera that takes a back for a front does no harm.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from bodyforest.tracking.state import MIRRORED, joint_indices
from bodyforest.tracking.vectors import Array
from bodyforest_protocol import Frame, InputError, Result
from bodyforest_protocol.poses import Matrix, inverse, moved

_JOINTS = np.array([j for j in joint_indices("pelvis", "spine", "neck", "head", "shoulder", "hip") if j <= MIRRORED[j]])
_MIN_CONFIDENCE = 0.7
_WALKED_M = 0.6  # further than a dummy, or someone who sits and waits, seems to move
_MAX_GAP_S = 0.25  # between two frames of a camera, for the person's place between them to be known
#: Two cameras are tied if both see the person for this long, over a path with this spread (a standard deviation).
MIN_SHARED_S, MIN_SPREAD_M = 2.0, 0.3
#: Cameras whose views of the person differ by more in the median are not calibrated.
MAX_ERROR_M = 0.1
_JOINT_M = 0.03  # a camera's error in a joint
_POINTS_A_SECOND = 2.0  # errors last, so a second of joints is worth only this many independent ones
_FLOOR_M, _FLOOR_RAD = 0.005, math.radians(0.2)  # a camera's error in its floor
_MIN_FLOOR_SHARE = 0.3  # of a camera's frames
_MAX_MOMENTS = 600  # for each pair of cameras, which bounds the time that a long walk takes


def without_pose(frame: Frame) -> Frame:
    return replace(frame, camera_to_world=None)


class Walk:
    """What one camera saw of the one person who walks, from a tracker with no pose and no smoothing."""

    def __init__(self) -> None:
        self.times_s: list[float] = []
        self.points_m: list[Array] = []  # for each time, (points, 3) with NaN for doubtful ones
        self._floors: list[tuple[float, ...]] = []
        self._frames = 0
        self._first_m: dict[int, Array] = {}  # where each id was first seen
        self._walkers: set[int] = set()

    def add(self, result: Result) -> None:
        if not result.schema.has_body_joints:
            raise InputError("calibration needs a model with a body's joints")
        self._frames += 1
        if result.floor:
            self._floors.append((*result.floor.normal, result.floor.height_m))
        for one in result.people:
            if math.dist(one.positions[0], self._first_m.setdefault(one.id, one.positions[0])) > _WALKED_M:
                self._walkers.add(one.id)
        people = [one for one in result.people if len(result.people) == 1 or one.id in self._walkers]
        if len(people) == 1 and not (self.times_s and result.timestamp <= self.times_s[-1]):
            person, twins = people[0], MIRRORED[_JOINTS]
            is_sure = np.minimum(person.confidences[_JOINTS], person.confidences[twins]) >= _MIN_CONFIDENCE
            middles_m = (person.positions[_JOINTS] + person.positions[twins]) / 2
            self.times_s.append(result.timestamp)
            self.points_m.append(np.where(is_sure[:, None], middles_m, np.nan))

    def floor(self) -> Array | None:
        """Its normal, and the camera's height."""
        if len(self._floors) <= _MIN_FLOOR_SHARE * self._frames:
            return None
        plane = np.median(self._floors, axis=0)
        return np.append(plane[:3] / np.linalg.norm(plane[:3]), plane[3])


class Placement(NamedTuple):
    """One camera's pose, and how far to trust it."""

    camera_to_world: Matrix
    shared_s: float  # for which it saw the person together with another camera
    error_m: float  # the median distance between its joints and the other cameras'


class _Tie(NamedTuple):
    """The same points as two cameras saw them."""

    names: tuple[str, str]
    points_m: tuple[Array, Array]
    seconds: float

    def apart_m(self, poses: Mapping[str, Matrix]) -> Array:
        one_m, other_m = (moved(own_m, poses[name]) for name, own_m in zip(self.names, self.points_m, strict=True))
        return one_m - other_m


def calibrate(walks: Mapping[str, Walk]) -> dict[str, Placement]:
    """In a world whose origin is on the floor under the first camera, with x the way that it faces and z up."""
    if len(walks) < 2:
        raise InputError("calibration needs at least two cameras")
    for name, walk in walks.items():
        if len(walk.times_s) < 2:
            raise InputError(f"camera {name!r} never saw one person alone; one, and only one, must walk in its view")
    ties = [tie for pair in itertools.combinations(walks, 2) if (tie := _tie(pair, walks))]
    floors = {name: floor for name, walk in walks.items() if (floor := walk.floor()) is not None}
    poses = _chained(list(walks), ties)
    if not floors:
        raise InputError("no camera sees the floor; tilt one down until the floor fills a part of its view")
    poses = _levelled(_refined(_levelled(poses, floors), ties, floors), {})
    placements = {}
    for name in walks:
        own = [tie for tie in ties if name in tie.names]
        error_m = float(np.median(np.linalg.norm(np.concatenate([tie.apart_m(poses) for tie in own]), axis=1)))
        placements[name] = Placement(poses[name], max(tie.seconds for tie in own), error_m)
    worst = max(reversed(placements), key=lambda name: placements[name].error_m)
    if placements[worst].error_m > MAX_ERROR_M:
        raise InputError(
            f"camera {worst!r} and the others disagree by {100 * placements[worst].error_m:.0f} cm on where the person "
            "was; they need one clock, the right intrinsics, and to stand still"
        )
    return placements


def _tie(names: tuple[str, str], walks: Mapping[str, Walk]) -> _Tie | None:
    """The first camera's points, and the second's at the same times. None if they share too little."""
    one, other = (walks[name] for name in names)
    times_s, other_times_s, other_m = np.array(one.times_s), np.array(other.times_s), np.array(other.points_m)
    after = np.searchsorted(other_times_s, times_s).clip(1, len(other_times_s) - 1)
    gaps_s = other_times_s[after] - other_times_s[after - 1]
    shares = (times_s - other_times_s[after - 1]) / gaps_s
    between_m = other_m[after - 1] + shares[:, None, None] * (other_m[after] - other_m[after - 1])
    own_m, is_near = np.array(one.points_m), (gaps_s <= _MAX_GAP_S) & (shares >= 0) & (shares <= 1)
    is_shared = is_near[:, None] & ~np.isnan(own_m + between_m)[..., 0]
    moments = np.flatnonzero(is_shared.any(axis=1))
    seconds = len(moments) * min(float(np.median(np.diff(times_s))), _MAX_GAP_S)
    if seconds < MIN_SHARED_S:
        return None
    paths_m = (own_m[is_shared[:, n], n] for n in range(len(_JOINTS)))
    if np.linalg.norm(max(paths_m, key=len).std(axis=0)) < MIN_SPREAD_M:
        return None
    kept = moments[:: math.ceil(len(moments) / _MAX_MOMENTS)]
    return _Tie(names, (own_m[kept][is_shared[kept]], between_m[kept][is_shared[kept]]), seconds)


def _fitted(from_m: Array, to_m: Array) -> Matrix:
    """The pose that takes most of the one set of points to the other."""
    pose, weights = np.eye(4), np.ones(len(from_m))
    for _ in range(10):
        start_m, end_m = (np.average(points_m, 0, weights) for points_m in (from_m, to_m))
        pose[:3, :3] = Rotation.align_vectors(to_m - end_m, from_m - start_m, weights)[0].as_matrix()
        pose[:3, 3] = end_m - pose[:3, :3] @ start_m
        weights = 1 / (np.square(moved(from_m, pose) - to_m).sum(axis=1) + _JOINT_M**2)
    return pose


def _chained(names: list[str], ties: list[_Tie]) -> dict[str, Matrix]:
    """First poses in the first camera's frame, along the longest ties."""
    poses = {names[0]: np.eye(4)}
    while len(poses) < len(names):
        reaching = [tie for tie in ties if (tie.names[0] in poses) != (tie.names[1] in poses)]
        if not reaching:
            raise InputError(
                f"camera {next(name for name in names if name not in poses)!r} shares too little with "
                f"{', '.join(map(repr, poses))}: on one clock, both must see the person walk a metre or more, "
                f"for {MIN_SHARED_S:g} s in all"
            )
        tie = max(reaching, key=lambda one: one.seconds)
        known = tie.names[1] in poses
        poses[tie.names[not known]] = poses[tie.names[known]] @ _fitted(tie.points_m[not known], tie.points_m[known])
    return poses


def _levelled(poses: Mapping[str, Matrix], floors: Mapping[str, Array]) -> dict[str, Matrix]:
    """The same cameras in the world of `calibrate`, by the first floor. With none, they are level already."""
    up, height_m = np.array([0.0, 0.0, 1.0]), 0.0
    for name, floor in itertools.islice(floors.items(), 1):
        up = poses[name][:3, :3] @ floor[:3]
        height_m = floor[3] - up @ poses[name][:3, 3]
    right, _, _, place_m = next(iter(poses.values()))[:3].T
    ahead = next(iter(poses.values()))[:3, 2]
    # A camera that looks straight down faces no way, so the top of its image stands in.
    forward = ahead - up * (ahead @ up) if abs(ahead @ up) < 0.95 else np.cross(up, right)
    forward = forward / np.linalg.norm(forward)
    world = np.eye(4)
    world[:3] = np.column_stack([forward, np.cross(up, forward), up, place_m - up * (place_m @ up + height_m)])
    return {name: inverse(world) @ pose for name, pose in poses.items()}


def _refined(poses: Mapping[str, Matrix], ties: list[_Tie], floors: Mapping[str, Array]) -> dict[str, Matrix]:
    """The poses that best fit all ties and floors at once. A floor that is a table or a wall is outvoted."""

    def changed(steps: Array) -> dict[str, Matrix]:
        new = {name: pose.copy() for name, pose in poses.items()}
        for pose, step in zip(new.values(), steps.reshape(-1, 6), strict=True):
            pose[:3, :3], pose[:3, 3] = (
                Rotation.from_rotvec(step[:3]).as_matrix() @ pose[:3, :3],
                pose[:3, 3] + step[3:],
            )
        return new

    def softened(errors: Array, weight: float = 1.0) -> Array:
        """Rows whose squares add up to a Cauchy loss."""
        squares = np.square(errors).sum(axis=1, keepdims=True) / 4 + 1e-12
        return np.asarray(errors * np.sqrt(weight * np.log1p(squares) / squares)).ravel()

    def errors(steps: Array) -> Array:
        new, rows = changed(steps), [steps * 1e-2]  # nothing else holds the whole rig from sliding over the floor
        for tie in ties:
            rows.append(softened(tie.apart_m(new) / _JOINT_M, _POINTS_A_SECOND * tie.seconds / len(tie.points_m[0])))
        for name, floor in floors.items():
            tilt = (new[name][:3, :3] @ floor[:3] - (0, 0, 1)) / _FLOOR_RAD
            rows.append(softened(np.append(tilt, (new[name][2, 3] - floor[3]) / _FLOOR_M)[None]))
        return np.concatenate(rows)

    return changed(least_squares(errors, np.zeros(6 * len(poses)), max_nfev=50).x)
