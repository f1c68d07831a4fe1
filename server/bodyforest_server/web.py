"""The HTTP side: the viewer, the WebSocket of results, /metrics and /healthz."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from bodyforest_protocol.addresses import Address
from bodyforest_server import viewer
from bodyforest_server.access import Access
from bodyforest_server.engine import shown
from bodyforest_server.service import TrackingService
from bodyforest_server.web_messages import server_info
from bodyforest_server.websocket import serve_results

log = logging.getLogger(__name__)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_PAGE_FILES = {file.name: file for file in files(viewer).iterdir() if file.name.rpartition(".")[2] in _TYPES}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Web:
    def __init__(
        self,
        service: TrackingService,
        problem: Callable[[], str | None],
        access: Access,
        allowed_hosts: Sequence[str],
        with_viewer: bool,
    ) -> None:
        self._service, self._problem, self._access = service, problem, access
        self._hosts = {"localhost", *(host.lower() for host in allowed_hosts)}
        self._app = web.Application(middlewares=[self._guard])
        self._app.on_response_prepare.append(self._add_headers)
        self._refused_origin = ""  # the last, which is not logged again
        self._app.router.add_get("/healthz", self._health)
        self._app.router.add_get("/metrics", self._metrics)
        if with_viewer:
            self._app.router.add_get("/info", self._info)
            self._app.router.add_options("/info", self._preflight)
            self._app.router.add_get("/results", partial(serve_results, service, access))
            self._app.router.add_get("/{name:[^/]*}", self._page_file)

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[str]:
        """Serve on the socket, and give the address for a browser."""
        runner = web.AppRunner(self._app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        try:
            tls = self._access.ssl_context()
            await web.SockSite(runner, listener, ssl_context=tls).start()
            yield f"{'https' if tls else 'http'}://{Address(*listener.getsockname()[:2])}"
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Keep out other sites' pages: by Origin, and by Host where one has pointed its own name at this machine."""
        host = request.headers.get(hdrs.HOST, "").lower()
        if not self._known(host):
            raise web.HTTPForbidden(text="this host name is not allowed; name it with --allow-host\n")
        origin, own = request.headers.get(hdrs.ORIGIN), (f"{request.scheme}://{host}", f"https://{host}")
        if origin is not None and origin.lower() not in (*own, *self._access.origins):
            if origin != self._refused_origin:  # a browser does not tell a page why its WebSocket was refused
                log.warning("refused a page of %s; if it is yours, name it with --allow-origin", shown(origin))
            self._refused_origin = origin
            raise web.HTTPForbidden(text="this origin is not allowed; name it with --allow-origin\n")
        return await handler(request)

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        if (origin := request.headers.get(hdrs.ORIGIN, "")).lower() in self._access.origins:
            response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = origin

    def _known(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or ipaddress.ip_address(name) is not None
        except ValueError:
            return False

    def _check_token(self, request: web.Request) -> None:
        if not self._access.admits(request.headers.get(hdrs.AUTHORIZATION)):
            raise web.HTTPUnauthorized(text="the token is missing or wrong\n", headers={"WWW-Authenticate": "Bearer"})

    async def _health(self, _: web.Request) -> web.Response:
        problem = self._problem()
        return web.Response(status=503, text=f"NOT_SERVING: {problem}\n") if problem else web.Response(text="SERVING\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        self._check_token(request)
        body = await asyncio.to_thread(generate_latest, self._service.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _page_file(self, request: web.Request) -> web.Response:
        """The page holds no data, so it needs no token; it asks for one."""
        name = request.match_info["name"] or "index.html"
        if name not in _PAGE_FILES:
            raise web.HTTPNotFound
        content_type = _TYPES[name.rpartition(".")[2]]
        return web.Response(body=_PAGE_FILES[name].read_bytes(), content_type=content_type, charset="utf-8")

    async def _info(self, request: web.Request) -> web.Response:
        self._check_token(request)
        return web.json_response(server_info(self._service))

    async def _preflight(self, _: web.Request) -> web.Response:
        """A browser asks this before it lets another origin's page send the token."""
        return web.Response(status=204, headers={hdrs.ACCESS_CONTROL_ALLOW_HEADERS: hdrs.AUTHORIZATION})
