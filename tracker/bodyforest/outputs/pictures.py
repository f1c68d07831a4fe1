"""A single picture, and folders of the two maps."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from bodyforest.outputs.drawing import draw, label_colours, person_colour
from bodyforest.outputs.writer import Write
from bodyforest.saving import GrowingFile, growing_folder
from bodyforest_protocol import PARTS, Frame, InputError, Result


class Picture:
    """The drawing of one frame, as PNG."""

    MARK = b"Software\0bodyforest"

    def __init__(self, file: GrowingFile) -> None:
        self._file = file

    def write(self, frame: Frame, result: Result) -> None:
        if self._file.size:
            raise InputError(
                f"{self._file.name} can hold one frame, and the source has more; write a video, such as .mp4"
            )
        notes = PngInfo()
        notes.add(b"tEXt", self.MARK)
        Image.fromarray(draw(frame, result)[..., ::-1]).save(png := io.BytesIO(), "png", pnginfo=notes)
        self._file.append(png.getvalue())

    def finish(self) -> None:
        if not self._file.size:
            raise InputError(f"no frames to write to {self._file.name}")


@contextmanager
def open_maps(folder: str | Path, *, live: bool = False) -> Iterator[Write]:
    """A new folder of `parts/NNNNNN.png` and `people/NNNNNN.png`: the maps' own indices, with a palette to view by.

    Labels other than the body's parts are named in `classes.txt`. A model without joints has no `people`.
    It appears if the block succeeds. With `live`, for a camera's frames, what was written stays whatever goes wrong.
    """
    with growing_folder(Path(folder), live=live) as maps:

        def write(_: Frame, result: Result) -> None:
            file = f"{result.frame_number:06d}.png"
            if (maps.path / "parts" / file).exists():
                raise InputError(f"{folder} already has frame {result.frame_number}; a folder holds one stream")
            colours = np.array([(0, 0, 0), *(person_colour(person.id) for person in result.people)], np.uint8)
            labels = result.schema.labels
            files = {f"parts/{file}": _map_png(result.parts, label_colours(labels))}
            if result.schema.joints:
                files[f"people/{file}"] = _map_png(result.person_map, colours)
            if labels != PARTS and not maps.recent:
                files["classes.txt"] = "".join(f"{label}\n" for label in labels).encode()
            maps.add(files)

        yield write


def _map_png(indices: NDArray[np.uint8], colours: NDArray[np.uint8]) -> bytes:
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    image.save(png := io.BytesIO(), "png", compress_level=1, compress_type=zlib.Z_RLE, bits=8)
    return png.getvalue()
