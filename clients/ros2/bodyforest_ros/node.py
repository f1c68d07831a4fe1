"""The node. Each frame goes to the server and back within its callback; a queue of one keeps the frames fresh."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosidl_runtime_py import set_message_fields
from rosidl_runtime_py.utilities import get_message

from bodyforest_client import BodyforestError, Client, Frame, InputError, Result
from bodyforest_protocol.faults import ToldFaults
from bodyforest_protocol.poses import MAX_LATE_S
from bodyforest_protocol.ros import is_rectified
from bodyforest_protocol.settings import Settings, settings_to_message
from bodyforest_protocol.transforms import TransformTree
from bodyforest_ros.bodies import BODIES, EVENTS, HANDS, JSON_TYPE, Fields, Message, hands_message, messages, tracked
from bodyforest_ros.cameras import CameraInput, Taken

#: After this long without a frame nobody is tracked, and after this long unused a body's topics are withdrawn.
TIMEOUT_S = 3.0
_TF_MEMORY_S = 10.0
_RELIABILITIES = {"reliable": ReliabilityPolicy.RELIABLE, "best_effort": ReliabilityPolicy.BEST_EFFORT}


def _settings(node: Any) -> Settings:
    """The tracker's, from the node's parameters. Those that are left alone are the server's."""
    settings = Settings()
    if node.declare_parameter("hands", False).value:
        settings["hands"] = True
    if node.declare_parameter("gestures", False).value:
        settings["gestures"] = True
    if (smoothing := node.declare_parameter("smoothing", -1.0).value) != -1:
        settings["smoothing"] = smoothing
    if max_people := node.declare_parameter("max_people", 0).value:
        settings["max_people"] = max_people
    if rotation := node.declare_parameter("rotation", 0).value:
        settings["rotation"] = rotation
    if node.declare_parameter("mirror", False).value:
        settings["mirror"] = True
    if any(zone := list(node.declare_parameter("zone", [0.0] * 6).value)):
        settings["zone"] = zone
    settings_to_message("", settings)  # which checks them
    return settings


class BodiesNode:
    def __init__(self, node: Any) -> None:
        self._node = node
        self._model, self._settings = node.declare_parameter("model", "default").value, _settings(node)
        self._world_frame = node.declare_parameter("world_frame", "").value
        names = [name for name in node.declare_parameter("cameras", [""]).value if name]
        if (names or self._settings.get("rotation")) and not self._world_frame:
            raise InputError("cameras and rotation need world_frame: the frame of TF to track in, such as odom")
        self._transforms = TransformTree(_TF_MEMORY_S)
        self._cameras: dict[str, CameraInput] = {}  # a lone camera has no name
        self._subscribe(names or [""])
        self._client = Client(
            node.declare_parameter("server", "127.0.0.1:50051").value,
            token=os.environ.get("BODYFOREST_TOKEN"),  # any node can read a parameter
            tls=node.declare_parameter("tls_ca", "").value or None,
            connect_timeout_s=0.5,
            reconnect_timeout_s=0.5,  # then on with a newer frame
        )
        self._told = ToldFaults()
        self._results: Iterator[Result] | None = None
        self._frames: Frame | Mapping[str, Frame] | None = None  # to be sent
        self._stamps_s: dict[str, float] = {}  # of each camera's last frame on the open stream
        self._complained_s: dict[tuple[str, type], float] = {}  # by camera and kind of fault
        self._header: Fields | None = None  # of the latest result
        self._answered_s = 0.0
        # Others are opened by their first message, which subscribers miss. No event may be missed.
        self._publishers: dict[str, Any] = {EVENTS: node.create_publisher(get_message(JSON_TYPE), EVENTS, 100)}
        self._used_s: dict[str, float] = {}
        node.create_timer(0.5, self._expire)

    def close(self) -> None:
        self._client.close()

    def _subscribe(self, names: list[str]) -> None:
        node = self._node
        reliability = node.declare_parameter("image_reliability", "reliable").value
        if reliability not in _RELIABILITIES:
            raise InputError(f"image_reliability must be {' or '.join(_RELIABILITIES)}, not {reliability!r}")
        images = QoSProfile(
            depth=node.declare_parameter("image_queue", 1).value, reliability=_RELIABILITIES[reliability]
        )
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        for name in names:
            image, info = (f"{name}/{leaf}" if name else leaf for leaf in ("image", "camera_info"))
            parameter = f"{name}.rectified" if name else "rectified"
            rectified = node.declare_parameter(parameter, is_rectified(node.resolve_topic_name(image))).value
            self._cameras[name] = CameraInput(rectified, self._settings.get("rotation", 0))
            node.create_subscription(
                get_message("sensor_msgs/msg/CameraInfo"), info, partial(self._on_info, name), newest
            )
            node.create_subscription(get_message("sensor_msgs/msg/Image"), image, partial(self._on_image, name), images)
        if self._world_frame:
            kind, latched = get_message("tf2_msgs/msg/TFMessage"), DurabilityPolicy.TRANSIENT_LOCAL
            node.create_subscription(kind, "/tf", partial(self._on_transforms, False), QoSProfile(depth=100))
            static = QoSProfile(depth=100, durability=latched)
            node.create_subscription(kind, "/tf_static", partial(self._on_transforms, True), static)

    def _on_info(self, name: str, info: Any) -> None:
        self._cameras[name].info = info

    def _on_image(self, name: str, image: Any) -> None:
        if self._cameras[name].info is None:
            self._node.get_logger().warning(
                f"waiting for {name}{'/' * bool(name)}camera_info", throttle_duration_sec=5.0
            )
            return
        self._cameras[name].add(image)
        self._step(name)

    def _on_transforms(self, static: bool, message: Any) -> None:
        self._transforms.add(message, static=static)
        for name in self._cameras:
            self._step(name)

    def _complain(self, name: str, error: BodyforestError) -> None:
        """At most once in 5 s for each camera and kind of fault, so that one does not hide another."""
        if time.monotonic() - self._complained_s.get((name, type(error)), -math.inf) > 5.0:
            self._complained_s[name, type(error)] = time.monotonic()
            self._node.get_logger().error(f"camera {name}: {error}" if name else str(error))

    def _step(self, name: str) -> None:
        """Track a camera's newest frame, if it has one."""
        try:
            if (taken := self._cameras[name].take(self._transforms, self._world_frame)) is None:
                return
            result = self._track(name, taken.frame)
            header = self._world_header(taken, result)
            outgoing = list(messages(taken.frame, result, header, taken.header))
        except BodyforestError as error:
            self._complain(name, error)
            return
        for warning in self._told.take_new(result.warnings):
            self._node.get_logger().warning(warning)
        is_repeat = bool(name and self._header) and header == self._header  # TF refuses a second pose for one time
        self._header, self._answered_s = header, time.monotonic()
        for message in outgoing:
            if not (is_repeat and message.topic == "/tf"):
                self._publish(message)

    def _world_header(self, taken: Taken, result: Result) -> Fields:
        """A rig's result is of the moment of its newest image, which may be another camera's."""
        is_older = taken.frame.timestamp < result.timestamp
        stamp = (self._header if self._header and is_older else taken.header)["stamp"]
        return {"frame_id": self._world_frame or taken.header["frame_id"], "stamp": stamp}

    def _track(self, name: str, frame: Frame) -> Result:
        """Send a frame on the open stream. One that fails is dropped, and the next frame opens another."""
        late_s = max(self._stamps_s.values(), default=0.0) - frame.timestamp
        if name and late_s > MAX_LATE_S:
            if frame.timestamp >= self._stamps_s.get(name, -math.inf):  # the server would end every camera's stream
                raise InputError(f"its image is {late_s:.3g} s older than another's; the cameras need one clock")
            self._stamps_s.clear()  # a recording has started over
        self._frames, self._stamps_s[name] = {name: frame} if name else frame, frame.timestamp
        results = self._results or self._client.track(
            iter(lambda: self._frames, None), model=self._model, **self._settings
        )
        self._results = None
        result = next(results)
        self._results = results
        return result

    def _publish(self, message: Message) -> None:
        kind = get_message(message.type)
        if message.topic not in self._publishers:
            self._publishers[message.topic] = self._node.create_publisher(kind, message.topic, 10)
        if message.topic.startswith(f"{BODIES}/b"):
            self._used_s[message.topic] = time.monotonic()
        set_message_fields(filled := kind(), message.fields)
        self._publishers[message.topic].publish(filled)

    def _expire(self) -> None:
        stale_s = time.monotonic() - TIMEOUT_S
        self._transforms.forget_before(max(self._stamps_s.values(), default=0.0) - _TF_MEMORY_S)
        if self._header and self._answered_s < stale_s:
            self._publish(tracked([], self._header))
            if HANDS in self._publishers:
                self._publish(hands_message([], self._header))
            self._header = None
        for topic in [topic for topic, used_s in self._used_s.items() if used_s < stale_s]:
            self._node.destroy_publisher(self._publishers.pop(topic))
            del self._used_s[topic]


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("bodyforest")
    try:
        bodies = BodiesNode(node)
    except BodyforestError as error:
        raise SystemExit(f"bodyforest: {error}") from None
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        try:
            rclpy.spin(node)
        except RuntimeError:  # as publishing raises, if a signal has shut ROS down in mid-frame
            if rclpy.ok():
                raise
    bodies.close()
    rclpy.try_shutdown()
