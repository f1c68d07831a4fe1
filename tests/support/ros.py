"""ROS 2 messages by rosbags's copies of the real definitions, and a stand-in for the little of rclpy that we use."""

import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

sys.path.append(str(Path(__file__).parents[2] / "clients/ros2"))

STORE = get_typestore(Stores.ROS2_HUMBLE)
# rosbags does not ship hri_msgs. These are the fields of its messages at github.com/ros4hri/hri_msgs.
for name, fields in {
    "BodyPosture": "std_msgs/Header header, uint8 posture",
    "IdsList": "std_msgs/Header header, string[] ids",
    "NormalizedPointOfInterest2D": "float32 x, float32 y, float32 c",
    "NormalizedRegionOfInterest2D": "std_msgs/Header header, float32 xmin, float32 ymin, float32 xmax, float32 ymax, "
    "float32 c",
    "Skeleton2D": "std_msgs/Header header, NormalizedPointOfInterest2D[18] skeleton",
}.items():
    STORE.register(get_types_from_msg(fields.replace(", ", "\n"), f"hri_msgs/msg/{name}"))


def over_the_wire(kind, fields):
    """The message as a subscriber gets it. An unknown field, or a value of the wrong type, fails as in rclpy."""
    return STORE.deserialize_cdr(STORE.serialize_cdr(_built((Nodetype.NAME, kind), fields), kind), kind)


def transform(parent, child, time_s, shift_m, turn):
    stamp = dict(zip(("sec", "nanosec"), divmod(round(time_s * 1000) * 10**6, 10**9), strict=True))
    translation = dict(zip("xyz", map(float, shift_m), strict=True))
    pose = {"translation": translation, "rotation": dict(zip("xyzw", turn.as_quat().tolist(), strict=True))}
    return {"header": {"frame_id": parent, "stamp": stamp}, "child_frame_id": child, "transform": pose}


def _built(description, value):
    node, detail = description
    if node == Nodetype.NAME:
        known, value = dict(STORE.fielddefs[detail][1]), value or {}
        assert value.keys() <= known.keys()
        return STORE.types[detail](**{name: _built(field, value.get(name)) for name, field in known.items()})
    if node == Nodetype.BASE:
        expected = {"string": str, "bool": bool, "float32": float, "float64": float}.get(detail[0], int)
        assert value is None or type(value) is expected
        return expected() if value is None else value
    element, size = detail
    items = [_built(element, item) for item in value or [None] * (size if node == Nodetype.ARRAY else 0)]
    return np.array(items, element[1][0]) if element[0] == Nodetype.BASE and element[1][0] != "string" else items


class Node:
    """Holds the callbacks, and the last message of each open publisher."""

    def __init__(self, **parameters):
        self.parameters, self.callbacks, self.topics, self.logger = parameters, {}, {}, mock.Mock()

    def declare_parameter(self, name, default):
        return SimpleNamespace(value=self.parameters.get(name, default))

    def resolve_topic_name(self, topic):
        return self.parameters.get(topic, f"/{topic}")

    def create_subscription(self, kind, topic, callback, qos):
        self.callbacks[topic] = lambda fields: callback(over_the_wire(kind().type, fields))

    def create_timer(self, period_s, callback):
        self.callbacks["timer"] = callback

    def create_publisher(self, kind, topic, depth):
        def publish(message):
            self.topics[topic] = over_the_wire(message.type, message.fields)

        return SimpleNamespace(publish=publish, topic=topic)

    def destroy_publisher(self, publisher):
        del self.topics[publisher.topic]

    def get_logger(self):
        return self.logger


def stand_in_for_ros(monkeypatch):
    runtime = SimpleNamespace(
        set_message_fields=lambda message, fields: setattr(message, "fields", fields),
        get_message=lambda kind: lambda: SimpleNamespace(type=kind),
    )
    for name in ("rclpy", "rclpy.executors", "rclpy.qos"):
        monkeypatch.setitem(sys.modules, name, mock.Mock())
    for name in ("rosidl_runtime_py", "rosidl_runtime_py.utilities"):
        monkeypatch.setitem(sys.modules, name, runtime)
