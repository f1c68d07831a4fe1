"""Frames and results to and from their gRPC messages.

The writers fill a message in place, such as `request.frame`, which saves copying its image a second time.
"""

from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol.errors import InputError
from bodyforest_protocol.frames import MAX_SIDE_PX, Camera, Frame
from bodyforest_protocol.hand import HAND_JOINTS, HAND_SIDES, HAND_STATES
from bodyforest_protocol.lenses import Lens
from bodyforest_protocol.map_messages import read_maps, write_maps
from bodyforest_protocol.results import POSTURES, Event, Floor, Hand, Person, Result, View
from bodyforest_protocol.schema import BODY, SIZES, Schema
from bodyforest_protocol.v1 import bodyforest_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["TrackingService"].full_name
#: The response header with which the server takes a call, before it has read any request.
VERSION_HEADER = "bodyforest-version"
#: Room for the largest frame in floating point, and so for any result.
MAX_MESSAGE_BYTES = MAX_SIDE_PX**2 * 4 + 2**20

_DEPTH_TYPES: dict[pb.DepthEncoding.ValueType, np.dtype[Any]] = {
    pb.DEPTH_ENCODING_UINT16_MILLIMETRES: np.dtype("<u2"),
    pb.DEPTH_ENCODING_FLOAT32_METRES: np.dtype("<f4"),
}
_LENS_VALUES: dict[Lens, pb.Lens.ValueType] = {
    "pinhole": pb.LENS_PINHOLE,
    "brown_conrady": pb.LENS_BROWN_CONRADY,
    "fisheye": pb.LENS_FISHEYE,
}
_LENSES = {value: lens for lens, value in _LENS_VALUES.items()}
_SIDE_VALUES = {side: pb.HandSide.Value(f"HAND_SIDE_{side.upper()}") for side in HAND_SIDES}
_SIDES = {value: side for side, value in _SIDE_VALUES.items()}
_STATE_VALUES = {state: pb.HandState.Value(f"HAND_STATE_{state.upper()}") for state in HAND_STATES}
_STATES = {value: state for state, value in _STATE_VALUES.items()}
_POSTURE_VALUES = {posture: pb.Posture.Value(f"POSTURE_{posture.upper()}") for posture in POSTURES}
_POSTURES = {value: posture for posture, value in _POSTURE_VALUES.items()}
_checked_camera = lru_cache(64)(Camera)  # every message of a stream repeats its camera


def write_frame(frame: Frame, message: pb.Frame) -> None:
    _write_all_but_depth(frame, message)
    message.depth = frame.depth.astype("<u2", copy=False).tobytes()


def encode_with_frame(request: pb.TrackRequest | pb.TrackFrameRequest, frame: Frame) -> bytes:
    """The bytes of a request with this frame in it, made with one copy of the depth where protobuf would make four.

    Protobuf merges messages that are joined, so the depth can follow as a second `frame` with nothing else in it.
    """
    _write_all_but_depth(frame, request.frame)
    depth = frame.depth.astype("<u2", copy=False)
    inner = _field_head(pb.Frame.DEPTH_FIELD_NUMBER, depth.nbytes)
    outer = _field_head(request.FRAME_FIELD_NUMBER, len(inner) + depth.nbytes)
    return b"".join((request.SerializeToString(), outer, inner, depth.data))


def encode_watch_response(result: bytes, skipped_frames: int) -> bytes:
    """The bytes of a response, from those of a Result and one subscriber's count.

    The count goes inside the one `result`. Of two, which protobuf should merge, protobuf.js keeps only the last.
    """
    count = pb.Result(skipped_frames=skipped_frames).SerializeToString()
    return b"".join((_field_head(pb.WatchResponse.RESULT_FIELD_NUMBER, len(result) + len(count)), result, count))


def _field_head(number: int, size: int) -> bytes:
    """What precedes the `size` bytes of a field numbered under 16: its tag, and the size in sevens of bits."""
    head = [number << 3 | 2]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size])


def _write_all_but_depth(frame: Frame, message: pb.Frame) -> None:
    if not isinstance(frame, Frame):
        raise InputError(f"a frame must be a Frame, not {type(frame).__name__}")
    _write_camera(frame.camera, message.camera)
    message.encoding = pb.DEPTH_ENCODING_UINT16_MILLIMETRES
    message.timestamp = frame.timestamp
    if frame.camera_to_world is not None:
        message.camera_to_world[:] = frame.camera_to_world.ravel().tolist()


def write_rig_frames(frames: Mapping[str, Frame], request: pb.TrackRequest) -> None:
    if not frames or not all(isinstance(name, str) and name.isprintable() for name in frames):
        raise InputError('a rig tracks at least one frame by its camera\'s name, such as {"left": frame}')
    for name, frame in frames.items():
        write_frame(frame, request.frames.add(name=name).frame)


def read_rig_frames(request: pb.TrackRequest, refused: dict[str, str] | None = None) -> dict[str, Frame]:
    """With `refused`, a camera whose frame is wrong is left out, and the reason is put there instead of raised."""
    if request.HasField("frame") or not request.frames:
        raise InputError("each request of a rig's stream has frames, and no frame")
    frames: dict[str, Frame] = {}
    for one in request.frames:
        try:
            if one.name in frames:
                raise InputError("it has two frames in one request")
            frames[one.name] = read_frame(one.frame)
        except InputError as error:
            reason = f"camera {one.name!r:.80}: {error}"
            if refused is None:
                raise InputError(reason) from None
            refused[one.name] = reason
            frames.pop(one.name, None)
    return frames


def read_frame(message: pb.Frame) -> Frame:
    """The frame, or an InputError that names the wrong field."""
    if not message.HasField("camera"):
        raise InputError("frame.camera is missing")
    camera = _read_camera(message.camera)
    if message.encoding not in _DEPTH_TYPES:
        known = " or ".join(map(pb.DepthEncoding.Name, _DEPTH_TYPES))
        raise InputError(f"frame.encoding must be {known}, not {message.encoding}")
    depth, dtype = message.depth, _DEPTH_TYPES[message.encoding]
    expected = camera.width * camera.height * dtype.itemsize
    if len(depth) != expected:
        raise InputError(
            f"frame.depth has {len(depth)} bytes, but a width of {camera.width} and a height of {camera.height} "
            f"take {expected} in {pb.DepthEncoding.Name(message.encoding)}"
        )
    if len(message.camera_to_world) not in (0, 16):
        raise InputError(f"frame.camera_to_world must have 16 numbers, not {len(message.camera_to_world)}")
    image = np.frombuffer(depth, dtype).reshape(camera.height, camera.width)
    return Frame(image, camera, message.timestamp, list(message.camera_to_world) or None)


def write_result(result: Result, message: pb.Result, *, maps: bool, accepts_runs: bool = False) -> None:
    _write_camera(result.camera, message.camera)
    message.timestamp = result.timestamp
    message.frame_number = result.frame_number
    message.stream_id = result.stream_id
    message.skipped_frames = result.skipped_frames
    message.warnings.extend(result.warnings)
    for person in result.people:
        _write_person(person, message.people.add(), maps)
    if result.schema != BODY:
        message.schema.CopyFrom(schema_to_message(result.schema))
    message.tracks_hands = result.tracks_hands
    for hand in result.hands:
        _write_hand(hand, message.hands.add())
    message.camera_errors.update(result.camera_errors)
    message.tracks_gestures = result.tracks_gestures
    message.events.extend(map(event_to_message, result.events))
    _write_floor(result.floor, message.floor)
    if result.camera_to_world is not None:
        message.camera_to_world[:] = result.camera_to_world.ravel().tolist()
    mapped: list[tuple[Result | View, pb.Result | pb.View]] = [(result, message)]
    for name, view in result.views.items():
        _write_view(view, own := message.views.add(name=name))
        mapped += [(view, own)] if len(message.views) > 1 else []
    for source, target in mapped if maps else ():
        write_maps(source, target, accepts_runs)


def read_result(message: pb.Result) -> Result:
    camera, schema = _read_camera(message.camera), read_schema(message)
    shape = len(message.people), len(schema.joints)
    parts, person_map = read_maps(message, camera)
    return Result(
        people=tuple(_read_person(person, schema) for person in message.people),
        parts=parts,
        person_map=person_map,
        camera=camera,
        timestamp=message.timestamp,
        frame_number=message.frame_number,
        stream_id=message.stream_id,
        floor=_read_floor(message.floor) if message.HasField("floor") else None,
        skipped_frames=message.skipped_frames,
        warnings=tuple(message.warnings),
        schema=schema,
        hands=tuple(map(_read_hand, message.hands)),
        tracks_hands=message.tracks_hands,
        camera_to_world=np.reshape(message.camera_to_world, (4, 4)) if message.camera_to_world else None,
        views={view.name: _read_view(view, view if n else message, shape) for n, view in enumerate(message.views)},
        events=tuple(Event(e.name, e.person_id, e.confidence, e.timestamp, e.number) for e in message.events),
        tracks_gestures=message.tracks_gestures,
        camera_errors=dict(message.camera_errors),
    )


def event_to_message(event: Event) -> pb.Event:
    return pb.Event(**asdict(event))


def _write_view(view: View, message: pb.View) -> None:
    _write_camera(view.camera, message.camera)
    _write_floor(view.floor, message.floor)
    message.timestamp, message.camera_to_world[:] = view.timestamp, view.camera_to_world.ravel().tolist()
    message.pixels[:], message.tracked[:] = view.pixels.ravel().tolist(), view.tracked.ravel().tolist()


def _read_view(message: pb.View, maps: pb.View | pb.Result, shape: tuple[int, int]) -> View:
    """`shape` is the number of people and of joints."""
    camera = _read_camera(message.camera)
    return View(
        *read_maps(maps, camera),
        camera,
        message.timestamp,
        np.reshape(message.camera_to_world, (4, 4)),
        _read_floor(message.floor) if message.HasField("floor") else None,
        np.array(message.pixels, np.float32).reshape(*shape, 2),
        np.array(message.tracked, np.bool_).reshape(shape),
    )


def _write_camera(camera: Camera, message: pb.Camera) -> None:
    message.width, message.height = camera.width, camera.height
    message.fx, message.fy, message.cx, message.cy = camera.fx, camera.fy, camera.cx, camera.cy
    message.lens = _LENS_VALUES[camera.lens]
    message.distortion[:] = camera.distortion


def _read_camera(message: pb.Camera) -> Camera:
    if (lens := _LENSES.get(message.lens or pb.LENS_PINHOLE)) is None:
        raise InputError(f"camera.lens must be one of {', '.join(map(pb.Lens.Name, _LENSES))}, not {message.lens}")
    intrinsics = message.width, message.height, message.fx, message.fy, message.cx, message.cy
    return _checked_camera(*intrinsics, lens, tuple(message.distortion))


@lru_cache(16)
def schema_to_message(schema: Schema) -> pb.Schema:
    """Shared between callers: copy it, and do not change it."""
    fields = asdict(schema)
    fields["joint_labels"] = [sum(1 << label for label in on) for on in schema.joint_labels]
    return pb.Schema(**fields)


def read_schema(owner: pb.Result | pb.ModelInfo) -> Schema:
    return _parsed_schema(owner.schema.SerializeToString()) if owner.HasField("schema") else BODY


@lru_cache(16)
def _parsed_schema(encoded: bytes) -> Schema:
    """Every result of a stream repeats its schema, which is checked only once."""
    message = pb.Schema.FromString(encoded)
    labels = range(len(message.labels))
    return Schema(
        tuple(message.labels),
        tuple(message.mirrored_labels),
        tuple(message.joints),
        tuple(message.mirrored_joints),
        tuple(message.parents),
        tuple(tuple(label for label in labels if bits >> label & 1) for bits in message.joint_labels),
        message.anchor,
        cast("tuple[int, int]", tuple(message.axis)),
        **{name: getattr(message, name) for name in SIZES},
    )


def _write_person(person: Person, message: pb.Person, with_surface: bool) -> None:
    message.id, message.confidence, message.posture = person.id, person.confidence, _POSTURE_VALUES[person.posture]
    _write_joints(person.schema.joints, person, message)
    message.velocities[:] = person.velocities.ravel().tolist()
    if with_surface:
        message.surface = person.measured_points().astype("<f4", copy=False).tobytes()


def _read_person(message: pb.Person, schema: Schema) -> Person:
    arrays = _read_joints(message)
    if message.velocities:
        arrays["velocities"] = np.array(message.velocities, np.float32).reshape(-1, 3)
    measured = (np.frombuffer(message.surface, "<f4").reshape(-1, 3),)
    posture = _POSTURES.get(message.posture, "unknown")
    return Person(message.id, message.confidence, **arrays, schema=schema, measured=measured, posture=posture)


def _write_hand(hand: Hand, message: pb.Hand) -> None:
    message.side, message.state = _SIDE_VALUES[hand.side], _STATE_VALUES[hand.state]
    message.confidence, message.has_fingers = hand.confidence, hand.has_fingers
    if hand.person_id is not None:
        message.person_id = hand.person_id
    _write_joints(HAND_JOINTS, hand, message)


def _read_hand(message: pb.Hand) -> Hand:
    """A state that only a later server knows is "unknown"."""
    person_id = message.person_id if message.HasField("person_id") else None
    side, state = _SIDES[message.side], _STATES.get(message.state, "unknown")
    return Hand(side, person_id, message.confidence, state, message.has_fingers, **_read_joints(message))


def _write_joints(names: tuple[str, ...], owner: Person | Hand, message: pb.Person | pb.Hand) -> None:
    columns = (owner.positions, owner.pixels, owner.orientations, owner.confidences, owner.tracked)
    for name, xyz, column_row, xyzw, confidence, seen in zip(names, *(one.tolist() for one in columns), strict=True):
        state = pb.JOINT_STATE_TRACKED if seen else pb.JOINT_STATE_INFERRED
        joint = message.joints.add(name=name, confidence=confidence, state=state)
        position, pixel, turn = joint.position, joint.pixel, joint.orientation
        position.x, position.y, position.z = xyz
        pixel.column, pixel.row = column_row
        turn.x, turn.y, turn.z, turn.w = xyzw


def _read_joints(message: pb.Person | pb.Hand) -> dict[str, NDArray[Any]]:
    """The arrays of a Person or a Hand, by their names."""
    positions, pixels, turns, confidences, tracked = [], [], [], [], []
    for joint in message.joints:
        position, pixel, turn = joint.position, joint.pixel, joint.orientation
        positions.append((position.x, position.y, position.z))
        pixels.append((pixel.column, pixel.row))
        turns.append((turn.x, turn.y, turn.z, turn.w))
        confidences.append(joint.confidence)
        tracked.append(joint.state == pb.JOINT_STATE_TRACKED)
    return {
        "positions": np.array(positions, np.float32),
        "pixels": np.array(pixels, np.float32),
        "orientations": np.array(turns, np.float32),
        "confidences": np.array(confidences, np.float32),
        "tracked": np.array(tracked, np.bool_),
    }


def _write_floor(floor: Floor | None, message: pb.Floor) -> None:
    if floor is not None:
        message.normal.x, message.normal.y, message.normal.z = floor.normal
        message.height_m, message.camera_height_m = floor.height_m, floor.camera_height_m
        message.camera_tilt_deg, message.camera_roll_deg = floor.camera_tilt_deg, floor.camera_roll_deg


def _read_floor(floor: pb.Floor) -> Floor:
    normal = (floor.normal.x, floor.normal.y, floor.normal.z)
    return Floor(normal, floor.height_m, floor.camera_height_m, floor.camera_tilt_deg, floor.camera_roll_deg)
