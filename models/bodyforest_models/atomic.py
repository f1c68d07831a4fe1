"""Writing a file so that readers see the old one or the whole new one."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bodyforest_protocol import UnavailableError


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
            raise unfinished(path, partial, error) from None
        partial.unlink(missing_ok=True)
        raise


def unfinished(path: Path, partial: Path, error: OSError) -> UnavailableError:
    return UnavailableError(f"{path} cannot be finished ({error.strerror or error}); what was saved is in {partial}")
