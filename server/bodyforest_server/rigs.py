"""The server's rig: its own cameras and those that clients bring, watched as one source."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bodyforest import Rig
from bodyforest.rig import CAMERA_SETTINGS
from bodyforest_protocol import CameraError, Frame, InputError, Result, UnavailableError, View
from bodyforest_server.cameras import RETRY_S, CameraLoop
from bodyforest_server.engine import Engine, shown
from bodyforest_server.feeds import Feed, Update
from bodyforest_server.metrics import Metrics
from bodyforest_server.places import FullError

log = logging.getLogger(__name__)

#: A client's clock is taken for the server's if its first frame is no older than the first of these, and while no
#: frame is older than the second, or further in the future than the third.
_FIRST_LATE_S, _MAX_LATE_S, _MAX_EARLY_S = 0.25, 1.0, 0.02
_DRIFT_S = 1e-4  # by which another clock may fall behind with each frame


@dataclass(frozen=True)
class ServedRig:
    name: str
    remote: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # the cameras that may join, with settings
    settings: Mapping[str, Any] = field(default_factory=dict)  # Rig's keywords, over Config.defaults


class RigCameras:
    """Which of a rig's cameras are there. To subscribers it is one camera, which is lost when all are."""

    def __init__(self, served: ServedRig, own: Mapping[str, CameraLoop]) -> None:
        self.name, self.own, self.remote = served.name, own, served.remote
        self.live = bool(self.remote) or any(camera.live for camera in own.values())
        self.joined: set[str] = set()
        self.is_stopping = False

    @property
    def problem(self) -> str | None:
        if self.is_stopping:
            return "the server is stopping"
        return None if self.joined or any(one.problem is None for one in self.own.values()) else "it has no camera now"

    def add_readers(self, change: int) -> None:
        for camera in self.own.values():
            camera.add_readers(change)


class RigFeed(Feed):
    """Takes frames one after another, as they come. It runs the server's own model."""

    camera: RigCameras

    def __init__(
        self,
        cameras: RigCameras,
        own_settings: Mapping[str, Mapping[str, Any]],
        settings: Mapping[str, Any],
        engine: Engine,
        metrics: Metrics,
        on_change: Callable[[], None],
    ) -> None:
        super().__init__(cameras, engine.resolve("default"), settings, engine, metrics)
        self.mountings = {
            name: {key: value for key, value in one.items() if key in CAMERA_SETTINGS}
            for name, one in {**own_settings, **cameras.remote}.items()
        }
        self._on_change = on_change
        self._turn, self._opened = asyncio.Lock(), AsyncExitStack()
        self._rig: Rig | None = None
        self._number = 0
        #: Each camera's last frame, its view, and `time.monotonic()` then.
        self.latest: dict[str, tuple[Frame, View, float]] = {}
        self._refusals: dict[str, str] = {}  # of the server's own cameras' last frames

    async def check(self) -> None:
        """Raise the InputError that a rig with these settings would."""
        async with self._engine.rig(self.model, {**self.settings, "cameras": self.mountings}):
            pass

    @contextmanager
    def joining(self) -> Iterator[Guest]:
        """For one client's stream. Meanwhile the server's own cameras are tracked too."""
        guest = Guest(self.camera, self._on_change)
        try:
            with self.subscribe():
                yield guest
        finally:
            self.camera.joined -= guest.names
            self.newest.publish(None)
            self._on_change()

    async def track(self, frames: Mapping[str, Frame]) -> Update:
        """Publish the rig's result with these frames, and return it."""
        queued_s = time.perf_counter()
        async with self._turn:
            try:
                if self._rig is None:
                    opening = self._engine.rig(self.model, {**self.settings, "cameras": self.mountings})
                    self._rig = await self._opened.enter_async_context(opening)
                update = await self._engine.run(self._track_frames, self._rig, frames, queued_s)
            except InputError, FullError:
                raise
            except Exception as error:
                self._rig = None
                await self._opened.aclose()
                self._fail(error)
                raise UnavailableError(self.failure) from None
        self.latest |= {name: (frames[name], view, time.monotonic()) for name, view in update.result.views.items()}
        self.failure = None
        self.newest.publish(update)
        return update

    def _track_frames(self, rig: Rig, frames: Mapping[str, Frame], queued_s: float) -> Update:
        started_s = time.perf_counter()
        for name, frame in frames.items():
            self._engine.wide_views.admit(rig, frame.camera, name)
        result = rig.track(frames)
        result = _with_errors(result, self._refusals)
        self._count(rig, result, started_s - queued_s)
        self._number += 1
        return Update(frames[next(iter(result.views))], result, self._number, time.perf_counter() - started_s)

    async def _run(self) -> None:
        await asyncio.gather(*map(self._follow_camera, self.camera.own.values()))

    async def _follow_camera(self, camera: CameraLoop) -> None:
        version = camera.newest.version
        while True:
            version, capture = await camera.newest.after(version)
            if capture is None:
                self.newest.publish(None)
            elif self._wanted.is_set():
                with suppress(UnavailableError):
                    await self._take(camera.name, capture.frame)
                    continue
                await asyncio.sleep(RETRY_S)

    async def _take(self, name: str, frame: Frame) -> None:
        """A frame that is refused leaves the other cameras as they are."""
        try:
            await self.track({name: frame})
            self._refusals.pop(name, None)
        except InputError as error:
            if name not in self._refusals:
                log.error("%s: %s", self.camera.name, error)
            self._refusals[name] = str(error)
            if not self.camera.joined and self._refusals.keys() >= self.camera.own.keys():
                self.failure = str(error)
                self.newest.publish(None)


def track_sound_frames(rig: Rig, frames: Mapping[str, Frame], refused: Mapping[str, str]) -> Result:
    """The rig's result without the frames that are wrong, which it names along with those `refused` already.

    If none is left, the last result's people are repeated, with no view. Without a last result, that is an InputError.
    """
    sound, errors = dict(frames), dict(refused)
    while sound:
        try:
            return _with_errors(rig.track(sound), errors)
        except CameraError as error:
            errors[error.camera] = str(error)
            del sound[error.camera]
    if rig.last_result is None:
        raise InputError(next(iter(errors.values())))
    return _with_errors(replace(rig.last_result, views={}, events=()), errors)


def _with_errors(result: Result, errors: Mapping[str, str]) -> Result:
    if not errors:
        return result
    errors = dict(errors)
    warnings = (*result.warnings, *(f"a camera is left out: {error}" for error in errors.values()))
    return replace(result, warnings=warnings, camera_errors=errors)


class Guest:
    """The cameras of one client's stream, and its clock."""

    def __init__(self, cameras: RigCameras, on_change: Callable[[], None]) -> None:
        self._cameras, self._on_change = cameras, on_change
        self.names: set[str] = set()
        self._behind_s: float | None = None  # by which its clock is behind the server's; 0 if they are taken to agree

    def admit(self, frames: Mapping[str, Frame], now_s: float) -> dict[str, Frame]:
        """The frames, on the server's clock."""
        cameras = self._cameras
        for name in frames.keys() - self.names:
            if name not in cameras.remote:
                known = ", ".join(cameras.remote) or "none"
                raise InputError(f"camera {shown(name)} may not join {cameras.name}; those that may (--join): {known}")
            if name in cameras.joined:  # perhaps this same client's, whose connection broke
                raise UnavailableError(f"camera {shown(name)} is already in {cameras.name}, through another stream")
            self.names.add(name)
            cameras.joined.add(name)
            self._on_change()
        behind_s = self._measured_behind_s(now_s - max(frame.timestamp for frame in frames.values()))
        return {name: replace(frame, timestamp=frame.timestamp + behind_s) for name, frame in frames.items()}

    def _measured_behind_s(self, age_s: float) -> float:
        """On another clock, the frame that came quickest is taken to have come at once."""
        behind_s, latest_s = self._behind_s or 0.0, _FIRST_LATE_S if self._behind_s is None else _MAX_LATE_S
        if not -_MAX_EARLY_S <= age_s - behind_s <= latest_s:
            behind_s = age_s
        self._behind_s = behind_s and min(age_s, behind_s + _DRIFT_S)
        return self._behind_s
