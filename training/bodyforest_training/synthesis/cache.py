"""Arrays that are slow to make, or need packages that a training machine may lack, kept as .npz files."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from bodyforest_protocol import InputError
from bodyforest_protocol.atomic import atomic_path
from bodyforest_training.synthesis.geometry import Array


def cache_folder() -> Path:
    return Path(os.environ.get("BODYFOREST_CACHE") or "~/.cache/bodyforest").expanduser()


def read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} ({error}); delete it and it will be made again") from error


def write_arrays(path: Path, arrays: dict[str, Any], deflated: Collection[str] = ()) -> None:
    """Write an .npz file. The arrays named in `deflated` get the lightest compression, and the others none."""
    try:
        with atomic_path(path, synced=False) as partial:
            packed = io.BytesIO()  # since a zip file is written with several seeks for each member
            with zipfile.ZipFile(packed, "w") as archive:
                for name, array in arrays.items():
                    np.save(member := io.BytesIO(), array, allow_pickle=False)
                    method = zipfile.ZIP_DEFLATED if name in deflated else zipfile.ZIP_STORED
                    archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getbuffer(), method, 1)
            partial.write_bytes(packed.getbuffer())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def cached(name: str, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """The arrays that `make` returns. `name` must change whenever they would."""
    path = cache_folder() / f"{name}.npz"
    if not path.exists():
        write_arrays(path, make())
    return read_arrays(path)
