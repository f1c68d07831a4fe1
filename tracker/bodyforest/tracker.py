"""The tracker: one stream's frames in, its people out."""

import time
from typing import Unpack

from bodyforest.gestures import Gestures
from bodyforest.stream import AnyModel, Hands, Stream
from bodyforest.tracking.camera_view import CameraView, step_of
from bodyforest.tracking.matching import SWEPT_BY_ESTIMATE, SWEPT_BY_POSES
from bodyforest.tracking.people import Surroundings
from bodyforest.tracking.pose import NO_POSE
from bodyforest.tracking.settings import Settings
from bodyforest_models import Backend
from bodyforest_protocol import Frame, Person, Result
from bodyforest_protocol.settings import TrackingSettings


class Tracker(Stream):
    """Follows the people that one camera sees. Use it from one thread at a time.

    model: a shipped model's name, a model file's path, or what `load_model` gave. Its labels and joints may be any.
    backend: "auto", "cpu", "cuda" or "onnx", or an object with `name` and `detect(frame) -> Detections`.
    threads: how many the back end may use.
    smoothing: from 0 (off) to 1.
    rotation: the degrees clockwise (0, 90, 180 or 270) by which the image must be turned to be upright.
    mirror: whether the source gives a mirror image. It is undone before the rotation.
    camera_to_world: a rigid 4x4 transform for positions, orientations and the floor. A frame's own overrides it.
    zone: ((x_min, y_min, z_min), (x_max, y_max, z_max)); people whose pelvis is outside it are not reported,
        nor are hands outside it that have no reported person.
    max_people: from 1 to 32; those reported longest keep their places.
    hands: whether to find hands too. It may also be a hand model, as for `model`, or a back end that runs one.
    gestures: whether to recognise postures and events. It may also be the path of a model that was taught others too.

    Positions are metres in the frame of the upright, unmirrored camera (x right, y down, z forward), or in the world
    with `camera_to_world`. Maps and pixels always refer to the image as it was given.
    """

    def __init__(
        self,
        model: AnyModel = "default",
        backend: str | Backend = "auto",
        threads: int = 1,
        *,
        hands: Hands = False,
        gestures: Gestures = False,
        **settings: Unpack[TrackingSettings],
    ) -> None:
        super().__init__(model, backend, threads, Settings.of(settings), hands, gestures)
        self._view = CameraView(self._backend, self._hand_backend, self._settings, self.schema)
        self.reset()

    def reset(self) -> None:
        """Begin a new stream: forget the people and the floor, and count frames and ids afresh."""
        super().reset()
        self._view.reset()
        self._had_pose = False

    def track(self, frame: Frame) -> Result:
        """Find and follow the people in the stream's next frame."""
        start, view, tracked = time.perf_counter(), self._view, self._people
        pose = view.pose_of(frame)
        has_pose = pose is not NO_POSE
        if tracked and has_pose != self._had_pose:  # nothing says where the one frame of reference is in the other
            tracked.forget()
        self._had_pose = has_pose
        sight = view.look(frame, pose, tracked)
        step_s = step_of(sight.elapsed_s)
        if tracked:
            if sight.motion:
                tracked.follow_camera(sight.motion)
            swept = SWEPT_BY_ESTIMATE if sight.motion else SWEPT_BY_POSES * sight.has_moved
            around = Surroundings(pose, pose.turned(view.room.upward), view.room.camera_is_still, swept)
            tracked.update(sight.candidates, step_s, around)
            tracked.renumber(sight.found)
        parts, person_map = view.maps(sight)
        people: tuple[Person, ...] = tracked.describe(view.sightings(sight, tracked, person_map)) if tracked else ()
        hands = view.hands(sight, people, person_map)
        if self._hand_backend:
            self._wrists.turn(people, hands, step_s)
        result = Result(
            people,
            parts,
            person_map,
            frame.camera,
            frame.timestamp,
            self._frame_number,
            self.stream_id,
            sight.floor,
            warnings=view.plausibility.warnings(frame, people),
            schema=self.schema,
            hands=hands,
            tracks_hands=self._hand_backend is not None,
            camera_to_world=pose.matrix.copy() if has_pose else None,
        )
        if self._recogniser:
            self._recogniser.update(result)
        self._frame_number += 1
        self.backend_seconds = view.backend_seconds
        self.tracking_seconds = time.perf_counter() - start - self.backend_seconds
        return result
