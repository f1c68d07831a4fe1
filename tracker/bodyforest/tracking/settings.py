"""A tracker's settings, checked and in the forms that tracking uses. `bodyforest_protocol.settings` declares them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field

from bodyforest.tracking.mounting import Mounting
from bodyforest.tracking.pose import NO_POSE, Pose
from bodyforest.validation import Keys, Must
from bodyforest_protocol.settings import DEFAULT_SMOOTHING, SETTINGS, Setting

__all__ = ["DEFAULT_SMOOTHING", "Settings", "check_settings"]

_EVERYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])


@dataclass(frozen=True, eq=False)
class Settings:
    smoothing: float
    mounting: Mounting
    pose: Pose  # for frames that have none
    zone: NDArray[np.float64]  # (2, 3), in the frame of the results
    max_people: int

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Settings:
        chosen = {name: setting.default for name, (_, setting) in SETTINGS.items()} | check_settings(given)
        pose, zone = chosen["camera_to_world"], chosen["zone"]
        return cls(
            chosen["smoothing"],
            Mounting(chosen["rotation"], chosen["mirror"]),
            NO_POSE if pose is None else Pose(pose),
            _EVERYWHERE if zone is None else zone,
            chosen["max_people"],
        )


def check_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were given, each as its own type, or an InputError that names the first wrong one."""
    return _keys().check(given)


@cache
def _keys() -> Keys:
    return Keys({name: _checked_type(*declared) for name, declared in SETTINGS.items()}, noun="setting")


def _checked_type(kind: Any, setting: Setting) -> Any:
    if read := setting.read:
        return Annotated[Any, AfterValidator(lambda value: None if value is None else read(value))]
    low, high = setting.limits or (None, None)
    kind = Annotated[kind, Field(ge=low, le=high, multiple_of=setting.multiple_of), Must(f"be {setting.must_be}")]
    return Annotated[kind, BeforeValidator(_whole)]


def _whole(value: Any) -> Any:
    """90.0 as 90, for programs that have only one kind of number."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
