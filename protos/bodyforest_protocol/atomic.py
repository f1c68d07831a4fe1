"""Writing a file or a folder so that readers see the old one or the whole new one, even after a power cut."""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from bodyforest_protocol.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SYNCS_AT_ONCE = 8  # they share the disk's flushes, so on a cloud disk a file takes 0.5 ms in place of 5


@contextmanager
def atomic_path(path: Path, *, synced: bool = True) -> Iterator[Path]:
    """Yield a path beside `path`, with the same extension, that replaces it if the block succeeds.

    A block that fails leaves nothing. A read-only file is never replaced.
    Turn `synced` off only for the many files of a cache, whose reader notices one that a power cut has damaged.
    """
    refuse_read_only(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield partial
        if synced:
            sync(partial)
        partial.replace(path)
    except BaseException as error:
        with suppress(OSError):  # a read-only disk refuses even this
            partial.unlink()
        if isinstance(error, OSError) and (error.filename == str(partial) or _is_failed_write(error)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    if synced:
        sync(path.parent)


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder whose content becomes `folder`'s if the block succeeds. `folder` must be new or empty.

    A block that fails leaves nothing.
    """
    refuse_used_folder(folder)
    # An empty folder may be a mount point or the working directory, so it is filled, not replaced.
    partial = (folder if folder.exists() else folder.parent) / f".{folder.name}.{uuid.uuid4().hex[:8]}"
    partial.mkdir(parents=True)
    try:
        yield partial
        sync_all(partial.rglob("*"))
    except BaseException:
        shutil.rmtree(partial)
        raise
    if folder.exists():  # also where another output has been put there meanwhile
        _move_content(partial, folder)
    else:
        partial.rename(folder)
    sync(folder)
    sync(folder.parent)


def refuse_read_only(path: Path) -> None:
    """Raise InputError for a read-only file. Renaming over one asks no permission, and root needs none."""
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only; choose another name")


def refuse_used_folder(folder: Path) -> None:
    """Raise InputError unless the folder is new or empty."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; choose a new folder")


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    try:
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if not path.is_dir():  # Windows and some network disks cannot sync a folder
            raise OSError(error.errno, error.strerror, str(path)) from None


def sync_all(paths: Iterable[Path]) -> None:
    """Wait until many files and folders are on the disk."""
    listed = list(paths)
    with ThreadPoolExecutor(_SYNCS_AT_ONCE, thread_name_prefix="sync") as pool:
        shares = (listed[first::_SYNCS_AT_ONCE] for first in range(_SYNCS_AT_ONCE))
        list(pool.map(lambda share: list(map(sync, share)), shares))


def _is_failed_write(error: OSError) -> bool:
    """Whether this comes from a write to an open file, which does not say what file."""
    return error.filename is None and error.errno in _NO_ROOM


def _move_content(partial: Path, folder: Path) -> None:
    entries = sorted(partial.iterdir(), reverse=True)  # camera.json, without which a clip does not open, last
    if any((folder / entry.name).exists() for entry in entries):
        raise InputError(f"something else has written to {folder} meanwhile, so this run's files are in {partial}")
    for entry in entries:
        entry.rename(folder / entry.name)
    partial.rmdir()
