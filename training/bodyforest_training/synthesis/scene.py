"""One labelled depth image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol import Camera, Floor, Frame, Person, Result

#: The groups of people that evaluation reports apart.
TAGS = ("backs", "seated", "lying", "children", "near", "high_camera", "crowds")


@dataclass(frozen=True, eq=False)
class Scene:
    """Rows are the P people who own at least one pixel. Positions are in the camera's optical frame."""

    depth_mm: NDArray[np.uint16]  # (height, width), 0 for no reading
    parts: NDArray[np.uint8]  # an index into PARTS
    person_map: NDArray[np.uint8]  # 0 nobody, n is row n - 1
    joints_m: NDArray[np.float32]  # (P, 20, 3)
    orientations: NDArray[np.float32]  # (P, 20, 4) as x, y, z, w; identity for a T-pose facing the camera
    visible: NDArray[np.bool_]  # (P, 20): the joint's own flesh has a reading, hidden by nothing
    ids: NDArray[np.int32]  # (P,) from 1, constant through a sequence
    tags: NDArray[np.bool_]  # (P, len(TAGS))
    camera: Camera
    floor: Floor
    sensor: str
    background_removed: bool
    timestamp: float = 0.0

    @property
    def frame(self) -> Frame:
        return Frame(self.depth_mm, self.camera, self.timestamp)

    @property
    def result(self) -> Result:
        """The truth as a perfect tracker would report it."""
        rows = zip(self.ids.tolist(), self.joints_m, self.orientations, self.visible, strict=True)
        people = tuple(
            Person(number, 1.0, joints, self.camera.project(joints), turns, np.ones(len(joints), np.float32), seen)
            for number, joints, turns, seen in rows
        )
        return Result(people, self.parts, self.person_map, self.camera, self.timestamp, 0, "truth", self.floor)

    def tagged(self, tag: str) -> NDArray[np.bool_]:
        """Which people belong to one of TAGS."""
        return self.tags[:, TAGS.index(tag)]
