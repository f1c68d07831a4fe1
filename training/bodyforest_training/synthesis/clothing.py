"""Clothes and hair: ways to push a body's surface out, and a few extra meshes that it may wear."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bodyforest_training.synthesis import rig
from bodyforest_training.synthesis.bodies import ARM_BONES, Body, body, shapes, weight_of
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array, ramp, unit
from bodyforest_training.synthesis.part_table import part_table
from bodyforest_training.synthesis.shapes import Mesh, ball, lathe

#: What a triangle is made of. The first four are the body's own surface.
SKIN, TOP, TROUSERS, HAIR, SKIRT, LONG_HAIR, HOOD, BACKPACK, HAT, RAISED_HOOD = range(10)
#: The reflectance of cloth that gives no sensor a reading.
_BLACK = 1e-9
_BLACK_SHARE = 0.07
_SKIRT_RINGS, _SKIRT_SIDES = 6, 16
_SKIRT_DROP = np.repeat(np.linspace(1, 0, _SKIRT_RINGS), _SKIRT_SIDES)
_EXTRAS: dict[int, Mesh] = {
    SKIRT: lathe([1.0] * _SKIRT_RINGS, np.linspace(-1, 0, _SKIRT_RINGS), _SKIRT_SIDES),
    LONG_HAIR: ball(7, 10, 2.6),
    HOOD: ball(6, 10),
    BACKPACK: ball(7, 12, 3.5),
    HAT: ball(5, 10),
    RAISED_HOOD: lathe([0.6, 0.47, 0.5, 0.46, 0.3, 0], [-0.5, -0.25, 0.0, 0.22, 0.42, 0.5], 10),
}


@dataclass(frozen=True, eq=False)
class Topology:
    """What all dressed bodies share: the bare mesh, followed by every extra."""

    faces: Array
    materials: Array  # (F,)
    bones: Array  # (V, 4)
    weights: Array  # (V, 4)
    parts: Array  # see part_table
    bare_vertices: int


@dataclass(frozen=True, eq=False)
class Figure:
    """A dressed body."""

    body: Body
    vertices_m: Array
    reflectance: Array  # (F,), 0 for the triangles of extras that are not worn
    volumes: Array  # the body's, grown by its clothes and the thickness of an arm


def _extras(bare: Body, dice: Dice, bulk_m: float, coat: bool = False) -> list[Array]:
    """The vertices of each of _EXTRAS, sized at random. The skirt of a `coat` is long and hangs nearly straight."""
    u, scale = dice.uniform, bare.scale
    pelvis, spine, neck, head = bare.joints_m[:4]
    hips, chest, skull = bare.volumes[0], bare.volumes[3], bare.volumes[4, 4:]
    flare = np.minimum(0.85 + _SKIRT_DROP, 1.08) + _SKIRT_DROP * u(0.05, 0.3 if coat else 0.5)
    skirt = _EXTRAS[SKIRT].vertices * (hips[4] + bulk_m, u(0.45 if coat else 0.3, 0.88) * scale, hips[6] + bulk_m)
    skirt[:, ::2] *= (flare * (1 + 0.08 * _SKIRT_DROP * np.sin(np.arange(len(flare)) % _SKIRT_SIDES * u(1, 3))))[
        :, None
    ]
    hair_m, pack_m = u(0.22, 0.45) * scale, u(0.12, 0.24) * scale
    sizes_and_places = {
        LONG_HAIR: (
            (skull[0] * u(2.1, 2.7), hair_m, skull[2] * 1.7),
            np.add(head, (0, 0.8 * skull[1] - hair_m / 2, -0.05)),
        ),
        HOOD: (
            (u(0.2, 0.3) * scale, u(0.1, 0.2) * scale, 0.2 * scale),
            np.add(neck, (0, u(-0.04, 0.03), -0.06 * scale)),
        ),
        BACKPACK: (
            (u(0.26, 0.36) * scale, u(0.35, 0.5) * scale, pack_m),
            np.add(spine, (0, 0.05, -chest[6] - pack_m / 2.4)),
        ),
        HAT: (
            (skull[0] * u(2.2, 4), u(0.04, 0.12), skull[2] * u(2.4, 3.2)),
            np.add(head, (0, 0.6 * skull[1], u(0, 0.04))),
        ),
        RAISED_HOOD: (
            (skull[0] * u(2.6, 3.4), skull[1] * u(3.0, 3.4), skull[2] * u(2.3, 2.8)),
            np.add(head, (0, -0.2 * skull[1], -u(0.15, 0.4) * skull[2])),
        ),
    }
    rounded = (_EXTRAS[extra].vertices * size + at for extra, (size, at) in sizes_and_places.items())
    return [skirt + pelvis + (0, 0.12 * scale, hips[3]), *rounded]


def _extra_weights(extra: int) -> Array:
    x, y, _ = _EXTRAS[extra].vertices.T
    weights = np.zeros((len(x), rig.BONES))
    if extra == SKIRT:
        on_legs = ramp(_SKIRT_DROP, 0.1, 0.6) * 0.9
        weights[:, rig.THIGH] = on_legs * ramp(x, -0.6, 0.6)
        weights[:, rig.THIGH + rig.RIGHT] = on_legs * ramp(x, 0.6, -0.6)
    weights[:, rig.HEAD] = ramp(y, -0.45, 0.05) if extra in (LONG_HAIR, RAISED_HOOD) else float(extra == HAT)
    weights[:, {SKIRT: rig.PELVIS, BACKPACK: rig.SPINE}.get(extra, rig.CHEST)] = 1 - weights.sum(axis=1)
    return weights


@cache
def _coverage() -> dict[str, Array]:
    """How far each garment covers each bare vertex, from 0 to 1."""
    model = body(0)
    points = model.vertices_m
    below_waist = ramp(points[:, 1] - model.joints_m[0, 1], -0.02, -0.1)
    trunk = weight_of(*range(rig.NECK), rig.CLAVICLE, rig.THIGH)
    from_head = points - model.joints_m[3]
    return {
        "top": trunk * (1 - below_waist) + 0.4 * weight_of(rig.NECK) + weight_of(rig.UPPER_ARM),
        "sleeves": weight_of(rig.FOREARM),
        "trousers": trunk * below_waist + weight_of(rig.SHIN),
        "shoes": weight_of(rig.FOOT, rig.TOES),
        "hair": weight_of(rig.HEAD) * ramp(from_head[:, 1] - 0.7 * from_head[:, 2], -0.035, 0.015),
        "hands": weight_of(rig.HAND, rig.FINGERS),
    }


@cache
def topology() -> Topology:
    model, faces, cover = body(0), shapes()["faces"], _coverage()
    garments = (cover["top"] + cover["sleeves"], cover["trousers"] + cover["shoes"], cover["hair"])
    materials = [np.select([garment[faces].mean(axis=1) > 0.45 for garment in garments], [TOP, TROUSERS, HAIR], SKIN)]
    weights = shapes()["weights"]
    for extra, mesh in _EXTRAS.items():
        added = np.r_[mesh.faces, mesh.faces[:, ::-1]] if extra == SKIRT else mesh.faces
        faces, weights = np.r_[faces, added + len(weights)], np.r_[weights, _extra_weights(extra)]
        materials.append(np.full(len(added), extra))
    vertices = np.concatenate([model.vertices_m, *_extras(model, Dice(5), 0.0)])
    bones = np.ascontiguousarray(np.argsort(-weights, axis=1, kind="stable")[:, :4])
    strongest = np.take_along_axis(weights, bones, axis=1)
    return Topology(
        faces.astype(np.int32),
        np.concatenate(materials),
        bones,
        strongest / strongest.sum(axis=1, keepdims=True),
        part_table(model, vertices, faces, weights),
        len(model.vertices_m),
    )


def _normals(vertices: Array) -> Array:
    faces = shapes()["faces"]
    a, b, c = vertices[faces].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    for _ in range(2):  # averaged twice, so that thick clothes do not fold over themselves
        summed = np.stack([np.bincount(faces.ravel(), np.repeat(column, 3)) for column in normals.T], axis=1)
        normals = summed[faces].sum(axis=1)
    return np.asarray(summed / (np.linalg.norm(summed, axis=1, keepdims=True) + 1e-12))


def _tube(bare: Body, joints: tuple[int, int], radius_m: float) -> Array:
    """The push that takes each vertex out to a tube round a left limb, or round its mirror image."""
    flip = np.where(bare.vertices_m[:, :1] < 0, (-1, 1, 1), 1)
    start, end = bare.joints_m[list(joints)]
    axis = unit(end - start)
    radial = bare.vertices_m * flip - start
    radial -= np.outer(radial @ axis, axis)
    distance = np.linalg.norm(radial, axis=1, keepdims=True) + 1e-6
    return np.asarray(radial * np.maximum(radius_m * bare.scale / distance - 1, 0) * flip)


def _hang(bare: Body) -> Array:
    """The push that makes a top fall straight past the waist and the small of the back."""
    trunk = weight_of(*range(rig.NECK), rig.THIGH) * (weight_of(*ARM_BONES) < 0.15)
    y, hip_y, shoulder_y = bare.vertices_m[:, 1], bare.joints_m[0, 1], bare.joints_m[4, 1]
    trunk = (
        trunk * ramp(y, hip_y - 0.1 * bare.scale, hip_y - 0.02) * ramp(y, shoulder_y, shoulder_y - 0.15 * bare.scale)
    )
    covered = bare.vertices_m[trunk > 0.5]
    low, high = covered.min(axis=0), covered.max(axis=0)
    radial = (bare.vertices_m - (low + high) / 2) * (1, 0, 1)
    reach = np.linalg.norm(radial / ((high - low) / 2), 2.4, axis=1)
    return np.asarray(radial * (trunk * np.clip(1 / (reach + 1e-6) - 1, 0, 0.6))[:, None])


@cache
def _pushes(bare: Body) -> Array:
    """(10, V, 3): a metre's thickness of each garment, a loose top, sleeves and legs, and where cloth can fold."""
    normals, cover = _normals(bare.vertices_m), _coverage()
    sleeves = sum(_tube(bare, (j, j + 1), 0.052) * weight_of(rig.UPPER_ARM + j - 4)[:, None] for j in (4, 5))
    legs = _tube(bare, (9, 10), 0.075) * np.minimum(weight_of(rig.THIGH, rig.SHIN), cover["trousers"])[:, None]
    cloth = cover["top"] + cover["sleeves"] + cover["trousers"] + cover["hair"]
    thickness = (normals * share[:, None] for share in cover.values())
    return np.array([*thickness, _hang(bare), sleeves, legs, normals * cloth[:, None]], np.float32)


@cache
def _wrinkles() -> Array:
    return np.random.RandomState(0).randn(1 << 14, 1).clip(-1.8, 1.8).astype(np.float32).repeat(3, axis=1)


@cache
def _blotches(number: int) -> Array:
    """A pattern over the triangles, evenly spread from 0 to 1. Higher numbers are finer."""
    rng, model = np.random.RandomState(number), body(0)
    centres_m = np.concatenate([model.vertices_m, *_extras(model, Dice(5), 0.0)])[topology().faces].mean(axis=1)
    waves = np.sin(centres_m @ (rng.randn(3, 12) * 7 * 1.08**number) + rng.uniform(0, 7, 12)).sum(axis=1)
    return np.asarray(waves.argsort().argsort() / len(waves))


def _black_faces(coat: bool, dice: Dice) -> Array:
    """The triangles of a top, of trousers or of both that give no reading: all of them, or blotches."""
    top, trousers = [TOP, HOOD, RAISED_HOOD], [TROUSERS]
    (top if coat else trousers).append(SKIRT)
    garments = dice.choice((top, top, trousers, trousers, top + trousers))
    share = 1.0 if dice.chance(0.45) else dice.uniform(0.3, 0.95)
    return np.asarray(np.isin(topology().materials, garments) & (_blotches(dice.randrange(32)) < share))


def dress(bare: Body, dice: Dice) -> Figure:
    u = dice.uniform
    top_m = dice.pick({u(0.0, 0.008): 4.0, u(0.008, 0.02): 4.0, u(0.02, 0.042): 2.0}) * bare.scale
    coat = dice.chance(0.1)
    if coat:
        top_m = u(0.016, 0.065) * bare.scale  # up to a padded one
    long_sleeves, long_legs = top_m > 0.015 or dice.chance(0.5), dice.chance(0.85)
    amounts = (
        top_m,
        0.7 * top_m * long_sleeves,
        u(0.0, 0.014),
        u(0.0, 0.016),
        dice.pick({u(0.002, 0.018): 4.0, u(0.018, 0.04): 1.0}),
        u(0.0, 0.005),
        1.0 if coat else min(u(0.0, 1.5), 1.0),
        u(0.0, 1.0) * long_sleeves,
        u(0.1, 1.15) * long_legs,
    )
    pushes, count = _pushes(bare), len(bare.vertices_m)
    start = dice.randrange(len(_wrinkles()) - count)
    folds = pushes[-1] * _wrinkles()[start : start + count] * (u(0.001, 0.004) + 0.12 * top_m)
    surface = bare.vertices_m + (
        (np.array(amounts, np.float32) @ pushes[:-1].reshape(len(amounts), -1)).reshape(-1, 3) + folds
    )

    # Infrared reflectance, against a white wall's 1. Dark hair and some black cloth return almost nothing.
    top, trousers = (dice.log_uniform(0.04, 0.4) if dice.chance(0.09) else u(0.5, 1.0) for _ in range(2))
    hair = dice.log_uniform(0.008, 0.2) if dice.chance(0.4) else u(0.2, 0.8)
    worn = {
        SKIRT: (0.6 if coat else 0.1, top),
        LONG_HAIR: (0.25, hair),
        HOOD: (0.15, top),
        BACKPACK: (0.07, trousers),
        HAT: (0.05, top),
        RAISED_HOOD: (0.4 if coat else 0.04, top),
    }
    reflectance = [0.8, top, trousers, hair, *(value * dice.chance(share) for share, value in worn.values())]
    volumes = bare.volumes.copy()
    volumes[:, 4:] += 0.022 * bare.scale + 0.5 * top_m
    vertices = np.concatenate([surface, *_extras(bare, dice, top_m + 0.008, coat)])
    by_face = np.array(reflectance, np.float32)[topology().materials]
    if dice.chance(_BLACK_SHARE):
        by_face[_black_faces(coat, dice) & (by_face > 0)] = _BLACK
    return Figure(bare, vertices, by_face, volumes)


def without(figure: Figure, *extras: int) -> Figure:
    """The figure with some of its extras taken off."""
    return replace(figure, reflectance=figure.reflectance * ~np.isin(topology().materials, extras))
