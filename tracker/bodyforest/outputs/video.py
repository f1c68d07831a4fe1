"""Video of the drawing, in a file that plays even if it is never finished."""

import io
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from bodyforest.outputs.drawing import draw
from bodyforest.outputs.writer import Timeline
from bodyforest.saving import GrowingFile
from bodyforest_protocol import Frame, InputError, Result, UnavailableError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Codec(NamedTuple):
    name: str
    pixel_format: str
    options: dict[str, str]


class _Container(NamedTuple):
    name: str
    codec: _Codec
    options: dict[str, str]


# zerolatency holds no frame back. The colour space is the converter's, which a player would guess from the size.
_H264 = _Codec(
    "libx264", "yuv420p", {"crf": "23", "preset": "superfast", "tune": "zerolatency", "colorspace": "smpte170m"}
)
_MOTION_JPEG = _Codec("mjpeg", "yuvj420p", {"qmin": "4", "qmax": "4"})
_UNBUFFERED = {"flush_packets": "1"}
# Fragments of half a second, each with its own index. Finishing turns them into an ordinary file.
_FRAGMENTS = {"movflags": "hybrid_fragmented", "frag_duration": "500000"}
CONTAINERS = {
    ".mp4": _Container("mp4", _H264, _FRAGMENTS),
    ".mov": _Container("mov", _H264, _FRAGMENTS),
    ".mkv": _Container("matroska", _H264, {"cluster_time_limit": "500"}),
    ".avi": _Container("avi", _MOTION_JPEG, {}),
}


class _Pending(io.RawIOBase):
    """The file that FFmpeg sees. Its writes wait here until `commit`, so that a failure leaves none half done."""

    def __init__(self, file: GrowingFile) -> None:
        self._file = file
        self._position = 0
        self._tail = io.BytesIO()  # what follows the file's present end
        self._changes: list[tuple[int, bytes]] = []  # to what precedes it, with their offsets

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._file.size + len(self._tail.getvalue()))[whence]
        return self._position

    def write(self, data: ReadableBuffer, /) -> int:
        piece = bytes(data)
        earlier = max(0, self._file.size - self._position)
        if earlier:
            self._changes.append((self._position, piece[:earlier]))
        self._tail.seek(self._position + earlier - self._file.size)
        self._tail.write(piece[earlier:])
        self._position += len(piece)
        return len(piece)

    def commit(self) -> None:
        """The tail goes first: the changes make the header point at an index, which must be there by then."""
        self._file.append(self._tail.getvalue())
        self._tail = io.BytesIO()
        while self._changes:
            self._file.overwrite(*self._changes.pop(0))


class Video:
    """Frames at a fixed rate, in the container that the file's extension names."""

    MARK = b"drawn by bodyforest"

    def __init__(self, file: GrowingFile, fps: float) -> None:
        import av  # only for video, since it loads all of FFmpeg

        kind = CONTAINERS[file.name.suffix.lower()]
        if kind.codec.name not in av.codecs_available:
            raise UnavailableError(f"{file.name} needs {kind.codec.name}, which this PyAV lacks; install its wheel")
        self._name, self._pending, self._timeline = file.name, _Pending(file), Timeline(fps)
        self._container = av.open(self._pending, "w", kind.name, container_options={**kind.options, **_UNBUFFERED})
        self._container.metadata["comment"] = self.MARK.decode()
        rate = Fraction(fps).limit_denominator(1001)
        self._stream = cast("av.VideoStream", self._container.add_stream(kind.codec.name, rate, {**kind.codec.options}))
        self._encoder = self._stream.codec_context
        self._encoder.pix_fmt = kind.codec.pixel_format
        self._converter = av.video.reformatter.VideoReformatter()
        self._previous: av.VideoFrame | None = None
        self._frame_count = 0

    def write(self, frame: Frame, result: Result) -> None:
        import av

        drawing = draw(frame, result)
        if any(odd := (len(drawing) % 2, drawing.shape[1] % 2)):  # codecs need even sides
            drawing = np.pad(drawing, ((0, odd[0]), (0, odd[1]), (0, 0)))
        image = self._converter.reformat(
            av.VideoFrame.from_numpy_buffer(drawing, "bgr24"), format=self._encoder.pix_fmt
        )
        if self._previous is None:
            self._previous, self._encoder.width, self._encoder.height = image, image.width, image.height
        if (image.width, image.height) != (self._encoder.width, self._encoder.height):
            raise InputError(f"the size changed at frame {result.frame_number}, and a video has one size")
        for shown in [self._previous] * self._timeline.slots_missed(result.timestamp) + [image]:
            shown.pts = self._frame_count
            self._container.mux(self._stream.encode(shown))
            self._frame_count += 1
        self._previous = image
        self._pending.commit()

    def finish(self) -> None:
        if not self._frame_count:
            raise InputError(f"no frames to write to {self._name}")
        self._container.mux(self._stream.encode(None))
        self._container.close()
        self._pending.commit()
