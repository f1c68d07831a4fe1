"""JSON Lines and CSV."""

import csv
import io
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from bodyforest.saving import GrowingFile
from bodyforest_protocol import BODY, HAND_JOINTS, Frame, InputError, Result
from bodyforest_protocol.hand import HAND_SIDES
from bodyforest_protocol.records import result_to_record

_FRAME_FIELDS = ("stream_id", "frame_number", "timestamp", "skipped_frames")
_CAMERA_FIELDS = ("width", "height", "fx", "fy", "cx", "cy")
_MOUNTING_FIELDS = ("camera_height_m", "camera_tilt_deg", "camera_roll_deg")
_FLOOR_COLUMNS = ("floor_normal_x", "floor_normal_y", "floor_normal_z", "floor_height_m", *_MOUNTING_FIELDS)
_JOINT_COLUMNS = ("x", "y", "z", "u", "v", "qx", "qy", "qz", "qw", "confidence", "state")
_PERSON_FIELDS = ("person_id", "confidence")
_HAND_FIELDS = ("confidence", "state", "has_fingers")
_HAND_COLUMNS = (*_HAND_FIELDS, *(f"{joint}_{column}" for joint in HAND_JOINTS for column in _JOINT_COLUMNS))
_EVENT_FIELDS = ("name", "number", "confidence", "timestamp")
_FORMULA_STARTS = ("=", "+", "-", "@")  # a spreadsheet would run a cell that begins with one of these


class JsonLines:
    """One line a frame."""

    MARK = b'{"stream_id":'

    def __init__(self, file: GrowingFile) -> None:
        self._file = file

    def write(self, frame: Frame, result: Result) -> None:
        self._file.append(f"{json.dumps(result_to_record(result), separators=(',', ':'))}\n".encode())

    def finish(self) -> None:
        """Each line is whole as it is."""


class Csv:
    """One row a person and frame, with their hands and their first event.

    A hand without a body, any other event, and a frame with none of these have a row too.
    """

    MARK = ",".join(_FRAME_FIELDS).encode()

    def __init__(self, file: GrowingFile) -> None:
        self._file = file
        self._layout: _Layout | None = None  # that of the first result

    def write(self, frame: Frame, result: Result) -> None:
        layout = _Layout(result.schema.joints, result.tracks_hands, result.tracks_gestures)
        self._layout = self._layout or layout
        if layout != self._layout:
            raise InputError(f"{self._file.name} has its columns, and frame {result.frame_number} needs others")
        record = result_to_record(result)
        before = [record[name] for name in _FRAME_FIELDS]
        after = [*_floor_cells(record["floor"]), *(record["camera"][name] for name in _CAMERA_FIELDS)]
        self._append([_cells(row, layout, before, after) for row in _rows(record) or [_Row()]])

    def finish(self) -> None:
        self._append([])

    def _append(self, rows: list[list[Any]]) -> None:
        """Add rows, after the header if they are the first."""
        csv.writer(text := io.StringIO()).writerows(rows if self._file.size else [self._header(), *rows])
        self._file.append(text.getvalue().encode())

    def _header(self) -> list[str]:
        joints, has_hands, has_gestures = self._layout or _Layout(BODY.joints, has_hands=False, has_gestures=False)
        names = [*_FRAME_FIELDS, *_PERSON_FIELDS]
        names += [f"{_as_text(joint)}_{column}" for joint in joints for column in _JOINT_COLUMNS]
        names += [*_FLOOR_COLUMNS, *(f"camera_{name}" for name in _CAMERA_FIELDS)]
        names += [f"hand_{side}_{column}" for side in HAND_SIDES for column in _HAND_COLUMNS if has_hands]
        names += [f"{_as_text(joint)}_v{axis}" for joint in joints for axis in "xyz"]
        names += ["posture", *(f"event_{name}" for name in _EVENT_FIELDS)] * has_gestures
        ((name, count),) = Counter(names).most_common(1)
        if count > 1:
            raise InputError(f"{self._file.name} would have two columns named {name!r}; write .jsonl instead")
        return names


class _Layout(NamedTuple):
    joints: tuple[str, ...]
    has_hands: bool
    has_gestures: bool


class _Row(NamedTuple):
    """The parts of a result's record that one row holds."""

    person: dict[str, Any] | None = None
    hands: Sequence[dict[str, Any]] = ()
    event: dict[str, Any] | None = None


def _rows(record: dict[str, Any]) -> list[_Row]:
    hands, events, rows = record.get("hands", []), record.get("events", []), []
    for person in record["people"]:
        first = next((event for event in events if event["person_id"] == person["id"]), None)
        rows.append(_Row(person, [hand for hand in hands if hand["person_id"] == person["id"]], first))
    others = [_Row(event=event) for event in events if all(event is not row.event for row in rows)]
    return rows + [_Row(hands=[hand]) for hand in hands if hand["person_id"] is None] + others


def _cells(row: _Row, layout: _Layout, before: list[Any], after: list[Any]) -> list[Any]:
    """`before` and `after` are the frame's cells on either side of the person's."""
    person, event = row.person, row.event
    if person:
        own, velocities = _person_cells(person), [speed for joint in person["velocities"] for speed in joint]
    else:
        own = [event["person_id"] if event else "", "", *[""] * (len(layout.joints) * len(_JOINT_COLUMNS))]
        velocities = [""] * (3 * len(layout.joints))
    cells = before + own + after + (_hands_cells(row.hands) if layout.has_hands else []) + velocities
    if layout.has_gestures:
        cells.append(person["posture"] if person else "")
        cells += [_as_text(event["name"]), *(event[name] for name in _EVENT_FIELDS[1:])] if event else [""] * 4
    return cells


def _as_text(name: str) -> str:
    return f"'{name}" if name.lstrip().startswith(_FORMULA_STARTS) else name


def _floor_cells(floor: dict[str, Any] | None) -> list[Any]:
    if floor is None:
        return [""] * len(_FLOOR_COLUMNS)
    return [*floor["normal"], floor["height_m"], *(floor[name] for name in _MOUNTING_FIELDS)]


def _person_cells(person: dict[str, Any]) -> list[Any]:
    return [person["id"], person["confidence"], *_joint_cells(person)]


def _hands_cells(hands: Sequence[dict[str, Any]]) -> list[Any]:
    by_side = {
        hand["side"]: [hand["confidence"], hand["state"], int(hand["has_fingers"]), *_joint_cells(hand)]
        for hand in hands
    }
    return [cell for side in HAND_SIDES for cell in by_side.get(side, [""] * len(_HAND_COLUMNS))]


def _joint_cells(owner: dict[str, Any]) -> list[Any]:
    cells = []
    for joint in owner["joints"].values():
        cells += [*joint["position"], *joint["pixel"], *joint["orientation"], joint["confidence"], joint["state"]]
    return cells
