"""Reading the humanoid of a .vrm file, of VRM 0.x or 1.0. Such a file is binary glTF, which starts with its JSON."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from bodyforest_protocol import InputError
from bodyforest_server.osc.avatar import REQUIRED_BONES, Array, Avatar, Bone

_START = struct.Struct("<4s8xI4s")  # the file's magic, and its first chunk's length and type
_MAX_JSON_BYTES = 64 << 20
_HALF_TURN = np.diag([-1.0, 1, -1, 1])  # VRM 0.x faces -z
#: Unity keeps the names that VRM 0.x has for the thumb.
_OLD_THUMB = {"ThumbMetacarpal": "ThumbProximal", "ThumbProximal": "ThumbIntermediate"}
_UNITY_NAMES = {side + new: side + old for side in ("Left", "Right") for new, old in _OLD_THUMB.items()}


def read_vrm(path: Path) -> Avatar:
    try:
        with np.errstate(all="raise", under="ignore"):
            return Avatar(_bones(_gltf(path)))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path}: its VRM humanoid is damaged ({type(error).__name__}: {error})") from None


def _gltf(path: Path) -> Any:
    with path.open("rb") as file:
        magic, size, kind = _START.unpack(file.read(_START.size).ljust(_START.size))
        if (magic, kind) != (b"glTF", b"JSON") or size > _MAX_JSON_BYTES:
            raise InputError("not a .vrm file")
        return json.loads(file.read(size))


def _bones(gltf: Any) -> dict[str, Bone]:
    """The humanoid's bones, with parents before their children."""
    nodes, names, is_old = gltf.get("nodes"), *_humanoid(gltf.get("extensions", {}))
    parents = {child: index for index, node in enumerate(nodes) for child in node.get("children", ())}
    bones: dict[str, Bone] = {}

    def visit(index: int) -> tuple[str | None, Array]:
        """Add the bones down to this node. Returns the last of them, and the node's transform to the avatar frame."""
        parent, above = visit(parents[index]) if index in parents else (None, np.eye(4))
        local = _transform(nodes[index])
        if is_old:
            local = _HALF_TURN @ local @ _HALF_TURN
        if index in names:
            bones.setdefault(names[index], Bone(parent, above, local))
        return names.get(index, parent), above @ local

    for index in names:
        visit(index)
    if missing := [name for name in REQUIRED_BONES if name not in bones]:
        raise InputError(f"its humanoid lacks {', '.join(missing)}")
    if [name for name, bone in bones.items() if bone.parent is None] != ["Hips"]:
        raise InputError("its humanoid's bones do not all hang from the hips")
    return bones


def _humanoid(extensions: Any) -> tuple[dict[int, str], bool]:
    """Unity's name for each node that is a bone, and whether the file is of VRM 0.x."""
    is_old = "VRMC_vrm" not in extensions
    if not is_old:
        nodes = {name: bone["node"] for name, bone in extensions["VRMC_vrm"]["humanoid"]["humanBones"].items()}
    elif "VRM" in extensions:
        nodes = {bone["bone"]: bone.get("node", -1) for bone in extensions["VRM"]["humanoid"]["humanBones"]}
    else:
        raise InputError("glTF with no VRM humanoid; export the avatar as .vrm")
    names = {node: name[0].upper() + name[1:] for name, node in nodes.items() if node >= 0}
    return {node: name if is_old else _UNITY_NAMES.get(name, name) for node, name in names.items()}, is_old


def _transform(node: Any) -> Array:
    """4x4, from the node to its parent."""
    matrix = np.eye(4)
    if "matrix" in node:
        matrix[:] = np.reshape(node["matrix"], (4, 4)).T
    else:
        matrix[:3, :3] = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix() * node.get("scale", 1)
        matrix[:3, 3] = node.get("translation", 0)
    if not (np.isfinite(matrix).all() and np.linalg.det(matrix) > 0):
        raise InputError(f"the node {node.get('name', '')!r} is mirrored, flat or not finite")
    return matrix
