"""Results of known people, for the tests of outputs."""

import numpy as np
from scipy.spatial.transform import Rotation
from support.puppets import posed

from bodyforest_protocol import JOINTS, Camera, Floor, Frame, Person, Result

CAMERA = Camera(160, 120, 100.0, 100.0, 79.5, 59.5)
FRAME = Frame(np.full((120, 160), 4000, np.uint16), CAMERA)
LEVEL_FLOOR = Floor((0.0, -1.0, 0.0), 0.85, 0.85, 0.0, 0.0)  # under the feet of a person whose pelvis has y = 0


def person(person_id=1, pelvis_m=(0, 0, 3), turns=None, size=1.0, pose=None):
    """`turns` are rotation vectors in degrees, each from the joint's parent. `pose` is a 4x4 change of frame."""
    positions, rotations = posed(pelvis_m, turns, size)
    pixels = CAMERA.project(positions)
    if pose is not None:
        positions = positions @ pose[:3, :3].T + pose[:3, 3]
        rotations = Rotation.from_matrix(pose[:3, :3]) * rotations
    confidences = np.linspace(0.05, 1, 20, dtype=np.float32)
    quaternions = rotations.as_quat().astype(np.float32)
    return Person(person_id, 0.75, positions.astype(np.float32), pixels, quaternions, confidences, confidences > 0.12)


def random_turns(rng, spread_deg=50):
    return {name: rng.normal(0, spread_deg, 3) for name in JOINTS}


def result(*people, number=0, timestamp=None, floor=None, stream_id="stream"):
    parts = np.zeros(FRAME.depth.shape, np.uint8)
    parts[-10:] = np.arange(CAMERA.width) // 5
    timestamp = number / 30 if timestamp is None else timestamp
    return Result(people, parts, (parts > 0) * np.uint8(len(people)), CAMERA, timestamp, number, stream_id, floor)


def rigid(euler_deg, shift_m=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("xyz", euler_deg, degrees=True).as_matrix(), shift_m
    return pose


def moved_floor(pose):
    normal = pose[:3, :3] @ LEVEL_FLOOR.normal
    return Floor(tuple(normal), LEVEL_FLOOR.height_m - normal @ pose[:3, 3], 0.85, 0.0, 0.0)
