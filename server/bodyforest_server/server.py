"""Putting a server together, and taking it down in order."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import grpc

from bodyforest.sources import Source
from bodyforest_models.file import load_gesture_model
from bodyforest_protocol import UnavailableError
from bodyforest_protocol.addresses import Address
from bodyforest_protocol.messages import MAX_MESSAGE_BYTES, SERVICE
from bodyforest_server.access import Access
from bodyforest_server.calls import RequestQueue
from bodyforest_server.cameras import ClipLoop, LiveLoop
from bodyforest_server.engine import Engine, over_defaults
from bodyforest_server.feeds import Feeds
from bodyforest_server.forwarding import Sender, forward
from bodyforest_server.health import HEALTH_SERVICE, Health
from bodyforest_server.metrics import Metrics
from bodyforest_server.places import Places
from bodyforest_server.reflection import reflection_handlers
from bodyforest_server.rigs import RigCameras, RigFeed, ServedRig
from bodyforest_server.service import TokenCheck, TrackingService
from bodyforest_server.watchdog import Watchdog
from bodyforest_server.web import Web

log = logging.getLogger(__name__)

USUAL_HTTP = Address("127.0.0.1", 8051)
_GRPC_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or two servers would share a port without a word
    # What a client may send on a call before the server reads it: an ordinary frame. gRPC would let that grow.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 20),
    # Free the place of a client that lost power within 30 s, and let clients ping as often.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.keepalive_permit_without_calls", 1),
)


@dataclass(frozen=True)
class ServedSource:
    source: Source
    settings: Mapping[str, Any] = field(default_factory=dict)  # Tracker's keywords, over Config.defaults


@dataclass(frozen=True)
class Config:
    listen: Address
    http: Address | None = None  # None is USUAL_HTTP, or a free port beside it where that is taken
    viewer: bool = True
    allowed_hosts: Sequence[str] = ()
    access: Access = field(default_factory=Access)
    model: str = "default"
    extra_models: Sequence[str] = ()
    backend: str = "auto"
    threads: int = 1
    defaults: Mapping[str, Any] = field(default_factory=dict)  # Tracker's keywords, for every stream
    sources: Mapping[str, ServedSource] = field(default_factory=dict)
    rig: ServedRig | None = None  # of all the sources; it is then the first
    senders: Sequence[Sender] = ()  # they get the first source's results
    max_streams: int = 32
    max_subscribers: int = 128
    max_message_bytes: int = MAX_MESSAGE_BYTES
    drain_s: float = 5.0


class Server:
    """`async with Server(config).running()` serves, from the end of the warm-up until the block is left."""

    address: Address
    http_url: str

    def __init__(self, config: Config) -> None:
        config.access.check("--listen", config.listen)
        config.access.check("--http", config.http or USUAL_HTTP)
        if isinstance(path := config.defaults.get("gestures"), str | Path):  # read once, as the other models are
            config = replace(config, defaults={**config.defaults, "gestures": load_gesture_model(path)})
        self._config = config
        self.drain_s = config.drain_s
        self.metrics = Metrics()
        self._changed = asyncio.Event()
        self._engine = Engine(
            config.model, config.extra_models, config.backend, config.threads, config.max_streams, self._changed.set
        )
        requests = RequestQueue()
        self._feeds = Feeds(self._engine, self.metrics)
        self._service = TrackingService(
            self._engine,
            self._feeds,
            self.metrics,
            requests,
            Places("streams", config.max_streams, "--max-streams", self.metrics),
            self._places("subscribers"),
            config.defaults,
            config.max_message_bytes,
        )
        self._health = Health(requests, self._places("health watchers"), self.metrics)
        self._watchdog = Watchdog(self._engine, self._changed.set)
        self._draining = False

    def _places(self, kind: str) -> Places:
        """Each kind of call that stays open without frames has its own, so that none crowds out another."""
        return Places(kind, self._config.max_subscribers, "--max-subscribers", self.metrics)

    @property
    def backend_name(self) -> str:
        return self._engine.backend_name

    @property
    def model_name(self) -> str:
        return self._engine.resolve("default")

    def longest_wait_s(self) -> float:
        return self._engine.longest_wait_s()

    def problem(self) -> str | None:
        """Why health is NOT_SERVING, if it is."""
        lost = sum(camera.problem is not None for camera in self._feeds.cameras.values())
        return self._own_problem() or (f"{lost} of {len(self._feeds.cameras)} sources unavailable" if lost else None)

    def _own_problem(self) -> str | None:
        if self._draining:
            return "stopping"
        if not self._service.warm.is_set():
            return "warming up"
        if self._engine.hung:
            return "the back end has hung"
        return "the back end is failing" if self._watchdog.failing else None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Server]:
        config = self._config
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._engine.close)
            await self._engine.check(config.defaults)
            for name, served in config.sources.items():
                settings = over_defaults(config.defaults, served.settings)
                await self._engine.check(settings)
                kind = LiveLoop if served.source.live else ClipLoop
                self._feeds.add(kind(name, served.source, self._changed.set), settings)
            if config.rig:
                await self._add_rig(config.rig, stack)
            self._publish_health()
            rpc = self._grpc_server()
            await rpc.start()
            stack.push_async_callback(rpc.stop, None)
            web = Web(self._service, self.problem, config.access, config.allowed_hosts, config.viewer)
            self.http_url = await stack.enter_async_context(web.serving(self._http_socket()))
            stack.push_async_callback(self._drain, rpc)

            log.info("warming up %s (a first start compiles its kernels)", self.model_name)
            wanted = [served.settings for served in (*config.sources.values(), config.rig) if served]
            extras = {name: one[name] for one in wanted for name in ("hands", "gestures") if one.get(name)}
            await self._engine.warm_up(over_defaults(config.defaults, extras))
            if config.rig:
                await self._engine.warm_up_rig()
            for camera in self._feeds.cameras.values():
                camera.start()
            self._service.warm.set()
            self._publish_health()
            forwarders = [forward(self._feeds.get("", ""), sender) for sender in config.senders]
            for work in (self._follow_health(), self._watchdog.run(), *forwarders):
                stack.push_async_callback(_cancel, asyncio.create_task(work))
            yield self

    async def _add_rig(self, served: ServedRig, stack: AsyncExitStack) -> None:
        config, cameras = self._config, RigCameras(served, self._feeds.cameras)
        own_settings = {name: source.settings for name, source in config.sources.items()}
        settings = over_defaults(config.defaults, served.settings)
        self._service.rig = feed = RigFeed(
            cameras, own_settings, settings, self._engine, self.metrics, self._changed.set
        )
        stack.push_async_callback(_cancel, feed.task)
        await feed.check()
        self._feeds.add_rig(feed)

    async def _drain(self, rpc: grpc.aio.Server) -> None:
        """Take no new calls, end the subscriptions, and give the streams of frames time to finish."""
        self._draining = True
        if self._service.rig:
            self._service.rig.camera.is_stopping = True
        self._publish_health()
        await asyncio.gather(rpc.stop(self.drain_s if self._service.warm.is_set() else None), self._feeds.stop())

    async def _follow_health(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            self._publish_health()

    def _publish_health(self) -> None:
        ready = self._own_problem() is None
        serving = dict.fromkeys(("", SERVICE), self.problem() is None)
        serving |= {f"source/{name}": ready and one.problem is None for name, one in self._feeds.sources.items()}
        self._health.publish(serving)

    def _grpc_server(self) -> grpc.aio.Server:
        listen, access = self._config.listen, self._config.access
        reflection = reflection_handlers((SERVICE, HEALTH_SERVICE), self._places("reflection calls"), self.metrics)
        rpc = grpc.aio.server(
            handlers=[self._service.handlers(), self._health.handlers(), reflection],
            interceptors=[TokenCheck(access, self.metrics)],
            options=(*_GRPC_OPTIONS, ("grpc.max_receive_message_length", self._config.max_message_bytes)),
        )
        # gRPC does not say why it cannot listen, and for a name it settles for any one of its addresses.
        with _listen("--listen", listen) as probe:
            target = str(Address(probe.getsockname()[0], listen.port))
        credentials = access.grpc_credentials()
        try:
            port = rpc.add_secure_port(target, credentials) if credentials else rpc.add_insecure_port(target)
        except RuntimeError:
            raise UnavailableError(f"gRPC cannot listen on {listen}") from None
        self.address = Address(listen.host, port)
        return rpc

    def _http_socket(self) -> socket.socket:
        if self._config.http is not None:
            return _listen("--http", self._config.http)
        try:
            return _listen("--http", USUAL_HTTP)
        except UnavailableError:
            log.info("%s is taken, so the viewer and metrics are on another port", USUAL_HTTP)
            return _listen("--http", Address(USUAL_HTTP.host, 0))


def _listen(option: str, address: Address) -> socket.socket:
    ipv6 = ":" in address.host
    try:
        return socket.create_server(
            address, family=socket.AF_INET6 if ipv6 else socket.AF_INET, dualstack_ipv6=address.host == "::"
        )
    except (OSError, ValueError) as error:
        # The error's own words, since os.strerror does not know Winsock's numbers. Python adds the address to them.
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (while attempting")[0]
        raise UnavailableError(f"cannot listen on {address}: {cause}; choose another with {option}") from None


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
