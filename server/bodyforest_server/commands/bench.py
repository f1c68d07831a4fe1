"""`bodyforest bench`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from bodyforest_server.commands.options import Backend, CameraFile, Model, Threads, parse_camera

_MAX_SECONDS = 3600


def bench(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="Clips, recordings, images or cameras. Without any, the demo."),
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to time each stage on each source.")] = 2.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    camera: CameraFile = None,
    model: Model = "default",
    backend: Backend = "auto",
    threads: Threads = 1,
) -> None:
    """Time a frame on this machine: to detections, and to tracked people."""
    from bodyforest import Tracker, open_source
    from bodyforest_models import load_model, open_backend
    from bodyforest_protocol import InputError
    from bodyforest_server.tables import print_table
    from bodyforest_server.timing import first_frames, mean_people, time_stages

    if not 0 <= seconds <= _MAX_SECONDS:
        raise InputError(f"--seconds must be from 0 to {_MAX_SECONDS}, not {seconds:g}")
    opened = [open_source(source, parse_camera(camera)) for source in sources or ["demo"]]
    loaded = load_model(model)
    detector = open_backend(loaded, backend, threads)
    tracker = Tracker(loaded, detector)
    rows = []
    for source in opened:
        with source:
            frames = first_frames(source)
        size = f"{frames[0].camera.width}x{frames[0].camera.height}"
        facts = {"source": source.name, "size": size, "people": mean_people(tracker, frames)}
        timings = time_stages(detector, tracker, frames, seconds)
        rows += [{**facts, "stage": stage, **asdict(timing)} for stage, timing in timings.items()]
    if as_json:
        print(json.dumps({"model": loaded.kind, "backend": detector.name, "threads": threads, "rows": rows}, indent=2))
    else:
        print_table(f"{loaded.kind} on {detector.name}, threads: {threads}", rows)
