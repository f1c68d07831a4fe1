"""Finished trees and gates on disk. The caller names each by everything that decided it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import cast

import safetensors
import safetensors.numpy

from bodyforest_models.tree_of_arrays import flatten, rebuild
from bodyforest_protocol import InputError
from bodyforest_protocol.atomic import atomic_path


def kept[T](path: Path, kind: type[T], make: Callable[[], T]) -> T:
    """What is at `path`, which is made first if it is not there."""
    if not path.exists():
        outline, arrays = flatten(make())
        with atomic_path(path) as partial:
            partial.write_bytes(safetensors.numpy.save(arrays, {"outline": json.dumps(outline)}))
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            return cast(T, rebuild(json.loads(file.metadata()["outline"]), arrays, kind))
    except (safetensors.SafetensorError, InputError) as error:
        raise InputError(f"the checkpoint {path} is damaged ({error}): remove it, and run the command again") from None
