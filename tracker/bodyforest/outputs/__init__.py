"""Results as files and pictures."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from numpy.typing import ArrayLike

from bodyforest.outputs.bvh import open_bvh
from bodyforest.outputs.pictures import VIDEO_CODECS, open_maps, open_picture, open_video
from bodyforest.outputs.tables import csv_writer, json_lines_writer
from bodyforest.outputs.writer import Write
from bodyforest_models.atomic import atomic_path
from bodyforest_protocol import InputError

__all__ = ["Write", "json_lines_writer", "open_maps", "open_output"]

_TABLES = {".jsonl": json_lines_writer, ".csv": csv_writer}


def open_output(
    path: str | Path, fps: float = 30.0, camera_to_world: ArrayLike | None = None, *, keep_partial: bool = False
) -> AbstractContextManager[Write]:
    """A block that gives `write(frame, result)`. The file appears if the block succeeds.

    Its extension picks the format. Video and BVH play at `fps`.
    BVH needs the tracker's `camera_to_world`, if it has one, to know which way is up.
    With `keep_partial`, a table or video whose disk fails is left in a hidden file, which the error names.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file's name")
    if suffix in _TABLES:
        return _open_table(path, keep_partial)
    if suffix in VIDEO_CODECS:
        return open_video(path, fps, keep_partial)
    if suffix == ".png":
        return open_picture(path)
    if suffix == ".bvh":
        return open_bvh(path, fps, camera_to_world)
    raise InputError(f"{path}: an output must end in {', '.join([*_TABLES, *VIDEO_CODECS, '.png'])} or .bvh")


@contextmanager
def _open_table(path: Path, keep_partial: bool) -> Iterator[Write]:
    with (
        atomic_path(path, keep_partial=keep_partial) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        yield _TABLES[path.suffix.lower()](file)
