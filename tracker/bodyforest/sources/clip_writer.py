"""Writing a clip folder."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from bodyforest.saving import GrowingFile, growing_file, growing_folder
from bodyforest.sources.camera_file import Calibration, write_camera_file
from bodyforest.sources.clips import CAMERA_FILE, DEPTH_FOLDER, POSES_FILE, TIMESTAMPS_FILE
from bodyforest.sources.pose_table import COLUMNS, pose_row
from bodyforest_protocol import Camera, Frame, InputError

#: Up to this level of compression, rows are stored as they are. Predicting their pixels would save a sixth of the
#: bytes, and double the time to write and to read them.
_QUICK = 2
_FRAMES_QUEUED = 60
_SECONDS_QUEUED = 0.9  # rides out a stall of the disk, and is all that a killed process loses


def write_clip(
    folder: str | Path, frames: Iterable[Frame], fps: float = 30.0, *, compression: int = _QUICK, live: bool = False
) -> int:
    """Write frames, with their times and poses, to a new folder that appears when whole. Returns their number.

    `compression` is zlib's level: 2 keeps up with a camera, 9 is smallest. Every level is lossless.
    With `live`, for a camera's frames, the folder is a clip from the first frame on, and stays whatever goes wrong.
    """

    def save(file: str, depth: NDArray[np.uint16]) -> None:
        rows = imagecodecs.PNG.FILTER.NONE if compression <= _QUICK else imagecodecs.PNG.FILTER.ALL
        clip.add({f"{DEPTH_FOLDER}/{file}": bytes(imagecodecs.png_encode(depth, compression, filter=rows))})

    camera: Camera | None = None
    poses: GrowingFile | None = None
    count = 0
    saving: deque[tuple[Future[None], float]] = deque()  # with the timestamp by which each must be done
    with (
        growing_folder(Path(folder), live=live) as clip,
        growing_file(clip.path / TIMESTAMPS_FILE, live=live, name=clip.name / TIMESTAMPS_FILE) as timestamps,
        ExitStack() as more_files,
        ThreadPoolExecutor(2, thread_name_prefix="encode") as encoder,
    ):
        for count, frame in enumerate(frames, 1):
            if camera is None:
                camera = frame.camera
                with clip.writing(CAMERA_FILE) as path:
                    write_camera_file(path, Calibration(camera, float(fps)))
                timestamps.append(b"file,timestamp\n")
                if frame.camera_to_world is not None:
                    opening = growing_file(clip.path / POSES_FILE, live=live, name=clip.name / POSES_FILE)
                    poses = more_files.enter_context(opening)
                    poses.append(f"{','.join(COLUMNS)}\n".encode())
            if frame.camera != camera:
                raise InputError(f"the camera changed at frame {count - 1}, and a clip has one camera")
            file = f"{count - 1:06d}.png"
            if (poses is None) != (frame.camera_to_world is None):
                raise InputError(f"all of a clip's frames have a pose or none has, and frame {count - 1} differs")
            if poses is not None:
                poses.append(pose_row(file, frame.camera_to_world).encode())
            timestamps.append(f"{file},{frame.timestamp!r}\n".encode())  # first, since an image needs its time
            saving.append((encoder.submit(save, file, frame.depth.copy()), frame.timestamp + _SECONDS_QUEUED))
            while saving and (saving[0][0].done() or saving[0][1] < frame.timestamp or len(saving) > _FRAMES_QUEUED):
                saving.popleft()[0].result()
        for saved, _ in saving:
            saved.result()
        if camera is None:
            raise InputError(f"no frames to write to {folder}")
    return count
