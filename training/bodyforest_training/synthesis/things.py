"""Objects as assemblies of the unit meshes in `shapes`."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bodyforest_training.synthesis import shapes
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array, Triple, transform
from bodyforest_training.synthesis.room_labels import OTHER

#: Designs of each kind of object. They are built on first use, kept, and stretched anew in every scene.
DESIGNS = 200


class Thing(NamedTuple):
    """N pieces. Furniture stands on y = 0 about the origin, facing +z."""

    meshes: Array  # (N,) indices into the mesh table
    reflectance: Array  # (N,)
    frames: Array  # (N, 4, 4), from the unit mesh to the thing
    labels: Array  # (N,) of ROOM

    def placed(self, matrix: Array) -> Thing:
        return Thing(self.meshes, self.reflectance, matrix @ self.frames, self.labels)

    def bounds_m(self) -> tuple[Array, Array]:
        """The lowest and the highest corner of a box round it."""
        middles, halves = self.frames[:, :3, 3], abs(self.frames[:, :3, :3]).sum(axis=2) / 2
        return (middles - halves).min(axis=0), (middles + halves).max(axis=0)


class Design(NamedTuple):
    thing: Thing
    half_width_m: float
    half_depth_m: float
    height_m: float


def joined(things: Sequence[Thing]) -> Thing:
    return Thing(*(np.concatenate(column) for column in zip(*things, strict=True)))


class Builder:
    """Collects pieces. Most share one finish, which is now and then too dark or shiny to give a reading."""

    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.finish = self.draw_finish()
        self.label = OTHER  # of the pieces that are added next
        self._pieces: list[tuple[int, float, Array, int]] = []

    def draw_finish(self) -> float:
        return self.dice.log_uniform(0.004, 0.2) if self.dice.chance(0.14) else self.dice.uniform(0.4, 1.0)

    def add(self, mesh: int, at: Triple, size: Triple, turn: Triple = (0, 0, 0), finish: float | None = None) -> None:
        """A piece centred `at`, with `turn` its yaw, pitch and roll."""
        if mesh >= shapes.LUMP:
            mesh += self.dice.randrange(shapes.VARIANTS)
        if finish is None:
            finish = self.draw_finish() if self.dice.chance(0.15) else self.finish
        self._pieces.append((mesh, finish, transform(at, *turn, size=size), self.label))

    def box(self, at: Triple, size: Triple) -> None:
        self.add(shapes.BOX, at, size)

    def rod(self, start: Triple, end: Triple, thickness_m: float, mesh: int = shapes.ROD) -> None:
        x, y, z = (b - a for a, b in zip(start, end, strict=True))
        middle = (start[0] + x / 2, start[1] + y / 2, start[2] + z / 2)
        turn = (math.atan2(x, z), math.atan2(math.hypot(x, z), y), 0.0)
        self.add(mesh, middle, (thickness_m, math.hypot(x, y, z), thickness_m), turn)

    def include(self, thing: Thing, matrix: Array) -> None:
        self._pieces += zip(*thing.placed(matrix), strict=True)

    def thing(self) -> Thing:
        meshes, reflectance, frames, labels = zip(*self._pieces, strict=True)
        return Thing(
            np.array(meshes, np.int64), np.array(reflectance, np.float32), np.array(frames), np.array(labels, np.uint16)
        )


Maker = Callable[[Builder, Dice], None]


def build(make: Maker, dice: Dice) -> Thing:
    builder = Builder(dice)
    make(builder, dice)
    return builder.thing()


@cache
def _design(make: Maker, number: int) -> Design:
    thing = build(make, Dice(f"{make.__name__} {number}"))
    reach = np.abs(thing.bounds_m()).max(axis=0).tolist()
    return Design(thing, reach[0], reach[2], reach[1])


def draw_design(make: Maker, dice: Dice) -> Design:
    return _design(make, dice.randrange(DESIGNS))
