"""Who is in a hand's scene, where the camera stands, and what lies round the point that it looks at."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bodyforest_protocol import JOINTS, Camera
from bodyforest_protocol.hand import HAND, HAND_SIDES
from bodyforest_protocol.poses import moved
from bodyforest_training.synthesis import arms, clutter, furniture, rig, shapes
from bodyforest_training.synthesis.bodies import draw_body
from bodyforest_training.synthesis.clothing import dress, topology
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array, transform, unit
from bodyforest_training.synthesis.hands.limbs import Limb, Owner, draw_limb
from bodyforest_training.synthesis.people import Actor, posed
from bodyforest_training.synthesis.poses import draw_pose
from bodyforest_training.synthesis.rooms import build_room
from bodyforest_training.synthesis.things import Builder, Maker, Thing, draw_design, joined
from bodyforest_training.synthesis.view import View

#: Of scenes with a person: at a desk, with only the arms drawn, and aimed at a part that could pass for a hand.
_DESK_SHARE, _ARMS_ONLY_SHARE, _ELSEWHERE_SHARE = 0.18, 0.12, 0.15
_LOOKALIKES = [n for n, joint in enumerate(JOINTS) if joint.endswith(("head", "elbow", "foot", "knee", "shoulder"))]
_CHILD_SHARE = 0.1
_MAX_TILT_DEG = 88.0


@dataclass(frozen=True, eq=False)
class Layout:
    view: View
    things: Thing  # in the world
    actor: Actor | None
    limbs: tuple[Limb, ...]  # the one aimed at, if any, comes first


@cache
def _faces_of(*left_bones: int) -> Array:
    """Which of a dressed body's triangles belong to some bones, or to their twins on the right."""
    mesh = topology()
    on_bones = np.isin(mesh.bones, [bone + side for bone in left_bones for side in (0, rig.RIGHT)])
    return np.asarray((mesh.weights * on_bones).sum(axis=1)[mesh.faces].mean(axis=1) > 0.6)


def _draw_actor(at_desk: bool, arms_only: bool, dice: Dice) -> Actor:
    """A person without the forearms and hands of the body's mesh, which are too coarse."""
    u, figure = dice.uniform, dress(draw_body(dice.chance(_CHILD_SHARE), dice), dice)
    posture, body = dice.pick({"upright": 6, "seated": 4}), figure.body
    pose = draw_pose(posture, body, None, dice)
    for side in (0, rig.RIGHT):
        if at_desk:
            wrist_m = np.array([u(0, 0.4), u(-0.38, -0.18), u(0.25, 0.5)]) * body.scale
            arms.set_arm(pose, side, arms.reach(body, wrist_m, (0.6, -1, -0.3)))
        elif dice.chance(0.25):  # held up, as to show a sign
            wrist_m = np.array([u(0, 0.45), u(-0.15, 0.15), u(0.15, 0.42)]) * body.scale
            arms.set_arm(pose, side, arms.reach(body, wrist_m, (u(0, 0.8), -1, 0)))
        elif dice.chance(0.35):
            arms.set_arm(pose, side, dice.pick(arms.GESTURING)(body, dice))
    is_drawn = _faces_of(rig.UPPER_ARM) if arms_only else ~_faces_of(rig.FOREARM, rig.HAND, rig.FINGERS)
    return posed(replace(figure, reflectance=figure.reflectance * is_drawn), pose, posture)


def _heading(round_deg: float, up_deg: float) -> Array:
    """A direction: round from +z towards +x, and up from the level."""
    return transform(yaw=math.radians(round_deg), pitch=-math.radians(up_deg))[:3, 2]


def _towards_camera(actor: Actor, limb: Limb, target_m: Array, at_desk: bool, dice: Dice) -> Array:
    """From a point in the actor's frame: to their front, to a face of the hand, or anywhere that the trunk leaves."""
    for _ in range(3):
        lot = dice.random()
        if at_desk:
            way = _heading(dice.spread(180), dice.triangular(10, 100, 75))
        elif lot < 0.4:
            way = _heading(dice.gauss(0, 30), dice.gauss(8, 16))
        elif lot < 0.72:
            face = unit(limb.to_actor[:3, 1]) * (-1 if dice.chance(0.68) else 1)
            way = unit(face + [dice.gauss(0, 0.35) for _ in range(3)])
        else:
            way = _heading(dice.spread(180), math.degrees(math.asin(dice.uniform(-0.6, 1))))
        trunk_m = actor.joints_m[:4] - target_m
        along_m = trunk_m @ way
        if not ((along_m > 0.1) & (np.square(trunk_m).sum(axis=1) - along_m**2 < 0.19**2)).any():
            break
    return way


def _view(camera: Camera, height_m: float, way: Array, distance_m: float, dice: Dice) -> tuple[View, Array]:
    """A camera above the origin that sees a point at a height from about the elevation of `way`, and that point."""
    lowest = (0.08 - height_m) / distance_m  # which keeps the camera above the floor
    tilt = min(math.asin(min(max(way[1], lowest, -0.99), 0.999)), math.radians(_MAX_TILT_DEG))
    roll = dice.spread(math.pi) if dice.chance(0.6 if tilt > 1 else 0.15) else dice.gauss(0, 0.08)
    view = View(
        camera, (0.65 * camera.fx + camera.width / 2, 0.5 * camera.fx + camera.height / 2), (0, 0, 0), tilt, roll
    )
    spare_px = np.maximum(
        np.array([camera.width, camera.height]) / 2 - 0.15 * camera.fx / distance_m, 0.06 * camera.width
    )
    off_centre = 4.0 if dice.chance(0.06) else 1.0  # some hands leave the image
    x_px, y_px = np.minimum(off_centre * spare_px, (camera.width / 2, camera.height / 2)).tolist()
    ray = np.array([dice.spread(x_px) / camera.fx, dice.spread(y_px) / camera.fy, 1])
    x, y, z = (distance_m * unit(ray) @ view.from_world[:3, :3]).tolist()
    above_m = max(height_m - y, 0.05)
    return replace(view, at_m=(0.0, above_m, 0.0)), np.array([x, above_m + y, z])


def _desk(top_m: Array, yaw: float, dice: Dice) -> Thing:
    """A table top about a point, which reaches mostly along its own +z, with things on it."""
    builder, depth_m = Builder(dice), dice.uniform(0.5, 1.2)
    middle_m = depth_m / 2 - dice.uniform(0.12, 0.35)
    builder.box((dice.spread(0.3), -0.02, middle_m), (dice.uniform(0.8, 2), 0.04, depth_m))
    clutter.scatter(builder, dice, dice.randint(0, 5), (0, 0, middle_m + 0.1), 0.5, depth_m / 2)
    return builder.thing().placed(transform(top_m, yaw))


def gadget(b: Builder, dice: Dice) -> None:
    """About a hand's size, on a stalk: a tap, a handle, a tool, a chair's arm or a robot's gripper."""
    u, meshes = dice.uniform, (shapes.BOX, shapes.CYLINDER, shapes.BALL, shapes.LUMP, shapes.CUSHION, shapes.CONE)
    b.add(dice.choice(meshes), (0, 0, 0), (u(0.03, 0.16), u(0.04, 0.2), u(0.02, 0.12)))
    b.rod((0, 0, 0), (dice.spread(0.15), -u(0.1, 0.6), dice.spread(0.15)), u(0.01, 0.08), dice.choice(meshes[:2]))
    for _ in range(dice.randint(0, 4) * dice.chance(0.5)):
        end = (dice.spread(0.13), u(-0.05, 0.18), dice.spread(0.13))
        b.rod((dice.spread(0.03), 0, 0), end, u(0.008, 0.04), dice.choice((shapes.BOX, shapes.ROD, shapes.LEAF)))


#: What stands at the point aimed at in a scene with nobody: how often, and its least and greatest scale.
_DECOYS: dict[Maker, tuple[float, float, float]] = {
    gadget: (5, 0.8, 1.2),
    clutter.trinket: (3, 0.6, 1.0),
    clutter.plant: (3, 0.3, 1.0),
    clutter.soft_toy: (2, 0.4, 1.0),
    clutter.tangle: (3, 0.2, 0.8),
    clutter.lamp: (1, 0.3, 0.8),
    clutter.tripod: (1, 0.3, 1.0),
    clutter.coat_stand: (1, 0.5, 1.0),
    clutter.heap: (1.5, 0.2, 0.7),
    clutter.bedding: (1, 0.3, 1.0),
    furniture.office_chair: (3, 0.8, 1.0),
    furniture.chair: (2, 0.8, 1.0),
    furniture.shelves: (1, 0.6, 1.0),
}


def _decoy(at_m: Array, dice: Dice) -> Thing:
    """An object with one of its pieces at a point."""
    make = dice.pick({make: share for make, (share, _, _) in _DECOYS.items()})
    thing, scale = draw_design(make, dice).thing, dice.uniform(*_DECOYS[make][1:])
    lean = math.pi if make is gadget or dice.chance(0.2) else 0.05
    turn = transform(at_m, dice.spread(math.pi), dice.spread(lean), dice.spread(lean), (scale, scale, scale))
    piece = thing.frames[0 if make is gadget else dice.randrange(len(thing.frames))]
    return thing.placed(turn @ transform(-(piece @ (0, dice.spread(0.5), 0, 1))[:3]))


def _near(at_m: Array, spread_m: float, dice: Dice) -> Array:
    return np.asarray(at_m + [dice.gauss(0, spread_m) for _ in range(3)])


def _surroundings(view: View, target_m: Array, free_m: Array, bare: bool, dice: Dice) -> list[Thing]:
    """A room, furnished or not, and perhaps an object just beyond the point aimed at."""
    if bare:
        return []
    amount = 0.6 if dice.chance(0.35) else 0.0
    things = [build_room(np.concatenate([free_m, [target_m]]), view, 1.0, amount, dice)]
    if dice.chance(0.3):
        beyond_m = target_m + unit(target_m - view.at_m) * dice.uniform(0.25, 0.7)
        things.append(_decoy(_near(beyond_m, 0.1, dice), dice))
    return things


def lay_out_things(camera: Camera, distance_m: float, dice: Dice) -> Layout:
    """Nobody, and objects where a hand would be."""
    way = _heading(0, dice.triangular(-25, 90, 10))
    view, target_m = _view(camera, dice.uniform(0.3, 1.4), way, distance_m, dice)
    things = [_decoy(_near(target_m, spread_m, dice), dice) for spread_m in (0.0, 0.15, 0.3)[: dice.randint(1, 3)]]
    if dice.chance(0.4):
        things.append(_desk(target_m - (0, dice.uniform(0.02, 0.25), 0), dice.spread(math.pi), dice))
    return Layout(
        view, joined(things + _surroundings(view, target_m, np.empty((0, 3)), dice.chance(0.15), dice)), None, ()
    )


def lay_out_person(camera: Camera, distance_m: float, dice: Dice) -> Layout:
    """Someone with two posed hands, mostly with the camera aimed at one."""
    at_desk = dice.chance(_DESK_SHARE)
    actor = _draw_actor(at_desk, dice.chance(_ARMS_ONLY_SHARE), dice)
    owner, sides = Owner.draw(actor, dice), HAND_SIDES[:: dice.sign()]
    limbs = tuple(draw_limb(actor, side, owner, dice, palm_down=at_desk and dice.chance(0.7)) for side in sides)
    hand_m = moved(limbs[0].joints_m, limbs[0].to_actor)
    aim_m = actor.joints_m[dice.choice(_LOOKALIKES)] if dice.chance(_ELSEWHERE_SHARE) else hand_m[HAND.anchor]
    way = _towards_camera(actor, limbs[0], aim_m, at_desk, dice)
    view, target_m = _view(camera, aim_m[1] + actor.pelvis_height_m, way, distance_m, dice)
    yaw = -math.atan2(way[0], way[2])
    actor = replace(actor, to_world=transform(target_m, yaw) @ transform(-aim_m))
    things = [limb.things.placed(actor.to_world) for limb in limbs]
    if at_desk:
        gap_m = 0.012 + dice.uniform(0, 0.2) * dice.chance(0.55)
        under_m = (hand_m[0, 0], hand_m[:, 1].min() - gap_m, hand_m[0, 2])
        things.append(_desk(moved(np.array(under_m), actor.to_world), yaw, dice))
    things += _surroundings(view, target_m, actor.world_joints_m, dice.chance(0.22), dice)
    return Layout(view, joined(things), actor, limbs)
