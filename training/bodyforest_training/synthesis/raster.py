"""A z-buffer rasteriser for exact depth, part labels and the light that each pixel returns.

A canvas is three (height, width) planes: inverse depth, which is linear across a triangle; the distance of the
triangle's plane from the lens, which gives the angle of incidence; and a surface number. `lens` is fx, fy, cx, cy.
"""

import math

import numpy as np

from bodyforest_kernels.jit import inlined, kernel
from bodyforest_training.synthesis.geometry import Array

Lens = tuple[float, float, float, float]
Canvas = tuple[Array, Array, Array]
Point = tuple[float, float, float]
_NEAR_M = 0.05


@inlined
def _cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _point(points: Array, row: int) -> Point:
    return points[row, 0], points[row, 1], points[row, 2]


@inlined
def _narrow(edge: Point, row: int, first: float, last: float) -> tuple[float, float]:
    """Cut a span of columns to the side of an edge on which its triangle lies."""
    rest = edge[1] * row + edge[2]
    if edge[0] < 0:
        return max(first, -rest / edge[0] - 1e-6), last
    if edge[0] > 0:
        return first, min(last, -rest / edge[0] + 1e-6)
    return first, (last if rest <= 0 else -1.0)


@kernel
def _project(vertices: Array, matrix: Array, lens: Lens, out: Array) -> None:
    """Rows of `out` become (column * z, row * z, z, column, row)."""
    fx, fy, cx, cy = lens
    for n in range(len(vertices)):
        a, b, c = _point(vertices, n)
        x = matrix[0, 0] * a + matrix[0, 1] * b + matrix[0, 2] * c + matrix[0, 3]
        y = matrix[1, 0] * a + matrix[1, 1] * b + matrix[1, 2] * c + matrix[1, 3]
        z = matrix[2, 0] * a + matrix[2, 1] * b + matrix[2, 2] * c + matrix[2, 3]
        out[n, 0], out[n, 1], out[n, 2] = fx * x + cx * z, fy * y + cy * z, z
        out[n, 3], out[n, 4] = out[n, 0] / max(z, _NEAR_M), out[n, 1] / max(z, _NEAR_M)


@kernel
def _fill(canvas: Canvas, lens: Lens, points: Array, faces: Array, surfaces: Array) -> None:
    """Draw the faces whose surface is not negative.

    Edges are planes through the lens, so nothing needs clipping; each row is one span, which vectorises; and most
    triangles leave at once, since they face away or cover no pixel's centre.
    """
    inverse, plane, surface = canvas
    height, width = inverse.shape
    fx, fy, cx, cy = lens
    for face in range(len(faces)):
        i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
        a, b, c = _point(points, i), _point(points, j), _point(points, k)
        if surfaces[face] < 0 or max(a[2], b[2], c[2]) < _NEAR_M:
            continue
        left, right, top, bottom = 0, width - 1, 0, height - 1
        if min(a[2], b[2], c[2]) >= _NEAR_M:
            left = max(left, math.ceil(min(points[i, 3], points[j, 3], points[k, 3])))
            right = min(right, math.floor(max(points[i, 3], points[j, 3], points[k, 3])))
            top = max(top, math.ceil(min(points[i, 4], points[j, 4], points[k, 4])))
            bottom = min(bottom, math.floor(max(points[i, 4], points[j, 4], points[k, 4])))
            if left > right or top > bottom:
                continue
        bc = _cross(b, c)
        volume = a[0] * bc[0] + a[1] * bc[1] + a[2] * bc[2]
        if volume > -1e-12:
            continue
        ca, ab = _cross(c, a), _cross(a, b)
        per_column, per_row = (bc[0] + ca[0] + ab[0]) / volume, (bc[1] + ca[1] + ab[1]) / volume
        at_origin = (bc[2] + ca[2] + ab[2]) / volume
        on_axis = at_origin + per_column * cx + per_row * cy
        plane_m = np.float32(1 / math.sqrt((per_column * fx) ** 2 + (per_row * fy) ** 2 + on_axis**2))
        number, step = surfaces[face], np.float32(per_column)
        for row in range(top, bottom + 1):
            first, last = _narrow(bc, row, float(left), float(right))
            first, last = _narrow(ca, row, first, last)
            first, last = _narrow(ab, row, first, last)
            if first > last:
                continue
            start = math.ceil(first)
            at_start = np.float32(at_origin + per_row * row + per_column * start)
            for offset in range(math.floor(last) + 1 - start):
                column = np.uint64(start + offset)  # unsigned, so that numba adds no wrap-around test
                value = at_start + step * np.float32(offset)
                if value > inverse[row, column]:
                    inverse[row, column], plane[row, column], surface[row, column] = value, plane_m, number


@kernel
def draw_pieces(canvas: Canvas, lens: Lens, table: tuple[Array, Array, Array], meshes: Array, frames: Array) -> None:
    """Draw unit meshes through (N, 4, 4) `frames` as surfaces 0 to N - 1, skipping those wholly out of view."""
    vertices, faces, starts = table
    height, width = canvas[0].shape
    fx, fy, cx, cy = lens
    points, surfaces = np.empty((len(vertices), 5)), np.empty(len(faces), np.int32)
    wide, tall = max(cx + 1, width - cx) / fx, max(cy + 1, height - cy) / fy
    for piece in range(len(meshes)):
        frame, mesh = frames[piece], meshes[piece]
        radius = 0.0
        for row in range(3):
            radius += frame[row, 0] ** 2 + frame[row, 1] ** 2 + frame[row, 2] ** 2
        radius = 0.65 * math.sqrt(radius)
        farthest = frame[2, 3] + radius
        if abs(frame[0, 3]) - radius > wide * farthest or abs(frame[1, 3]) - radius > tall * farthest:
            continue
        _project(vertices[starts[mesh, 0] : starts[mesh + 1, 0]], frame, lens, points)
        own_faces = faces[starts[mesh, 1] : starts[mesh + 1, 1]]
        for face in range(len(own_faces)):
            surfaces[face] = piece
        _fill(canvas, lens, points, own_faces, surfaces)


@kernel
def draw_person(
    canvas: Canvas, lens: Lens, mesh: tuple[Array, Array], matrix: Array, surfaces: Array, out: Array
) -> None:
    """Draw (vertices, faces) with a surface number for each face, leaving the projected vertices in `out`."""
    _project(mesh[0], matrix, lens, out)
    _fill(canvas, lens, out, mesh[1], surfaces)


@kernel
def resolve(
    canvas: Canvas, lens: Lens, reflectance: Array, points: Array, faces: Array, part_table: Array
) -> tuple[Array, Array]:
    """Each pixel's returned light (1 for a white wall a metre away) and label (256 * person + part, people from 1).

    The last surfaces are the people's faces, person by person. Labels are found once a pixel, after all overdraw.
    """
    inverse, plane, surface = canvas
    height, width = inverse.shape
    fx, fy, cx, cy = lens
    first_face, cells = len(reflectance) - len(points) * len(faces), part_table.shape[1]
    everyone = points.reshape(-1, points.shape[2])
    light, labels = np.empty((height, width), np.float32), np.zeros((height, width), np.uint16)
    for row in range(height):
        down = np.float32(1 + ((row - cy) / fy) ** 2)
        for column in range(width):
            light[row, column] = reflectance[np.uint32(surface[row, column])]
        for column in range(width):  # apart from the look-up, so that it vectorises
            across, near = (np.float32(column) - np.float32(cx)) / np.float32(fx), inverse[row, column]
            light[row, column] *= plane[row, column] * near * near * near / np.sqrt(down + across * across)
        for column in range(width):
            if surface[row, column] >= first_face:
                person, face = divmod(surface[row, column] - first_face, len(faces))
                i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
                own = person * points.shape[1]
                a, b, c = _point(everyone, own + i), _point(everyone, own + j), _point(everyone, own + k)
                bc, ca, ab = _cross(b, c), _cross(c, a), _cross(a, b)
                first = bc[0] * column + bc[1] * row + bc[2]
                second = ca[0] * column + ca[1] * row + ca[2]
                third = ab[0] * column + ab[1] * row + ab[2]
                scale = cells / min(first + second + third, -1e-18)
                u, v = min(max(int(second * scale), 0), cells - 1), min(max(int(third * scale), 0), cells - 1)
                labels[row, column] = 256 * (person + 1) + part_table[face, u, v]
    return light, labels
