"""The models that a server offers, and the threads that run them."""

import asyncio
import itertools
import logging
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bodyforest import Rig, Tracker
from bodyforest.sources import open_source
from bodyforest.stream import check_runs_alone
from bodyforest.tracking.fusion import compile_fusion
from bodyforest_models import MODEL_NAMES, Backend, Model, Pair, load_model, open_backend
from bodyforest_models.file import model_path
from bodyforest_models.names import HAND_MODEL
from bodyforest_protocol import Frame, InputError
from bodyforest_server import memory
from bodyforest_server.names import public_name
from bodyforest_server.places import FullError
from bodyforest_server.wide_views import WideViews

log = logging.getLogger(__name__)


_IDLE_BACKENDS = 4  # kept for each model, so that a new stream or a single frame allocates nothing
_WARM_UP_FRAMES = 5
#: Work that takes this long has hung. The longest honest wait is for a kind's kernels to compile on a slow processor.
HUNG_S = 120.0


def shown(text: str) -> str:
    """A client's text, cut to fit in an error message: gRPC drops a status of over 8 KB."""
    return repr(text[:60])


def over_defaults(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A stream's settings. One that turns gestures on gets the server's gesture model, if it has one."""
    chosen = {**defaults, **own}
    if own.get("gestures") and defaults.get("gestures"):
        chosen["gestures"] = defaults["gestures"]
    return chosen


class Engine:
    """Clients choose a model by its name here. Only the operator's options ever become a path."""

    def __init__(
        self,
        model: str,
        extra_models: Sequence[str],
        backend: str,
        threads: int,
        max_streams: int,
        on_change: Callable[[], None],
    ) -> None:
        self.hung: set[asyncio.Future[Any]] = set()  # `on_change` is called when this changes
        self._on_change = on_change
        self._began_s: dict[asyncio.Future[Any], float] = {}  # the work under way
        self.backend_name = backend  # `auto` chooses once, or a full GPU would move later streams to the CPU
        self.failed = asyncio.Event()  # set by any failure that is not a client's
        self.successes = 0
        self.wide_views = WideViews(max_streams)  # held by trackers, until they are given back
        self._failures = 0
        self._threads = threads
        self._own_frames: list[Frame] = []
        self.models: dict[str, Model | Pair] = {}  # by the name that clients use; the first is the server's own
        self._paths: dict[str, Path] = {}
        self._warmed = list(dict.fromkeys(self._offer(spec) for spec in (model, *extra_models)))
        for name in MODEL_NAMES:
            if model_path(name).is_file():
                self._offer(name)
        self._idle: dict[str, deque[Backend]] = {name: deque(maxlen=_IDLE_BACKENDS) for name in self.models}
        self._workers = ThreadPoolExecutor(max(2, (os.process_cpu_count() or 1) // threads), "inference")

    def _offer(self, spec: str) -> str:
        model = load_model(spec)
        check_runs_alone(model)
        name = model_path(spec).stem if spec in MODEL_NAMES else public_name(Path(spec).name)
        if name in self.models and self._paths[name] != model_path(spec).resolve():
            raise InputError(f"the models {self._paths[name]} and {spec} would both be named {name}; rename one")
        self.models[name], self._paths[name] = model, model_path(spec).resolve()
        return name

    def resolve(self, name: str) -> str:
        if name in ("", "default"):
            return next(iter(self.models))
        if name not in self.models:
            raise InputError(f"model must be one of default, {', '.join(self.models)}, not {shown(name)}")
        return name

    def suited_to(self, model_name: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """The operator's settings for a model that a client may have chosen: only a body makes gestures."""
        has_body = self.models[self.resolve(model_name)].schema.has_body_joints
        return settings if has_body else {**settings, "gestures": False}

    async def run[Value](self, work: Callable[..., Value], *arguments: Any) -> Value:
        """Run `work`, which tracks a frame, on a worker."""
        value = await self._on_worker(work, *arguments)
        self.successes += 1
        return value

    async def _on_worker[Value](self, work: Callable[..., Value], *arguments: Any) -> Value:
        """If cancelled, wait for the work all the same, since it is using the caller's tracker."""
        loop = asyncio.get_running_loop()
        running = loop.run_in_executor(self._workers, work, *arguments)
        self._began_s[running] = time.monotonic()
        running.add_done_callback(partial(self._note_end, loop.call_later(HUNG_S, self._note_hang, running)))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.gather(running, return_exceptions=True)
            raise

    def longest_wait_s(self) -> float:
        """Of the work under way."""
        return max((time.monotonic() - began_s for began_s in self._began_s.values()), default=0.0)

    def _note_hang(self, work: asyncio.Future[Any]) -> None:
        log.error("the back end has not answered for %g s", HUNG_S)
        self.hung.add(work)
        self._on_change()

    def _note_end(self, alarm: asyncio.TimerHandle, work: asyncio.Future[Any]) -> None:
        alarm.cancel()
        del self._began_s[work]
        if work in self.hung:
            self.hung.remove(work)
            self._on_change()
        if not work.cancelled() and not isinstance(work.exception(), InputError | FullError | None):
            self._failures += 1
            self.failed.set()

    @asynccontextmanager
    async def tracker(self, model_name: str, settings: Mapping[str, Any]) -> AsyncIterator[Tracker]:
        """A new tracker on borrowed back ends; back ends hold buffers but nothing of a stream."""
        name, wants_hands = self.resolve(model_name), self._wants_hands(settings)
        names = [name, HAND_MODEL] if wants_hands else [name]
        backends = [await self._borrow(one) for one in names]
        failures, tracker = self._failures, None
        try:
            chosen = {**settings, "hands": wants_hands and backends[1]}
            yield (tracker := Tracker(self.models[name], backends[0], **chosen))
        finally:
            # After a failure they may have half-made buffers, and after a wide view they have large ones.
            if self._failures == failures and not self.wide_views.holds(tracker):
                for one, backend in zip(names, backends, strict=True):
                    self._idle[one].append(backend)
            else:
                memory.give_back_soon()
            self.wide_views.release(tracker)

    @asynccontextmanager
    async def rig(self, model_name: str, settings: Mapping[str, Any]) -> AsyncIterator[Rig]:
        """A new rig, with new back ends for each camera, since a back end's buffers fit one."""
        model = self.models[self.resolve(model_name)]
        chosen = {**settings, "hands": self._wants_hands(settings) and self.models[HAND_MODEL]}
        backend = partial(open_backend, model, self.backend_name, self._threads)
        rig = await self._on_worker(partial(Rig, model, backend, self._threads, **chosen))
        try:
            yield rig
        finally:
            self.wide_views.release(rig)
            memory.give_back_soon()

    def _wants_hands(self, settings: Mapping[str, Any]) -> bool:
        if (wants_hands := bool(settings.get("hands"))) and HAND_MODEL not in self.models:
            raise InputError(f"hands need the model {HAND_MODEL!r}, which this server lacks")
        return wants_hands

    async def _borrow(self, name: str) -> Backend:
        if self._idle[name]:
            return self._idle[name].pop()
        backend = await self._on_worker(open_backend, self.models[name], self.backend_name, self._threads)
        self.backend_name = backend.name
        return backend

    async def warm_up(self, settings: Mapping[str, Any]) -> None:
        """Compile the kernels, on frames with people in them so that every stage runs."""
        with open_source("demo") as demo:
            self._own_frames = list(itertools.islice(demo, _WARM_UP_FRAMES))
        for name in self._warmed:
            async with self.tracker(name, self.suited_to(name, settings)) as tracker:
                for frame in self._own_frames:
                    await self.run(tracker.track, frame)
        await self.run(compile_fusion)  # any client may bring a rig

    async def warm_up_rig(self) -> None:
        async with self.rig("default", {}) as rig:
            frame = replace(self._own_frames[0], camera_to_world=(0, 0, 0, 0, 0, 0, 1))
            await self.run(rig.track, {"one": frame, "other": frame})

    async def try_own_frame(self) -> None:
        """Raise if the server's model fails on a frame of the warm-up."""
        async with self.tracker("default", {}) as tracker:
            await self.run(tracker.track, self._own_frames[0])

    async def check(self, settings: Mapping[str, Any]) -> None:
        """Raise the InputError that a tracker with these settings would."""
        async with self.tracker("default", settings):
            pass

    async def close(self) -> None:
        await asyncio.to_thread(self._workers.shutdown)
