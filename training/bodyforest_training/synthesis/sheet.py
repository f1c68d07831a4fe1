"""A contact sheet, for judging scenes by eye."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from bodyforest.outputs.drawing import colour_depth, draw
from bodyforest_protocol.atomic import atomic_path
from bodyforest_training.synthesis.scene import Scene

_TILE_WIDTH_PX = 320
_SCENES_A_ROW = 3


def write_contact_sheet(path: Path, scenes: Sequence[Scene]) -> None:
    """A PNG of each scene's depth beside its true parts and skeletons."""
    camera = scenes[0].camera
    size = (_TILE_WIDTH_PX, max(1, round(_TILE_WIDTH_PX * camera.height / camera.width)))
    tiles = [
        cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        for scene in scenes
        for image in (colour_depth(scene.depth_mm), draw(scene.frame, scene.result))
    ]
    across = 2 * _SCENES_A_ROW
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % across)
    sheet = np.vstack([np.hstack(tiles[start : start + across]) for start in range(0, len(tiles), across)])
    with atomic_path(path) as partial:
        partial.write_bytes(cv2.imencode(".png", sheet)[1].tobytes())
