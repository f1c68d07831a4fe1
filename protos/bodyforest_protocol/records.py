"""A result as plain dictionaries and lists: the JSON form."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bodyforest_protocol.anatomy import JOINTS
from bodyforest_protocol.errors import InputError
from bodyforest_protocol.frames import Camera
from bodyforest_protocol.hand import HAND_JOINTS, HAND_SIDES, HAND_STATES
from bodyforest_protocol.results import Event, Floor, Hand, Person, Result, View


def result_to_record(result: Result) -> dict[str, Any]:
    """Everything but the maps and the schema, under the same names as in Python. Positions are rounded to 0.1 mm.

    There are "hands" and "events" only if they were looked for, "camera_to_world" only with a pose, "views" only
    from a rig, and "camera_errors" only if there are some.
    """
    record = {
        "stream_id": result.stream_id,
        "frame_number": result.frame_number,
        "timestamp": result.timestamp,
        "skipped_frames": result.skipped_frames,
        "warnings": list(result.warnings),
        "camera": _camera_record(result.camera),
        "floor": None if result.floor is None else _floor_record(result.floor),
        "people": [_person_record(person) for person in result.people],
    }
    if result.tracks_hands:
        record["hands"] = [_hand_record(hand) for hand in result.hands]
    if result.tracks_gestures:
        record["events"] = [event_to_record(event) for event in result.events]
    if result.camera_to_world is not None:
        record["camera_to_world"] = _rounded(result.camera_to_world, 6)
    if result.views:
        record["views"] = {name: _view_record(view) for name, view in result.views.items()}
    if result.camera_errors:
        record["camera_errors"] = dict(result.camera_errors)
    return record


def event_to_record(event: Event) -> dict[str, Any]:
    return asdict(event) | {"confidence": _rounded(event.confidence, 3)}


def _camera_record(camera: Camera) -> dict[str, Any]:
    return asdict(camera) | {"distortion": list(camera.distortion)}


def _view_record(view: View) -> dict[str, Any]:
    return {
        "timestamp": view.timestamp,
        "camera": _camera_record(view.camera),
        "camera_to_world": _rounded(view.camera_to_world, 6),
        "floor": None if view.floor is None else _floor_record(view.floor),
        "pixels": _rounded(view.pixels, 2),
        "tracked": view.tracked.tolist(),
    }


def _rounded(values: ArrayLike, decimals: int) -> Any:
    """Rounded as doubles, which print short. Adding zero turns -0.0 into 0.0."""
    return (np.asarray(values, np.float64).round(decimals) + 0.0).tolist()


def _floor_record(floor: Floor) -> dict[str, Any]:
    return {name: _rounded(value, 5 if name == "normal" else 4) for name, value in asdict(floor).items()}


def _person_record(person: Person) -> dict[str, Any]:
    joints = _joint_records(person.schema.joints, person)
    facts = {"id": int(person.id), "confidence": _rounded(person.confidence, 3), "posture": person.posture}
    return facts | {"joints": joints, "velocities": _rounded(person.velocities, 3)}


def _hand_record(hand: Hand) -> dict[str, Any]:
    return {
        "side": hand.side,
        "person_id": hand.person_id,
        "confidence": _rounded(hand.confidence, 3),
        "state": hand.state,
        "has_fingers": hand.has_fingers,
        "joints": _joint_records(HAND_JOINTS, hand),
    }


def _joint_records(names: tuple[str, ...], owner: Person | Hand) -> dict[str, Any]:
    rows = zip(
        names,
        _rounded(owner.positions, 4),
        _rounded(owner.pixels, 2),
        _rounded(owner.orientations, 5),
        _rounded(owner.confidences, 3),
        owner.tracked.tolist(),
        strict=True,
    )
    return {
        name: {
            "position": position,
            "pixel": pixel,
            "orientation": orientation,
            "confidence": confidence,
            "state": "tracked" if seen else "inferred",
        }
        for name, position, pixel, orientation, confidence, seen in rows
    }


def record_to_result(record: Any) -> Result:
    """A record's frame, floor, bodies and hands; not its velocities, postures, events or views."""
    no_map = np.zeros((0, 0), np.uint8)
    try:
        floor, pose = record["floor"], record.get("camera_to_world")
        return Result(
            tuple(Person(int(one["id"]), one["confidence"], **_joint_arrays(JOINTS, one)) for one in record["people"]),
            no_map,
            no_map,
            Camera(**record["camera"]),
            float(_numbers(record["timestamp"], ())),
            record["frame_number"],
            record["stream_id"],
            None if floor is None else _read_floor(floor),
            hands=tuple(map(_read_hand, record.get("hands", ()))),
            tracks_hands="hands" in record,
            camera_to_world=None if pose is None else _numbers(pose, (4, 4)),
        )
    except KeyError as error:
        raise InputError(f"it has no {error}") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"a value has the wrong form: {error}") from None


def _numbers(values: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    numbers = np.array(values, np.float64).reshape(shape)
    if not np.isfinite(numbers).all():
        raise ValueError("a number is not finite")
    return numbers


def _read_floor(floor: dict[str, Any]) -> Floor:
    sizes = {name: float(_numbers(value, ())) for name, value in floor.items() if name != "normal"}
    return Floor(tuple(_numbers(floor["normal"], (3,)).tolist()), **sizes)


def _read_hand(hand: dict[str, Any]) -> Hand:
    if hand["side"] not in HAND_SIDES or hand["state"] not in HAND_STATES:
        raise ValueError("a hand's side or state is unknown")
    facts = hand["side"], hand["person_id"], hand["confidence"], hand["state"], bool(hand["has_fingers"])
    return Hand(*facts, **_joint_arrays(HAND_JOINTS, hand))


def _joint_arrays(names: tuple[str, ...], owner: dict[str, Any]) -> dict[str, Any]:
    joints = [owner["joints"][name] for name in names]
    widths = {"position": (3,), "pixel": (2,), "orientation": (4,), "confidence": ()}
    return {
        **{
            f"{key}s": _numbers([joint[key] for joint in joints], (len(names), *width)).astype(np.float32)
            for key, width in widths.items()
        },
        "tracked": np.array([joint["state"] == "tracked" for joint in joints]),
    }
