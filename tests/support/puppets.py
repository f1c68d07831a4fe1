"""Skeletons with known motion, ray-cast box rooms, and a back end that reports whatever a test hands it."""

import numpy as np
from scipy.spatial.transform import Rotation

from bodyforest import JOINTS, PARENTS, Camera, Frame, Tracker
from bodyforest.tracking.tpose import REST_DIRECTIONS, REST_LENGTHS_M
from bodyforest_models import Detections

CAMERA = Camera(160, 120, 100.0, 100.0, 79.5, 59.5)
J = {name: index for index, name in enumerate(JOINTS)}
ARMS_DOWN = {"left_shoulder": (0, 0, 75), "right_shoulder": (0, 0, -75)}


def posed(pelvis_m=(0, 0, 3), turns=None, size=1.0):
    """Positions and orientations by forward kinematics. `turns` are rotation vectors in degrees, from the parent."""
    positions, rotations = np.zeros((20, 3)), []
    for joint, (name, parent) in enumerate(zip(JOINTS, PARENTS, strict=True)):
        own = Rotation.from_rotvec((turns or {}).get(name, (0, 0, 0)), degrees=True)
        rotations.append(own if parent < 0 else rotations[parent] * own)
        bone = REST_DIRECTIONS[joint] * REST_LENGTHS_M[joint] * size
        positions[joint] = pelvis_m if parent < 0 else positions[parent] + rotations[parent].apply(bone)
    return positions, Rotation.concatenate(rotations)


_STANDING = posed((0, 0, 0), ARMS_DOWN)[0]


def standing(x=0.0, z=3.0, heading_deg=0.0, size=1.0):
    return Rotation.from_rotvec((0, heading_deg, 0), degrees=True).apply(_STANDING * size) + np.array([x, 0, z])


def with_boards(depth_mm, bodies, camera=CAMERA):
    """The depth with a flat board, as tall and as wide as each body's joints, at their mean depth."""
    depth_mm = depth_mm.copy()
    for body in sorted(bodies, key=lambda one: -one[:, 2].mean()):
        pixels = camera.project(np.asarray(body, float)).round().astype(int).clip(0)
        (left, top), (right, bottom) = pixels.min(0), pixels.max(0)
        depth_mm[top : bottom + 1, left : right + 1] = 1000 * body[:, 2].mean()
    return depth_mm


def box_room(height_m, tilt_deg=0.0, roll_deg=0.0, boxes=(), ahead_m=0.0, camera=CAMERA, seed=0):
    """Noisy depth of a 6 by 7 m room. Boxes are pairs of corners, with the floor at y = 0 and y pointing down."""
    rows, columns = np.indices((camera.height, camera.width))
    rays = np.dstack([(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(rows.shape)])
    rays = rays @ Rotation.from_euler("zx", (roll_deg, -tilt_deg), degrees=True).as_matrix().T + 1e-9
    origin = np.array([0, -height_m, ahead_m])

    def crossings(corners):
        low, high = ((np.array(corner) - origin) / rays for corner in corners)
        return np.minimum(low, high).max(axis=2), np.maximum(low, high).min(axis=2)

    depth_m = crossings(((-3, -3, -1), (3, 0, 6)))[1]
    for box in boxes:
        enter, leave = crossings(box)
        depth_m = np.where((enter > 0) & (enter < leave), np.minimum(depth_m, enter), depth_m)
    return depth_m + np.random.default_rng(seed).normal(0, 0.002, depth_m.shape) * depth_m**2


class PuppetTracker:
    """A tracker whose back end sees what `show` is given."""

    name = "stage"

    def __init__(self, fps=30, **settings):
        self.tracker = Tracker(backend=self, **settings)
        self.step_s, self.timestamp = 1 / fps, 0.0

    def detect(self, frame):
        self.given = frame
        maps = self.maps or np.zeros((2, *frame.depth.shape), np.uint8)
        return Detections(*self.candidates, *(image.copy() for image in maps))

    def show(self, *bodies, chances=0.95, confidences=0.9, depth=None, maps=None, camera=CAMERA, timestamp=None):
        joints = len(self.tracker.schema.joints)
        self.candidates = (
            np.full(len(bodies), chances, np.float32),
            np.array(bodies, np.float32).reshape(-1, joints, 3),
            np.full((len(bodies), joints), confidences, np.float32),
        )
        self.maps = maps
        self.timestamp = self.timestamp + self.step_s if timestamp is None else timestamp
        depth = np.zeros((camera.height, camera.width), np.uint16) if depth is None else depth
        return self.tracker.track(Frame(depth, camera, self.timestamp))

    def hold(self, seconds, *bodies, **options):
        return [self.show(*bodies, **options) for _ in range(round(seconds / self.step_s))]


def ids(result):
    return [person.id for person in result.people]
