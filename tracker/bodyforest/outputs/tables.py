"""JSON Lines and CSV."""

import csv
import json
from typing import Any, TextIO

from bodyforest.outputs.writer import Write
from bodyforest_protocol import JOINTS, Frame, Result
from bodyforest_protocol.records import result_to_record

_FRAME_FIELDS = ("stream_id", "frame_number", "timestamp", "skipped_frames")
_CAMERA_FIELDS = ("width", "height", "fx", "fy", "cx", "cy")
_MOUNTING_FIELDS = ("camera_height_m", "camera_tilt_deg", "camera_roll_deg")
_FLOOR_COLUMNS = ("floor_normal_x", "floor_normal_y", "floor_normal_z", "floor_height_m", *_MOUNTING_FIELDS)
_JOINT_COLUMNS = ("x", "y", "z", "u", "v", "qx", "qy", "qz", "qw", "confidence", "state")
_PERSON_COLUMNS = ("person_id", "confidence", *(f"{joint}_{column}" for joint in JOINTS for column in _JOINT_COLUMNS))
CSV_COLUMNS = (*_FRAME_FIELDS, *_PERSON_COLUMNS, *_FLOOR_COLUMNS, *(f"camera_{name}" for name in _CAMERA_FIELDS))


def json_lines_writer(file: TextIO) -> Write:
    """One line a frame, flushed at once for whatever reads a pipe."""

    def write(_: Frame, result: Result) -> None:
        file.write(json.dumps(result_to_record(result), separators=(",", ":")) + "\n")
        file.flush()

    return write


def csv_writer(file: TextIO) -> Write:
    """One row a person and frame. A frame with nobody has one row, with the person's cells empty."""
    table = csv.writer(file)
    table.writerow(CSV_COLUMNS)

    def write(_: Frame, result: Result) -> None:
        record = result_to_record(result)
        before = [record[name] for name in _FRAME_FIELDS]
        after = [*_floor_cells(record["floor"]), *(record["camera"][name] for name in _CAMERA_FIELDS)]
        people = [_person_cells(person) for person in record["people"]] or [[""] * len(_PERSON_COLUMNS)]
        table.writerows(before + cells + after for cells in people)

    return write


def _floor_cells(floor: dict[str, Any] | None) -> list[Any]:
    if floor is None:
        return [""] * len(_FLOOR_COLUMNS)
    return [*floor["normal"], floor["height_m"], *(floor[name] for name in _MOUNTING_FIELDS)]


def _person_cells(person: dict[str, Any]) -> list[Any]:
    cells = [person["id"], person["confidence"]]
    for joint in person["joints"].values():
        cells += [*joint["position"], *joint["pixel"], *joint["orientation"], joint["confidence"], joint["state"]]
    return cells
