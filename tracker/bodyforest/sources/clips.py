"""Clip folders and single images."""

import csv
import math
import re
import statistics
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from bodyforest.sources.camera_file import Calibration, read_camera_file
from bodyforest.sources.images import IMAGE_SUFFIXES, read_depth
from bodyforest.sources.source import Source
from bodyforest_models.cores import usable_cores
from bodyforest_protocol import Camera, Frame, InputError

DEPTH_FOLDER = "depth"
CAMERA_FILE = "camera.json"
TIMESTAMPS_FILE = "timestamps.csv"
DEFAULT_FPS = 30.0
_DECODERS = min(3, usable_cores())  # decoding releases the GIL
_FRAMES_AHEAD = 2 * _DECODERS


class Images(Source):
    """Image files, decoded a few frames ahead of the reader on other threads."""

    def __init__(
        self, name: str, folder: Path, files: Sequence[str], timestamps: Sequence[float], calibration: Calibration
    ) -> None:
        self.name = name
        self.fps = float(calibration.fps or _typical_fps(timestamps))
        self.frame_count = len(files)
        self._folder = folder
        self._files = files
        self._timestamps = timestamps
        self._calibration = calibration
        self._read(0)  # a clip of the wrong size or kind is refused on opening

    def _read(self, index: int) -> Frame:
        path = self._folder / self._files[index]
        try:
            return self._calibration.frame(read_depth(path), self._timestamps[index])
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def __iter__(self) -> Iterator[Frame]:
        ahead: deque[Future[Frame]] = deque()
        with ThreadPoolExecutor(_DECODERS, thread_name_prefix="decode") as decoder:
            for index in range(len(self._files)):
                ahead.append(decoder.submit(self._read, index))
                if len(ahead) > _FRAMES_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()


def _typical_fps(timestamps: Sequence[float]) -> float:
    steps_s = [later - earlier for earlier, later in pairwise(timestamps) if 0.001 <= later - earlier <= 1000]
    return round(1 / statistics.median(steps_s), 3) if steps_s else DEFAULT_FPS


def open_image(path: Path, calibration: Calibration) -> Source:
    return Images(str(path), path.parent, [path.name], [0.0], calibration)


def open_clip(folder: Path, camera: Camera | str | Path | None, name: str) -> Source:
    depth_folder = _child(folder, DEPTH_FOLDER)
    if depth_folder is None:
        raise InputError(f"{folder}: no {DEPTH_FOLDER} folder; a clip holds {DEPTH_FOLDER}/*.png and {CAMERA_FILE}")
    calibration = _calibration(folder, camera)
    files = _image_files(depth_folder)
    table = _child(folder, TIMESTAMPS_FILE)
    fps = calibration.fps or DEFAULT_FPS
    timestamps = _read_timestamps(table, files) if table else [index / fps for index in range(len(files))]
    return Images(name, depth_folder, files, timestamps, calibration)


def belongs_to_clip(path: Path, folder: Path) -> bool:
    """Whether a file at `path` is, or would be, read as a part of the clip in `folder`."""
    if not path.parent.is_dir():
        return False
    if path.parent.samefile(folder):
        return path.name.lower() in (CAMERA_FILE, TIMESTAMPS_FILE)
    depth_folder = _child(folder, DEPTH_FOLDER)
    return bool(depth_folder and path.parent.samefile(depth_folder) and path.suffix.lower() in IMAGE_SUFFIXES)


def _calibration(folder: Path, camera: Camera | str | Path | None) -> Calibration:
    if isinstance(camera, str | Path):
        return read_camera_file(Path(camera))
    if path := _child(folder, CAMERA_FILE):
        calibration = read_camera_file(path)
        return replace(calibration, camera=camera or calibration.camera)
    if camera is None:
        raise InputError(f"{folder}: no {CAMERA_FILE}; it must give width, height, fx, fy, cx and cy")
    return Calibration(camera)


def _listing(folder: Path) -> list[str]:
    """Without hidden files, such as the `._` twins that macOS leaves."""
    try:
        return [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None


def _child(folder: Path, name: str) -> Path | None:
    """The entry with this name, in any letter case."""
    matches = sorted(entry for entry in _listing(folder) if entry.lower() == name)
    if len(matches) > 1:
        raise InputError(f"{folder}: holds both {matches[0]} and {matches[1]}; keep one")
    return folder / matches[0] if matches else None


def _image_files(folder: Path) -> list[str]:
    ranked = sorted((_rank(file), file) for file in _listing(folder) if file.lower().endswith(IMAGE_SUFFIXES))
    if not ranked:
        raise InputError(f"{folder}: holds no .png, .tiff or .npy image")
    for (rank, file), (next_rank, next_file) in pairwise(ranked):
        if rank == next_rank:
            raise InputError(f"{folder}: {file} and {next_file} are the same frame; keep one")
    return [file for _, file in ranked]


def _rank(file: str) -> list[str | Decimal]:
    """Numbers sort by value: 9 before 10, and the time 1.25 before 1.5."""
    pieces = re.split(r"([0-9]+(?:\.[0-9]+)?)", file.rpartition(".")[0].lower())
    return [Decimal(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _read_timestamps(path: Path, files: Sequence[str]) -> list[float]:
    """Rows go by file name, so deleting images trims a clip without shifting its times."""
    seconds: dict[str, float] = {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as table:
            rows = filter(any, ([cell.strip().lower() for cell in row] for row in csv.reader(table)))
            if (header := next(rows, []))[:2] != ["file", "timestamp"]:
                raise InputError(f"the first line must be file,timestamp, not {','.join(header)[:40]!r}")
            for row in rows:
                if len(row) < 2 or any(row[2:]):
                    raise InputError(f"the row of {row[0]!r} must have two cells, with a point in its decimals")
                if not math.isfinite(time := float(row[1])):
                    raise InputError(f"{row[0]!r} needs a finite time in seconds")
                if seconds.setdefault(row[0], time) != time:
                    raise InputError(f"{row[0]!r} has two different times")
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    try:
        return [seconds[file.lower()] for file in files]
    except KeyError as file:
        raise InputError(f"{path}: no time for {file}") from None
