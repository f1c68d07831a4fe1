"""In a rig: lowering the chance of a doubtful candidate whom another camera should see, and does not."""

from collections.abc import Sequence

from bodyforest.tracking.camera_view import Sight
from bodyforest.tracking.candidates import Candidates
from bodyforest.tracking.vectors import Array
from bodyforest_models.detections import reweighed
from bodyforest_protocol.poses import moved

# Tuned against the rigs of benchmarks/robots.py. The lengths are for a person.
_BEYOND_DOUBT = 0.9
_MISSING = 0.35  # what a camera that sees nobody there multiplies the odds by
_HIDDEN_M = 0.35  # a surface this far before a candidate's middle hides it
_MAX_RANGE_M = 5.5


def weigh_dissent(fused: Candidates, groups: Sequence[Array], sights: Sequence[Sight], size: float) -> None:
    """Change `fused.chances`. `groups` say for each sight which of them it has a part in; `size` is Schema.size."""
    for n, chance in enumerate(fused.chances.tolist()):
        if chance < _BEYOND_DOUBT:
            middle_m = fused.joints_m[n].mean(axis=0)
            others = (sight for sight, own in zip(sights, groups, strict=True) if n not in own)
            fused.chances[n] = reweighed(chance, _MISSING ** sum(_shows(sight, middle_m, size) for sight in others))


def _shows(sight: Sight, world_m: Array, size: float) -> bool:
    """Whether the camera has a reading at this point or beyond it."""
    point_m, camera = moved(world_m, sight.pose.inverse), sight.upright.camera
    column, row = camera.project(point_m).tolist()
    if not (_HIDDEN_M < point_m[2] / size < _MAX_RANGE_M and 0 <= column < camera.width and 0 <= row < camera.height):
        return False
    return bool(sight.upright.depth[int(row), int(column)] / 1000 > point_m[2] - _HIDDEN_M * size)
