"""Scenes on disk: `scenes.json`, which says how they are made, and one .npz file a scene."""

import json
from collections.abc import Iterator
from dataclasses import astuple, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bodyforest_protocol import BODY, JOINTS, PARTS, Camera, Floor, InputError
from bodyforest_protocol.atomic import atomic_path
from bodyforest_training.cluster import write_on_cluster
from bodyforest_training.synthesis.cache import read_arrays, write_arrays
from bodyforest_training.synthesis.geometry import Array
from bodyforest_training.synthesis.parallel import map_scenes
from bodyforest_training.synthesis.scene import TAGS, Scene
from bodyforest_training.synthesis.settings import SceneSettings
from bodyforest_training.synthesis.synthesiser import Synthesiser

FORMAT_VERSION = 1
MANIFEST = "scenes.json"
_FILES_A_FOLDER = 1000


def _scene_path(folder: Path, index: int) -> Path:
    return folder / f"{index // _FILES_A_FOLDER:04d}" / f"{index:07d}.npz"


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} is not a scene folder: cannot read its {MANIFEST} ({error})") from error
    if not isinstance(manifest, dict) or manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} is not in version {FORMAT_VERSION} of the scene format")
    count, source = manifest.get("count"), manifest.get("source")
    if type(count) is not int or count < 0 or not isinstance(source, dict) or "settings" not in source:
        raise InputError(f"{path} lacks a count of scenes or the settings that made them")
    SceneSettings.from_dict(source["settings"])
    return manifest


def _write_manifest(folder: Path, source: dict[str, Any], count: int) -> None:
    manifest = {"format_version": FORMAT_VERSION, "count": count, "source": source}
    with atomic_path(folder / MANIFEST) as path:
        path.write_text(json.dumps(manifest | {"parts": PARTS, "joints": JOINTS, "tags": TAGS}, indent=2) + "\n")


def _write_scene(folder: Path, synthesiser: Synthesiser, index: int) -> int:
    scene = synthesiser.scene(index)
    arrays = {field.name: getattr(scene, field.name) for field in fields(scene)}
    normal, *rest = astuple(scene.floor)
    arrays |= {"camera": astuple(scene.camera)[2:6], "floor": (*normal, *rest)}
    # Labels shrink thirtyfold at once. Noisy depth would shrink threefold, for a third more time a scene.
    write_arrays(_scene_path(folder, index), arrays, deflated=("parts", "person_map"))
    return index


def _check_same_source(folder: Path, theirs: dict[str, Any], ours: dict[str, Any]) -> None:
    old, new = ({**source, **source["settings"], "settings": None} for source in (theirs, ours))
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            raise InputError(
                f"{folder} holds scenes made with {name} = {old.get(name)}, not {new.get(name)}; choose another folder"
            )


def write_scenes(
    folder: Path, synthesiser: Synthesiser, count: int, workers: int = 1, cluster: str | None = None
) -> Iterator[int]:
    """Make whichever of the first `count` scenes `folder` lacks, yielding how many it holds as that grows.

    Nothing happens until the result is iterated. The folder must be new, empty, or made by an equal synthesiser.
    """
    source, finished = synthesiser.describe(), 0
    if (folder / MANIFEST).exists():
        manifest = _read_manifest(folder)
        _check_same_source(folder, manifest["source"], source)
        finished = manifest["count"]
    elif folder.exists() and (not folder.is_dir() or any(not entry.name.startswith(".") for entry in folder.iterdir())):
        raise InputError(f"{folder} exists and is not a scene folder; choose a new one")
    _write_manifest(folder, source, finished)
    missing = [index for index in range(count) if not _scene_path(folder, index).exists()]
    held = count - len(missing)
    yield held
    written: Iterator[object]
    if cluster is None:
        # Starting a worker takes as long as making a few hundred scenes.
        written = map_scenes(partial(_write_scene, folder), synthesiser, missing, min(workers, 1 + len(missing) // 200))
    else:
        written = write_on_cluster(cluster, _write_scene, folder, synthesiser, missing)
    for _ in written:
        held += 1
        yield held
    _write_manifest(folder, source, max(count, finished))


def _checked(arrays: dict[str, Array]) -> Scene:
    """Trainers index by these values without checking bounds, so every type, shape and label is checked here."""
    height, width = image = arrays["depth_mm"].shape
    people, joints = len(arrays["ids"]), len(JOINTS)
    layout = {
        "depth_mm": (np.uint16, image),
        "parts": (np.uint8, image),
        "person_map": (np.uint8, image),
        "joints_m": (np.float32, (people, joints, 3)),
        "orientations": (np.float32, (people, joints, 4)),
        "visible": (np.bool_, (people, joints)),
        "ids": (np.int32, (people,)),
        "tags": (np.bool_, (people, len(TAGS))),
    }
    for name, (dtype, shape) in layout.items():
        if arrays[name].dtype != dtype or arrays[name].shape != shape:
            raise ValueError(f"{name} must be {np.dtype(dtype)} shaped {shape}")
    parts, person_map = arrays["parts"], arrays["person_map"]
    if parts.max() >= len(PARTS) or person_map.max() > people or ((parts > 0) != (person_map > 0)).any():
        raise ValueError("a pixel's part or person does not exist")
    if not np.isfinite(arrays["joints_m"]).all():
        raise ValueError("a joint is not finite")
    x, y, z, *floor = arrays["floor"].tolist()
    return Scene(
        **{name: np.ascontiguousarray(arrays[name]) for name in layout},
        camera=Camera(width, height, *arrays["camera"].tolist()),
        floor=Floor((x, y, z), *floor),
        sensor=str(arrays["sensor"]),
        background_removed=bool(arrays["background_removed"]),
        timestamp=float(arrays["timestamp"]),
    )


class SceneFolder:
    """The scenes that `bodyforest synth` wrote. Like a Synthesiser it has `settings`, `describe` and `scene`."""

    schema = BODY

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._manifest = _read_manifest(self.path)
        self.settings = SceneSettings.from_dict(self._manifest["source"]["settings"])
        if not len(self):
            raise InputError(f"{path} is unfinished; run the `bodyforest synth` command that began it again")

    def __len__(self) -> int:
        return int(self._manifest["count"])

    def describe(self) -> dict[str, Any]:
        return dict(self._manifest["source"])

    def prepare(self) -> None:
        """Nothing: opening the folder checked it."""

    def scene(self, index: int) -> Scene:
        if not 0 <= index < len(self):
            raise InputError(f"{self.path} holds {len(self)} scenes, so it has no scene {index}")
        path = _scene_path(self.path, index)
        arrays = read_arrays(path)
        try:
            return _checked(arrays)
        except KeyError as error:
            raise InputError(f"{path} is not a scene: it has no array {error}") from error
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a scene: {error}") from error
