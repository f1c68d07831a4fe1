"""bodyforest serve"""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from bodyforest_server.commands.options import CameraFile, TokenOptions, TrackerOptions, parse_camera

_FOR_EVERY_STREAM: tuple[str, ...] = ("smoothing", "max_people", "hands", "gestures")


def _in(panel: str, help: str, metavar: str | None = None, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, **limits)


@dataclass(frozen=True)
class SecurityOptions:
    tls_cert: Annotated[Path | None, _in("Security", "The server's certificate chain, as PEM.", "FILE")] = None
    tls_key: Annotated[Path | None, _in("Security", "The certificate's key, as PEM.", "FILE")] = None
    tls_client_ca: Annotated[
        Path | None, _in("Security", "Admit only clients with a certificate from this authority.", "FILE")
    ] = None
    insecure: Annotated[
        bool, _in("Security", "Listen beyond loopback without TLS and authentication.", None, "--insecure")
    ] = False
    allow_host: Annotated[
        list[str] | None, _in("Security", "A host name under which the viewer and metrics are reached.", "NAME")
    ] = None
    allow_origin: Annotated[
        list[str] | None,
        _in("Security", "Admit your own web pages from here, such as http://localhost:8000. May be repeated.", "URL"),
    ] = None


@dataclass(frozen=True)
class LimitOptions:
    max_streams: Annotated[int, _in("Limits", "Clients sending frames at once.", "N", min=1)] = 32
    max_subscribers: Annotated[int, _in("Limits", "Watchers and WebSockets at once.", "N", min=1)] = 128
    max_message_mb: Annotated[
        int, _in("Limits", "The largest request, in MiB. The default fits any frame.", "N", min=1, max=1024)
    ] = 17
    drain_seconds: Annotated[float, _in("Limits", "How long streams may go on after SIGTERM.", "S", min=0)] = 5.0


def serve(
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="A camera, or a clip to loop, for clients to watch. May be repeated."),
    ] = None,
    rig: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Also track all the sources as one rig, which becomes the first source."),
    ] = None,
    join: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A remote camera that may join the rig over gRPC. May be repeated."),
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="The gRPC address.")] = "127.0.0.1:50051",
    http: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="The address of the viewer, /metrics and /healthz.",
            show_default="127.0.0.1:8051, or else a free port",
        ),
    ] = None,
    viewer: Annotated[bool, typer.Option(help="Serve the viewer and the WebSocket of results.")] = True,
    open: Annotated[bool, typer.Option("--open", help="Open the viewer in a browser.")] = False,
    osc: Annotated[
        list[str] | None, typer.Option(metavar="HOST:PORT", help="Send the first source's people as OSC.")
    ] = None,
    vmc: Annotated[
        list[str] | None, typer.Option(metavar="HOST:PORT", help="Drive an avatar from the first source, by VMC.")
    ] = None,
    vrm: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The .vrm that --vmc drives, for its proportions and rest pose.")
    ] = None,
    camera: CameraFile = None,
    source_settings: Annotated[
        Path | None, _in("Tracking", "JSON with each source's own settings, for cameras mounted differently.", "FILE")
    ] = None,
    extra_model: Annotated[
        list[str] | None, _in("Inference", "Another model to offer, warmed up at the start.", "NAME|FILE")
    ] = None,
    *,
    tracking: TrackerOptions,
    tokens: TokenOptions,
    security: SecurityOptions,
    limits: LimitOptions,
) -> None:
    """Serve body tracking over gRPC: for clients' frames, and for cameras of its own."""
    import asyncio

    from bodyforest.outputs.avatar_frame import require_body
    from bodyforest_models import load_model
    from bodyforest_protocol import InputError
    from bodyforest_protocol.addresses import Address
    from bodyforest_server.access import Access, origin_of
    from bodyforest_server.forwarding import Sender
    from bodyforest_server.osc import OscSender, VmcSender
    from bodyforest_server.process import open_browser, run_server
    from bodyforest_server.served_sources import open_sources, rig_of
    from bodyforest_server.server import Config, Server

    # How a camera is mounted says nothing of the cameras that clients send frames from.
    mounting = tracking.settings()
    defaults = {name: mounting.pop(name) for name in _FOR_EVERY_STREAM if name in mounting}
    needing_source = {"osc": osc, "vmc": vmc, "camera": camera} | {
        name: getattr(tracking, name) for name in ("rotation", "mirror", "camera_to_world", "zone")
    }
    for name, value in needing_source.items():
        if value and not (source or join):
            raise InputError(f"--{name.replace('_', '-')} applies to the server's own cameras: give a --source")
    if join and rig is None:
        raise InputError("--join names a camera of a rig: give --rig NAME too")
    if vrm and not vmc:
        raise InputError("--vrm is the avatar that --vmc drives: give --vmc HOST:PORT too")
    if security.allow_origin and not viewer:
        raise InputError("--allow-origin admits pages to the WebSocket, which --no-viewer turns off")
    origins = [origin_of(text) for text in security.allow_origin or ()]
    if vmc:
        require_body(load_model(tracking.model).schema, "--vmc")
    if osc and not (load_model(tracking.model).schema.joints or tracking.hands):
        raise InputError("--osc sends joints, and this model has only labels")

    async def until_stopped(server: Server) -> None:
        if open:
            open_browser(server.http_url)
        await asyncio.Event().wait()

    with ExitStack() as stack:
        sources = open_sources(source or (), parse_camera(camera), mounting, source_settings, stack, join or ())
        served_rig = None if rig is None else rig_of(rig, sources, join or (), mounting, source_settings, source or ())
        pose = next(iter(sources.values())).settings.get("camera_to_world") if sources else None
        senders: list[Sender] = [stack.enter_context(closing(OscSender(address))) for address in osc or ()]
        senders += [stack.enter_context(closing(VmcSender(address, pose, vrm))) for address in vmc or ()]
        config = Config(
            listen=Address.parse(listen),
            http=None if http is None else Address.parse(http),
            viewer=viewer,
            allowed_hosts=security.allow_host or (),
            access=Access(
                security.tls_cert, security.tls_key, security.tls_client_ca, tokens.read(), security.insecure, origins
            ),
            model=tracking.model,
            extra_models=extra_model or (),
            backend=tracking.backend,
            threads=tracking.threads,
            defaults=defaults,
            sources=sources,
            rig=served_rig,
            senders=senders,
            max_streams=limits.max_streams,
            max_subscribers=limits.max_subscribers,
            max_message_bytes=limits.max_message_mb << 20,
            drain_s=limits.drain_seconds,
        )
        run_server(config, until_stopped)
