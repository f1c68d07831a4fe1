"""Labelled depth of hands as a pure function of settings, seed and index."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bodyforest_protocol import Camera, InputError, Schema
from bodyforest_protocol.hand import HAND
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.hands.layout import lay_out_person, lay_out_things
from bodyforest_training.synthesis.hands.photograph import photograph
from bodyforest_training.synthesis.hands.settings import HandSettings
from bodyforest_training.synthesis.scene import LabelledFrame
from bodyforest_training.synthesis.sensors import Sensor, draw_sensor
from bodyforest_training.synthesis.synthesiser import SYNTHESIS_VERSION

#: Raised whenever the same settings, seed and index come to give another scene.
HANDS_VERSION = 1
#: The focal lengths of each kind of sensor, from its halved or wide mode to its sharpest.
_FOCALS_PX = {
    "stereo": (320, 660),
    "structured_light": (450, 600),
    "time_of_flight": (300, 520),
    "ideal": (280, 660),
}
#: Nearer hands are rendered with a shorter focal length, since a look samples them more coarsely than this.
_MAX_PX_A_METRE = 360
#: Within this distance, a share of sensors are made for short range.
_SHORT_RANGE_M, _SHORT_RANGE_SHARE = 1.2, 0.35


def _sensor(kinds: tuple[str, ...], distance_m: float, dice: Dice) -> Sensor:
    """One that can read at the distance."""
    sensor = draw_sensor((dice.choice(kinds),), False, dice)
    near_m, far_m = sensor.range_m
    if distance_m < _SHORT_RANGE_M and dice.chance(_SHORT_RANGE_SHARE):  # finer, but blind to what is beyond the hand
        finer = dice.uniform(0, 0.6)
        sensor = replace(sensor, fatten=0.0, bridge=finer * sensor.bridge, quantum=finer * sensor.quantum)
        far_m = distance_m + dice.log_uniform(0.15, 1.5)
    elif dice.chance(0.08):  # the background is removed by a threshold
        far_m = distance_m + dice.log_uniform(0.15, 1.0)
    return replace(sensor, range_m=(min(near_m, distance_m - 0.12), max(far_m, distance_m + 0.15)))


@dataclass(frozen=True)
class HandSynthesiser:
    """Making or pickling one costs nothing: bodies and hands are loaded by the first scene."""

    settings: HandSettings = field(default_factory=HandSettings)
    seed: int = 0
    motions: Path | None = None

    def __post_init__(self) -> None:
        if self.motions is not None:
            raise InputError("hands are posed without motion files: leave out --motions")

    @property
    def schema(self) -> Schema:
        return HAND

    def describe(self) -> dict[str, Any]:
        """Everything that decides the scenes, as JSON values."""
        versions = {"synthesis_version": SYNTHESIS_VERSION, "hands_version": HANDS_VERSION}
        return {**versions, "seed": self.seed, "settings": self.settings.to_dict()}

    def prepare(self) -> None:
        """Fill the caches, so that many workers do not each do it."""
        for index in range(12):  # enough to compile the kernels that most scenes use
            self.scene(index)

    def scene(self, index: int) -> LabelledFrame:
        settings, dice = self.settings, Dice(f"hands {self.seed} {index}")
        distance_m = dice.log_uniform(*settings.distance_m)
        sensor = _sensor(settings.sensors, distance_m, dice)
        focal_px = settings.focal_px or min(dice.uniform(*_FOCALS_PX[sensor.kind]), _MAX_PX_A_METRE * distance_m)
        width, height = settings.width, settings.height
        camera = Camera(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)
        layout = (lay_out_things if dice.chance(settings.empty_share) else lay_out_person)(camera, distance_m, dice)
        return photograph(layout, sensor, distance_m, dice)
