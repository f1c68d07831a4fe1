"""The plain data types and names that every other package shares."""

from bodyforest_protocol.anatomy import JOINTS, MIRRORED_JOINTS, MIRRORED_PARTS, PARENTS, PARTS
from bodyforest_protocol.errors import BodyforestError, CameraError, InputError, UnavailableError
from bodyforest_protocol.frames import MAX_SIDE_PX, Camera, Frame
from bodyforest_protocol.hand import HAND_JOINTS, HAND_PARENTS
from bodyforest_protocol.results import POSTURES, Event, Floor, Hand, Joint, Person, Result, View
from bodyforest_protocol.schema import BODY, Schema

__all__ = [
    "BODY",
    "HAND_JOINTS",
    "HAND_PARENTS",
    "JOINTS",
    "MAX_SIDE_PX",
    "MIRRORED_JOINTS",
    "MIRRORED_PARTS",
    "PARENTS",
    "PARTS",
    "POSTURES",
    "BodyforestError",
    "Camera",
    "CameraError",
    "Event",
    "Floor",
    "Frame",
    "Hand",
    "InputError",
    "Joint",
    "Person",
    "Result",
    "Schema",
    "UnavailableError",
    "View",
]
