"""The calls of bodyforest.v1.TrackingService.

Handlers take and give bytes. So frames are decoded and results encoded on the workers, off the event loop; a
message that is not protobuf gets INVALID_ARGUMENT; and a camera's result is encoded once for all its subscribers.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any

import grpc

from bodyforest import Rig, Tracker
from bodyforest_protocol import HAND_JOINTS, HAND_PARENTS, InputError
from bodyforest_protocol.messages import (
    SERVICE,
    VERSION_HEADER,
    read_frame,
    read_rig_frames,
    schema_to_message,
    write_result,
)
from bodyforest_protocol.settings import settings_from_message
from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_server import calls
from bodyforest_server.access import Access
from bodyforest_server.calls import Context, RequestQueue, parse, read_small
from bodyforest_server.engine import Engine, over_defaults, shown
from bodyforest_server.feeds import Feeds, Subscription
from bodyforest_server.health import HEALTH_SERVICE
from bodyforest_server.metrics import Metrics
from bodyforest_server.places import Places
from bodyforest_server.rigs import RigFeed, track_sound_frames

_VERSION = version("bodyforest")


@dataclass
class TrackingService:
    engine: Engine
    feeds: Feeds
    metrics: Metrics
    requests: RequestQueue
    streams: Places
    subscribers: Places
    defaults: Mapping[str, Any]  # for the settings that a client leaves unset
    max_message_bytes: int
    rig: RigFeed | None = None
    warm: asyncio.Event = field(default_factory=asyncio.Event)

    @cached_property
    def _model_info(self) -> list[pb.ModelInfo]:
        return [
            pb.ModelInfo(
                name=name,
                kind=model.kind,
                facts_json=json.dumps(model.describe()),
                schema=schema_to_message(model.schema),
            )
            for name, model in self.engine.models.items()
        ]

    def handlers(self) -> grpc.GenericRpcHandler:
        by_name: dict[str, Callable[[Context], Awaitable[None]]] = {
            "Track": self._track,
            "TrackFrame": partial(self._track, single=True),
            "Watch": self._watch,
            "GetInfo": self._get_info,
        }
        return calls.handlers(SERVICE, by_name, self.metrics)

    async def _greet(self, context: Context) -> None:
        await context.send_initial_metadata(((VERSION_HEADER, _VERSION),))
        await self.warm.wait()

    async def _track(self, context: Context, single: bool = False) -> None:
        """TrackFrame is served here too: its messages have the same fields as Track's."""
        with self.streams.take() as place, ExitStack() as more_places:
            await self._greet(context)
            if (data := await context.read()) is grpc.aio.EOF:
                return
            first = parse(pb.TrackRequest, data)
            settings, rig, is_rig = first.settings, first.rig, bool(first.frames)
            if single and (rig or is_rig):
                raise InputError("TrackFrame takes one frame; a rig needs Track")
            if rig:
                await self._join(context, rig, settings, data)
                return
            defaults = self.engine.suited_to(settings.model, self.defaults)
            chosen = over_defaults(defaults, settings_from_message(settings))
            async with (self.engine.rig if is_rig else self.engine.tracker)(settings.model, chosen) as tracker:
                names: set[str] = set()
                while data is not grpc.aio.EOF:
                    for one in parse(pb.TrackRequest, data).frames if is_rig else ():
                        if names and one.name not in names:  # each camera has back ends, as a stream does
                            more_places.enter_context(self.streams.take())
                        names.add(one.name)
                    work = (tracker, settings, f"client-{place}", data, time.perf_counter())
                    await context.write(await self.engine.run(self._answer, *work))
                    data = grpc.aio.EOF if single else await context.read()

    async def _join(self, context: Context, name: str, settings: pb.Settings, data: Any) -> None:
        """Feed a client's cameras to the server's rig, and answer each request with the rig's result."""
        if self.rig is None or name != self.rig.camera.name:
            offer = f"its rig is {self.rig.camera.name}" if self.rig else "start it with --rig"
            raise InputError(f"the server has no rig {shown(name)}; {offer}")
        if settings != pb.Settings(model=settings.model) or self.engine.resolve(settings.model) != self.rig.model:
            raise InputError("a camera that joins the server's rig takes the server's model and settings; give none")
        with self.rig.joining() as guest:
            subscription = Subscription(self.rig)  # for the events that other cameras' frames bring
            while data is not grpc.aio.EOF:
                now_s, request = time.time(), _next_request(data, settings, name)
                update = await self.rig.track(guest.admit(read_rig_frames(request), now_s))
                response = subscription.with_missed_events(update).watch_response(request, 0)
                await context.write(response)  # a TrackResponse has the same field
                data = await context.read()

    def _answer(
        self, tracker: Tracker | Rig, settings: pb.Settings, stream: str, data: bytes, queued_s: float
    ) -> bytes:
        started_s = time.perf_counter()
        request = _next_request(data, settings, "")
        if isinstance(tracker, Rig):
            refused: dict[str, str] = {}
            frames = read_rig_frames(request, refused)
            cameras = {name: one.camera for name, one in frames.items()}
            track = partial(track_sound_frames, tracker, frames, refused)
        elif request.frames or not request.HasField("frame"):
            raise InputError("a stream that began with frame takes no frames" if request.frames else "frame is missing")
        else:
            frame = read_frame(request.frame)
            cameras, track = {"": frame.camera}, partial(tracker.track, frame)
        for name, camera in cameras.items():
            self.engine.wide_views.admit(tracker, camera, name)
        decoded_s = time.perf_counter()
        result = track()
        tracked_s = time.perf_counter()
        response = pb.TrackResponse()
        write_result(result, response.result, maps=request.maps, accepts_runs=request.accepts_runs)
        encoded = response.SerializeToString()
        self.metrics.count_frame(
            stream,
            len(result.people),
            queue=started_s - queued_s,
            decode=decoded_s - started_s,
            detect=tracker.backend_seconds,
            track=tracker.tracking_seconds,
            encode=time.perf_counter() - tracked_s,
        )
        return encoded

    async def _watch(self, context: Context) -> None:
        with self.subscribers.take():
            await self._greet(context)
            if request := await read_small(pb.WatchRequest, context):
                await self._send_results(context, request)

    async def _send_results(self, context: Context, request: pb.WatchRequest) -> None:
        """One for each request, and then one for each frame once the client has closed its side."""
        feed, paced = self.feeds.get(request.source, request.model), True
        with feed.subscribe() as subscription:
            while not context.done():
                update, skipped_frames = await subscription.next()
                await context.write(update.watch_response(request, skipped_frames))
                following = await read_small(pb.WatchRequest, context) if paced else None
                paced, request = following is not None, following or request
                source, model = request.source or feed.camera.name, request.model or feed.model
                if (source, self.engine.resolve(model)) != (feed.camera.name, feed.model):
                    raise InputError("source and model cannot change within a stream; start another")

    async def _get_info(self, context: Context) -> None:
        await self._greet(context)
        await self.requests.read(pb.GetInfoRequest, context)
        schema = self.engine.models[self.engine.resolve("default")].schema
        info = pb.GetInfoResponse(
            version=_VERSION,
            backend=self.engine.backend_name,
            models=self._model_info,
            parts=schema.labels,
            joints=schema.joints,
            parents=schema.parents,
            hand_joints=HAND_JOINTS,
            hand_parents=HAND_PARENTS,
            max_streams=self.streams.limit,
            max_subscribers=self.subscribers.limit,
            max_message_bytes=self.max_message_bytes,
        )
        for source in self.feeds.sources.values():
            info.sources.add(name=source.name, live=source.live, available=source.problem is None)
        if self.rig:
            info.sources[0].cameras[:] = [*self.rig.camera.own, *self.rig.camera.remote]
        await context.write(info.SerializeToString())


def _next_request(data: bytes, settings: pb.Settings, rig: str) -> pb.TrackRequest:
    request = parse(pb.TrackRequest, data)
    if (request.HasField("settings") and request.settings != settings) or request.rig not in ("", rig):
        raise InputError("settings cannot change within a stream; start another")
    return request


class TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses a call without the token before any of it is read. Health checks need none."""

    def __init__(self, access: Access, metrics: Metrics) -> None:
        self._access, self._metrics = access, metrics

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], call: grpc.HandlerCallDetails
    ) -> Any:
        authorization = dict(call.invocation_metadata).get("authorization")
        if call.method.startswith(f"/{HEALTH_SERVICE}/") or self._access.admits(authorization):
            return await continuation(call)
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _refuse(self, _: object, context: Context) -> None:
        self._metrics.errors.labels("UNAUTHENTICATED").inc()
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
