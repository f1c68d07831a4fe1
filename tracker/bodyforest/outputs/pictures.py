"""Video, a single picture, and folders of the two maps."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bodyforest.outputs.drawing import PART_COLOURS, draw, person_colour
from bodyforest.outputs.writer import Timeline, Write
from bodyforest_models.atomic import atomic_folder, atomic_path
from bodyforest_protocol import Frame, InputError, Result, UnavailableError

#: OpenCV's wheels have no H.264 encoder.
VIDEO_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}


class _Video:
    def __init__(self, partial: Path, fps: float, cleanup: ExitStack) -> None:
        self.frame_count = 0
        self._partial, self._fps, self._cleanup = partial, fps, cleanup
        self._timeline = Timeline(fps)
        self._started: tuple[cv2.VideoWriter, NDArray[np.uint8]] | None = None  # the encoder and its last image

    def write(self, frame: Frame, result: Result) -> None:
        image = draw(frame, result)
        image = np.pad(image, ((0, len(image) % 2), (0, image.shape[1] % 2), (0, 0)))  # codecs need even sides
        encoder, previous = self._started or (self._encoder(image), image)
        if image.shape != previous.shape:
            raise InputError(f"the size changed at frame {result.frame_number}, and a video has one size")
        for shown in [previous] * self._timeline.slots_missed(result.timestamp) + [image]:
            encoder.write(shown)
            self.frame_count += 1
        self._started = encoder, image

    def _encoder(self, image: NDArray[np.uint8]) -> cv2.VideoWriter:
        codec = cv2.VideoWriter.fourcc(*VIDEO_CODECS[self._partial.suffix.lower()])
        encoder = cv2.VideoWriter(str(self._partial), cv2.CAP_FFMPEG, codec, self._fps, image.shape[1::-1])
        self._cleanup.callback(encoder.release)
        if not encoder.isOpened():
            raise InputError(f"{self._partial.suffix} cannot hold {image.shape[1]}x{len(image)} at {self._fps:g} fps")
        return encoder


@contextmanager
def open_video(path: Path, fps: float, keep_partial: bool) -> Iterator[Write]:
    # FFmpeg would take a relative `name:` for a protocol.
    with atomic_path(path.absolute(), keep_partial=keep_partial) as partial:
        partial.touch()  # OpenCV does not say why it cannot write
        with ExitStack() as cleanup:
            video = _Video(partial, fps, cleanup)
            yield video.write
        if not video.frame_count:
            raise InputError(f"no frames to write to {path}")
        if _packets_in(partial) != video.frame_count:  # nor that a write failed
            raise OSError(errno.EIO, "the video could not be written whole; is the disk full?", str(path))


def _packets_in(path: Path) -> int:
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])  # without decoding
    count = sum(iter(capture.grab, False))
    capture.release()
    return count


@contextmanager
def open_picture(path: Path) -> Iterator[Write]:
    with atomic_path(path) as partial:

        def write(frame: Frame, result: Result) -> None:
            if partial.exists():
                raise InputError(f"{path} can hold one frame, and the source has more; write a video, such as .mp4")
            Image.fromarray(draw(frame, result)[..., ::-1]).save(partial)

        yield write


@contextmanager
def open_maps(folder: str | Path) -> Iterator[Write]:
    """A new folder of `parts/NNNNNN.png` and `people/NNNNNN.png`: the maps' own indices, with a palette to view by."""
    with atomic_folder(Path(folder)) as partial:

        def write(_: Frame, result: Result) -> None:
            people = np.array([(0, 0, 0), *(person_colour(person.id) for person in result.people)], np.uint8)
            paths = [partial / name / f"{result.frame_number:06d}.png" for name in ("parts", "people")]
            if paths[0].exists():
                raise InputError(f"{folder} already has frame {result.frame_number}; a folder holds one stream")
            try:
                _save_map(paths[0], result.parts, PART_COLOURS)
                _save_map(paths[1], result.person_map, people)
            except OSError as error:
                for path in paths:  # so that the folder can still be finished, with whole frames only
                    path.unlink(missing_ok=True)
                raise UnavailableError(f"{folder}: cannot write frame {result.frame_number}: {error}") from None

        yield write


def _save_map(path: Path, indices: NDArray[np.uint8], colours: NDArray[np.uint8]) -> None:
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    path.parent.mkdir(exist_ok=True)
    image.save(path, compress_level=1, bits=8)
