"""Reading the server's own sources: a thread for each, which keeps only the newest frame."""

import asyncio
import itertools
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from bodyforest.sources import Source
from bodyforest_protocol import BodyforestError, Frame
from bodyforest_server.newest import Newest

log = logging.getLogger(__name__)

RETRY_S = 1.0
#: What clients are told in place of an error that may hold a path or a detail of the server's.
SEE_THE_LOG = "the server's log says why"
_NO_MORE = "it gives no more frames"
_LONGEST_CLIP_GAP_S = 2.0  # a longer pause in a recording is cut to one frame's time


@dataclass(frozen=True)
class Capture:
    frame: Frame
    number: int  # counts all of the camera's frames, dropped ones included
    run_start: int  # the number at which the camera was last plugged in, or the clip started over


class CameraLoop(ABC):
    """Reads a source over and over, and tries again each second while it fails.

    `_run` and what it calls are on the source's own thread. All else is on the event loop.
    """

    live: bool

    def __init__(self, name: str, source: Source, on_change: Callable[[], None]) -> None:
        self.name = name
        self.newest: Newest[Capture] = Newest()
        self.problem: str | None = "it has not started yet" if self.live else None
        self._source, self._on_change = source, on_change
        self._readers = 0
        self._number = -1
        self._logged: str | None = None  # the failure that has been in the way since the last frame
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._loop = asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._run, name=f"camera {name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    async def stop(self) -> None:
        self._set_problem("the server is stopping")
        self._stopping.set()
        self._wanted.set()
        await asyncio.to_thread(self._source.close)
        if self._thread.is_alive():
            await asyncio.to_thread(self._thread.join, 3.0)

    def add_readers(self, change: int) -> None:
        self._readers += change
        if self._readers:
            self._wanted.set()
        elif not self._stopping.is_set():
            self._wanted.clear()

    def _set_problem(self, problem: str | None) -> None:
        if self._stopping.is_set() or problem == self.problem:
            return
        self.problem = problem
        if problem is not None:
            self.newest.publish(None)
        self._on_change()

    def _publish(self, capture: Capture) -> None:
        self._set_problem(None)
        self.newest.publish(capture)

    @abstractmethod
    def _frames(self) -> Iterator[Frame]:
        """One run of the source, which its trackers take as one stream."""

    def _run(self) -> None:
        while not self._stopping.is_set():
            run_start = self._number + 1
            try:
                for frame in self._frames():
                    if self._stopping.is_set():
                        return
                    if self._logged is not None:
                        log.info("source %s is back", self.name)
                        self._logged = None
                    self._number += 1 + self._source.skipped_frames
                    self._loop.call_soon_threadsafe(self._publish, Capture(frame, self._number, run_start))
            except Exception as error:
                if not self._stopping.is_set():
                    self._fail(error)
                    self._stopping.wait(RETRY_S)

    def _fail(self, error: Exception) -> None:
        if str(error) != self._logged:
            expected = isinstance(error, BodyforestError | OSError)
            log.warning("source %s is unavailable: %s", self.name, error, exc_info=not expected)
        self._logged = str(error)
        told = str(error) if self.live and isinstance(error, BodyforestError) else SEE_THE_LOG
        self._loop.call_soon_threadsafe(self._set_problem, told)


class LiveLoop(CameraLoop):
    """A camera, which is opened again when it is lost. It is read even with no readers, so that a loss is noticed."""

    live = True

    def _frames(self) -> Iterator[Frame]:
        yield from self._source
        raise BodyforestError(_NO_MORE)


class ClipLoop(CameraLoop):
    """A recording, which starts over at its end. It plays at its own rate, and only while it has readers."""

    live = False
    _due_s = 0.0  # when the latest frame was to be shown, on the monotonic clock
    _good_frames = 0  # that came before a failure. The clip is back only once it gets past them

    def _frames(self) -> Iterator[Frame]:
        if self._source.frame_count == 1:  # a single image is a still scene, not a clip that starts over
            yield from self._paced(frame for _ in itertools.count() for frame in self._source)
            return
        count = 0
        try:
            for count, frame in enumerate(self._paced(self._source), 1):
                if count > self._good_frames:
                    yield frame
            if count <= self._good_frames:
                raise BodyforestError(_NO_MORE)
        except Exception:
            self._good_frames = count
            raise
        self._good_frames = 0

    def _paced(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Each frame when it is due, stamped like a live camera's."""
        previous_s = None
        for frame in frames:
            gap_s = 0.0 if previous_s is None else frame.timestamp - previous_s
            if not 0 < gap_s <= _LONGEST_CLIP_GAP_S:
                gap_s = 1 / self._source.fps
            previous_s = frame.timestamp
            if self.problem is None:
                self._wanted.wait()
            self._due_s = max(self._due_s + gap_s, time.monotonic())
            if self._stopping.wait(self._due_s - time.monotonic()):
                return
            yield replace(frame, timestamp=time.time() - (time.monotonic() - self._due_s))
