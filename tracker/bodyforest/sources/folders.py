"""Writing a folder so that it appears whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bodyforest_models.atomic import unfinished
from bodyforest_protocol import InputError


@contextmanager
def atomic_folder(folder: Path, *, keep_partial: bool = False) -> Iterator[Path]:
    """Yield a hidden folder whose content becomes `folder`'s if the block succeeds. `folder` must be new or empty.

    A block that fails leaves nothing, unless it was the disk that failed and `keep_partial` is set.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; choose a new folder")
    # An empty folder may be a mount point or the working directory, so it is filled, not replaced.
    partial = (folder if folder.exists() else folder.parent) / f".{folder.name}.{uuid.uuid4().hex[:8]}"
    partial.mkdir(parents=True)
    try:
        yield partial
    except BaseException as error:
        if keep_partial and isinstance(error, OSError):
            raise unfinished(folder, partial, error) from None
        shutil.rmtree(partial)
        raise
    if folder.exists():  # also where another output has been put there meanwhile
        _move_content(partial, folder)
    else:
        partial.rename(folder)


def _move_content(partial: Path, folder: Path) -> None:
    entries = sorted(partial.iterdir(), reverse=True)  # camera.json, without which a clip does not open, last
    if any((folder / entry.name).exists() for entry in entries):
        raise InputError(f"something else has written to {folder} meanwhile, so this run's files are in {partial}")
    for entry in entries:
        entry.rename(folder / entry.name)
    partial.rmdir()
