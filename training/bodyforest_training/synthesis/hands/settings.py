"""What the hand synthesiser may draw: the `[scenes]` table of a hand's recipe."""

from dataclasses import dataclass
from typing import Annotated

from bodyforest.validation import span
from bodyforest_training.synthesis.settings import SENSORS, FocalLength, SceneSettings, SceneTable, Sensors, Share, Side


@dataclass(frozen=True)
class HandSettings(SceneTable):
    """An image is a small part of a sensor's, round the hand that it is aimed at."""

    width: Side = 144
    height: Side = 144
    focal_px: FocalLength = None  # None is a real sensor's, but no finer than a look can use
    distance_m: Annotated[tuple[float, float], *span(0.2, 6)] = (0.25, 3.5)
    sensors: Sensors = SENSORS[:3]
    empty_share: Share = 0.2  # of scenes with nobody

    def __post_init__(self) -> None:
        super().__post_init__()
        SceneSettings(self.width, self.height, self.focal_px)  # which checks that they make a camera
