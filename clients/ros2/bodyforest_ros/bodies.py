"""A result as REP 155's messages. Each is a dictionary of its fields, so this file needs no ROS."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol import (
    HAND_JOINTS,
    HAND_PARENTS,
    JOINTS,
    PARENTS,
    Camera,
    Frame,
    Hand,
    InputError,
    Person,
    Result,
)

Fields = dict[str, Any]
Array = NDArray[np.float64]

BODIES = "/humans/bodies"
HANDS, EVENTS = "~/hands", "~/events"
JSON_TYPE = "std_msgs/msg/String"


class Message(NamedTuple):
    topic: str
    type: str
    fields: Fields


# Quaternions are x, y, z, w. REP 155's links rest with x forward and z up, and its arms hang; ours are out in a T.
_UPRIGHT = np.array([0.5, 0.5, -0.5, 0.5])  # a link's axes in the optical frame, for someone facing the camera
_ARM_OUT = {"l": np.array([1.0, 0, 0, 1]) / np.sqrt(2), "r": np.array([-1.0, 0, 0, 1]) / np.sqrt(2)}
_ARM, _LEG = ("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle")
#: Each link of the human model: the joint it lies on, and the joint it turns with.
_LINKS = {
    "waist": ("pelvis", "pelvis"),
    "torso": ("neck", "spine"),
    "head": ("head", "head"),
    **{f"{side[0]}_{joint}": (f"{side}_{joint}",) * 2 for side in ("left", "right") for joint in _ARM + _LEG},
}
#: hri_msgs/Skeleton2D's first 14 points. The head stands in for the nose; the eyes and ears that follow are unknown.
_POINTS = [
    "head",
    "neck",
    *(f"{side}_{joint}" for limb in (_ARM, _LEG) for side in ("right", "left") for joint in limb),
]
_HIPS = [JOINTS.index("left_hip"), JOINTS.index("right_hip")]
#: The joints whose mean velocity each of a body's topics gives.
_VELOCITIES = {
    "velocity": _HIPS,
    **{f"{side[0]}_hand_velocity": [JOINTS.index(f"{side}_hand")] for side in ("left", "right")},
}
_POSTURES = {"unknown": 0, "standing": 1, "sitting": 2, "crouching": 3, "lying": 4}  # hri_msgs/BodyPosture's constants
_DELETE_ALL, _LINE_LIST = 3, 5  # visualization_msgs/Marker's constants


def body_id(result: Result, person_id: int) -> str:
    """Unique across streams, and starting with a letter, as a part of a topic's name must."""
    return f"b{result.stream_id[:5]}{person_id}"


def messages(frame: Frame, result: Result, header: Fields, image_header: Fields | None = None) -> Iterator[Message]:
    """`header` names the frame that positions are in, and `image_header` is the image's if that is another."""
    if not result.schema.has_body_joints:
        raise InputError("REP 155 needs a body's joints, which this model lacks; choose another with `model`")
    ids = [body_id(result, person.id) for person in result.people]
    markers: list[Fields] = [{"header": header, "action": _DELETE_ALL}]
    transforms: list[Fields] = []
    for number, (name, person) in enumerate(zip(ids, result.people, strict=True), 1):
        transforms += _transforms(name, person, header)
        markers.append(_marker("skeletons", person.id, person.positions[_bone_ends(PARENTS)], 0.03, header))
        yield from _body_topics(f"{BODIES}/{name}", person, frame, result.person_map == number, image_header or header)
        for leaf, joints in _VELOCITIES.items():
            twist = {"linear": _named("xyz", person.velocities[joints].mean(axis=0))}
            yield Message(
                f"{BODIES}/{name}/{leaf}", "geometry_msgs/msg/TwistStamped", {"header": header, "twist": twist}
            )
        if result.tracks_gestures:
            posture = {"header": header, "posture": _POSTURES[person.posture]}
            yield Message(f"{BODIES}/{name}/posture", "hri_msgs/msg/BodyPosture", posture)
    for event in result.events:  # REP 155's Gesture has a short list of its own, and no room for a name
        facts = {"stamp": header["stamp"], "number": event.number, "body": body_id(result, event.person_id)}
        facts |= {"name": event.name, "confidence": event.confidence}
        yield Message(EVENTS, JSON_TYPE, {"data": json.dumps(facts)})
    hands = list(_hand_facts(result))
    for number, (facts, hand) in enumerate(zip(hands, result.hands, strict=True)):
        transforms += _hand_transforms(facts["id"], hand, header)
        ends = _bone_ends(HAND_PARENTS, hand.confidences > 0)
        markers.append(_marker("hands", number, hand.positions[ends], 0.008, header))
    if result.tracks_hands:
        yield hands_message(hands, header)
    if transforms:
        yield Message("/tf", "tf2_msgs/msg/TFMessage", {"transforms": transforms})
    yield Message("~/markers", "visualization_msgs/msg/MarkerArray", {"markers": markers})
    yield tracked(ids, header)


def tracked(ids: list[str], header: Fields) -> Message:
    return Message(f"{BODIES}/tracked", "hri_msgs/msg/IdsList", {"header": header, "ids": ids})


def hands_message(hands: list[Fields], header: Fields) -> Message:
    """REP 155 has no message for a hand, so what its frames cannot say goes as JSON."""
    return Message(HANDS, JSON_TYPE, {"data": json.dumps({"stamp": header["stamp"], "hands": hands})})


def _hand_facts(result: Result) -> Iterator[Fields]:
    """A hand has its body's id. One without a body is counted among those of its side in this frame."""
    bodies = {person.id: body_id(result, person.id) for person in result.people}
    counts: Counter[str] = Counter()
    for hand in result.hands:
        body = None if hand.person_id is None else bodies[hand.person_id]
        counts[hand.side] += body is None
        facts = {name: getattr(hand, name) for name in ("side", "state", "confidence", "has_fingers")}
        yield {"id": body or f"h{result.stream_id[:5]}{counts[hand.side]}", "body": body, **facts}


def _hand_transforms(name: str, hand: Hand, header: Fields) -> Iterator[Fields]:
    """The wrist in the header's frame, then each joint that the sensor resolves in the wrist's."""
    frames = [f"{hand.side[0]}_hand_{joint}_{name}" for joint in HAND_JOINTS]
    rest = _product(_UPRIGHT, _ARM_OUT[hand.side[0]])
    wrist = hand.positions[0].astype(np.float64), _product(hand.orientations[0], rest)
    yield _transform(header, frames[0], *wrist)
    for joint in np.flatnonzero(hand.confidences[1:]) + 1:
        pose = _seen_from(*wrist, hand.positions[joint], _product(hand.orientations[joint], rest))
        yield _transform({**header, "frame_id": frames[0]}, frames[joint], *pose)


def _body_topics(
    topic: str, person: Person, frame: Frame, mask: NDArray[np.bool_], header: Fields
) -> Iterator[Message]:
    camera = frame.camera
    skeleton = {"header": header, "skeleton": _points(person, camera)}
    yield Message(f"{topic}/skeleton2d", "hri_msgs/msg/Skeleton2D", skeleton)
    rows, columns = np.flatnonzero(mask.any(axis=1)).tolist(), np.flatnonzero(mask.any(axis=0)).tolist()
    if not rows:
        return
    top, bottom, left, right = rows[0], rows[-1] + 1, columns[0], columns[-1] + 1
    box = {"xmin": left / camera.width, "xmax": right / camera.width}
    box |= {"ymin": top / camera.height, "ymax": bottom / camera.height, "c": float(person.confidence)}
    yield Message(f"{topic}/roi", "hri_msgs/msg/NormalizedRegionOfInterest2D", {"header": header, **box})
    size = {"height": bottom - top, "width": right - left, "step": 2 * (right - left)}
    pixels = {"encoding": "16UC1", "data": frame.depth[top:bottom, left:right].astype("<u2").tobytes()}
    yield Message(f"{topic}/cropped", "sensor_msgs/msg/Image", {"header": header, **size, **pixels})


def _points(person: Person, camera: Camera) -> list[Fields]:
    """Coordinates must lie from 0 to 1, so a joint outside the image is put on its edge, with no confidence."""
    joints = [JOINTS.index(name) for name in _POINTS]
    shares = (person.pixels[joints] + 0.5) / (camera.width, camera.height)
    inside = shares.clip(0, 1)
    rows = np.zeros((18, 3))
    rows[: len(joints)] = np.column_stack([inside, person.confidences[joints] * (inside == shares).all(axis=1)])
    return [_named("xyc", row) for row in rows]


def _transforms(name: str, person: Person, header: Fields) -> Iterator[Fields]:
    """The body in the header's frame, then each link in the body's."""
    body_m = person.positions[_HIPS].mean(axis=0, dtype=np.float64)
    body_turn = _product(person.orientations[0], _UPRIGHT)
    yield _transform(header, f"body_{name}", body_m, body_turn)
    for link, (place, turn) in _LINKS.items():
        rest = _product(_UPRIGHT, _ARM_OUT[link[0]]) if link[2:] in _ARM else _UPRIGHT
        own = person.positions[JOINTS.index(place)], _product(person.orientations[JOINTS.index(turn)], rest)
        yield _transform({**header, "frame_id": f"body_{name}"}, f"{link}_{name}", *_seen_from(body_m, body_turn, *own))


def _seen_from(origin_m: Array, origin_turn: Array, place_m: NDArray[Any], turn: Array) -> tuple[Array, Array]:
    """A pose in the frame of another."""
    undo = _inverse(origin_turn)
    return _product(_product(undo, np.append(place_m - origin_m, 0)), origin_turn)[:3], _product(undo, turn)


def _transform(header: Fields, child: str, offset_m: Array, turn: Array) -> Fields:
    pose = {"translation": _named("xyz", offset_m), "rotation": _named("xyzw", turn / np.linalg.norm(turn))}
    return {"header": header, "child_frame_id": child, "transform": pose}


def _bone_ends(parents: tuple[int, ...], is_shown: NDArray[np.bool_] | None = None) -> list[int]:
    joints = (joint for joint in range(1, len(parents)) if is_shown is None or is_shown[joint])
    return [end for joint in joints for end in (parents[joint], joint)]


def _marker(group: str, number: int, ends_m: NDArray[Any], width_m: float, header: Fields) -> Fields:
    return {
        "header": header,
        "ns": group,
        "id": number,
        "type": _LINE_LIST,
        "pose": {"orientation": {"w": 1.0}},
        "scale": {"x": width_m},
        "color": {"r": 0.2, "g": 0.9, "b": 0.4, "a": 1.0},
        "lifetime": {"sec": 1},
        "points": [_named("xyz", point) for point in ends_m],
    }


def _named(letters: str, values: NDArray[Any]) -> Fields:
    return dict(zip(letters, values.tolist(), strict=True))


def _inverse(turn: Array) -> Array:
    return np.append(-turn[:3], turn[3])


def _product(first: NDArray[Any], second: NDArray[Any]) -> Array:
    x, y, z, w = first.tolist()
    return np.asarray(np.array([[w, -z, y, x], [z, w, -x, y], [-y, x, w, z], [-x, -y, -z, w]]) @ second)
