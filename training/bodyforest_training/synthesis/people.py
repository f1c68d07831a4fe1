"""Posing dressed bodies, and placing them in view with what they sit on and carry."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bodyforest_training.synthesis import clutter, furniture, rig
from bodyforest_training.synthesis.anny_shapes import ADULTS, CHILDREN
from bodyforest_training.synthesis.bodies import JOINT_BONES, body
from bodyforest_training.synthesis.clothing import Figure, dress, topology
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array, moved, transform
from bodyforest_training.synthesis.motions import Motions
from bodyforest_training.synthesis.poses import POSTURE_SHARES, draw_pose
from bodyforest_training.synthesis.settings import SceneSettings
from bodyforest_training.synthesis.things import Maker, Thing, draw_design
from bodyforest_training.synthesis.view import View

_SEATS: dict[Maker, float] = {furniture.chair: 3, furniture.office_chair: 3, furniture.sofa: 3, furniture.stool: 1.3}
#: The least distance between two people's joints: they touch, and do not merge.
_TOUCHING_M = 0.19


@dataclass(frozen=True, eq=False)
class Actor:
    """A posed person. Their arrays are in their own frame, with the pelvis at the origin."""

    figure: Figure
    posture: str
    vertices_m: Array
    joints_m: Array
    joint_rotations: Array  # (20, 3, 3)
    to_world: Array
    props: tuple[Thing, ...] = ()  # in the same frame

    @property
    def world_joints_m(self) -> Array:
        return moved(self.joints_m, self.to_world)

    def at(self, x_m: float, z_m: float, yaw: float) -> "Actor":
        return replace(self, to_world=transform((x_m, self.to_world[1, 3], z_m), yaw))


def draw_figure(settings: SceneSettings, dice: Dice) -> Figure:
    child = dice.chance(settings.child_share)
    return dress(body(ADULTS + dice.randrange(CHILDREN) if child else dice.randrange(ADULTS)), dice)


def posed(figure: Figure, pose: Array, posture: str = "upright") -> Actor:
    """The figure with its lowest point on the floor."""
    mesh = topology()
    frames = rig.articulate(pose, figure.body.offsets_m, figure.volumes)
    matrices = frames @ figure.body.unbind
    vertices = rig.skin(figure.vertices_m, mesh.bones, mesh.weights, matrices)
    carriers = matrices[JOINT_BONES, :3]
    joints = np.einsum("jik,jk->ji", carriers[..., :3], figure.body.joints_m) + carriers[..., 3]
    lift_m = -vertices[: mesh.bare_vertices, 1].min()
    return Actor(figure, posture, vertices, joints, frames[JOINT_BONES, :3, :3], transform((0, lift_m, 0)))


def _supported(actor: Actor, dice: Dice) -> Actor:
    """Give a sitter a seat and perhaps a desk, and a lier perhaps a bed. Whoever is upright may be in mid-jump."""
    pelvis_m, scale, props = actor.to_world[1, 3], actor.figure.body.scale, []
    if actor.posture == "seated":
        flesh_m = 0.085 * scale
        pelvis_m = max(pelvis_m, 0.34 + flesh_m)
        size = (1.0, (pelvis_m - flesh_m) / furniture.SEAT_M, 1.0)
        seat = draw_design(dice.pick(_SEATS), dice).thing
        props.append(seat.placed(transform((0, -pelvis_m, dice.uniform(-0.06, 0.02)), dice.gauss(0, 0.1), size=size)))
        if dice.chance(0.35):
            desk = draw_design(furniture.table, dice)
            at = (dice.spread(0.25), -pelvis_m, desk.half_depth_m + dice.uniform(0.22, 0.5))
            props.append(desk.thing.placed(transform(at, math.pi)))
    elif actor.posture == "lying":
        pelvis_m = min(pelvis_m, 0.2 * scale) - 0.01  # an arm beneath the body sinks in, and does not prop it up
        if dice.chance(0.55):
            pelvis_m += furniture.SEAT_M - 0.02
            props.append(draw_design(furniture.bed, dice).thing.placed(transform((dice.spread(0.1), -pelvis_m, 0))))
    elif actor.posture == "upright" and dice.chance(0.03):
        pelvis_m += dice.uniform(0, 0.35)
    if actor.posture != "lying" and dice.chance(0.14):
        hand = dice.choice((7, 15))
        grip = transform(actor.joints_m[hand])
        hangs = actor.posture == "upright" and actor.joints_m[hand, 1] < 0.1 and dice.chance(0.7)
        if not hangs:
            grip[:3, :3] = actor.joint_rotations[hand]
        props.append(draw_design(clutter.bag if hangs else clutter.handheld, dice).thing.placed(grip))
    return replace(actor, to_world=transform((0, pelvis_m, 0)), props=tuple(props))


def draw_actor(settings: SceneSettings, motions: Motions | None, dice: Dice) -> Actor:
    figure = draw_figure(settings, dice)
    posture = dice.pick({name: POSTURE_SHARES[name] for name in settings.postures})
    return _supported(posed(figure, draw_pose(posture, figure.body, motions, dice), posture), dice)


def draw_count(settings: SceneSettings, dice: Dice, background_removed: bool) -> int:
    """How many people a scene that is not empty has: mostly few."""
    low, high = settings.people
    falloff = 2.5 if background_removed else 1.0
    return dice.pick({count: count**-falloff for count in range(max(low, 1), high + 1)})


def draw_distance(settings: SceneSettings, dice: Dice) -> float:
    usual = (0.6, 1.3) if dice.chance(0.07) else (1.4, dice.uniform(3.0, 4.5))
    return dice.mostly(usual, settings.distance_m, 0.76)


def _draw_yaw(actor: Actor, settings: SceneSettings, dice: Dice, x_m: float, z_m: float) -> float:
    limit = settings.facing_deg
    away_deg = dice.triangular(-60, 60) if limit > 60 and actor.posture != "lying" and dice.chance(0.42) else None
    return math.atan2(-x_m, -z_m) + math.radians(dice.spread(limit) if away_deg is None else away_deg)


def _collides(actor: Actor, joints_m: Array, others: list[tuple[Actor, Array]]) -> bool:
    for other, other_joints_m in others:
        furnished = {actor.posture, other.posture} & {"seated", "lying"}
        apart_m = math.dist(joints_m[0, ::2], other_joints_m[0, ::2])
        if apart_m < (0.62 if furnished else 0.36):
            return True
        if apart_m < 2 and ((joints_m[:, None] - other_joints_m) ** 2).sum(axis=2).min() < _TOUCHING_M**2:
            return True
    return False


def place_actors(actors: list[Actor], view: View, first_m: float, settings: SceneSettings, dice: Dice) -> list[Actor]:
    """Stand the first `first_m` away, and the rest anywhere, beside another, or all in a row as players stand.

    Whoever finds no place is left out.
    """
    placed: list[tuple[Actor, Array]] = []
    near_m, far_m = settings.distance_m
    in_a_row = dice.chance(0.3)
    for actor in actors:
        wants_head = dice.chance(0.75)
        for attempt in range(30):
            if placed and dice.chance(0.35):
                x, z = dice.choice(placed)[1][0, ::2].tolist()
                x, z = x + dice.sign() * dice.uniform(0.3, 0.9), min(max(z + dice.gauss(0, 0.4), -far_m), -near_m)
            elif placed and in_a_row:
                x, z = view.spot(dice.random(), min(max(first_m + dice.gauss(0, 0.3), near_m), far_m))
            elif placed or attempt > 3:
                x, z = view.spot(dice.uniform(-0.03, 1.03), draw_distance(settings, dice))
            else:
                x, z = view.spot(dice.triangular(-0.03, 1.03), first_m)
            candidate = actor.at(x, z, _draw_yaw(actor, settings, dice, x, z))
            joints_m = candidate.world_joints_m
            seen = view.sees(joints_m)
            framed = seen.sum() >= 4 and (seen[3] or not wants_head or attempt > 12)
            clear_of_lens = ((joints_m - view.at_m) ** 2).sum(axis=1).min() > 0.35**2
            if framed and clear_of_lens and not _collides(actor, joints_m, placed):
                placed.append((candidate, joints_m))
                break
    return [actor for actor, _ in placed]
