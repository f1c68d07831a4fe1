"""Writing a clip folder."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from bodyforest.sources.camera_file import Calibration, write_camera_file
from bodyforest.sources.clips import CAMERA_FILE, DEPTH_FOLDER, TIMESTAMPS_FILE
from bodyforest_models.atomic import atomic_folder
from bodyforest_protocol import Camera, Frame, InputError

_FRAMES_QUEUED = 60  # rides out a two-second stall of the disk


def write_clip(
    folder: str | Path, frames: Iterable[Frame], fps: float = 30.0, *, compression: int = 1, keep_partial: bool = False
) -> int:
    """Write frames and their timestamps to a new folder, which appears when it is whole. Returns their number.

    `compression` is zlib's level: 1 keeps up with a camera, 9 is smallest. Every level is lossless.
    With `keep_partial`, a write that fails leaves the frames so far in a hidden folder, which the error names.
    """
    camera: Camera | None = None
    count = 0
    saving: deque[Future[None]] = deque()
    with (
        atomic_folder(Path(folder), keep_partial=keep_partial) as partial,
        (partial / TIMESTAMPS_FILE).open("w", buffering=1) as timestamps,
        ThreadPoolExecutor(2, thread_name_prefix="encode") as encoder,
    ):
        (partial / DEPTH_FOLDER).mkdir()
        timestamps.write("file,timestamp\n")
        for count, frame in enumerate(frames, 1):
            if camera is None:
                camera = frame.camera
                write_camera_file(partial / CAMERA_FILE, Calibration(camera, float(fps)))
            if frame.camera != camera:
                raise InputError(f"the camera changed at frame {count - 1}, and a clip has one camera")
            file = f"{count - 1:06d}.png"
            timestamps.write(f"{file},{frame.timestamp!r}\n")
            image = Image.fromarray(frame.depth.copy())
            saving.append(encoder.submit(image.save, partial / DEPTH_FOLDER / file, compress_level=compression))
            while saving and (saving[0].done() or len(saving) > _FRAMES_QUEUED):
                saving.popleft().result()
        for save in saving:
            save.result()
        if camera is None:
            raise InputError(f"no frames to write to {folder}")
    return count
