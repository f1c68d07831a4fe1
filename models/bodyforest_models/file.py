"""The model file: one safetensors file, specified in docs/model-format.md."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.numpy

from bodyforest_kernels.grid import MAX_RANGE_MM
from bodyforest_models.gestures import GestureModel
from bodyforest_models.model import Model, Pair
from bodyforest_models.names import DEFAULT_KIND, GESTURE_MODEL, MODEL_NAMES
from bodyforest_models.tree_of_arrays import Arrays, flatten, rebuild
from bodyforest_protocol import BODY, InputError
from bodyforest_protocol.atomic import atomic_path

FORMAT_VERSION = 3
MAX_FILE_BYTES = 1 << 30
PRETRAINED = Path(__file__).parent / "pretrained"

Stored = Model | Pair | GestureModel


def _checksum(description: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def save_model(model: Stored, path: Path) -> None:
    outline, arrays = flatten(model)
    description = json.dumps({"format_version": FORMAT_VERSION, "model": outline})
    metadata = {"bodyforest": description, "sha256": _checksum(description, arrays)}
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.numpy.save(arrays, metadata))


def model_path(model: str | Path) -> Path:
    if model in (*MODEL_NAMES, GESTURE_MODEL):
        return PRETRAINED / f"{DEFAULT_KIND if model == 'default' else model}.safetensors"
    return Path(model)


def load_model(model: str | Path) -> Model | Pair:
    """A model of depth: a shipped one by name, or a file. Loading an unchanged file again gives the same object."""
    if isinstance(loaded := load_any_model(model), GestureModel):
        raise InputError(f"{model} is a model of gestures, which reads joints and not depth: give it as gestures")
    return loaded


def load_gesture_model(model: str | Path) -> GestureModel:
    if not model_path(model).is_file():
        raise InputError(f"no gesture model {str(model)!r}: give the file that `bodyforest train gestures` wrote")
    if not isinstance(loaded := load_any_model(model), GestureModel):
        raise InputError(f"{model} is a model of depth, not of gestures: give one that `train gestures` wrote")
    return loaded


def load_any_model(model: str | Path) -> Stored:
    path = model_path(model)
    if not path.is_file():
        raise InputError(f"no model {str(model)!r}: give one of {', '.join(MODEL_NAMES)}, or a model file")
    stat = path.stat()
    if stat.st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the {MAX_FILE_BYTES >> 20} MiB that a model file may have")
    try:
        return _read(path.resolve(), (stat.st_ino, stat.st_size, stat.st_ctime_ns))
    except InputError as error:
        raise InputError(f"{path} is not a usable model: {error}") from None


class Stamp(NamedTuple):
    format_version: int
    sha256: str


def stamp(model: str | Path) -> Stamp:
    """As they stand in a file that `load_model` accepts."""
    with safetensors.safe_open(model_path(model), "numpy") as file:
        metadata = file.metadata()
    return Stamp(json.loads(metadata["bodyforest"])["format_version"], metadata["sha256"])


@lru_cache(maxsize=len(MODEL_NAMES))
def _read(path: Path, _version: tuple[int, ...]) -> Stored:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # the last two: types NumPy lacks
        raise InputError(f"it is truncated or not a safetensors file ({error})") from None
    if "bodyforest" not in metadata:
        raise InputError("it has no bodyforest metadata")
    if metadata.get("sha256") != _checksum(metadata["bodyforest"], arrays):
        raise InputError("its contents do not match their checksum")
    try:
        description = dict(json.loads(metadata["bodyforest"]))
    except ValueError, TypeError, RecursionError:
        raise InputError("its metadata is not a JSON object") from None
    if (version := description.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"it has format version {version!r}, and this release reads 1 to {FORMAT_VERSION}")
    model: Stored = rebuild(_upgraded_outline(description, description["format_version"]), arrays, Stored)
    return model


def _upgraded_outline(description: dict[str, Any], version: int) -> Any:
    """The outline as the current version would have written it."""
    outline = description.get("model")
    if version == FORMAT_VERSION or not isinstance(outline, dict):
        return outline
    if description.get("parts") != list(BODY.labels) or description.get("joints") != list(BODY.joints):
        raise InputError("it names other parts or joints")
    if isinstance(outline.get("decoder"), dict):
        outline["decoder"] |= {"min_confidence": 0.15} | ({"part_floor": 0.0, "part_pull": 0.0} if version == 1 else {})
    return outline | {"schema": flatten(BODY)[0], "max_range_mm": MAX_RANGE_MM, "window_px": None}
