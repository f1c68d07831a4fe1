"""`bodyforest calibrate`."""

import logging
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from bodyforest_server.commands.options import Backend, CameraFile, Model, parse_camera

log = logging.getLogger(__name__)

_LIVE_S = 20.0


def calibrate(
    source: Annotated[
        list[str],
        typer.Option(
            help="A camera or a recording, as `serve` will be given it. Repeat it for each.", allow_from_autoenv=False
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The settings to write, for --source-settings.")
    ],
    seconds: Annotated[
        float | None, typer.Option(help="How long the walk lasts.", show_default="20 for cameras; all of a recording")
    ] = None,
    source_settings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="JSON with each source's rotation and mirror. All but its poses is kept."),
    ] = None,
    camera: CameraFile = None,
    model: Model = "default",
    backend: Backend = "auto",
) -> None:
    """Find every camera's pose, from one person who walks where their views overlap."""
    import json
    import threading
    from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

    from bodyforest import Tracker, calibration
    from bodyforest.sources import Source, open_source
    from bodyforest_protocol import InputError
    from bodyforest_protocol.atomic import atomic_path
    from bodyforest_server.served_sources import read_settings

    if len(set(source)) < max(len(source), 2):
        raise InputError("give two or more different cameras, each with --source")
    if seconds is not None and not seconds > 0:
        raise InputError(f"--seconds must be above 0, not {seconds:g}")
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"{output} must be a file in a folder that exists")
    given = read_settings(source_settings, source) if source_settings else {}
    settings = {spec: given.get(spec, {}) for spec in source}
    stopping = threading.Event()

    def watch(opened: Source, tracker: Tracker) -> calibration.Walk:
        walk, end_s = calibration.Walk(), None
        for frame in opened:
            end_s = end_s or frame.timestamp + (seconds or (_LIVE_S if opened.live else math.inf))
            if frame.timestamp >= end_s or stopping.is_set():
                break
            walk.add(tracker.track(calibration.without_pose(frame)))
        return walk

    with ExitStack() as stack:
        sources = [stack.enter_context(open_source(spec, parse_camera(camera))) for spec in source]
        trackers = [
            Tracker(model, backend, smoothing=0, rotation=own.get("rotation", 0), mirror=own.get("mirror", False))
            for own in settings.values()
        ]
        if any(opened.live for opened in sources):
            trackers[0].track(next(iter(open_source("demo"))))  # or a first run would compile through the walk
            trackers[0].reset()
            log.info("walk about alone for %g s, wherever two cameras see you", seconds or _LIVE_S)
        pool = stack.enter_context(ThreadPoolExecutor(len(sources)))
        stack.callback(stopping.set)
        watching = [pool.submit(watch, *pair) for pair in zip(sources, trackers, strict=True)]
        wait(watching, return_when=FIRST_EXCEPTION)
        stopping.set()
        walks = {spec: one.result() for spec, one in zip(source, watching, strict=True)}

    lines, report = [], []
    for spec, (pose, shared_s, error_m) in calibration.calibrate(walks).items():
        own = settings[spec] | {"camera_to_world": (pose.round(6) + 0.0).tolist()}
        lines.append(f"  {json.dumps(spec)}: {json.dumps(own, default=lambda array: array.tolist())}")
        x, y, z = pose[:3, 3].round(2) + 0.0
        report.append(
            f"{spec}: at {x:.2f}, {y:.2f}, {z:.2f} m; shares {shared_s:.0f} s of the walk, "
            f"and differs from the others by {100 * error_m:.1f} cm on the person's joints"
        )
    with atomic_path(output) as partial:
        partial.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print("\n".join(report))
    log.info("poses saved in %s", output)
