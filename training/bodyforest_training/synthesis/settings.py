"""What the synthesiser may draw: the `[scenes]` table of a training recipe."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Self

from bodyforest.validation import keys_of, some_of, span, within
from bodyforest_protocol import MAX_SIDE_PX, Camera

SENSORS = ("stereo", "structured_light", "time_of_flight", "ideal")
POSTURES = ("upright", "crouching", "seated", "floor", "lying", "falling", "rising")
MAX_PEOPLE = 10

Side = Annotated[int, *within(16, MAX_SIDE_PX, "a whole number")]
Share = Annotated[float, *within(0, 1)]
FocalLength = Annotated[float | None, *within(10, 10_000)]
Sensors = Annotated[tuple[str, ...], *some_of(SENSORS)]
_NOUN = "scene setting"


@dataclass(frozen=True)
class SceneTable:
    """Settings that are checked against their annotations, whether they come from a recipe or from Python."""

    def __post_init__(self) -> None:
        vars(self).update(keys_of(type(self), noun=_NOUN).check(vars(self)))

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        return cls(**keys_of(cls, noun=_NOUN).check(table))

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}


@dataclass(frozen=True)
class SceneSettings(SceneTable):
    """Pairs are (lowest, highest). docs/synthesis.md describes each setting."""

    width: Side = 320
    height: Side = 240
    focal_px: FocalLength = None
    field_of_view_deg: Annotated[tuple[float, float], *span(20, 120)] = (55.0, 95.0)
    people: Annotated[tuple[int, int], *span(0, MAX_PEOPLE, "whole numbers")] = (0, 6)
    empty_share: Share = 0.12
    child_share: Share = 0.12
    distance_m: Annotated[tuple[float, float], *span(0.4, 12)] = (0.5, 6.0)
    facing_deg: Annotated[float, *within(0, 180)] = 180.0
    postures: Annotated[tuple[str, ...], *some_of(POSTURES)] = POSTURES
    lying_share: Annotated[float | None, *within(0.01, 0.99)] = None
    camera_height_m: Annotated[tuple[float, float], *span(0.03, 6)] = (0.1, 2.8)
    camera_tilt_deg: Annotated[tuple[float, float], *span(-60, 90)] = (-20.0, 45.0)
    camera_roll_deg: Annotated[float, *within(0, 180)] = 8.0
    background_removed_share: Share = 0.12
    clutter: Annotated[float, *within(0, 5)] = 1.0
    sensors: Sensors = SENSORS[:3]
    contact_share: Share = 0.15
    ceiling_share: Share = 0.0
    any_roll_share: Share = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        # The window that reaches farthest off axis must still be a possible camera.
        focal_px = self.focal_px or self.width / 2 / math.tan(math.radians(self.field_of_view_deg[1]) / 2)
        reach = 1.0 if self.focal_px else 0.55
        Camera(self.width, self.height, focal_px, focal_px, reach * self.width, reach * self.height)

    def to_dict(self) -> dict[str, Any]:
        """Without entries for None, so that TOML can hold it too."""
        return {name: value for name, value in super().to_dict().items() if value is not None}
