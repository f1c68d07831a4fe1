"""The few meshes that every object is assembled from. Each fits a unit cube about the origin, wound outwards."""

from functools import cache
from typing import NamedTuple

import numpy as np

from bodyforest_training.synthesis.dummies import limbless
from bodyforest_training.synthesis.geometry import Array

VARIANTS = 12
BOX, ROD, CYLINDER, CONE, BALL, CUSHION, LEAF = range(7)
#: The first of VARIANTS irregular meshes each: lumps, pleated sheets in the xy plane, cloth hung over a point,
#: crumpled quilts, a person's trunk without and with the head, upholstered blocks, and covers over a bed.
LUMP, SHEET, DRAPE, QUILT, TRUNK, BUST, PAD, COVER = range(7, 7 + 8 * VARIANTS, VARIANTS)


class Mesh(NamedTuple):
    vertices: Array
    faces: Array


class MeshTable(NamedTuple):
    """All meshes end to end. Mesh n has the rows from `starts[n]` to `starts[n + 1]`: column 0 vertices, 1 faces."""

    vertices: Array
    faces: Array
    starts: Array


def grid_faces(rows: int, columns: int, closed: bool) -> Array:
    row, column = np.mgrid[: rows - 1, : columns if closed else columns - 1].reshape(2, -1)
    a, b = row * columns + column, row * columns + (column + 1) % columns
    return np.concatenate([np.c_[a, b, b + columns], np.c_[a, b + columns, a + columns]])


def lathe(radii: Array | list[float], heights: Array | list[float], sides: int, phase: float = 0.0) -> Mesh:
    """A profile, given from the bottom up, spun about y."""
    angles = np.arange(sides) * 2 * np.pi / sides + phase
    x, z = np.outer(radii, np.sin(angles)), np.outer(radii, np.cos(angles))
    vertices = np.c_[x.ravel(), np.repeat(heights, sides), z.ravel()]
    faces = grid_faces(len(radii), sides, closed=True)
    a, b, c = vertices[faces].transpose(1, 0, 2)
    return Mesh(vertices, faces[np.linalg.norm(np.cross(b - a, c - a), axis=1) > 1e-9])


def ball(rings: int = 7, sides: int = 12, squareness: float = 2.0) -> Mesh:
    """A sphere, or with more `squareness` a box with rounded edges."""
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, rings)
    vertices, faces = lathe(np.cos(latitudes), np.sin(latitudes), sides)
    return Mesh(0.5 * vertices / np.linalg.norm(vertices, squareness, axis=1, keepdims=True), faces)


def _two_sided(vertices: Array, faces: Array) -> Mesh:
    return Mesh(vertices, np.concatenate([faces, faces[:, ::-1]]))


def _waves(points: Array, rng: np.random.RandomState, frequency: Array | float) -> Array:
    return np.asarray(np.sin(points @ (rng.randn(6, 3) * frequency).T + rng.uniform(0, 7, 6)).mean(axis=1))


def _lump(rng: np.random.RandomState) -> Mesh:
    vertices, faces = ball(8, 12, rng.uniform(2, 3.5))
    return Mesh(vertices * (0.9 + 0.5 * _waves(vertices, rng, 6.0))[:, None], faces)


def _sheet(rng: np.random.RandomState) -> Mesh:
    y, x = np.meshgrid(np.linspace(-0.5, 0.5, 5), np.linspace(-0.5, 0.5, 28), indexing="ij")
    vertices = np.c_[x.ravel(), y.ravel(), np.zeros(x.size)]
    vertices[:, 2] = 0.7 * _waves(vertices, rng, np.array([rng.uniform(8, 35), rng.uniform(0.5, 5), 0]))
    return _two_sided(vertices, grid_faces(5, 28, closed=False))


def _drape(rng: np.random.RandomState) -> Mesh:
    radii = [0, *rng.uniform(0.35, 0.5, 4), rng.uniform(0.2, 0.45), 0]
    vertices, faces = lathe(radii, [-0.4, -0.45, -0.2, 0.1, 0.35, 0.46, 0.5], 16)
    hang = 0.6 - vertices[:, 1]
    vertices[:, ::2] *= (1 + 0.55 * hang * _waves(vertices, rng, np.array([12, 1.5, 12])))[:, None]
    vertices[:, 1] += 0.2 * hang * _waves(vertices, rng, 4.0)
    return Mesh(vertices, faces)


def _quilt(rng: np.random.RandomState) -> Mesh:
    """Ridges and hollows, seen only from above, whose rim lies on the cube's bottom."""
    z, x = np.meshgrid(np.linspace(-0.5, 0.5, 20), np.linspace(-0.5, 0.5, 14), indexing="ij")
    vertices = np.c_[x.ravel(), np.zeros(x.size), z.ravel()]
    rim = np.minimum(7 * (0.5 - abs(vertices).max(axis=1)), 1) ** 0.5
    ridges = _waves(vertices, rng, np.array([rng.uniform(5, 12), 0, rng.uniform(4, 12)]))
    vertices[:, 1] = rim * (0.15 + 0.85 * (ridges - ridges.min()) / np.ptp(ridges)) - 0.5
    vertices[:, 0] *= 0.85 + 0.3 * _waves(vertices, rng, 4.0)
    return Mesh(vertices, grid_faces(20, 14, closed=False)[:, ::-1])


def _pad(rng: np.random.RandomState) -> Mesh:
    """A superellipsoid, whose vertices crowd at its rounded edges."""
    vertices, faces = ball(9, 16)
    return Mesh(np.sign(vertices.round(9)) * abs(2 * vertices) ** rng.uniform(0.1, 0.4) / 2, faces)


def _cover(rng: np.random.RandomState) -> Mesh:
    """Wrinkled on top, and hanging in folds all round."""
    shoulder = rng.uniform(0.06, 0.3)
    radii = [0.5, 0.5, 0.495, 0.495 - 0.06 * shoulder, 0.49 - 0.2 * shoulder, 0.37, 0.3, 0.22, 0.14, 0.07, 0]
    vertices, faces = lathe(radii, [-0.5, -0.1, 0.5 - shoulder, 0.5 - 0.3 * shoulder, *[0.5] * 7], 48)
    level = vertices[:, ::2]
    level *= (np.linalg.norm(level, axis=1) / (np.linalg.norm(level, rng.uniform(8, 30), axis=1) + 1e-9))[:, None]
    folds = _waves(vertices, rng, np.array([25, 1.5, 25])) * rng.uniform(0, 0.12)
    level *= (1 + folds * (0.5 - vertices[:, 1]))[:, None]
    vertices[:, 1] += _waves(vertices, rng, np.array([1, 0, 1]) * rng.uniform(4, 14)) * rng.uniform(0.01, 0.14)
    return Mesh(vertices, faces)


@cache
def mesh_table() -> MeshTable:
    rng = np.random.RandomState(0)
    corners = np.array([[x, y, z] for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)])
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    leaf = np.array([[0, -0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0], [-0.5, 0, 0.5]])
    ends = [-0.5, -0.5, 0.5, 0.5]
    meshes = [
        Mesh(corners, np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])),
        lathe([0.5, 0.5], [-0.5, 0.5], 6),
        lathe([0, 0.5, 0.5, 0], ends, 14),
        lathe([0, 0.5, 0.27, 0], ends, 12),
        ball(),
        ball(9, 16, 6.0),
        _two_sided(leaf, np.array([[0, 1, 2], [0, 2, 3]])),
        *(make(rng) for make in (_lump, _sheet, _drape, _quilt) for _ in range(VARIANTS)),
        *(Mesh(*limbless(number, with_head)) for with_head in (False, True) for number in range(VARIANTS)),
        *(make(rng) for make in (_pad, _cover) for _ in range(VARIANTS)),
    ]
    return MeshTable(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.faces for mesh in meshes]).astype(np.int32),
        np.cumsum([(0, 0), *((len(mesh.vertices), len(mesh.faces)) for mesh in meshes)], axis=0),
    )
