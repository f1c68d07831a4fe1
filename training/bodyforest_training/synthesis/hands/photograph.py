"""From a layout and a sensor to a frame with labelled hands."""

import cv2
import numpy as np

from bodyforest_protocol.hand import HAND
from bodyforest_protocol.poses import moved
from bodyforest_training.synthesis import raster
from bodyforest_training.synthesis.capture import Images, Noise, capture
from bodyforest_training.synthesis.clothing import topology
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array
from bodyforest_training.synthesis.hands.layout import Layout
from bodyforest_training.synthesis.hands.shapes import skin
from bodyforest_training.synthesis.scene import UNLABELLED, LabelledFrame
from bodyforest_training.synthesis.sensors import Sensor
from bodyforest_training.synthesis.shapes import mesh_table

#: A hand of which less is seen is left unlabelled. A fist end on shows about 0.004.
_MIN_AREA_M2 = 0.002
#: Of scenes: those cut to a box about the size of a hand, as hand data sets are.
_CROPPED_SHARE = 0.12


def _render(layout: Layout, skin_reflectance: float) -> Images:
    """What a perfect camera would see. The pixels of limb n's hand are labelled 256 (n + 1) + its label."""
    view, things, actor, arm, body = layout.view, layout.things, layout.actor, skin(), topology()
    camera = view.camera
    lens, shape = (camera.fx, camera.fy, camera.cx, camera.cy), (camera.height, camera.width)
    canvas = np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    # Surfaces are numbered: the pieces of things, then each limb's forearm and hand, then the body's triangles.
    first, reflectance = len(things.meshes), [things.reflectance, np.full(2 * len(layout.limbs), skin_reflectance)]
    labels = np.zeros(first + 2 * len(layout.limbs) + 1, np.uint16)
    if actor:
        to_camera, points = view.from_world @ actor.to_world, np.empty((max(len(arm.bones), len(body.bones)), 5))
        for n, limb in enumerate(layout.limbs):
            faces = arm.faces if np.linalg.det(limb.to_actor) > 0 else np.ascontiguousarray(arm.faces[:, ::-1])
            numbers, labels[first + 1] = arm.is_hand + np.int32(first), 256 * (n + 1) + limb.label
            raster.draw_person(canvas, lens, (limb.vertices_m, faces), to_camera @ limb.to_actor, numbers, points)
            first += 2
        numbers = np.where(actor.figure.reflectance > 0, np.arange(first, first + len(body.faces), dtype=np.int32), -1)
        raster.draw_person(canvas, lens, (actor.vertices_m, body.faces), to_camera, numbers, points)
        reflectance.append(actor.figure.reflectance)
    vertices, faces, starts = mesh_table()
    raster.draw_pieces(canvas, lens, (vertices, faces, starts), things.meshes, view.from_world @ things.frames)
    by_surface = np.concatenate(reflectance, dtype=np.float32)
    light, _ = raster.resolve(canvas, lens, by_surface, np.empty((0, 1, 5)), body.faces, body.parts)
    return canvas[0], light, labels.take(canvas[2], mode="clip")


def _cropped(depth_mm: Array, labels: Array, px_a_metre: float, dice: Dice) -> Array:
    """Only a box round the first hand, or of such a size if there is none."""
    left, top, width, height = cv2.boundingRect((labels >> 8 == 1).view(np.uint8))
    if not width:
        width, height = (round(dice.uniform(0.07, 0.2) * px_a_metre) for _ in range(2))
        left, top = (depth_mm.shape[1] - width) // 2, (depth_mm.shape[0] - height) // 2
    a, b, c, d = (round(dice.triangular(-0.012, 0.06, 0.0) * px_a_metre) for _ in range(4))
    box = slice(max(top - a, 0), max(top + height + b, 0)), slice(max(left - c, 0), max(left + width + d, 0))
    kept = np.zeros_like(depth_mm)
    kept[box] = depth_mm[box]
    return kept


def _visible(pixels: Array, is_own: Array) -> Array:
    """Whether the hand itself is seen at or beside each joint's pixel, be it by the joint's own flesh or not."""
    padded = np.pad(cv2.dilate(is_own.view(np.uint8), np.ones((3, 3), np.uint8)), 1)
    columns, rows = np.rint(pixels + 1).clip(0, np.array(padded.shape[::-1]) - 1).astype(int).T
    return np.asarray(padded[rows, columns] > 0)


def photograph(layout: Layout, sensor: Sensor, distance_m: float, dice: Dice) -> LabelledFrame:
    """`distance_m` is that of the point aimed at."""
    view, camera = layout.view, layout.view.camera
    depth_mm, labels = capture(_render(layout, dice.uniform(0.45, 0.95)), sensor, view, Noise(view, dice))
    if dice.chance(_CROPPED_SHARE):
        depth_mm = _cropped(depth_mm, labels, camera.fx / distance_m, dice)
    owners, hands, visible = (labels >> 8) * (depth_mm > 0), list[Array](), list[Array]()
    parts, hand_map = np.zeros((2, *labels.shape), np.uint8)
    for n, limb in enumerate(layout.limbs):
        assert layout.actor
        joints_m = moved(limb.joints_m, view.from_world @ layout.actor.to_world @ limb.to_actor)
        near_m, far_m = joints_m[:, 2].min(), joints_m[:, 2].max()
        margin_m = 0.04 + 0.01 * far_m**2  # beyond which a pixel flies between the hand and what is behind it
        is_own = (owners == n + 1) & (depth_mm < 1000 * (far_m + margin_m))
        if np.count_nonzero(is_own) * (max(near_m, 0) / camera.fx) ** 2 < _MIN_AREA_M2:
            parts[is_own] = UNLABELLED
            continue
        hands.append(joints_m)
        visible.append(_visible(camera.project(joints_m), is_own))
        parts[is_own], hand_map[is_own] = limb.label, len(hands)
    return LabelledFrame(
        depth_mm=depth_mm,
        parts=parts,
        person_map=hand_map,
        camera=camera,
        joints_m=np.array(hands, np.float32).reshape(-1, len(HAND.joints), 3),
        visible=np.array(visible, np.bool_).reshape(-1, len(HAND.joints)),
        floor=view.floor,
    )
