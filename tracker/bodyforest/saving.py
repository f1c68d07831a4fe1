"""The files and folders that frames and results are saved in.

What comes from a recording can be made again, so it is written aside and appears only when it is whole.
What comes from a camera (`live`) cannot. It takes a new name, is written in place, and opens at every moment.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import IO

from bodyforest_protocol import InputError, UnavailableError
from bodyforest_protocol.atomic import atomic_folder, atomic_path, refuse_used_folder, sync, sync_all

_RECENT_FILES = 4000  # a minute's worth; the system has written older ones to the disk by itself


class GrowingFile:
    """A file that grows by whole pieces. `raw` has no buffer, and `name` is what errors call it."""

    def __init__(self, raw: IO[bytes], name: Path, live: bool) -> None:
        self.raw, self.name = raw, name
        self.size = 0
        self._live = live

    def append(self, piece: bytes) -> None:
        """Add all of `piece`, or none of it."""
        try:
            self.overwrite(self.size, piece)
        except UnavailableError:
            with suppress(OSError):  # the disk may be gone
                self.raw.truncate(self.size)
            raise
        self.size += len(piece)

    def clear(self) -> None:
        self.size = self.raw.truncate(0)

    def overwrite(self, offset: int, piece: bytes) -> None:
        with _naming_failures(self.name, kept=self._live and self.size > 0):
            self.raw.seek(offset)
            rest = memoryview(piece)
            while rest:
                rest = rest[self.raw.write(rest) :]


@contextmanager
def growing_file(path: Path, *, live: bool, name: Path | None = None) -> Iterator[GrowingFile]:
    """Open a file for the block to fill. A live one stays however the block ends, unless it is empty."""
    with ExitStack() as stack:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            file = FileIO(path if live else stack.enter_context(atomic_path(path)), "x+")
        except FileExistsError:
            raise name_is_taken(path) from None
        if live:
            stack.callback(_keep_unless_empty, path)
        yield GrowingFile(stack.enter_context(file), name or path, live)


def name_is_taken(path: Path) -> InputError:
    return InputError(f"{path} already exists; choose a new name")


def _keep_unless_empty(path: Path) -> None:
    with suppress(FileNotFoundError):  # its user has moved it meanwhile
        if path.stat().st_size:
            sync(path)
            sync(path.parent)
        else:
            path.unlink()


class GrowingFolder:
    """A folder that grows by whole files, which threads may share. `name` is what errors call it."""

    def __init__(self, path: Path, name: Path, live: bool) -> None:
        self.path, self.name = path, name
        self.recent: deque[Path] = deque(maxlen=_RECENT_FILES)
        self._live = live

    def add(self, files: Mapping[str, bytes]) -> None:
        """Add all of these files, by their paths within the folder, or none of them."""
        partials: dict[Path, Path] = {}
        try:
            for name, content in files.items():
                path = self.path / name
                partials[path] = path.with_name(f".{path.name}")
                with self.writing(name):
                    path.parent.mkdir(exist_ok=True)
                    partials[path].write_bytes(content)
        except UnavailableError:
            for partial in partials.values():
                with suppress(OSError):
                    partial.unlink()
            raise
        for path, partial in partials.items():
            self.recent.append(partial.rename(path))

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield the place of a file within the folder, for the block to write. A failure names that file."""
        with _naming_failures(self.name / name, kept=self._live and bool(self.recent)):
            yield self.path / name


@contextmanager
def growing_folder(folder: Path, *, live: bool) -> Iterator[GrowingFolder]:
    """Open a new or empty folder for the block to fill. A live one stays however the block ends, unless it is empty."""
    if not live:
        with atomic_folder(folder) as partial:
            yield GrowingFolder(partial, folder, live)
        return
    refuse_used_folder(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    growing = GrowingFolder(folder, folder, live)
    try:
        yield growing
    finally:
        if growing.recent:
            paths = (*growing.recent, *folder.glob("*"), folder, folder.parent)
            sync_all(filter(Path.exists, paths))  # its user may have moved some meanwhile
        else:
            for path in (*folder.glob("*"), *[folder] * is_new):
                with suppress(OSError):  # only empty folders go
                    path.rmdir()


@contextmanager
def _naming_failures(name: Path, *, kept: bool) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        ending = "; the take is kept up to here" if kept else ""
        raise UnavailableError(f"cannot write {name}: {error.strerror or error}{ending}") from None
