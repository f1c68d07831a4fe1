"""Writing a file or a folder so that readers see the old one or the whole new one."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bodyforest_protocol import InputError, UnavailableError


@contextmanager
def atomic_path(path: Path, *, keep_partial: bool = False) -> Iterator[Path]:
    """Yield a path beside `path`, with the same extension, that replaces it if the block succeeds.

    A block that fails leaves nothing, unless it was the disk that failed and `keep_partial` is set.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except BaseException as error:
        if keep_partial and isinstance(error, OSError) and partial.exists():
            raise _unfinished(path, partial, error) from None
        partial.unlink(missing_ok=True)
        raise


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
            raise _unfinished(folder, partial, error) from None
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


def _unfinished(path: Path, partial: Path, error: OSError) -> UnavailableError:
    return UnavailableError(f"{path} cannot be finished ({error.strerror or error}); what was saved is in {partial}")
