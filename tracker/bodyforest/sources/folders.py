"""Writing a folder so that it appears whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bodyforest_protocol import InputError


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder whose content becomes `folder`'s if the block succeeds. `folder` must be new or empty."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; choose a new folder")
    # An empty folder may be a mount point or the working directory, so it is filled, not replaced.
    inside = folder.exists()
    partial = (folder if inside else folder.parent) / f".{folder.name}.{uuid.uuid4().hex[:8]}"
    partial.mkdir(parents=True)
    try:
        yield partial
    except BaseException:
        shutil.rmtree(partial)
        raise
    if inside:
        for entry in sorted(partial.iterdir(), reverse=True):  # camera.json, without which a clip does not open, last
            entry.rename(folder / entry.name)
        partial.rmdir()
    else:
        partial.rename(folder)
