"""A tracker's settings, declared once.

Each entry below is a keyword of `Tracker`, `Rig` and the client, and a key of a file of settings. The field of the
message `Settings` and the option of the commands have its name.
"""

from collections.abc import Callable
from numbers import Real
from typing import Annotated, Any, NamedTuple, TypedDict, get_args, get_type_hints

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bodyforest_protocol.errors import InputError
from bodyforest_protocol.poses import numbers_in, pose_matrix, rigid_pose
from bodyforest_protocol.v1 import bodyforest_pb2 as pb

DEFAULT_SMOOTHING = 0.5
MAX_PEOPLE = 32
_ZONE_FIELDS = ("x_min", "y_min", "z_min", "x_max", "y_max", "z_max")


class Setting(NamedTuple):
    """What is known of a setting besides its type."""

    default: Any
    must_be: str = "true or false"  # ends the sentence that refuses a wrong value
    limits: tuple[int, int] | None = None  # the lowest and highest value
    multiple_of: int | None = None
    read: Callable[[Any], NDArray[np.float64]] | None = None  # for an array: checks it, and gives it in its one shape
    counts: tuple[int, ...] = ()  # for an array: how many numbers it may be given as


def _corners(zone: ArrayLike) -> NDArray[np.float64]:
    box = numbers_in(zone)
    if box.shape not in ((2, 3), (6,)):
        raise InputError("zone must be two corners in metres: (x_min, y_min, z_min), (x_max, y_max, z_max)")
    return box.reshape(2, 3)


def _box(zone: ArrayLike) -> NDArray[np.float64]:
    box = _corners(zone)
    for axis, (low, high) in zip("xyz", box.T, strict=True):
        if not low < high:
            raise InputError(f"the zone's {axis}_min must be below its {axis}_max, not {low:g} and {high:g}")
    return box


class TrackingSettings(TypedDict, total=False):
    """The settings that name no model."""

    smoothing: Annotated[float, Setting(DEFAULT_SMOOTHING, "from 0 to 1", limits=(0, 1))]
    rotation: Annotated[int, Setting(0, "0, 90, 180 or 270", limits=(0, 270), multiple_of=90)]
    mirror: Annotated[bool, Setting(False)]
    camera_to_world: Annotated[ArrayLike | None, Setting(None, read=rigid_pose, counts=(7, 16))]
    zone: Annotated[ArrayLike | None, Setting(None, read=_box, counts=(6,))]
    max_people: Annotated[int, Setting(MAX_PEOPLE, f"a whole number from 1 to {MAX_PEOPLE}", limits=(1, MAX_PEOPLE))]


class Settings(TrackingSettings, total=False):
    """All of them. For those added here, `Tracker` and `Rig` also take a model in place of True."""

    hands: Annotated[bool, Setting(False)]
    gestures: Annotated[bool, Setting(False)]


#: Each setting's type and description, by name.
SETTINGS: dict[str, tuple[Any, Setting]] = {
    name: get_args(hint) for name, hint in get_type_hints(Settings, include_extras=True).items()
}


def settings_to_message(model: str, settings: Settings) -> pb.Settings:
    """Refuses only what the message cannot hold. The server checks the rest."""
    if not isinstance(model, str):
        raise InputError(f"model must be the name of one of the server's models, not {model!r}")
    message = pb.Settings(model=model)
    value: Any
    for name, value in settings.items():
        if name not in SETTINGS:
            raise InputError(f"there is no setting {name!r}; there are {', '.join(SETTINGS)}")
        kind, setting = SETTINGS[name]
        if not setting.read:
            is_of_kind = isinstance(value, bool | np.bool_ if kind is bool else Real)
            if not (is_of_kind and 0 <= value < 2**32 and kind(value) == value):
                raise InputError(f"{name} must be {setting.must_be}, not {value!r}")
            setattr(message, name, kind(value))
        elif value is not None and name == "zone":
            message.zone.CopyFrom(pb.Zone(**dict(zip(_ZONE_FIELDS, _corners(value).ravel(), strict=True))))
        elif value is not None:
            message.camera_to_world.extend(pose_matrix(name, value).ravel())
    return message


def settings_from_message(message: pb.Settings) -> Settings:
    """The settings that the message gives; unset ones are left out."""
    settings: Any = {"rotation": 0, "mirror": False}  # the message does not tell these from unset ones
    settings |= {field.name: value for field, value in message.ListFields() if field.name in SETTINGS}
    if message.camera_to_world:
        if len(message.camera_to_world) != 16:
            raise InputError(f"camera_to_world must have 16 numbers, not {len(message.camera_to_world)}")
        settings["camera_to_world"] = np.reshape(message.camera_to_world, (4, 4))
    if message.HasField("zone"):
        settings["zone"] = _corners([getattr(message.zone, field) for field in _ZONE_FIELDS])
    given: Settings = settings
    return given
