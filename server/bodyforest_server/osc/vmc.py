"""One avatar by the VMC protocol (protocol.vmc.info): Unity's humanoid bones, each relative to its parent."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from bodyforest.outputs.avatar_frame import AvatarFrame, ground_under, pose_matrix, require_body, turns_from_wrist
from bodyforest_protocol import HAND_JOINTS, JOINTS, Person, Result
from bodyforest_protocol.addresses import Address
from bodyforest_protocol.hand import HAND_SIDES
from bodyforest_server.osc.avatar import adult, leg_length_m
from bodyforest_server.osc.link import Link, Message
from bodyforest_server.osc.vrm import read_vrm

#: How long the avatar waits for its hidden person before it takes someone else, and holds a hidden hand's pose.
PATIENCE_S = 2.0

_LEGS = [[JOINTS.index(f"{side}_{joint}") for joint in ("hip", "knee", "ankle")] for side in ("left", "right")]
# Unity's frame is the avatar frame mirrored in x. A mirror also reverses each turn, so quaternions negate y and z.
_TO_UNITY = np.array([-1, 1, 1, 1, -1, -1, 1])


class VmcSender:
    """The avatar takes the nearest person, and keeps them until they have been gone for PATIENCE_S."""

    def __init__(
        self, address: str | Address, camera_to_world: ArrayLike | None = None, vrm: str | Path | None = None
    ) -> None:
        """`camera_to_world` is the tracker's, if it has one. `vrm` is the avatar that the receiver shows."""
        self._avatar = adult() if vrm is None else read_vrm(Path(vrm))
        self._pose = pose_matrix(camera_to_world)
        self._link = Link(address)
        self._started = time.monotonic()
        self._stream_id: str | None = None
        self._plane: tuple[float, ...] | None = None  # the floor as last seen
        self._followed: int | None = None
        self._last_seen_s = 0.0
        self._home_m: NDArray[np.float32] = np.zeros(3, np.float32)  # where the followed person was first
        self._fingers: dict[str, tuple[Rotation, float]] = {}  # by side: their turns from the wrist, and when seen

    def send(self, result: Result) -> None:
        require_body(result.schema, "VMC")
        if result.stream_id != self._stream_id:
            self._stream_id, self._plane, self._followed = result.stream_id, None, None
            self._pose = self._pose if result.camera_to_world is None else result.camera_to_world
        if result.floor:
            self._plane = (*result.floor.normal, result.floor.height_m)
        person = self._follow(result)
        self._link.send([*self._status(tracking=person is not None), *(self._bones(person, result) if person else ())])

    def close(self) -> None:
        with suppress(OSError):
            self._link.send(self._status(tracking=False))
        self._link.close()

    def _status(self, *, tracking: bool) -> Iterator[Message]:
        yield "/VMC/Ext/OK", [1, 3, 0, int(tracking)]  # loaded, calibrated, in the normal mode
        yield "/VMC/Ext/T", [time.monotonic() - self._started]

    def _follow(self, result: Result) -> Person | None:
        person = next((person for person in result.people if person.id == self._followed), None)
        waiting = self._followed is not None and abs(result.timestamp - self._last_seen_s) <= PATIENCE_S
        if person is None and result.people and not waiting:
            person = min(result.people, key=lambda one: float(np.linalg.norm(one.positions[0] - self._pose[:3, 3])))
            self._followed, self._home_m, self._fingers = person.id, person.positions[0], {}
        if person:
            self._last_seen_s = result.timestamp
        return person

    def _bones(self, person: Person, result: Result) -> Iterator[Message]:
        space = AvatarFrame.under(self._pose, self._plane)
        turns = space.rotations(person.orientations)
        if result.tracks_hands:
            hands = (
                turns[JOINTS.index(f"{side}_wrist")] * self._finger_turns(person, side, result) for side in HAND_SIDES
            )
            turns = Rotation.concatenate([turns, *hands])
        rows = self._avatar.pose(turns, self._pelvis_m(person, space))
        yield "/VMC/Ext/Root/Pos", ["root", 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]
        for name, row in zip(self._avatar.names, (rows * _TO_UNITY).tolist(), strict=True):
            yield "/VMC/Ext/Bone/Pos", [name, *row]

    def _finger_turns(self, person: Person, side: str, result: Result) -> Rotation:
        if hand := result.hand_of(person, side):
            self._fingers[side] = turns_from_wrist(hand), result.timestamp
        if side in self._fingers and abs(result.timestamp - self._fingers[side][1]) <= PATIENCE_S:
            return self._fingers[side][0]
        return Rotation.identity(len(HAND_JOINTS))

    def _pelvis_m(self, person: Person, space: AvatarFrame) -> NDArray[np.float64]:
        """Scaled from the person's legs to the avatar's, so that its feet reach the floor when theirs do."""
        positions_m = space.positions(person.positions)
        origin_m = space.positions(self._home_m)
        origin_m[1] = 0 if self._plane else ground_under(positions_m)
        return np.asarray((positions_m[0] - origin_m) * self._avatar.leg_m / max(leg_length_m(positions_m[_LEGS]), 0.1))
