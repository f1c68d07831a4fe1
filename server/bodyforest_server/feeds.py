"""Tracking the server's own cameras: one inference a frame and model, shared by all who subscribe."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from bodyforest import Tracker
from bodyforest.stream import Stream
from bodyforest_protocol import BodyforestError, Event, Frame, InputError, Result, UnavailableError
from bodyforest_protocol.messages import encode_watch_response, write_result
from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_server.cameras import RETRY_S, SEE_THE_LOG, CameraLoop, Capture
from bodyforest_server.engine import Engine, shown
from bodyforest_server.metrics import Metrics
from bodyforest_server.newest import Newest

log = logging.getLogger(__name__)

_KEPT_EVENTS = 1024  # for subscribers that are behind


@dataclass(frozen=True)
class Update:
    frame: Frame
    result: Result
    number: int  # the capture's
    inference_s: float
    _encoded: dict[tuple[bool, bool], bytes] = field(default_factory=dict)

    def watch_response(self, request: pb.WatchRequest | pb.TrackRequest, skipped_frames: int) -> bytes:
        """The result is encoded once for all subscribers."""
        if (form := (request.maps, request.accepts_runs)) not in self._encoded:
            message = pb.Result()
            write_result(self.result, message, maps=request.maps, accepts_runs=request.accepts_runs)
            self._encoded[form] = message.SerializeToString()
        return encode_watch_response(self._encoded[form], skipped_frames)


class Updates(Newest[Update]):
    """A feed's newest update, and the events of earlier ones, which a subscriber must not lose by skipping frames."""

    def __init__(self) -> None:
        super().__init__()
        self.event_count = 0
        self._events: deque[Event] = deque(maxlen=_KEPT_EVENTS)

    def publish(self, value: Update | None) -> None:
        if value is not None:
            self._events.extend(value.result.events)
            self.event_count += len(value.result.events)
        super().publish(value)

    def events_after(self, count: int) -> tuple[Event, ...]:
        return tuple(self._events)[count - self.event_count :] if count < self.event_count else ()


class Watchable(Protocol):
    """What subscribers know of a camera, or of a rig's cameras together."""

    name: str
    live: bool

    @property
    def problem(self) -> str | None: ...

    def add_readers(self, change: int) -> None: ...


class Feed(ABC):
    """One source through one model. It infers only while it has subscribers."""

    def __init__(
        self, camera: Watchable, model: str, settings: Mapping[str, Any], engine: Engine, metrics: Metrics
    ) -> None:
        self.camera, self.model, self.settings = camera, model, settings
        self.newest = Updates()
        self.failure: str | None = None  # as subscribers are told it
        self._engine, self._metrics = engine, metrics
        self._label = f"{camera.name}/{model}"
        self._subscribers = 0
        self._logged: str | None = None
        self._wanted = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    @contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        self._subscribers += 1
        self._wanted.set()
        self.camera.add_readers(1)
        try:
            yield Subscription(self)
        finally:
            self.camera.add_readers(-1)
            self._subscribers -= 1
            if not self._subscribers:
                self._wanted.clear()

    @abstractmethod
    async def _run(self) -> None:
        """Publish updates until cancelled."""

    def _fail(self, error: Exception) -> None:
        expected = isinstance(error, BodyforestError)
        if self.failure is None or str(error) != self._logged:
            log.error("%s: %s failed: %s", self.camera.name, self.model, error, exc_info=not expected)
        self._logged = str(error)
        self.failure = f"{self.model} failed: {error if expected else SEE_THE_LOG}"
        self.newest.publish(None)

    def _count(self, stream: Stream, result: Result, queue_s: float) -> None:
        seconds = {"queue": queue_s, "detect": stream.backend_seconds, "track": stream.tracking_seconds}
        self._metrics.count_frame(self._label, len(result.people), **seconds)


class CameraFeed(Feed):
    camera: CameraLoop

    async def _run(self) -> None:
        while True:
            await self._wanted.wait()
            try:
                async with self._engine.tracker(self.model, self.settings) as tracker:
                    await self._follow(tracker)
            except Exception as error:
                self._fail(error)
                await asyncio.sleep(RETRY_S)

    async def _follow(self, tracker: Tracker) -> None:
        version = self.camera.newest.version
        run_start = last_number = None
        while True:
            if not self._wanted.is_set():
                await self._wanted.wait()
                version, last_number = self.camera.newest.version, None
            version, capture = await self.camera.newest.after(version)
            if capture is None:
                self.newest.publish(None)
            elif self._wanted.is_set():
                if capture.run_start != run_start:
                    tracker.reset()
                if last_number is not None:
                    self._metrics.skipped.labels(self._label).inc(capture.number - last_number - 1)
                run_start, last_number = capture.run_start, capture.number
                update = await self._engine.run(self._track, tracker, capture, time.perf_counter())
                self.failure = None
                self.newest.publish(update)

    def _track(self, tracker: Tracker, capture: Capture, queued_s: float) -> Update:
        started_s = time.perf_counter()
        result = replace(tracker.track(capture.frame), frame_number=capture.number - capture.run_start)
        inference_s = time.perf_counter() - started_s
        self._count(tracker, result, started_s - queued_s)
        return Update(capture.frame, result, capture.number, inference_s)


class Subscription:
    """One reader's place in a feed. It skips the frames that it is too slow for, but gets every event once."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._version, self._event_count = feed.newest.version, feed.newest.event_count
        self._last_number: int | None = None

    async def next(self) -> tuple[Update, int]:
        """The newest update not yet taken, and how many of the camera's frames came between it and the last."""
        feed, update = self._feed, None
        while update is None:
            if feed.camera.problem is not None:
                raise UnavailableError(f"source {feed.camera.name} is unavailable: {feed.camera.problem}")
            self._version, update = await feed.newest.after(self._version)
            if update is None and feed.failure is not None:
                raise UnavailableError(feed.failure)
        skipped = 0 if self._last_number is None else update.number - self._last_number - 1
        self._last_number = update.number
        return self.with_missed_events(update), skipped

    def with_missed_events(self, newest: Update) -> Update:
        """The feed's newest update, with all the events since this reader's last."""
        events = self._feed.newest.events_after(self._event_count)
        self._event_count = self._feed.newest.event_count
        if events == newest.result.events:
            return newest
        return replace(newest, result=replace(newest.result, events=events), _encoded={})


class Feeds:
    """The feeds asked for so far: at most one for each of the server's cameras and models."""

    def __init__(self, engine: Engine, metrics: Metrics) -> None:
        self.cameras: dict[str, CameraLoop] = {}
        self._rig: Feed | None = None
        self._settings: dict[str, Mapping[str, Any]] = {}
        self._feeds: dict[tuple[str, str], Feed] = {}
        self._engine, self._metrics = engine, metrics

    def add(self, camera: CameraLoop, settings: Mapping[str, Any]) -> None:
        self.cameras[camera.name], self._settings[camera.name] = camera, settings
        self._metrics.source_up.labels(camera.name).set_function(lambda: camera.problem is None)

    def add_rig(self, feed: Feed) -> None:
        self._rig = self._feeds[feed.camera.name, feed.model] = feed
        self._metrics.source_up.labels(feed.camera.name).set_function(lambda: feed.camera.problem is None)

    @property
    def sources(self) -> dict[str, Watchable]:
        """All that can be watched, the rig first."""
        return {**({self._rig.camera.name: self._rig.camera} if self._rig else {}), **self.cameras}

    def get(self, source: str, model: str) -> Feed:
        if not (sources := self.sources):
            raise InputError("there is no source to watch: start the server with --source")
        source, model = source or next(iter(sources)), self._engine.resolve(model)
        if source not in sources:
            raise InputError(f"source must be one of {', '.join(sources)}, not {shown(source)}")
        if (source, model) not in self._feeds:
            if source not in self.cameras:
                raise InputError(f"the rig {source} runs only the server's own model, {self._engine.resolve('')}")
            settings = self._engine.suited_to(model, self._settings[source])
            self._feeds[source, model] = CameraFeed(self.cameras[source], model, settings, self._engine, self._metrics)
        return self._feeds[source, model]

    async def stop(self) -> None:
        await asyncio.gather(*(camera.stop() for camera in self.cameras.values()))
        for feed in self._feeds.values():
            feed.task.cancel()
            feed.newest.publish(None)
        await asyncio.gather(*(feed.task for feed in self._feeds.values()), return_exceptions=True)
