"""Clip folders and single images."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from bodyforest.sources.calibration_formats import Size
from bodyforest.sources.camera_file import Calibration, GivenCamera, read_calibration
from bodyforest.sources.image_names import depth_series, in_frame_order
from bodyforest.sources.images import IMAGE_SUFFIXES, read_depth
from bodyforest.sources.pose_table import read_poses
from bodyforest.sources.source import Source, errors_naming
from bodyforest.sources.timestamps import DEFAULT_FPS, frame_rate, read_timestamps
from bodyforest_protocol import Frame, InputError
from bodyforest_protocol.poses import Matrix

DEPTH_FOLDER = "depth"
CAMERA_FILE = "camera.json"
TIMESTAMPS_FILE = "timestamps.csv"
POSES_FILE = "poses.csv"
_DECODERS = min(3, os.process_cpu_count() or 1)  # decoding releases the GIL
_FRAMES_AHEAD = 2 * _DECODERS


class Images(Source):
    """Image files, decoded a few frames ahead of the reader on other threads."""

    def __init__(
        self,
        name: str,
        folder: Path,
        files: Sequence[str],
        timestamps: Sequence[float],
        calibration: Calibration,
        poses: Sequence[Matrix] = (),
    ) -> None:
        self.name = name
        self.fps = frame_rate(name, timestamps, calibration.fps)
        self.frame_count = len(files)
        self._folder = folder
        self.files = files
        self._timestamps, self._poses = timestamps, poses
        self._calibration = calibration
        self.frame(0)  # a clip of the wrong size or kind is refused on opening

    def frame(self, index: int) -> Frame:
        path = self._folder / self.files[index]
        with errors_naming(path):
            frame = self._calibration.frame(read_depth(path), self._timestamps[index])
        return replace(frame, camera_to_world=self._poses[index]) if self._poses else frame

    def __iter__(self) -> Iterator[Frame]:
        ahead: deque[Future[Frame]] = deque()
        with ThreadPoolExecutor(_DECODERS, thread_name_prefix="decode") as decoder:
            for index in range(len(self.files)):
                ahead.append(decoder.submit(self.frame, index))
                if len(ahead) > _FRAMES_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()


def open_image(path: Path, camera: GivenCamera) -> Source:
    return Images(str(path), path.parent, [path.name], [0.0], read_calibration(camera, _size(path)))


def open_clip(folder: Path, camera: GivenCamera | None, name: str) -> Images:
    """A folder whose images are in `depth/`, or else in the folder itself."""
    depth_folder = child(folder, DEPTH_FOLDER) or folder
    files = [file for file in listing(depth_folder) if file.lower().endswith(IMAGE_SUFFIXES)]
    if not files:
        nor = f", and no {DEPTH_FOLDER} folder" if depth_folder == folder else ""
        raise InputError(f"{depth_folder}: holds no .png, .tiff or .npy image{nor}")
    files = in_frame_order(depth_folder, depth_series(folder, files) if depth_folder == folder else files)
    camera_file, table = child(folder, CAMERA_FILE), child(folder, TIMESTAMPS_FILE)
    if not (given := camera or camera_file):
        raise InputError(f"{folder}: no {CAMERA_FILE}; add one, or give the calibration with --camera")
    calibration = read_calibration(given, _size(depth_folder / files[0]), camera_file if camera else None)
    if table:
        timestamps = read_timestamps(table, files, calibration.fps)
    else:
        timestamps = [index / (calibration.fps or DEFAULT_FPS) for index in range(len(files))]
    poses = read_poses(pose_table, files) if (pose_table := child(folder, POSES_FILE)) else []
    return Images(name, depth_folder, files, timestamps, calibration, poses)


def is_clip(folder: Path) -> bool:
    """Whether a folder has the camera file or the folder of images that mark a clip."""
    return any(child(folder, name) for name in (DEPTH_FOLDER, CAMERA_FILE))


def belongs_to_clip(path: Path, folder: Path) -> bool:
    """Whether a file at `path` is, or would be, read as a part of the clip in `folder`."""
    if not path.parent.is_dir():
        return False
    if path.name.lower() in (CAMERA_FILE, TIMESTAMPS_FILE, POSES_FILE):
        return path.parent.samefile(folder)
    return path.suffix.lower() in IMAGE_SUFFIXES and path.parent.samefile(child(folder, DEPTH_FOLDER) or folder)


def _size(image: Path) -> Size:
    with errors_naming(image):
        height, width = read_depth(image).shape[:2]
    return width, height


def listing(folder: Path) -> list[str]:
    """Without hidden files, such as the `._` twins that macOS leaves."""
    with errors_naming(folder):
        return [path.name for path in folder.iterdir() if not path.name.startswith(".")]


def child(folder: Path, name: str) -> Path | None:
    """The entry with this name, in any letter case."""
    matches = sorted(entry for entry in listing(folder) if entry.lower() == name)
    if len(matches) > 1:
        raise InputError(f"{folder}: holds both {matches[0]} and {matches[1]}; keep one")
    return folder / matches[0] if matches else None
