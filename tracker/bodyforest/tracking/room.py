"""What a stream shows of the room: where the floor is, and whether the camera is moving."""

import math
from dataclasses import replace

import numpy as np

from bodyforest.tracking import floor_votes, planes
from bodyforest.tracking.planes import Plane
from bodyforest.tracking.pose import NO_POSE, Pose
from bodyforest.tracking.state import JOINT_COUNT, NECK, PELVIS
from bodyforest.tracking.vectors import Array, Vector
from bodyforest_kernels.arrays import read_only
from bodyforest_models import Detections
from bodyforest_protocol import Camera, Floor, Frame, Schema

_LEVEL: Vector = (0.0, -1.0, 0.0)
_COMPARE_S = 0.2  # between the two samples that tell whether the camera moves
_SEARCH_S = 0.25  # between searches; in the other frames the known floor is only followed
_MAX_DIRECTIONS = 6  # in one search
_MAX_HOLD_S, _MAX_MOVING_HOLD_S = 10.0, 0.3  # for which a floor is kept that is no longer seen
_STEADY_S = 0.5  # over which small changes of the floor are averaged
_MOVED_M, _MOVED_RAD = 0.02, math.radians(0.8)  # a change this large is followed at once
_FURNITURE_M = 0.2  # a plane that appears this far above the floor of a moment ago is not the floor
_SAME_WAY = 0.35  # the distance between unit vectors that point about the same way: 20 degrees
_MIN_VOTES, _MIN_LEAD = 0.25, 1.0  # that the floor needs, and by which it must pass any plane that faces another way
_MAX_TRUST = 4.0  # in votes
_NOBODY = Detections.of(
    np.zeros((0, JOINT_COUNT, 3), np.float32),
    np.zeros((0, 1 + JOINT_COUNT), np.float32),
    *np.zeros((2, 0, 0), np.uint8),
)


class Room:
    """One camera's floor, put to the vote a few times a second, and followed in between if the camera moves."""

    def __init__(self, schema: Schema) -> None:
        self._has_bodies = schema.has_body_joints  # other joints say nothing of where the floor is
        self.upward = _LEVEL  # the floor's normal in the upright camera's frame, as last known
        self.camera_is_still = False
        self._pose = NO_POSE
        self.points_m, self._earlier_m, self._level = np.zeros((3, planes.FIELDS, planes.POINTS), np.float32)
        self._height_m = 0.0  # 0 while there is no floor
        self._credit_s = 0.0  # for how much longer it will be kept; earned by seeing it
        self._seen = False  # in the last frame
        self._trust = 0.0  # the votes that `upward` has kept from people who stood on the floor
        self._since_compared_s = self._since_search_s = math.inf
        self._searches = 0
        self.is_unchanged = False  # whether the last frame was passed over, as being like the one that was sampled
        self._passed_s = 0.0  # since that one
        self._camera: Camera | None = None
        self._sight_lines: tuple[Array, Array]
        self._reported: Floor | None = None

    def update(self, frame: Frame, found: Detections, step_s: float, pose: Pose) -> Floor | None:
        """Look at an upright frame, and return the floor if it is known. `points_m` is then a sample of the room."""
        depth_mm, is_same_view = read_only(frame.depth), pose is self._pose
        if frame.camera is not self._camera:
            is_same_view &= frame.camera == self._camera
            self._camera, self._sight_lines = frame.camera, planes.sight_lines(frame.camera)
        self._passed_s += step_s
        self.is_unchanged = (
            planes.is_as_sampled(depth_mm, found.person_map, self._sight_lines[0], self.points_m)
            and is_same_view
            and self.camera_is_still
            and self._since_search_s + self._passed_s < _SEARCH_S
        )
        if not self.is_unchanged:
            planes.sample(depth_mm, found.person_map, *self._sight_lines, self.points_m)
            self._reported, self._passed_s = self._follow_floor(found, self._passed_s, pose), 0.0
        return self._reported

    def _follow_floor(self, found: Detections, step_s: float, pose: Pose) -> Floor | None:
        if pose is not self._pose:
            self._move_camera(pose)
        if not self._has_bodies:
            found = replace(_NOBODY, person_map=found.person_map)
        self._since_compared_s += step_s
        if self._since_compared_s >= _COMPARE_S:
            self.camera_is_still = planes.changed_share(self.points_m, self._earlier_m) < planes.MAX_STILL_CHANGE
            self._earlier_m[:], self._since_compared_s = self.points_m, 0.0
        self._credit_s = min(self._credit_s, _MAX_HOLD_S if self.camera_is_still else _MAX_MOVING_HOLD_S) - step_s
        if self._credit_s < 0:
            self._height_m = self._credit_s = 0.0
            self._trust = max(self._trust - step_s, 0.0)

        plane = self._followed()
        self._since_search_s += step_s
        if self._since_search_s >= _SEARCH_S or (self._seen and plane is None):
            plane, self._since_search_s = self._chosen(plane, found), 0.0
        self._seen = plane is not None
        if plane is not None:
            self._move_to(plane, step_s)
            self._credit_s += 3 * step_s
        return self._floor() if self._height_m else None

    def _move_camera(self, pose: Pose) -> None:
        """The floor stays where it was in the world."""
        if NO_POSE not in (pose, self._pose):
            normal, origin_height_m = self._in_world((self.upward, self._height_m))
            self.upward = pose.turned_back(normal)
            if self._height_m:
                self._height_m = max(origin_height_m + math.sumprod(normal, pose.place_m), 0.0)
        self._pose = pose

    def _followed(self) -> Plane | None:
        if not self._height_m:
            return None
        plane = planes.follow(self.points_m, self._level, (self.upward, self._height_m))
        return plane if plane[1] else None

    def _chosen(self, followed: Plane | None, found: Detections) -> Plane | None:
        """The plane in view that clearly has the most votes. A known floor that people speak against is forgotten."""
        if self._height_m:
            known = (self.upward, self._height_m)
            self._trust = min(max(self._trust + self._by_people(known, found) / 4, 0.0), _MAX_TRUST)
            if self._votes(known, found) < _MIN_VOTES:
                self._height_m, self._credit_s, followed = 0.0, 0.0, None
        candidates = [followed] if followed else []
        for upward, within_rad in self._directions(found):
            self._searches += 1
            plane = planes.search(self.points_m, self._level, upward, within_rad, self._searches)
            if plane[1] and not (self._faces_upward(plane) and plane[1] < self._height_m - _FURNITURE_M):
                candidates.append(plane)
        votes = {plane: self._votes(plane, found) for plane in candidates}
        ranked = sorted(candidates, key=votes.__getitem__, reverse=True)
        if not ranked or votes[ranked[0]] < _MIN_VOTES:
            return None
        best = ranked[0]
        for other in ranked[1:]:
            if math.dist(other[0], best[0]) > _SAME_WAY:
                if votes[other] > votes[ranked[0]] - _MIN_LEAD:
                    return followed
            elif other[1] > best[1] + _FURNITURE_M / 2 and votes[other] >= _MIN_VOTES:
                best = other  # of planes that face one way, all but the lowest are furniture
        if not self._faces_upward(best):
            self._trust = 0.0
        return best

    def _directions(self, found: Detections) -> list[tuple[Vector, float]]:
        """The ways that the floor may face, each with the angle within which it may."""
        hints = [self.upward] if self._trust or self._height_m else []
        if any(self._pose.place_m):  # a world whose origin may be on the floor: its y and z axes
            hints += [(x, y, z) for x, y, z, _ in self._pose.rows[1:3]]
        trunks_m = (found.positions_m[:, NECK] - found.positions_m[:, PELVIS]).tolist()
        for (x, y, z), chance in zip(trunks_m, found.confidences.tolist(), strict=True):
            if chance > floor_votes.MIN_CHANCE and (size := math.hypot(x, y, z)):
                hints.append((x / size, y / size, z / size))
        directions = [(floor_votes.UPRIGHT, floor_votes.UPRIGHT_RAD)]
        for hint in hints:
            if all(math.dist(hint, upward) > _SAME_WAY for upward, _ in directions):
                directions.append((hint, floor_votes.LEAN_RAD))
        return directions[:_MAX_DIRECTIONS]

    def _votes(self, plane: Plane, found: Detections) -> float:
        votes = floor_votes.by_camera(plane) + floor_votes.by_world(self._in_world(plane))
        votes += self._by_people(plane, found) + (self._trust if self._faces_upward(plane) else -self._trust)
        if not (self._faces_upward(plane) and abs(plane[1] - self._height_m) < _FURNITURE_M):  # a newcomer
            votes += floor_votes.by_furniture(plane, self.points_m) + floor_votes.by_size(plane, self.points_m)
        return votes

    def _by_people(self, plane: Plane, found: Detections) -> float:
        people = found.confidences, found.positions_m, found.joint_confidences
        return floor_votes.by_people(plane, self.points_m, *people)

    def _faces_upward(self, plane: Plane) -> bool:
        return math.dist(plane[0], self.upward) < _SAME_WAY

    def _move_to(self, plane: Plane, step_s: float) -> None:
        normal, height_m = plane
        change = math.hypot((height_m - self._height_m) / _MOVED_M, math.dist(normal, self.upward) / _MOVED_RAD)
        rate = min(1.0, step_s / _STEADY_S + change * change)
        x, y, z = (old + rate * (new - old) for old, new in zip(self.upward, normal, strict=True))
        size = math.hypot(x, y, z)
        self.upward = (x / size, y / size, z / size)
        self._height_m += rate * (height_m - self._height_m)

    def _in_world(self, plane: Plane) -> Plane:
        """The plane's normal in the frame of the results, and the height of that frame's origin above it."""
        normal, (x, y, z) = self._pose.turned(plane[0]), self._pose.place_m
        return normal, plane[1] - normal[0] * x - normal[1] * y - normal[2] * z

    def _floor(self) -> Floor:
        x, y, z = self.upward
        tilt_deg, roll_deg = math.degrees(math.atan2(-z, math.hypot(x, y))), math.degrees(math.atan2(-x, -y))
        return Floor(*self._in_world((self.upward, self._height_m)), self._height_m, tilt_deg, roll_deg)
