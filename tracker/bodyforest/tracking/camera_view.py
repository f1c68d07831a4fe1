"""One camera of a stream: its back end, its floor, its maps, and what it saw last."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bodyforest.hands import HandTracker
from bodyforest.plausibility import PlausibilityCheck
from bodyforest.tracking.aiming import Outlook, aimer_for
from bodyforest.tracking.candidates import Candidates
from bodyforest.tracking.hand_reporting import describe_hands
from bodyforest.tracking.odometry import Motion, Odometry
from bodyforest.tracking.people import People, Sightings, compile_kernels
from bodyforest.tracking.pose import NO_POSE, Pose
from bodyforest.tracking.room import Room
from bodyforest.tracking.settings import Settings
from bodyforest.tracking.state import SLOTS
from bodyforest.tracking.vectors import Array
from bodyforest_models import Backend, Detections
from bodyforest_models.backends.pair import PairBackend
from bodyforest_protocol import Floor, Frame, Hand, InputError, Person, Schema
from bodyforest_protocol.poses import rigid_pose

ASSUMED_STEP_S = 1 / 30  # between frames whose timestamps do not advance
MIN_STEP_S, _MAX_STEP_S = 1e-4, 60.0  # keep the filters' arithmetic finite; nothing is remembered for as long
_MOVING_PER_S = 0.1  # the change of a pose's numbers, in metres and about radians, from which a camera moves


def step_of(elapsed_s: float) -> float:
    """The time that filters take to have passed."""
    return min(max(elapsed_s, MIN_STEP_S), _MAX_STEP_S) if elapsed_s > 0 else ASSUMED_STEP_S


class Sight(NamedTuple):
    """What a camera made of one frame."""

    frame: Frame  # as it was given
    upright: Frame
    pose: Pose
    elapsed_s: float  # since this camera's frame before
    found: Detections  # in the upright camera's frame
    candidates: Candidates  # in the world
    floor: Floor | None
    has_moved: bool  # by its poses
    motion: Motion | None  # by its depth, for a camera without poses


class CameraView:
    def __init__(self, backend: Backend, hand_backend: PairBackend | None, settings: Settings, schema: Schema) -> None:
        self._backend, self._hand_backend, self._settings, self._schema = backend, hand_backend, settings, schema
        self.plausibility = PlausibilityCheck()
        self.reset()

    def reset(self) -> None:
        self.room = Room(self._schema)
        self.backend_seconds = 0.0  # of the last frame
        self._aimer = aimer_for(self._backend)
        self._hands = self._hand_backend and HandTracker(self._hand_backend, self._settings.smoothing)
        self._odometry = Odometry()
        self._timestamp = math.inf
        self._pose: Pose | None = None

    def pose_of(self, frame: Frame) -> Pose:
        """The frame's own, or else that of the settings. Changes nothing."""
        if not isinstance(frame, Frame):
            raise InputError(f"track takes a bodyforest.Frame, not {type(frame).__name__}")
        if frame.camera_to_world is None:
            return self._settings.pose
        if self._pose not in (None, NO_POSE) and frame.camera_to_world.tolist() == self._pose.rows:
            return self._pose
        return Pose(rigid_pose(frame.camera_to_world))

    def look(self, frame: Frame, pose: Pose, people: People | None, ahead_s: float | None = None) -> Sight:
        """Run the back end. `ahead_s` is by how much the frame is later than the tracks, if other cameras move them."""
        upright, elapsed_s = self._settings.mounting.upright(frame), frame.timestamp - self._timestamp
        step_s = step_of(elapsed_s)
        detecting = time.perf_counter()
        if self._aimer and people:
            to_camera = self._odometry.expected(step_s) if pose is NO_POSE else pose.inverse
            found = self._aimer.detect(upright, people.tracks, elapsed_s, Outlook(to_camera, ahead_s))
        else:
            found = self._backend.detect(upright)
        self.backend_seconds = time.perf_counter() - detecting
        if not self._aimer:
            found = _checked(found, upright, self._schema)

        is_first = self._pose is None
        last, self._pose, self._timestamp = self._pose or pose, pose, frame.timestamp
        has_moved = last is not pose and max(map(math.dist, pose.rows, last.rows, strict=True)) > _MOVING_PER_S * step_s
        floor, motion = self.room.update(upright, found, step_s, pose), None
        if people and pose is NO_POSE:
            motion = self._odometry.update(upright, found.person_map, self.room, step_s)
        if people and is_first:
            compile_kernels(self._schema)
        candidates = Candidates(found.confidences, pose.lifted(found.positions_m), found.joint_confidences)
        return Sight(frame, upright, pose, elapsed_s, found, candidates, floor, has_moved, motion)

    def maps(self, sight: Sight) -> tuple[Array, Array]:
        """The parts and the person map, as the frame was given."""
        mounting = self._settings.mounting
        return mounting.as_given(sight.found.parts), mounting.as_given(sight.found.person_map)

    def sightings(self, sight: Sight, people: People, person_map: Array) -> Sightings:
        return people.sightings(sight.frame, person_map, sight.pose, self._settings.mounting)

    def hands(self, sight: Sight, people: Sequence[Person], person_map: Array) -> tuple[Hand, ...]:
        if not self._hands:
            return ()
        to_camera = sight.pose.inverse.astype(np.float32)
        bodies = (person for person in people if person.schema.has_body_joints)
        bodies_m = {person.id: person.positions @ to_camera[:3, :3].T + to_camera[:3, 3] for person in bodies}
        detecting = time.perf_counter()
        seen = self._hands.track(sight.upright, bodies_m, sight.elapsed_s)
        self.backend_seconds += time.perf_counter() - detecting
        return describe_hands(seen, people, sight.frame, person_map, sight.pose, self._settings)


def _checked(found: Detections, frame: Frame, schema: Schema) -> Detections:
    """In the one layout that the kernels are compiled for. They check no bounds, and a back end may be the user's."""
    found = Detections(
        np.ascontiguousarray(found.confidences, np.float32),
        np.ascontiguousarray(found.positions_m, np.float32),
        np.ascontiguousarray(found.joint_confidences, np.float32),
        np.ascontiguousarray(found.parts, np.uint8),
        np.ascontiguousarray(found.person_map, np.uint8),
    )
    count, joints = found.confidences.size, len(schema.joints)
    shapes = (found.confidences.shape, found.positions_m.shape, found.joint_confidences.shape)
    if count > SLOTS or shapes != ((count,), (count, joints, 3), (count, joints)):
        raise InputError(f"a back end must give {joints} joints for each of at most {SLOTS} candidates")
    if not found.parts.shape == found.person_map.shape == frame.depth.shape:
        raise InputError("a back end must give maps of the frame's shape")
    return found
