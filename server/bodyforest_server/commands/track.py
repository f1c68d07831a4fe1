"""`bodyforest track`."""

import gc
import logging
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from bodyforest_server.commands.options import CameraFile, TrackerOptions, WorldFrame, parse_camera

log = logging.getLogger(__name__)


def track(
    source: Annotated[
        str, typer.Argument(help="demo, realsense[:SERIAL], a bag, .mcap or .mkv, a folder of images, or one image.")
    ],
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help=".jsonl, .csv, .bvh, a video (.mp4, .mov, .mkv, .avi), or .png for one image. "
            "Repeat it to write several. Without it, JSON Lines go to standard output.",
        ),
    ] = None,
    maps: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also save each frame's part map and person map as PNG.")
    ] = None,
    camera: CameraFile = None,
    world_frame: WorldFrame = None,
    *,
    tracking: TrackerOptions,
) -> None:
    """Track the people in a clip, image or camera. With a camera, Ctrl-C finishes the output."""
    from bodyforest.outputs.formats import shows_labels
    from bodyforest.outputs.take import open_take
    from bodyforest.sources import open_source
    from bodyforest_protocol import InputError
    from bodyforest_server.commands.frame_progress import frame_progress
    from bodyforest_server.commands.printing import print_result
    from bodyforest_server.first_run import compiling_on_two_cores

    if world_frame and (tracking.rotation or tracking.mirror):
        raise InputError(
            "--world-frame takes the pose of the image as it is, so it goes with no --rotation or --mirror"
        )
    count = people = hands = skipped = 0
    pose = tracking.settings().get("camera_to_world")
    with (
        open_source(source, parse_camera(camera), world_frame=world_frame) as opened,
        open_take(opened, Path(source), output or (), maps, pose) as take,
        compiling_on_two_cores(),
    ):
        tracker = tracking.tracker()
        start = time.perf_counter()
        with frame_progress(opened, shown=bool(output) or not sys.stdout.isatty()) as advance:
            for frame in take.frames:
                result = replace(tracker.track(frame), skipped_frames=opened.skipped_frames)
                if opened.live and not count:
                    gc.freeze()  # or a full collection would walk numba's objects for as long as three frames
                take.write(frame, result)
                if not output:
                    print_result(result)
                count, people, skipped = count + 1, max(people, len(result.people)), skipped + result.skipped_frames
                hands = max(hands, len(result.hands))
                advance()
        seconds = time.perf_counter() - start
    found = f"; most people at once: {people}" if tracker.schema.joints else ""
    found += f"; most hands at once: {hands}" if tracking.hands else ""
    log.info(
        "frames: %d%s in %.1f s on %s%s",
        *(count, f" ({skipped} skipped)" if skipped else "", seconds, tracker.backend_name, found),
    )
    if not (tracker.schema.joints or maps or any(map(shows_labels, output or ()))):
        log.warning("this model only labels pixels: --maps FOLDER saves its labels, and a video or .png shows them")
