"""Reading and writing: what each kind of image file and each output adds to a frame."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path

import cv2
import numpy as np
from clips import clip_of
from PIL import Image
from race import Contestant, Options, ours, race
from report import Report

from bodyforest import Frame, Result, Tracker, open_source, write_clip
from bodyforest.outputs import Write, open_maps, open_output

SIZES = (320, 240), (848, 480), (1280, 720)
_FRAMES = 10
#: How other programs store depth in millimetres: a suffix, and what saves such a file.
_IMAGES = {
    "PNG from OpenCV": (".png", lambda path, depth: cv2.imwrite(str(path), depth)),
    "PNG from Pillow": (".png", lambda path, depth: Image.fromarray(depth).save(path)),
    "TIFF from OpenCV": (".tiff", lambda path, depth: cv2.imwrite(str(path), depth)),
    "`.npy` of floats": (".npy", lambda path, depth: np.save(path, depth / np.float32(1000))),
}


def _a_frame(whole_clip: Contestant) -> Contestant:
    return lambda: [whole_clip()[0] / _FRAMES]


def _reading(folder: Path, frames: list[Frame]) -> Contestant:
    return _a_frame(
        ours(lambda source: sum(1 for _ in source), [open_source(folder, frames[0].camera)], time.process_time)
    )


def _writing(write: Write, frames: list[Frame], results: list[Result]) -> Contestant:
    numbers, pairs = count(), cycle(zip(frames, results, strict=True))

    def write_next(_: Frame) -> None:
        number, (frame, result) = next(numbers), next(pairs)
        write(frame, replace(result, frame_number=number, timestamp=number / 30))

    return ours(write_next, frames, time.process_time)


def _contestants(frames: list[Frame], stack: ExitStack) -> dict[str, Contestant]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    write_clip(folder / "clip", frames)
    contestants = {"read a recorded clip": _reading(folder / "clip", frames)}
    for kind, (name, (suffix, save)) in enumerate(_IMAGES.items()):
        (images := folder / f"images-{kind}").mkdir()
        for number, frame in enumerate(frames):
            save(images / f"{number}{suffix}", frame.depth)
        contestants[f"read {name}"] = _reading(images, frames)
    takes = (folder / f"take-{number}" for number in count())
    contestants["record a clip"] = _a_frame(ours(lambda _: write_clip(next(takes), frames), [None], time.process_time))
    results = list(map(Tracker(backend="cpu").track, frames))
    outputs = {f"write `{suffix}`": open_output(folder / f"a{suffix}") for suffix in (".jsonl", ".csv", ".mp4", ".avi")}
    for name, output in (outputs | {"write `--maps`": open_maps(folder / "maps")}).items():
        contestants[name] = _writing(stack.enter_context(output), frames, results)
    return contestants


def files(options: Options, report: Report) -> None:
    """By processor time, since decoding and encoding have threads of their own."""
    columns = []
    for size in SIZES:
        with ExitStack() as stack:
            frames = list(open_source(clip_of(size, "two people", _FRAMES)))
            columns.append(race(_contestants(frames, stack), options.seconds(3)))
    rows: list[list[object]] = [[name, *(column[name].median_ms for column in columns)] for name in columns[0]]
    report.table(["ms of processor time a frame", *(f"{width}x{height}" for width, height in SIZES)], rows)
