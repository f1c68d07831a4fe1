"""Joints and events as OSC messages, in the result's own frame. docs/games.md lists the addresses."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote

import numpy as np

from bodyforest_protocol import HAND_JOINTS, Event, Hand, Person, Result
from bodyforest_protocol.addresses import Address
from bodyforest_server.osc.link import Link, Message

_INT32_LIMIT = 1 << 31  # many receivers know only 32-bit numbers


class OscSender:
    """For each result: the frame's messages, then each person's and hand's in bundles of their own, and the events."""

    def __init__(self, address: str | Address) -> None:
        self._link = Link(address)
        self._present: list[tuple[str, int]] = []  # with the stream's id, since a new stream uses person ids again
        self._has_hands = False

    def send(self, result: Result) -> None:
        present = [(result.stream_id, int(person.id)) for person in result.people]
        self._link.send([*_frame_messages(result), *self._changes_to(present)])
        self._present, self._has_hands = present, bool(result.hands)
        for person in result.people:
            self._link.send(_person_messages(person, result.tracks_gestures))
        for index, hand in enumerate(result.hands):
            self._link.send(_hand_messages(index, hand))
        self._link.send(map(_event_message, result.events))

    def close(self) -> None:
        """Everyone leaves."""
        with suppress(OSError):
            if self._present:
                self._link.send(self._changes_to([]))
            if self._has_hands:
                self._link.send([("/bodyforest/hands", [0])])
        self._present, self._has_hands = [], False
        self._link.close()

    def _changes_to(self, present: list[tuple[str, int]]) -> Iterator[Message]:
        yield from (("/bodyforest/leave", [one[1]]) for one in self._present if one not in present)
        yield from (("/bodyforest/enter", [one[1]]) for one in present if one not in self._present)
        yield "/bodyforest/people", [person_id for _, person_id in present]


def _frame_messages(result: Result) -> Iterator[Message]:
    seconds, fraction = divmod(float(result.timestamp), 1)
    numbers = [result.frame_number % _INT32_LIMIT, int(seconds) % _INT32_LIMIT, fraction]
    yield "/bodyforest/frame", [result.stream_id, *numbers]
    if result.floor:
        yield "/bodyforest/floor", [*map(float, result.floor.normal), float(result.floor.height_m)]
    if not result.schema.has_body_joints:
        yield "/bodyforest/joint_count", [len(result.schema.joints)]
    if result.tracks_hands:
        yield "/bodyforest/hands", [len(result.hands)]


def _person_messages(person: Person, has_posture: bool) -> Iterator[Message]:
    yield "/bodyforest/person", [int(person.id), float(person.confidence)]
    if has_posture:
        yield "/bodyforest/posture", [int(person.id), person.posture]
    yield from _joint_messages(_addresses("joint", person.schema.joints), int(person.id), person)
    yield "/bodyforest/velocities", [int(person.id), *person.velocities.ravel().tolist()]


def _event_message(event: Event) -> Message:
    """The name is an argument and no part of the address, since it may be any text."""
    return "/bodyforest/event", [event.number % _INT32_LIMIT, int(event.person_id), event.name, float(event.confidence)]


def _hand_messages(index: int, hand: Hand) -> Iterator[Message]:
    person_id, confidence = int(hand.person_id or 0), float(hand.confidence)
    yield "/bodyforest/hand", [index, person_id, hand.side, hand.state, confidence, int(hand.has_fingers)]
    yield from _joint_messages(_addresses("hand_joint", HAND_JOINTS), index, hand)


def _joint_messages(addresses: list[str], number: int, owner: Person | Hand) -> Iterator[Message]:
    rows = np.column_stack([owner.positions, owner.orientations, owner.confidences]).tolist()
    for address, row, tracked in zip(addresses, rows, owner.tracked.tolist(), strict=True):
        yield address, [number, *row, int(tracked)]


@lru_cache(4)
def _addresses(kind: str, names: tuple[str, ...]) -> list[str]:
    """Names are percent-encoded, since an address is ASCII and gives a meaning to signs such as / and *."""
    return [f"/bodyforest/{kind}/{quote(name, safe='')}" for name in names]
