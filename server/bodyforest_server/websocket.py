"""The WebSocket of results: one client's request, and the stream that answers it. docs/web.md is the manual."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import BaseModel, ValidationError

from bodyforest.tracking.mounting import Mounting
from bodyforest_protocol import Event, InputError, Result, UnavailableError
from bodyforest_protocol.cursors import Cursors
from bodyforest_server.access import Access
from bodyforest_server.engine import shown
from bodyforest_server.feeds import Feed, Subscription, Update
from bodyforest_server.places import FullError
from bodyforest_server.rigs import RigFeed
from bodyforest_server.service import TrackingService
from bodyforest_server.web_messages import MapName, Record, pack_maps, result_message, stream_info

#: For a client to take in one message. Pings cannot find one that does not read, since they wait behind it.
SEND_S = 20.0
_REQUEST_S = 5.0
_LAST_WORDS_S = 0.25  # between a refusal and the close, at which Godot drops what it has not read
#: A client hears something at least every two beats, and of a stall at most a beat after `_STALLED_S`.
_BEAT_S, _STALLED_S = 0.4, 2.0
_RETRY_S = 0.1  # between looks at a source that is unavailable
_LIVE_S = 1.0  # a rig's camera is live for this long after a frame


class Request(BaseModel, extra="forbid", strict=True, frozen=True):
    """A client's first message."""

    token: str = ""
    source: str = ""
    model: str = ""
    maps: frozenset[MapName] = frozenset()
    upright: bool = False
    camera: str = ""
    paced: bool = False


async def serve_results(service: TrackingService, access: Access, http: web.Request) -> web.WebSocketResponse:
    websocket = web.WebSocketResponse(compress=False, max_msg_size=4096, heartbeat=20.0, timeout=1.0)
    await websocket.prepare(http)
    transport = http.transport
    try:
        with suppress(ConnectionError, TimeoutError):
            try:
                request = await _read_request(websocket)
                if not access.admits(f"Bearer {request.token}"):
                    raise InputError("the token is missing or wrong")
                with service.subscribers.take():
                    feed = service.feeds.get(request.source, request.model)
                    await _Stream(service, feed, request, websocket).run()
            except (InputError, FullError) as error:
                code = WSCloseCode.TRY_AGAIN_LATER if isinstance(error, FullError) else WSCloseCode.POLICY_VIOLATION
                async with asyncio.timeout(SEND_S):
                    await websocket.send_json({"type": "status", "problem": str(error)})
                    await asyncio.sleep(_LAST_WORDS_S)
                    await websocket.close(code=code)
    finally:
        if transport and transport.get_write_buffer_size():
            transport.abort()  # a plain close would keep the socket until all was read
    return websocket


async def _read_request(websocket: web.WebSocketResponse) -> Request:
    try:
        message = await asyncio.wait_for(websocket.receive(), _REQUEST_S)
    except TimeoutError:
        raise InputError("send a request first, such as {}") from None
    if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
        raise ConnectionError
    try:
        return Request.model_validate_json(message.data)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise InputError("the request must be a JSON object, such as {}") from None
        field = shown(str(first["loc"][0]))
        if first["type"] == "extra_forbidden":
            raise InputError(f"a request has no {field}; it may have {', '.join(Request.model_fields)}") from None
        raise InputError(f"the request's {field} is wrong: {first['msg']}") from None


class _Stream:
    def __init__(
        self, service: TrackingService, feed: Feed, request: Request, websocket: web.WebSocketResponse
    ) -> None:
        self._service, self._feed, self._request, self._websocket = service, feed, request, websocket
        self._rig = feed if isinstance(feed, RigFeed) else None
        if request.camera and not (self._rig and request.camera in self._rig.mountings):
            raise InputError(f"{feed.camera.name} is no rig with a camera {shown(request.camera)}")
        self._asked = asyncio.Semaphore(1)  # for how many more results, if paced
        self._cursors = Cursors()
        self._problem = None if service.warm.is_set() else "the server is warming up"
        self._waiting_since_s: float | None = None  # for a result that is due
        self._has_sent_result = False  # since the last beat

    async def run(self) -> None:
        """Until the client leaves, or stops reading."""
        await self._send(stream_info(self._service, self._feed.camera.name, self._feed.model))
        with suppress(ConnectionError, TimeoutError):  # which looks inside the tasks' group of errors
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._send_statuses())
                tasks.create_task(self._send_results())
                async for _ in self._websocket:
                    self._asked.release()
                raise ConnectionError

    async def _send(self, message: Record, maps: bytes | None = None) -> None:
        async with asyncio.timeout(SEND_S):
            if maps is not None:
                await self._websocket.send_bytes(maps)
            await self._websocket.send_json(message)

    async def _send_statuses(self) -> None:
        """Between results, so that a client can tell a quiet server from a lost one."""
        while True:
            if not self._has_sent_result:
                await self._send({"type": "status", "problem": self._problem or self._stall()})
            self._has_sent_result = False
            await asyncio.sleep(_BEAT_S)

    def _stall(self) -> str | None:
        if self._waiting_since_s is None or time.monotonic() - self._waiting_since_s < _STALLED_S:
            return None
        if self._request.camera and self._request.maps:
            return f"no result is coming from camera {self._request.camera}"
        return "no result is coming: the source has stalled, or the model is compiling or has hung"

    async def _send_results(self) -> None:
        await self._service.warm.wait()
        self._problem = None
        with self._feed.subscribe() as subscription:
            while True:
                if self._request.paced:
                    await self._asked.acquire()
                self._waiting_since_s = time.monotonic()
                update, result, camera = await self._next(subscription)
                self._waiting_since_s, self._problem, self._has_sent_result = None, None, True
                message = result_message(update, result, self._cursors.update(result))
                if self._rig:
                    message["cameras"] = _camera_records(self._rig)
                maps = None
                if self._request.maps:
                    message["maps"], maps = self._maps(update, camera)
                await self._send(message, maps)

    async def _next(self, subscription: Subscription) -> tuple[Update, Result, str | None]:
        """The next update to send, its result with all that was missed, and in a rig the camera for its maps."""
        skipped_frames, events = 0, list[Event]()
        while True:
            try:
                update, skipped = await subscription.next()
            except UnavailableError as error:
                self._problem = str(error)
                await asyncio.sleep(_RETRY_S)
                continue
            skipped_frames += skipped
            events += update.result.events
            camera = None
            if self._rig and self._request.maps:
                camera = self._request.camera or _first_live_camera(self._rig)
                if camera not in update.result.views:
                    skipped_frames += 1
                    continue
            return update, replace(update.result, skipped_frames=skipped_frames, events=tuple(events)), camera

    def _maps(self, update: Update, camera: str | None) -> tuple[Record, bytes]:
        frame, settings = update.frame, self._feed.settings
        if self._rig and camera:
            frame, settings = self._rig.latest[camera][0], self._rig.mountings[camera]
        mounting = Mounting(settings.get("rotation", 0), settings.get("mirror", False))
        return pack_maps(self._request.maps, update.result, frame, camera, mounting if self._request.upright else None)


def _camera_records(rig: RigFeed) -> dict[str, Record]:
    records: dict[str, Record] = {name: {"live": False, "camera_to_world": None} for name in rig.mountings}
    for name, (_, view, given_s) in rig.latest.items():
        is_live = time.monotonic() - given_s < _LIVE_S
        records[name] = {"live": is_live, "camera_to_world": view.camera_to_world.round(6).tolist()}
    return records


def _first_live_camera(rig: RigFeed) -> str:
    """The first that was live when the newest frame came."""
    given_s = {name: rig.latest[name][2] for name in rig.mountings if name in rig.latest}
    return next(name for name in given_s if max(given_s.values()) - given_s[name] < _LIVE_S)
