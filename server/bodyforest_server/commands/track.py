"""`bodyforest track`."""

import logging
import sys
import time
from contextlib import ExitStack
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

    failure = None
    with ExitStack() as stack:
        opened = stack.enter_context(open_source(source, parse_camera(camera)))
        if output:
            _spare_the_source(Path(source), output)
        frames = stack.enter_context(frames_until_stopped(opened, *filter(None, (output, maps))))
        pose = tracking.settings().get("camera_to_world")
        writers = [stack.enter_context(open_maps(maps))] if maps else []
        writers += [
            stack.enter_context(open_output(output, opened.fps, pose)) if output else json_lines_writer(sys.stdout)
        ]
        tracker = tracking.tracker()
        advance = stack.enter_context(frame_progress(opened, shown=bool(output) or not sys.stdout.isatty()))
        count = people = skipped = 0
        start = time.perf_counter()
        for frame in frames:
            try:
                result = replace(tracker.track(frame), skipped_frames=opened.skipped_frames)
            except Exception as error:
                if not (opened.live and count):
                    raise
                failure = error  # a camera's frames cannot be had again, so the files are finished first
                break
            for write in writers:
                write(frame, result)
            count, people, skipped = count + 1, max(people, len(result.people)), skipped + result.skipped_frames
            advance()
        seconds = time.perf_counter() - start
    if failure:
        raise failure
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
