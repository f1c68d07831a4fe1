"""`bodyforest track`."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from bodyforest_server.commands.options import CameraFile, TrackerOptions, parse_camera

log = logging.getLogger(__name__)


def track(
    source: Annotated[
        str, typer.Argument(help="demo, realsense, realsense:SERIAL, a .bag or .db3, a clip folder, or one image.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help=".jsonl, .csv, .bvh, a video (.mp4, .mov, .mkv, .avi), or .png for one image. "
            "Without it, JSON Lines go to standard output.",
        ),
    ] = None,
    maps: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also save each frame's part map and person map as PNG.")
    ] = None,
    camera: CameraFile = None,
    *,
    tracking: TrackerOptions,
) -> None:
    """Track the people in a clip, image or camera. With a camera, Ctrl-C finishes the output."""
    from bodyforest.outputs import json_lines_writer, open_maps, open_output
    from bodyforest.sources import open_source
    from bodyforest.sources.stopping import frames_until_stopped
    from bodyforest_server.commands.frame_progress import frame_progress

    count = people = skipped = 0
    failures: list[Exception] = []

    @contextmanager
    def postponing() -> Iterator[None]:
        """A camera's frames cannot be had again, so an error waits until the other files are finished."""
        try:
            yield
        except Exception as error:
            if not (opened.live and count):
                raise
            failures.append(error)

    with open_source(source, parse_camera(camera)) as opened, postponing(), ExitStack() as stack:
        if output:
            _spare_the_source(Path(source), output)
        frames = stack.enter_context(frames_until_stopped(opened, *filter(None, (output, maps))))
        pose = tracking.settings().get("camera_to_world")
        write_maps = stack.enter_context(open_maps(maps)) if maps else None
        stack.enter_context(postponing())
        if output:
            write = stack.enter_context(open_output(output, opened.fps, pose, keep_partial=opened.live))
        else:
            write = json_lines_writer(sys.stdout)
        tracker = tracking.tracker()
        advance = stack.enter_context(frame_progress(opened, shown=bool(output) or not sys.stdout.isatty()))
        start = time.perf_counter()
        for frame in frames:
            with postponing():
                result = replace(tracker.track(frame), skipped_frames=opened.skipped_frames)
                if write_maps:
                    write_maps(frame, result)
            if failures:
                break
            write(frame, result)  # if this fails, the output is not whole and must not be finished
            count, people, skipped = count + 1, max(people, len(result.people)), skipped + result.skipped_frames
            advance()
        seconds = time.perf_counter() - start
    for failure in failures[:-1]:
        log.error("%s", failure)
    if failures:
        raise failures[-1]
    log.info(
        "frames: %d%s in %.1f s on %s; most people at once: %d",
        *(count, f" ({skipped} skipped)" if skipped else "", seconds, tracker.backend_name, people),
    )


def _spare_the_source(source: Path, output: Path) -> None:
    from bodyforest.sources.clips import belongs_to_clip
    from bodyforest_protocol import InputError

    if source.is_file() and output.exists() and output.samefile(source):
        raise InputError(f"{output} is the source; choose another name for the output")
    if source.is_dir() and belongs_to_clip(output, source):
        raise InputError(f"{output} would be read as a part of the source; choose another name for the output")
