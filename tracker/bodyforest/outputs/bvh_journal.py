"""The journal of a BVH take: all that its files are made from, in a form that may be cut off anywhere.

After a header come rows of one size: a row a person and frame, and one for a frame with nobody. The rows of a take
with hands also hold the person's fingers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from bodyforest.outputs.avatar_frame import LEVEL, pose_matrix, turns_from_wrist
from bodyforest.outputs.writer import Timeline
from bodyforest_protocol import HAND_JOINTS, HAND_PARENTS, JOINTS, Hand, InputError, Result
from bodyforest_protocol.hand import HAND_SIDES

CHUNK_ROWS = 1024  # read at a time
_SIGNATURE = b"bodyforest BVH journal 1\n"
_SIGNATURE_WITH_HANDS = b"bodyforest BVH journal 2\n"
_HEADER = np.dtype([("signature", f"S{len(_SIGNATURE)}"), ("fps", "<f8"), ("camera_to_world", "<f8", (4, 4))])
_ROW = np.dtype(
    [
        ("slot", "<i8"),  # the frame of the BVH
        ("stream", "<i4"),  # from 1, or 0 in a row with nobody
        ("person_id", "<i8"),
        ("floor", "<f8", 4),  # normal and height, in a frame's first row; else zeros
        ("positions_m", "<f4", (len(JOINTS), 3)),
        ("orientations", "<f4", (len(JOINTS), 4)),
    ]
)
_HANDS_SHAPE = (len(HAND_SIDES), len(HAND_JOINTS))
_ROW_WITH_HANDS = np.dtype(
    [
        *_ROW.descr,
        ("finger_turns", "<f4", (*_HANDS_SHAPE, 4)),  # in the avatar frame, from the wrist; zeros if it is not seen
        ("finger_bones_m", "<f4", (*_HANDS_SHAPE, 3)),  # from each joint's parent, at rest; zeros where not measured
    ]
)


class JournalEncoder:
    """Turns results into the bytes of a journal."""

    def __init__(self, fps: float, camera_to_world: ArrayLike | None) -> None:
        self._fps, self._pose = fps, pose_matrix(camera_to_world)
        self._row: np.dtype[Any] | None = None  # which the first result chooses
        self._timeline = Timeline(fps)
        self._slot = -1
        self._streams: dict[str, int] = {}

    def encode(self, result: Result) -> bytes:
        """The result's rows, after the header if they are the first."""
        header = b""
        if self._row is None:
            signature, self._row = (
                (_SIGNATURE_WITH_HANDS, _ROW_WITH_HANDS) if result.tracks_hands else (_SIGNATURE, _ROW)
            )
            pose = self._pose if result.camera_to_world is None else result.camera_to_world
            header = np.array((signature, self._fps, pose), _HEADER).tobytes()
        self._slot += 1 + self._timeline.slots_missed(result.timestamp)
        stream = self._streams.setdefault(result.stream_id, len(self._streams) + 1)
        rows = np.zeros(max(1, len(result.people)), self._row)
        rows["slot"] = self._slot
        for index, person in enumerate(result.people):
            row = rows[index]
            row["stream"], row["person_id"] = stream, person.id
            row["positions_m"], row["orientations"] = person.positions, person.orientations
            for side, name in enumerate(HAND_SIDES if self._row is _ROW_WITH_HANDS else ()):
                if hand := result.hand_of(person, name):
                    row["finger_turns"][side] = turns_from_wrist(hand).as_quat()
                    row["finger_bones_m"][side] = _bones_at_rest_m(hand) if hand.has_fingers else 0
        if result.floor:
            rows["floor"][0] = *result.floor.normal, result.floor.height_m
        return header + rows.tobytes()


def _bones_at_rest_m(hand: Hand) -> NDArray[np.float64]:
    """In the avatar frame, from each joint's parent to it, with the parent's rotation undone."""
    parents = np.maximum(HAND_PARENTS, 0)
    undo = LEVEL * Rotation.from_quat(hand.orientations[parents]).inv()
    return np.asarray(undo.apply(hand.positions - hand.positions[parents]))


@dataclass
class Presence:
    """When one person was seen."""

    stream: int
    person_id: int
    rows: range  # from the person's first to their last, with others' between
    slots: range
    count: int = 0  # of sightings


class Journal:
    """An open journal, read a chunk at a time. `name` is what errors call it."""

    def __init__(self, file: IO[bytes], name: Path) -> None:
        self._file = file
        file.seek(0)
        start = file.read(_HEADER.itemsize)
        self.has_hands = start.startswith(_SIGNATURE_WITH_HANDS)
        self._row = _ROW_WITH_HANDS if self.has_hands else _ROW
        row_count = (file.seek(0, 2) - _HEADER.itemsize) // self._row.itemsize
        if row_count < 0 or not (self.has_hands or start.startswith(_SIGNATURE)):
            raise InputError(f"{name} is not an unfinished BVH take of this version of bodyforest")
        (header,) = np.frombuffer(start, _HEADER)
        self.fps, self.camera_to_world = float(header["fps"]), header["camera_to_world"]
        self.slot_count = 0
        people: dict[tuple[int, int], Presence] = {}
        floor_sum, floor_count, index = np.zeros(4), 0, 0
        for chunk in self._chunks(range(row_count)):
            floor_sum += chunk["floor"].sum(axis=0)
            floor_count += int(chunk["floor"].any(axis=1).sum())
            for slot, stream, person_id in chunk[["slot", "stream", "person_id"]].tolist():
                self.slot_count = max(self.slot_count, slot + 1)  # a power cut can leave rows of zeros
                if stream:
                    first = Presence(stream, person_id, range(index, index), range(slot, slot))
                    one = people.setdefault((stream, person_id), first)
                    one.rows, one.slots = range(one.rows.start, index + 1), range(one.slots.start, slot + 1)
                    one.count += 1
                index += 1
        self.people = list(people.values())
        self.floor = floor_sum / floor_count if floor_count else None

    def sightings(self, person: Presence) -> Iterator[NDArray[Any]]:
        """The person's rows, in chunks that are never empty."""
        for chunk in self._chunks(person.rows):
            own = chunk[(chunk["stream"] == person.stream) & (chunk["person_id"] == person.person_id)]
            if len(own):
                yield own

    def sample_m(self, person: Presence) -> NDArray[np.float64]:
        """Positions, shaped (n, 20, 3), from at most a chunk of sightings spread evenly over the person's time."""
        step, seen, samples = 1 + person.count // CHUNK_ROWS, 0, []
        for chunk in self.sightings(person):
            samples.append(chunk["positions_m"][-seen % step :: step].astype(np.float64))
            seen += len(chunk)
        return np.concatenate(samples)

    def finger_bones_m(self, person: Presence, side: int) -> NDArray[np.float64] | None:
        """The median, shaped (21, 3), over the first chunk of sightings that show the fingers, if any do."""
        measured = np.empty((0, len(HAND_JOINTS), 3))
        for chunk in self.sightings(person):
            bones_m = chunk["finger_bones_m"][:, side]
            measured = np.concatenate([measured, bones_m[bones_m.any(axis=(1, 2))]])
            if len(measured) >= CHUNK_ROWS:
                break
        return np.median(measured, axis=0) if len(measured) else None

    def _chunks(self, rows: range) -> Iterator[NDArray[Any]]:
        for first in rows[::CHUNK_ROWS]:
            self._file.seek(_HEADER.itemsize + first * self._row.itemsize)
            yield np.frombuffer(self._file.read(min(CHUNK_ROWS, rows.stop - first) * self._row.itemsize), self._row)
