"""From a room, people and a camera to a labelled Scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bodyforest_kernels.jit import kernel
from bodyforest_protocol import JOINTS, PARTS
from bodyforest_protocol.poses import moved
from bodyforest_training.synthesis import raster
from bodyforest_training.synthesis.capture import Images, Noise, capture, remove_background
from bodyforest_training.synthesis.clothing import topology
from bodyforest_training.synthesis.geometry import Array, quaternions
from bodyforest_training.synthesis.people import Actor
from bodyforest_training.synthesis.scene import TAGS, Scene
from bodyforest_training.synthesis.sensors import Sensor
from bodyforest_training.synthesis.shapes import mesh_table
from bodyforest_training.synthesis.things import Thing, joined
from bodyforest_training.synthesis.view import View

#: The parts that lie over each joint.
_FLESH = {
    "pelvis": ("lower_torso", "upper_leg"),
    "spine": ("lower_torso", "upper_torso"),
    "neck": ("neck", "upper_torso"),
    "head": ("upper_head", "lower_head"),
    "shoulder": ("shoulder", "upper_arm"),
    "elbow": ("upper_arm", "elbow", "lower_arm"),
    "wrist": ("lower_arm", "wrist", "hand"),
    "hand": ("wrist", "hand"),
    "hip": ("lower_torso", "upper_leg"),
    "knee": ("upper_leg", "knee", "lower_leg"),
    "ankle": ("lower_leg", "ankle", "foot"),
    "foot": ("ankle", "foot"),
}


def _lies_over(joint: str, part: str) -> bool:
    side, _, name = joint.rpartition("_")
    return part.startswith(side) and part.endswith(_FLESH[name])


_COVERS = np.array([[_lies_over(joint, part) for part in PARTS] for joint in JOINTS])
_MAX_FLESH_M = np.array([0.3 if joint.endswith(("pelvis", "spine", "hip")) else 0.2 for joint in JOINTS])


@dataclass(frozen=True, eq=False)
class Setup:
    """What stays the same through a sequence."""

    room: Thing
    sensor: Sensor
    background_removed: bool


def render(room: Thing, actors: Sequence[Actor], view: View, *, labels_things: bool = False) -> Images:
    """What a perfect camera would see. Whatever is not a person has the label 0, or with `labels_things` its own."""
    camera, mesh = view.camera, topology()
    lens, shape = (camera.fx, camera.fy, camera.cx, camera.cy), (camera.height, camera.width)
    canvas = np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    things = joined([room, *(prop.placed(actor.to_world) for actor in actors for prop in actor.props)])
    # Surfaces are numbered: the pieces of things, then the triangles of blankets, then those of people.
    reflectance, labels = [things.reflectance], [things.labels * labels_things]
    first = len(things.meshes)
    for n, actor in enumerate(actors):
        if blanket := actor.blanket:
            numbers = np.arange(first, first := first + len(blanket.faces), dtype=np.int32)
            matrix, projected = view.from_world @ actor.to_world, np.empty((len(blanket.vertices_m), 5))
            raster.draw_person(canvas, lens, (blanket.vertices_m, blanket.faces), matrix, numbers, projected)
            reflectance.append(np.full(len(numbers), blanket.reflectance, np.float32))
            labels.append((blanket.parts + np.uint16(256 * (n + 1))).astype(np.uint16) * (blanket.parts > 0))
    points = np.empty((len(actors), len(mesh.bones), 5))
    for n, actor in enumerate(actors):
        numbers = np.arange(len(mesh.faces), dtype=np.int32) + (first + n * len(mesh.faces))
        numbers[actor.figure.reflectance == 0] = -1
        matrix = view.from_world @ actor.to_world
        raster.draw_person(canvas, lens, (actor.vertices_m, mesh.faces), matrix, numbers, points[n])
        reflectance.append(actor.figure.reflectance)
    vertices, faces, starts = mesh_table()
    raster.draw_pieces(canvas, lens, (vertices, faces, starts), things.meshes, view.from_world @ things.frames)
    light, seen = raster.resolve(canvas, lens, np.concatenate(reflectance), points, mesh.faces, mesh.parts)
    if labels_things or len(labels) > 1:
        seen |= np.concatenate([*labels, np.zeros(1, np.uint16)]).take(canvas[2], mode="clip")
    return canvas[0], light, seen


@kernel
def _visible(joints_m: Array, pixels: Array, depth_mm: Array, labels: Array, focal_px: float) -> Array:
    """Whether some of a joint's own flesh, within 2 cm of its line of sight, has a reading near its depth."""
    height, width = labels.shape
    visible = np.zeros(joints_m.shape[:2], np.bool_)
    for person in range(len(joints_m)):
        for joint in range(joints_m.shape[1]):
            z, column, row = (
                joints_m[person, joint, 2],
                round(pixels[person, joint, 0]),
                round(pixels[person, joint, 1]),
            )
            if z < 0.1 or not (0 <= row < height and 0 <= column < width):
                continue
            reach = max(1, round(0.02 * focal_px / z))
            for y in range(max(row - reach, 0), min(row + reach + 1, height)):
                for x in range(max(column - reach, 0), min(column + reach + 1, width)):
                    if labels[y, x] // 256 == person + 1 and _COVERS[joint, labels[y, x] % 256]:
                        visible[person, joint] |= abs(depth_mm[y, x] / 1000 - z) < _MAX_FLESH_M[joint] + 0.004 * z * z
    return visible


def _tags(actor: Actor, joints_m: Array, chest: Array, view: View, people: int) -> list[bool]:
    distance_m = float(np.linalg.norm(joints_m[1]))
    down = actor.posture in ("falling", "rising") and actor.world_joints_m[:3, 1].max() < 0.35 * actor.figure.body.scale
    lying = actor.posture == "lying" or down
    tags = {
        "backs": not lying and chest[:, 2] @ joints_m[1] > 0.5 * distance_m,
        "seated": actor.posture in ("seated", "floor"),
        "lying": lying,
        "children": actor.figure.body.child,
        "near": joints_m[:4, 2].min() < 1.0,
        "high_camera": view.at_m[1] > 2.0,
        "crowds": people >= 4,
    }
    return [tags[tag] for tag in TAGS]


def photograph(setup: Setup, actors: Sequence[Actor], view: View, noise: Noise, timestamp: float = 0.0) -> Scene:
    depth_mm, labels = capture(render(setup.room, actors, view), setup.sensor, view, noise)
    if setup.background_removed and setup.sensor.kind == "ideal":
        depth_mm *= labels > 0
    elif setup.background_removed:
        depth_mm, labels = remove_background(depth_mm, labels, view, noise)
    joints_m, rotations = np.empty((len(actors), len(JOINTS), 3)), np.empty((len(actors), len(JOINTS), 3, 3))
    for n, actor in enumerate(actors):
        matrix = view.from_world @ actor.to_world
        joints_m[n], rotations[n] = moved(actor.joints_m, matrix), matrix[:3, :3] @ actor.joint_rotations
    visible = _visible(joints_m, view.camera.project(joints_m), depth_mm, labels, view.camera.fx)

    person_map = (labels >> 8).astype(np.uint8)
    seen = [n for n in range(len(actors)) if (person_map == n + 1).any()]
    for row, n in enumerate(seen):
        if row != n:
            person_map[person_map == n + 1] = row + 1
    # A T-pose that faces the camera has its y and z opposite to the camera's.
    orientations = quaternions((rotations[seen] * (1, -1, -1)).reshape(-1, 3, 3))
    tags = [_tags(actors[n], joints_m[n], rotations[n, 2], view, len(seen)) for n in seen]
    return Scene(
        depth_mm=depth_mm,
        parts=labels.astype(np.uint8),
        person_map=person_map,
        joints_m=joints_m[seen].astype(np.float32),
        orientations=orientations.reshape(-1, len(JOINTS), 4).astype(np.float32),
        visible=visible[seen],
        ids=np.array(seen, np.int32) + 1,
        tags=np.array(tags, np.bool_).reshape(-1, len(TAGS)),
        camera=view.camera,
        floor=view.floor,
        sensor=setup.sensor.kind,
        background_removed=setup.background_removed,
        timestamp=timestamp,
    )
