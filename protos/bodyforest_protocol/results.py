"""What comes out. Positions are metres in the camera's optical frame (x right, y down, z forward), or in the world."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bodyforest_protocol.errors import InputError
from bodyforest_protocol.frames import Camera
from bodyforest_protocol.hand import HAND_JOINTS
from bodyforest_protocol.schema import BODY, Schema
from bodyforest_protocol.surfaces import Readings, distance_m, on_body

#: The last is for any other posture, for a person who is seen too poorly to tell, and without `gestures`.
POSTURES = ("standing", "sitting", "crouching", "lying", "unknown")

_AT_REST = np.zeros((0, 3), np.float32)  # stands for as many zeros as a person has joints


@dataclass(frozen=True)
class Joint:
    position: tuple[float, float, float]
    pixel: tuple[float, float]  # column, row; may lie outside the image
    orientation: tuple[float, float, float, float]  # x, y, z, w; identity for a T-pose facing the camera
    confidence: float  # for a person, the chance that the position is within 10 cm
    state: Literal["tracked", "inferred"]


@dataclass(frozen=True, eq=False)
class Person:
    """One person, as arrays with a row for each of the schema's joints. `joints` gives the same by name.

    A model of other joints than the body's 20 gives one of these for each thing that has them, with no orientations.
    """

    id: int
    confidence: float
    positions: NDArray[np.float32]  # (20, 3)
    pixels: NDArray[np.float32]  # (20, 2)
    orientations: NDArray[np.float32]  # (20, 4)
    confidences: NDArray[np.float32]  # (20,)
    tracked: NDArray[np.bool_]  # (20,)
    schema: Schema = field(default=BODY, repr=False)
    velocities: NDArray[np.float32] = field(default_factory=lambda: _AT_REST)  # (20, 3), metres a second
    #: What `surface` is made from: for each camera its pixels, or their points.
    measured: tuple[Readings | NDArray[np.float32], ...] = field(default=(), repr=False)
    posture: str = "unknown"  # one of POSTURES

    def __post_init__(self) -> None:
        if self.velocities is _AT_REST:
            object.__setattr__(self, "velocities", np.zeros_like(self.positions))

    @cached_property
    def joints(self) -> dict[str, Joint]:
        return _by_name(self.schema.joints, self)

    @cached_property
    def surface(self) -> NDArray[np.float32]:
        """(n, 3): points that were measured on this person, about 3 cm apart."""
        return on_body(self.measured_points(), self.positions, self.schema)

    def measured_points(self) -> NDArray[np.float32]:
        """`surface`, with its stray points still in."""
        points_m = (one.points_m() if isinstance(one, Readings) else one for one in self.measured)
        return np.concatenate([np.empty((0, 3), np.float32), *points_m])

    def nearest(self, point: ArrayLike) -> float:
        """The metres from a point to this person's measured surface or, if nearer, limbs. It is no safety device."""
        return distance_m(point, self.surface, self.positions, self.confidences, self.schema)


@dataclass(frozen=True, eq=False)
class Hand:
    """One hand, as arrays with a row for each of HAND_JOINTS. `joints` gives the same by name.

    Without `has_fingers`, the fingers' joints have a confidence of 0 and guessed positions, and their orientations
    show `state`.
    """

    side: str  # "left" or "right": its owner's own
    person_id: int | None  # of one of the result's people; None without a body
    confidence: float
    state: str  # "open", "closed", "pointing" or "unknown"
    has_fingers: bool  # whether the sensor resolves them
    positions: NDArray[np.float32]  # (21, 3)
    pixels: NDArray[np.float32]  # (21, 2)
    orientations: NDArray[np.float32]  # (21, 4)
    confidences: NDArray[np.float32]  # (21,)
    tracked: NDArray[np.bool_]  # (21,)

    @cached_property
    def joints(self) -> dict[str, Joint]:
        return _by_name(HAND_JOINTS, self)


def _by_name(names: tuple[str, ...], owner: Person | Hand) -> dict[str, Joint]:
    columns = (owner.positions, owner.pixels, owner.orientations, owner.confidences, owner.tracked)
    return {
        name: Joint(tuple(position), tuple(pixel), tuple(turn), confidence, "tracked" if seen else "inferred")
        for name, position, pixel, turn, confidence, seen in zip(
            names, *(column.tolist() for column in columns), strict=True
        )
    }


@dataclass(frozen=True)
class Event:
    """Something that a person has just done, such as a wave or a fall. One gesture gives one event."""

    name: str  # a built-in one, or a name that a user taught
    person_id: int
    confidence: float  # from 0 to 1
    timestamp: float  # of the frame in which it was recognised
    number: int  # counts a stream's events from 1


@dataclass(frozen=True)
class Floor:
    """The plane `normal . point + height_m = 0`, in the same frame as the joints; the normal points up."""

    normal: tuple[float, float, float]
    height_m: float  # of the frame's origin above the floor
    camera_height_m: float
    camera_tilt_deg: float  # positive when the camera looks down
    camera_roll_deg: float


@dataclass(frozen=True, eq=False)
class View:
    """What one camera of a rig shows of a result's people."""

    parts: NDArray[np.uint8]
    person_map: NDArray[np.uint8]  # 0 nobody, n is the result's people[n - 1]
    camera: Camera
    timestamp: float  # its frame's own
    camera_to_world: NDArray[np.float64]  # (4, 4)
    floor: Floor | None
    pixels: NDArray[np.float32]  # (people, 20, 2)
    tracked: NDArray[np.bool_]  # (people, 20): whether this camera sees the joint


@dataclass(frozen=True, eq=False)
class Result:
    """One frame's people. The maps have the frame's shape, or are empty (0, 0) where only joints were asked for.

    For a rig, the maps, the camera, its pose and people's pixels are those of the first of `views`.
    """

    people: tuple[Person, ...]
    parts: NDArray[np.uint8]  # an index into schema.labels
    person_map: NDArray[np.uint8]  # 0 nobody, n is people[n - 1]
    camera: Camera
    timestamp: float  # the frame's own
    frame_number: int  # counts a stream's frames from 0
    stream_id: str  # person ids are unique within it
    floor: Floor | None = None
    skipped_frames: int = 0  # frames of a live source that this reader missed since its last result
    warnings: tuple[str, ...] = ()  # what is very likely wrong with the stream's input, each as "FAULT: details"
    schema: Schema = field(default=BODY, repr=False)  # the model's labels and joints
    hands: tuple[Hand, ...] = ()  # surest first
    tracks_hands: bool = False  # whether hands were looked for
    camera_to_world: NDArray[np.float64] | None = None  # (4, 4); None where positions are in the camera's frame
    views: Mapping[str, View] = field(default_factory=dict)  # a rig's cameras that gave a frame for this result
    events: tuple[Event, ...] = ()  # those since this reader's last result, oldest first
    tracks_gestures: bool = False  # whether postures and events were looked for
    camera_errors: Mapping[str, str] = field(default_factory=dict)  # why a server refused frames of a rig's cameras

    def hand_of(self, person: Person, side: str) -> Hand | None:
        """A person's "left" or "right" hand, if it is seen."""
        return next((hand for hand in self.hands if (hand.person_id, hand.side) == (person.id, side)), None)

    def silhouette(self, person_id: int, camera: str | None = None) -> NDArray[np.bool_]:
        """The pixels of the person with this id; none if they are not in this result. `camera` is one of `views`."""
        person_map = self.person_map if camera is None else self.views[camera].person_map
        if not person_map.size:
            raise InputError("this result has no maps, and so no silhouettes: ask for them with maps=True")
        ids = [person.id for person in self.people]
        return person_map == ids.index(person_id) + 1 if person_id in ids else np.zeros(person_map.shape, np.bool_)
