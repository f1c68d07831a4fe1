"""The calls of bodyforest.v1.TrackingService.

Handlers take and give bytes. So frames are decoded and results encoded on the workers, off the event loop; a
message that is not protobuf gets INVALID_ARGUMENT; and a camera's result is encoded once for all its subscribers.
"""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from bodyforest import Tracker
from bodyforest_protocol import JOINTS, PARENTS, PARTS, InputError, UnavailableError
from bodyforest_protocol.messages import SERVICE, VERSION_HEADER, read_frame, write_result
from bodyforest_protocol.settings import settings_from_message
from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_server.access import Access
from bodyforest_server.engine import Engine
from bodyforest_server.feeds import Feeds
from bodyforest_server.metrics import Metrics
from bodyforest_server.places import FullError, Places

log = logging.getLogger(__name__)

Context = Any  # grpc.aio.ServicerContext[bytes, bytes], which cannot be subscripted in older grpcio
Call = Callable[[Context, bytes, int], Awaitable[None]]
AnyMessage = TypeVar("AnyMessage", bound=Message)

_VERSION = version("bodyforest")


@dataclass
class TrackingService:
    engine: Engine
    feeds: Feeds
    metrics: Metrics
    streams: Places
    subscribers: Places
    defaults: Mapping[str, Any]  # for the settings that a client leaves unset
    max_message_bytes: int
    warm: asyncio.Event = field(default_factory=asyncio.Event)

    @cached_property
    def _model_info(self) -> list[pb.ModelInfo]:
        return [
            pb.ModelInfo(name=name, kind=model.kind, facts_json=json.dumps(model.describe()))
            for name, model in self.engine.models.items()
        ]

    def handlers(self) -> grpc.GenericRpcHandler:
        # On the wire a unary call is a stream of one. Read as such, a refused call's frame is never taken in.
        calls: dict[str, tuple[Call, Places | None]] = {
            "Track": (self._track, self.streams),
            "TrackFrame": (partial(self._track, single=True), self.streams),
            "Watch": (self._watch, self.subscribers),
            "GetInfo": (self._get_info, None),
        }
        return grpc.method_handlers_generic_handler(
            SERVICE,
            {name: grpc.stream_stream_rpc_method_handler(partial(self._run, *one)) for name, one in calls.items()},
        )

    async def _run(self, call: Call, places: Places | None, _: object, context: Context) -> None:
        """Hold a place for a call, give it its first request, and end it with the status its failure stands for."""
        try:
            with places.take() if places else nullcontext(0) as place:
                await context.send_initial_metadata(((VERSION_HEADER, _VERSION),))
                await self.warm.wait()
                if (first := await context.read()) is not grpc.aio.EOF:
                    await call(context, first, place)
            return
        except grpc.aio.InternalError:  # a read or a write failed, since the client is gone
            return
        except InputError as error:
            code, details = grpc.StatusCode.INVALID_ARGUMENT, str(error)
        except FullError as error:
            code, details = grpc.StatusCode.RESOURCE_EXHAUSTED, str(error)
        except UnavailableError as error:
            code, details = grpc.StatusCode.UNAVAILABLE, str(error)
        except Exception:
            log.exception("a call failed")
            code, details = grpc.StatusCode.INTERNAL, "the server failed; its log says why"
        self.metrics.errors.labels(code.name).inc()
        context.set_code(code)
        context.set_details(details)

    async def _track(self, context: Context, data: Any, place: int, single: bool = False) -> None:
        """TrackFrame is served here too: its messages have the same fields as Track's."""
        settings = _parse(pb.TrackRequest, data).settings
        chosen = {**self.defaults, **settings_from_message(settings)}
        async with self.engine.tracker(settings.model, chosen) as tracker:
            while data is not grpc.aio.EOF:
                work = (tracker, settings, f"client-{place}", data, time.perf_counter())
                await context.write(await self.engine.run(self._answer, *work))
                data = grpc.aio.EOF if single else await context.read()

    def _answer(self, tracker: Tracker, settings: pb.Settings, stream: str, data: bytes, queued_s: float) -> bytes:
        started_s = time.perf_counter()
        request = _parse(pb.TrackRequest, data)
        if request.HasField("settings") and request.settings != settings:
            raise InputError("settings cannot change within a stream; start another")
        if not request.HasField("frame"):
            raise InputError("frame is missing")
        frame = read_frame(request.frame)
        decoded_s = time.perf_counter()
        result = tracker.track(frame)
        tracked_s = time.perf_counter()
        response = pb.TrackResponse()
        write_result(result, response.result, maps=request.maps)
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

    async def _watch(self, context: Context, data: Any, _place: int) -> None:
        request = _parse(pb.WatchRequest, data)
        feed = self.feeds.get(request.source, request.model)
        with feed.subscribe() as subscription:
            while not context.done():
                update, skipped_frames = await subscription.next()
                await context.write(update.watch_response(request.maps, skipped_frames))
                if data is not grpc.aio.EOF and (data := await context.read()) is not grpc.aio.EOF:
                    request = _parse(pb.WatchRequest, data)
                    source, model = request.source or feed.camera.name, request.model or feed.model
                    if (source, self.engine.resolve(model)) != (feed.camera.name, feed.model):
                        raise InputError("source and model cannot change within a stream; start another")

    async def _get_info(self, context: Context, _data: Any, _place: int) -> None:
        info = pb.GetInfoResponse(
            version=_VERSION,
            backend=self.engine.backend_name,
            models=self._model_info,
            parts=PARTS,
            joints=JOINTS,
            parents=PARENTS,
            max_streams=self.streams.limit,
            max_subscribers=self.subscribers.limit,
            max_message_bytes=self.max_message_bytes,
        )
        for camera in self.feeds.cameras.values():
            info.sources.add(name=camera.name, live=camera.live, available=camera.problem is None)
        await context.write(info.SerializeToString())


def _parse(kind: type[AnyMessage], data: bytes) -> AnyMessage:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise InputError(f"the request is not a {kind.DESCRIPTOR.name}") from None


class TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses a call without the token before any of it is read. Health checks need none."""

    def __init__(self, access: Access, metrics: Metrics) -> None:
        self._access, self._metrics = access, metrics

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], call: grpc.HandlerCallDetails
    ) -> Any:
        authorization = dict(call.invocation_metadata).get("authorization")
        if call.method.startswith("/grpc.health.v1.Health/") or self._access.admits(authorization):
            return await continuation(call)
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _refuse(self, _: object, context: Context) -> None:
        self._metrics.errors.labels("UNAUTHENTICATED").inc()
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
