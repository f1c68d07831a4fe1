"""The rig: frames from several cameras in, one list of people out."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from bodyforest.gestures import Gestures
from bodyforest.stream import AnyModel, Hands, Stream
from bodyforest.tracking.camera_view import ASSUMED_STEP_S, MIN_STEP_S, CameraView, Sight, step_of
from bodyforest.tracking.dissent import weigh_dissent
from bodyforest.tracking.fusion import compile_fusion, fuse
from bodyforest.tracking.hand_orientation import MIDDLE_KNUCKLE
from bodyforest.tracking.matching import SWEPT_BY_POSES
from bodyforest.tracking.people import People, Sightings, Surroundings
from bodyforest.tracking.pose import NO_POSE, Pose
from bodyforest.tracking.settings import Settings
from bodyforest.tracking.vectors import Array
from bodyforest_models import Backend
from bodyforest_protocol import CameraError, Frame, Hand, InputError, Result, View
from bodyforest_protocol.hand import HAND
from bodyforest_protocol.poses import MAX_LATE_S
from bodyforest_protocol.settings import TrackingSettings
from bodyforest_protocol.surfaces import Readings

MAX_CAMERAS, MAX_NAME_CHARACTERS = 16, 200
#: What each camera of a rig may have for itself.
CAMERA_SETTINGS = ("camera_to_world", "rotation", "mirror")
#: A camera's last frame counts for this many of its own intervals, but at least and at most for these times.
_HELD_FRAMES, _MIN_HELD_S, _MAX_HELD_S = 2.5, 0.1, 0.5


@dataclass
class _Member:
    """One camera, and what it said last."""

    view: CameraView
    sight: Sight | None = None
    timestamp: float = -math.inf  # of that sight, on the rig's clock
    seen: dict[int, tuple[Array, tuple[Readings, ...]]] = field(default_factory=dict)  # joints and surface, by id
    hands: tuple[Hand, ...] = ()
    warnings: tuple[str, ...] = ()

    def is_current(self, clock_s: float) -> bool:
        held_s = _HELD_FRAMES * step_of(self.sight.elapsed_s) if self.sight else 0.0
        return 0 <= clock_s - self.timestamp <= min(max(held_s, _MIN_HELD_S), _MAX_HELD_S)


class Rig(Stream):
    """Follows people through several cameras whose poses are known. Use it from one thread at a time.

    It takes Tracker's arguments, and `zone` is in the world. Each camera gets a back end of its own. For a back end
    of your own, give a function that makes one; an object is shared by all cameras.

    cameras: the cameras by name, each with its own `camera_to_world`, `rotation` and `mirror`, if any. Other names are
        then refused. Without it, a camera joins with its first frame.
    """

    def __init__(
        self,
        model: AnyModel = "default",
        backend: str | Backend | Callable[[], Backend] = "auto",
        threads: int = 1,
        *,
        cameras: Mapping[str, Mapping[str, Any]] | None = None,
        hands: Hands = False,
        gestures: Gestures = False,
        **settings: Unpack[TrackingSettings],
    ) -> None:
        if settings.get("camera_to_world") is not None:
            raise InputError("a rig's cameras cannot share one camera_to_world: give it with each frame, or in cameras")
        super().__init__(model, _made(backend), threads, Settings.of(settings), hands, gestures)
        self._backend_asked, self._hands_asked = self.backend_name if isinstance(backend, str) else backend, hands
        self._members: dict[str, _Member] = {}
        self._is_closed = cameras is not None
        if cameras is not None and not (isinstance(cameras, Mapping) and cameras):
            raise InputError('cameras must give settings by name, such as {"left": {"rotation": 90}, "right": {}}')
        for name, own in (cameras or {}).items():
            with _naming(name):
                self._members[name] = self._new_member(name, _camera_settings(settings, own), len(self._members))
        compile_fusion()
        self.reset()

    def reset(self) -> None:
        """Begin a new stream: forget the people and the floors, and count frames and ids afresh."""
        super().reset()
        for name, member in self._members.items():
            member.view.reset()
            self._members[name] = _Member(member.view)
        self._clock_s = -math.inf
        #: What `track` last returned.
        self.last_result: Result | None = None

    def track(self, frames: Mapping[str, Frame]) -> Result:
        """Take in the next frame of any of the cameras. All timestamps must be on one clock.

        If a frame is refused, a CameraError names its camera and the rig is as it was, so the others can go on.
        """
        start, tracked = time.perf_counter(), self._people
        poses = self._admit(frames)
        fresh = {name: member for name, member in self._members.items() if name in frames}
        sights = {}
        for name, member in fresh.items():
            with _naming(name):
                sights[name] = member.view.look(
                    frames[name], poses[name], tracked, frames[name].timestamp - self._clock_s
                )
        step_s = self._advance(sights)
        current = {name: one for name, one in self._members.items() if name in fresh or one.is_current(self._clock_s)}
        if tracked:
            self._update(tracked, current, sights, step_s)

        views = {name: self._view(fresh[name], sight) for name, sight in sights.items()}
        first = next(iter(views.values()))
        people = tracked.describe(_joined(first, tracked.ids, list(current.values()))) if tracked else ()
        for name, member in fresh.items():
            member.hands = member.view.hands(sights[name], people, views[name].person_map)
            warnings = member.view.plausibility.warnings(frames[name], people)
            member.warnings = tuple(f"{warning} (camera {name!r})" for warning in warnings)
        hands = _best_hands([hand for one in current.values() for hand in one.hands], [one.id for one in people])
        self._wrists.turn(people, hands, step_s)
        result = Result(
            people,
            first.parts,
            first.person_map,
            first.camera,
            self._clock_s,
            self._frame_number,
            self.stream_id,
            next((one.sight.floor for one in current.values() if one.sight and one.sight.floor), None),
            warnings=tuple(warning for one in current.values() for warning in one.warnings),
            schema=self.schema,
            hands=hands,
            tracks_hands=self._hand_backend is not None,
            camera_to_world=first.camera_to_world,
            views=views,
        )
        if self._recogniser:
            self._recogniser.update(result, step_s)
        self._frame_number, self.last_result = self._frame_number + 1, result
        self.backend_seconds = sum(member.view.backend_seconds for member in fresh.values())
        self.tracking_seconds = time.perf_counter() - start - self.backend_seconds
        return result

    def _new_member(self, name: str, settings: Settings, others: int) -> _Member:
        if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
            raise InputError(f"its name must be text of 1 to {MAX_NAME_CHARACTERS} characters on one line")
        if others >= MAX_CAMERAS:
            raise InputError(f"a rig has at most {MAX_CAMERAS} cameras")
        backends = self._backend, self._hand_backend
        if others:
            backends = self._open_backends(_made(self._backend_asked), self._hands_asked)
        return _Member(CameraView(*backends, settings, self.schema))

    def _admit(self, frames: Mapping[str, Frame]) -> dict[str, Pose]:
        """The frames' poses. New cameras join only if every frame is sound."""
        if not (isinstance(frames, Mapping) and frames):
            raise InputError('a rig tracks at least one frame by its camera\'s name, such as {"left": frame}')
        members, poses = dict(self._members), {}
        for name, frame in frames.items():
            with _naming(name):
                if name not in members:
                    if self._is_closed:
                        raise InputError(f"the rig has no such camera, only {', '.join(members)}")
                    members[name] = self._new_member(name, self._settings, len(members))
                poses[name] = members[name].view.pose_of(frame)
                if poses[name] is NO_POSE:
                    raise InputError("a rig needs its pose: give camera_to_world with the frame, or in its settings")
        times_s = [frame.timestamp for frame in frames.values()]
        # Of frames that disagree, those are right that go on from the rig's last; else the newest.
        newest_s = max([time_s for time_s in times_s if abs(time_s - self._clock_s) <= MAX_LATE_S] or times_s)
        for name, frame in frames.items():
            has_gone_back = frame.timestamp < members[name].timestamp  # as all do, when a recording starts over
            late_s = max(newest_s, -math.inf if has_gone_back else self._clock_s) - frame.timestamp
            if abs(late_s) > MAX_LATE_S:
                with _naming(name):
                    apart = f"{abs(late_s):.3g} s {'older' if late_s > 0 else 'newer'}"
                    raise InputError(f"its frame is {apart} than another's; the cameras need one clock")
        self._members = members
        return poses

    def _advance(self, sights: Mapping[str, Sight]) -> float:
        """Move the clock to the newest frame, and return the step for the filters."""
        newest_s = max(sight.frame.timestamp for sight in sights.values())
        elapsed_s = newest_s - self._clock_s
        if elapsed_s < -MAX_LATE_S:  # time has started over
            for member in self._members.values():
                member.sight, member.timestamp = None, -math.inf
        is_repeat = any(sight.frame.timestamp <= self._members[name].timestamp for name, sight in sights.items())
        for name, sight in sights.items():
            self._members[name].sight, self._members[name].timestamp = sight, sight.frame.timestamp
        if -MAX_LATE_S <= elapsed_s <= 0:
            return ASSUMED_STEP_S if is_repeat else MIN_STEP_S
        self._clock_s = newest_s
        return step_of(elapsed_s) if math.isfinite(elapsed_s) else ASSUMED_STEP_S

    def _update(
        self, people: People, current: Mapping[str, _Member], fresh: Mapping[str, Sight], step_s: float
    ) -> None:
        """Track what all the current cameras saw last, and renumber the maps of the fresh ones."""
        sights = {name: member.sight for name, member in current.items() if member.sight}
        ages_s = [min(self._clock_s - member.timestamp, _MAX_HELD_S) for member in current.values()]
        found, groups = fuse([sight.candidates for sight in sights.values()], ages_s, people.tracks, people.figures)
        weigh_dissent(found, groups, list(sights.values()), self.schema.size)
        leader = next((name for name, sight in sights.items() if sight.floor), next(iter(sights)))
        pose, rooms = sights[leader].pose, {name: member.view.room for name, member in current.items()}
        is_still = all(room.camera_is_still for room in rooms.values())
        swept = SWEPT_BY_POSES * any(sight.has_moved for sight in sights.values())
        people.update(found, step_s, Surroundings(pose, pose.turned(rooms[leader].upward), is_still, swept))
        for name, own in zip(sights, groups, strict=True):
            if name in fresh:
                people.renumber(sights[name].found, own)

    def _view(self, member: _Member, sight: Sight) -> View:
        (parts, person_map), frame = member.view.maps(sight), sight.frame
        seen = member.view.sightings(sight, self._people, person_map) if self._people else _nobody()
        ids = self._people.ids if self._people else []
        member.seen = dict(zip(ids, zip(seen.tracked.copy(), seen.measured, strict=True), strict=True))
        pose = sight.pose.matrix.copy()
        return View(parts, person_map, frame.camera, frame.timestamp, pose, sight.floor, seen.pixels, seen.tracked)


def _made(backend: str | Backend | Callable[[], Backend]) -> str | Backend:
    is_maker = isinstance(backend, type) or not (isinstance(backend, str) or hasattr(backend, "detect"))
    return backend() if is_maker else backend  # type: ignore[operator, return-value]


def _nobody() -> Sightings:
    return Sightings(np.empty((0, 0, 2), np.float32), np.empty((0, 0), np.bool_), [])


@contextmanager
def _naming(camera: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise CameraError(f"camera {camera!r:.80}: {error}", str(camera)) from None


def _camera_settings(shared: Mapping[str, Any], own: Mapping[str, Any]) -> Settings:
    if not isinstance(own, Mapping):
        raise InputError(f"its settings must be a dictionary with any of {', '.join(CAMERA_SETTINGS)}")
    if others := [key for key in own if key not in CAMERA_SETTINGS]:
        raise InputError(f"{others[0]} is not a setting of one camera of a rig; those are {', '.join(CAMERA_SETTINGS)}")
    return Settings.of({**shared, **own})


def _joined(first: View, ids: Sequence[int], members: Sequence[_Member]) -> Sightings:
    """The first camera's pixels, with the joints and the surface that any camera sees."""
    tracked, measured = first.tracked.copy(), list[tuple[Readings, ...]]()
    for n, person_id in enumerate(ids):
        seen = [member.seen[person_id] for member in members if person_id in member.seen]
        for joints, _ in seen:
            tracked[n] |= joints
        measured.append(tuple(readings for _, own in seen for readings in own))
    return Sightings(first.pixels, tracked, measured)


def _best_hands(hands: Sequence[Hand], ids: Sequence[int]) -> tuple[Hand, ...]:
    """Each hand once, from the camera that resolves most of it; the surest first."""
    kept: list[Hand] = []
    for hand in sorted(hands, key=lambda one: (one.person_id is None, -float(one.confidences.sum()))):
        if hand.person_id in (None, *ids) and not any(_is_same_hand(hand, other) for other in kept):
            kept.append(hand)
    return tuple(sorted(kept, key=lambda hand: -hand.confidence))


def _is_same_hand(hand: Hand, other: Hand) -> bool:
    if hand.person_id is not None:
        return (hand.person_id, hand.side) == (other.person_id, other.side)
    return math.dist(hand.positions[MIDDLE_KNUCKLE], other.positions[MIDDLE_KNUCKLE]) < HAND.apart_m
