"""A person's body as a shape: the surface that cameras measured, and rounded limbs for the rest."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bodyforest_protocol.anatomy import JOINTS
from bodyforest_protocol.errors import InputError
from bodyforest_protocol.frames import Camera
from bodyforest_protocol.poses import Matrix, numbers_in
from bodyforest_protocol.schema import Schema

Floats = NDArray[np.floating[Any]]

#: The radius of the flesh round the bone that ends at each kind of joint, for an adult whose bones add up to
#: _ADULT_BONES_M. Tuned, like the next ones, against the true skins of benchmarks/robots.py.
_RADII_M = {
    **{"pelvis": 0.11, "spine": 0.12, "neck": 0.09, "head": 0.11},
    **{"shoulder": 0.06, "elbow": 0.05, "wrist": 0.035, "hand": 0.03},
    **{"hip": 0.1, "knee": 0.08, "ankle": 0.065, "foot": 0.04},
}
_ADULT_BONES_M = 4.4
#: How far the body goes on past the joints at its ends, as a share of their bones.
_TIPS = {"head": 0.1, "hand": 1.4, "foot": 0.1}
#: What a confidence of 0 adds to a limb's radius, since too near is the safer error. It goes with the doubt squared.
_DOUBT_M = 0.1
#: A reading further outside every limb is a stray pixel, or something else that was labelled as this person.
_MAX_LOOSE_M = 0.3
#: A reading is believed alone within this of a limb. Further out it may be a flying pixel, and takes this many.
_CLOSE_M, _ENOUGH_READINGS = 0.03, 24
GRID_NUMBERS = 5  # before the points in `Readings.grid`


class Readings(NamedTuple):
    """Some of one camera's pixels on a person. They become points only when someone asks."""

    #: A grid's first column and row, the pixels between its points, and its columns and rows. Then its points'
    #: millimetres row by row, with 0 where they are not on the person.
    grid: NDArray[np.uint16]
    camera: Camera
    sensor_to_results: Matrix

    def points_m(self) -> NDArray[np.float32]:
        left, top, step, columns, rows = self.grid[:GRID_NUMBERS].tolist()
        depth_mm = self.grid[GRID_NUMBERS:][: columns * rows]
        own = np.flatnonzero(depth_mm)
        rays = np.ones((len(own), 3), np.float32)  # for now their column and row in the grid, and 1
        rays[:, 1], rays[:, 0] = np.divmod(own, columns)
        camera, turn = self.camera, self.sensor_to_results[:3, :3]
        if camera.is_pinhole:  # whose rays are linear in the pixels
            across, down = (step, 0, left - camera.cx), (0, step, top - camera.cy)
            turn = turn @ (np.array([across, down, (0, 0, 1)]) / [[camera.fx], [camera.fy], [1]])
        else:
            rays[:, :2] = camera.slopes(rays[:, :2] * step + (left, top))
            has_ray = ~np.isnan(rays[:, 0])
            rays, own = rays[has_ray], own[has_ray]
        points_m: NDArray[np.float32] = (rays * depth_mm[own, None]) @ (turn.T / 1000).astype(np.float32)
        points_m += self.sensor_to_results[:3, 3].astype(np.float32)
        return points_m


@lru_cache(16)
def _bones(schema: Schema) -> tuple[list[int], Floats, Floats]:
    """The joint at which each joint's bone starts, its radius, and its reach as a share. The first is a ball."""
    starts = [max(parent, 0) for parent in schema.parents]
    if not schema.has_body_joints:
        return starts, np.full(len(starts), schema.flesh_m), np.ones(len(starts))
    kinds = [joint.rpartition("_")[2] for joint in JOINTS]
    return starts, np.array([_RADII_M[kind] for kind in kinds]), np.array([1 + _TIPS.get(kind, 0) for kind in kinds])


def _outside_limbs_m(points_m: Floats, joints_m: Floats, schema: Schema, margins_m: Floats | float = 0.0) -> Floats:
    """How far each of (n, 3) points is outside the nearest limb, thickened by its margin; negative inside."""
    starts, radii_m, reaches = _bones(schema)
    bones_m, offsets_m = joints_m - joints_m[starts], points_m[:, None] - joints_m[starts]
    lengths_m2 = np.square(bones_m).sum(axis=1)
    if schema.has_body_joints:
        radii_m = radii_m * np.sqrt(lengths_m2).sum() / _ADULT_BONES_M
    along = ((offsets_m * bones_m).sum(axis=2) / (lengths_m2 + 1e-12)).clip(0, reaches)
    apart_m = np.linalg.norm(offsets_m - along[..., None] * bones_m, axis=2)
    return np.asarray((apart_m - radii_m - margins_m).min(axis=1))


def on_body(points_m: Floats, joints_m: Floats, schema: Schema) -> NDArray[np.float32]:
    """Those of the (n, 3) points that can be on someone with these joints."""
    loose_m = _MAX_LOOSE_M if schema.has_body_joints else schema.stray_m
    return np.asarray(points_m[_outside_limbs_m(points_m, joints_m, schema) < loose_m], np.float32)


def distance_m(point: ArrayLike, surface_m: Floats, joints_m: Floats, confidences: Floats, schema: Schema) -> float:
    """To the nearer of the measured surface and the limbs; 0 inside a limb."""
    point_m = numbers_in(point)
    if point_m.shape != (3,) or not np.isfinite(point_m).all():
        raise InputError(f"a point must be three finite numbers, x, y and z in metres, not {point!r:.60}")
    margins_m = _DOUBT_M * schema.size * np.square(1 - confidences)
    to_limbs_m = float(_outside_limbs_m(point_m[None], joints_m, schema, margins_m)[0])
    apart_m = np.linalg.norm(surface_m - point_m, axis=1)
    nearest = np.argsort(apart_m)[:_ENOUGH_READINGS]
    is_believed = _outside_limbs_m(surface_m[nearest], joints_m, schema) < _CLOSE_M
    is_believed[_ENOUGH_READINGS - 1 :] = True
    return max(float(apart_m[nearest][is_believed].min(initial=to_limbs_m)), 0.0)
