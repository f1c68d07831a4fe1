"""Captured motion: a folder or zip of BVH files on the CMU skeleton, retargeted to our bones and cached."""

import hashlib
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from scipy.spatial.transform import Rotation

from bodyforest_protocol import InputError, UnavailableError
from bodyforest_training.synthesis import rig
from bodyforest_training.synthesis.cache import cached
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array

FRAME_S = 0.1
MAX_FILE_BYTES = 200_000_000
_RETARGETING_VERSION = 2


@dataclass(frozen=True, eq=False)
class Motions:
    digest: str  # of the files' names and contents
    poses: Array  # (frames, 24, 3), FRAME_S apart, clips end to end, each frame turned to face +z
    headings: Array  # (frames,) the turn about y that was taken out
    starts: Array  # (clips + 1,)
    cumulative_share: Array  # (frames,) rising to 1

    def draw_frame(self, dice: Dice) -> int:
        return min(int(np.searchsorted(self.cumulative_share, dice.random())), len(self.poses) - 1)

    def draw_pose(self, dice: Dice) -> Array:
        pose = self.poses[self.draw_frame(dice)].astype(np.float64)
        return rig.mirrored(pose) if dice.chance(0.5) else pose


def load_motions(path: Path) -> Motions:
    """Raises InputError for a path with no BVH file, and for a file that is damaged or has another skeleton."""
    hashed = hashlib.sha256(f"{_RETARGETING_VERSION}".encode())
    for name, content in bvh_files(path):
        hashed.update(f"{name} {len(content)}".encode() + content)
    digest = hashed.hexdigest()[:16]
    return Motions(digest, **cached(f"motions-{digest}", lambda: _bake(path)))


def _is_bvh(name: str) -> bool:
    return name.lower().endswith(".bvh") and not name.startswith(".")  # macOS adds a "._" twin of each file


def bvh_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content, in an order that is the same for a folder and for a zip of it."""
    try:
        if path.is_dir() or _is_bvh(path.name):
            files = [file for file in (path.rglob("*") if path.is_dir() else [path]) if _is_bvh(file.name)]
            _check_sizes(path, [file.stat().st_size for file in files])
            for file in sorted(files, key=lambda file: (file.name, file.as_posix())):
                yield file.name, file.read_bytes()
        else:
            with zipfile.ZipFile(path) as archive:
                members = sorted((PurePosixPath(member).name, member) for member in archive.namelist())
                members = [(name, member) for name, member in members if _is_bvh(name)]
                _check_sizes(path, [archive.getinfo(member).file_size for _, member in members])
                for name, member in members:
                    yield name, archive.read(member)
    except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} as a folder or zip of BVH files: {error}") from error


def _check_sizes(path: Path, sizes: list[int]) -> None:
    if not sizes:
        raise InputError(f"{path} holds no .bvh file")
    if max(sizes) > MAX_FILE_BYTES:
        raise InputError(f"{path} holds a BVH file of over {MAX_FILE_BYTES // 1_000_000} MB")


def _world_rotations(name: str, content: bytes) -> list[Rotation]:
    """How each of our bones is turned from our T-pose, every FRAME_S."""
    try:
        import pybvh
    except ImportError as error:
        raise UnavailableError("reading BVH files needs pybvh: install bodyforest[train]") from error
    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            copy = Path(folder, "clip.bvh")  # pybvh reads only files
            copy.write_bytes(content.decode("utf-8-sig", "replace").encode("ascii", "replace"))
            clip = pybvh.read_bvh_file(copy, world_up="+y")
    except (ValueError, IndexError, KeyError, StopIteration, MemoryError) as error:
        reason = " ".join(str(error).replace(str(copy), name).split())
        raise InputError(f"{name} is not a valid BVH file: {reason[:200]}") from error
    nodes = {node.name: node for node in clip.nodes if not node.is_end_site()}
    missing = [joint for joint in dict.fromkeys(rig.CMU_JOINTS) if joint not in nodes]
    if missing:
        raise InputError(f"{name} is not on the CMU skeleton: it has no joint {', '.join(missing[:4])}")
    arm, thigh = np.array(nodes["LeftForeArm"].offset), np.array(nodes["LeftLeg"].offset)
    if not (arm[0] > 0.95 * np.linalg.norm(arm) and -thigh[1] > 0.85 * np.linalg.norm(thigh)):
        raise InputError(f"{name} is not on the CMU skeleton: its rest pose is not a T-pose with y up, facing +z")
    if not (clip.frame_count and 1e-4 < clip.frame_time <= 10 and np.isfinite(clip.joint_angles).all()):
        raise InputError(f"{name} has no frames, an impossible frame time or an angle that is not a number")
    kept = np.rint(np.arange(0, clip.frame_count - 0.5, FRAME_S / clip.frame_time)).astype(int)
    world: dict[str, Rotation] = {}
    for angles, node in zip(clip.joint_angles[kept].transpose(1, 0, 2), nodes.values(), strict=True):
        local = Rotation.from_euler("".join(node.rot_channels).upper(), angles)  # type: ignore[call-overload,unused-ignore]
        world[node.name] = world[node.parent.name] * local if node.parent else local
    bones = [world[joint] for joint in rig.CMU_JOINTS]
    for side, knee in ((0, "LeftLeg"), (rig.RIGHT, "RightLeg")):  # CMU's legs are splayed at rest
        splay = Rotation.from_rotvec([0, 0, np.arctan2(nodes[knee].offset[0], -nodes[knee].offset[1])])
        for bone in range(rig.THIGH + side, rig.TOES + side + 1):
            bones[bone] = bones[bone] * splay
        for bone in range(rig.UPPER_ARM + side, rig.FINGERS + side + 1):  # and its elbows hinge 30 degrees off ours
            bones[bone] = bones[bone] * Rotation.from_rotvec([-np.pi / 6, 0, 0])
    return bones


def _retarget(bones: list[Rotation]) -> tuple[Array, Array]:
    left = bones[rig.PELVIS].apply([1, 0, 0])
    headings = np.arctan2(-left[:, 2], left[:, 0])
    parents = [Rotation.from_rotvec(np.outer(headings, [0, 1, 0])), *(bones[p] for p in rig.BONE_PARENTS[1:])]
    poses = np.stack([(parent.inv() * bone).as_rotvec() for parent, bone in zip(parents, bones, strict=True)], axis=1)
    # The markers of the head, hands and toes sat differently on each performer.
    for bone in (rig.NECK, rig.HEAD, rig.HAND, rig.HAND + rig.RIGHT):
        poses[:, bone] = np.clip(poses[:, bone] - np.median(poses[:, bone], axis=0), -0.9, 0.9)
    poses[:, [rig.TOES, rig.TOES + rig.RIGHT]] *= 0.4
    return poses, np.unwrap(headings)


def _shares(limbs: Array, performers: Array) -> Array:
    """Favour poses with few near neighbours, and performers with few frames, each by a square root."""
    anchors = limbs[:: max(1, len(limbs) // 2000)]
    neighbours = np.empty(len(limbs))
    for start in range(0, len(limbs), 4096):
        mean_cosine = limbs[start : start + 4096] @ anchors.T / (limbs.shape[1] / 3)
        neighbours[start : start + 4096] = (mean_cosine > 0.95).sum(axis=1)
    shares = 1 / np.sqrt(neighbours + 4)
    shares /= np.sqrt(np.bincount(performers, shares))[performers]
    return np.asarray(shares / shares.sum())


def _bake(path: Path) -> dict[str, Array]:
    poses, headings, limbs, performers = [], [], [], []
    axes = {rig.UPPER_ARM: (1, 0, 0), rig.FOREARM: (1, 0, 0), rig.THIGH: (0, 1, 0), rig.SHIN: (0, 1, 0)}
    for name, content in bvh_files(path):
        bones = _world_rotations(name, content)
        pose, heading = _retarget(bones)
        unturn = Rotation.from_rotvec(np.outer(-heading, [0, 1, 0]))
        directions = [unturn.apply(bones[b + side].apply(axis)) for b, axis in axes.items() for side in (0, rig.RIGHT)]
        poses.append(pose.astype(np.float16))
        headings.append(heading.astype(np.float32))
        limbs.append(np.hstack(directions).astype(np.float32))
        performers += [name.partition("_")[0]] * len(pose)
    shares = _shares(np.concatenate(limbs), np.unique(performers, return_inverse=True)[1])
    return {
        "poses": np.concatenate(poses),
        "headings": np.concatenate(headings),
        "starts": np.cumsum([0, *map(len, poses)]),
        "cumulative_share": np.cumsum(shares),
    }
