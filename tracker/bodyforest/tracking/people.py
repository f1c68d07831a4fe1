"""The people of one stream: runs the steps of tracking on each frame's candidates."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from bodyforest.tracking import matching, planes, reporting, steps
from bodyforest.tracking.candidates import Candidates
from bodyforest.tracking.figure import figure_of
from bodyforest.tracking.mounting import Mounting
from bodyforest.tracking.odometry import Motion
from bodyforest.tracking.pose import NO_POSE, Pose
from bodyforest.tracking.reporting import GRID_SIDE
from bodyforest.tracking.settings import Settings
from bodyforest.tracking.state import SLOTS, TRACK
from bodyforest.tracking.vectors import IDENTITY, Array, Vector
from bodyforest_kernels.arrays import read_only
from bodyforest_models import Detections
from bodyforest_protocol import Camera, Frame, Person, Schema
from bodyforest_protocol.surfaces import GRID_NUMBERS, Readings

_WATCHING_S, _MAX_WATCHING_STEP_S = 0.5, 0.15


class Surroundings(NamedTuple):
    """What the cameras say besides their candidates."""

    pose: Pose  # of the first
    upward: Vector  # against gravity, in the world
    is_still: bool  # whether their depth stays as it was
    swept: float  # see `matching.fill_costs`


class Sightings(NamedTuple):
    """How the people to report appear to a camera, with a row for each."""

    pixels: Array  # (people, joints, 2)
    tracked: Array  # (people, joints)
    measured: list[tuple[Readings, ...]]


class People:
    """Ids and smoothing serve any schema with joints. The body's also get sides, a skeleton and orientations."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._schema, self._state = schema, steps.new_state(settings, schema)
        self.figures = np.array([figure_of(schema)])  # numba takes a record ten times as quickly in an array
        self.tracks = np.zeros(SLOTS, TRACK)
        self.tracks["orientation"], self.tracks["candidate"] = IDENTITY, -1
        self._used = 0  # the slots from here on are free
        self._ids, self._beliefs = self.tracks["id"], self.tracks["belief"]
        self._slots, self._labels = self._state["slots"][0], self._state["labels"][0]
        self._reported = self._slots[:0]
        self._watched_s = 0.0  # for how long the cameras have been still, with no gap between frames
        self._nobody = Sightings(
            np.empty((0, len(schema.joints), 2), np.float32), np.empty((0, len(schema.joints)), np.bool_), []
        )

    def follow_camera(self, motion: Motion) -> None:
        """For a camera without a pose. If it has lost its bearings, a new id is better than someone else's."""
        if motion.matrix is None:
            self.tracks["frames"][self.tracks["candidate"] < 0] = 0
        else:
            matching.carry(self.tracks, motion.matrix, motion.is_first)

    def forget(self) -> None:
        """Everyone gets a new id."""
        self.tracks["frames"], self.tracks["candidate"] = 0, -1

    def update(self, found: Candidates, step_s: float, around: Surroundings) -> None:
        """Take in a moment's candidates, and choose whom to report."""
        count = len(found.chances)
        self._watched_s = self._watched_s + step_s if around.is_still and step_s < _MAX_WATCHING_STEP_S else 0.0
        if not (count or self._used):
            return
        tracks = self.tracks[: self._used + count]
        costs = np.empty((count, len(tracks) + count))
        steps.weigh(tracks, self.figures, self._state, *found, step_s, around.swept, costs)
        columns, pose, is_watching = linear_sum_assignment(costs)[1], around.pose, self._watched_s > _WATCHING_S
        camera = around.upward, pose.rightward, pose.place_m
        reported, self._used = steps.advance(
            tracks, self.figures, self._state, *found, columns, camera, around.is_still, is_watching
        )
        self._reported = self._slots[:reported]

    @property
    def ids(self) -> list[int]:
        """Of those to report."""
        return [self._ids.item(slot) for slot in self._reported.tolist()]

    def renumber(self, found: Detections, groups: Array | None = None) -> None:
        """Make a camera's maps hold only those to report. `groups` are what fusion made of its candidates."""
        labels, count = self._labels, len(found.confidences)
        if groups is not None:
            labels = np.zeros_like(labels)
            labels[1 : count + 1] = self._labels[groups + 1]
        for label, new in enumerate(labels[: count + 1].tolist()):
            if new != label:
                reporting.relabel(labels, label, found.person_map.ravel(), found.parts.ravel())
                break

    def sightings(self, frame: Frame, person_map: Array, pose: Pose, mounting: Mounting) -> Sightings:
        """Of those to report. `frame` and `person_map` are as the frame was given."""
        if not len(self._reported):
            return self._nobody
        tracks, slots, camera, depth_mm = self.tracks, self._reported, frame.camera, read_only(frame.depth)
        count, joints = len(slots), len(self._schema.joints)
        pixels, seen = np.empty((count, joints, 2), np.float32), np.empty((count, joints), np.bool_)
        depths_m, surfaces = np.empty((count, joints)), np.empty((count, GRID_NUMBERS + GRID_SIDE**2), np.uint16)
        reporting.locate(tracks, slots, pose.inverse, mounting.projection(camera), pixels, depths_m)
        pixels = reporting.through_lens(pixels, camera)
        reporting.read_people(
            tracks, self.figures, slots, pixels, depths_m, camera.fx, depth_mm, person_map, seen, surfaces
        )
        to_results = mounting.to_upright if pose is NO_POSE else pose.matrix @ mounting.to_upright
        return Sightings(pixels, seen, [(Readings(surfaces[n], camera, to_results),) for n in range(count)])

    def describe(self, seen: Sightings) -> tuple[Person, ...]:
        """Those to report."""
        if not seen.measured:
            return ()
        shape = seen.tracked.shape
        positions_m, velocities_m_s = np.empty((*shape, 3), np.float32), np.empty((*shape, 3), np.float32)
        turns, confidences = np.empty((*shape, 4), np.float32), np.empty(shape, np.float32)
        reporting.describe(self.tracks, self._reported, positions_m, velocities_m_s, turns, confidences)
        return tuple(
            Person(
                self._ids.item(slot),
                self._beliefs.item(slot),
                positions_m[n],
                seen.pixels[n],
                turns[n],
                confidences[n],
                seen.tracked[n],
                self._schema,
                velocities_m_s[n],
                seen.measured[n],
            )
            for n, slot in enumerate(self._reported.tolist())
        )


@cache
def compile_kernels(schema: Schema) -> None:
    """Follow one made-up person for a frame, so that no frame in mid-stream waits for a kernel to be compiled."""
    people, shape = People(Settings.of({}), schema), (1, len(schema.joints))
    joints_m = Pose(np.eye(4)).lifted(np.ones((*shape, 3), np.float32))
    found = Candidates(np.ones(1, np.float32), joints_m, np.ones(shape, np.float32))
    people.update(found, 1.0, Surroundings(NO_POSE, (0.0, -1.0, 0.0), True, 0.0))
    frame, labels = Frame(np.zeros((1, 1), np.uint16), Camera(1, 1, 1.0, 1.0, 0.0, 0.0)), np.zeros(1, np.uint8)
    people.describe(people.sightings(frame, labels[None], NO_POSE, Mounting(0, False)))
    reporting.relabel(labels, 1, labels, labels)
    matching.carry(people.tracks, NO_POSE.matrix, False)
    sample = np.zeros((planes.FIELDS, planes.POINTS), np.float32)
    planes.follow(sample, sample, ((0.0, -1.0, 0.0), 1.0))
