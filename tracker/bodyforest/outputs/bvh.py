"""BVH files, one a person. A file starts with bone lengths and a frame count, so poses wait on disk until the end."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bodyforest.outputs import bvh_skeleton as skeleton
from bodyforest.outputs.stage import Stage, ground_under
from bodyforest.outputs.writer import Timeline, Write
from bodyforest_models.atomic import atomic_path
from bodyforest_protocol import JOINTS, Frame, InputError, Result

log = logging.getLogger(__name__)

_SIGHTING = np.dtype(
    [("slot", "i8"), ("positions_m", "f4", (len(JOINTS), 3)), ("orientations", "f4", (len(JOINTS), 4))]
)
_CHUNK = 1024  # sightings converted at a time, and sampled for the bone lengths


class _Take:
    """Everyone's sightings, in a scratch file each."""

    def __init__(self, scratch: Path, fps: float) -> None:
        self.slot_count = 0
        self.sightings: dict[tuple[str, int], int] = {}
        self.files: dict[tuple[str, int], Path] = {}
        self._scratch, self._timeline = scratch, Timeline(fps)
        self._floor_sum, self._floor_count = np.zeros(4), 0

    def write(self, _: Frame, result: Result) -> None:
        self.slot_count += self._timeline.slots_missed(result.timestamp)
        for person in result.people:
            key = result.stream_id, person.id
            self.sightings[key] = self.sightings.get(key, 0) + 1
            with self.files.setdefault(key, self._scratch / str(len(self.files))).open("ab") as file:
                file.write(np.array((self.slot_count, person.positions, person.orientations), _SIGHTING).tobytes())
        if result.floor:
            self._floor_sum += (*result.floor.normal, result.floor.height_m)
            self._floor_count += 1
        self.slot_count += 1

    @property
    def floor(self) -> NDArray[np.float64] | None:
        return self._floor_sum / self._floor_count if self._floor_count else None


@contextmanager
def open_bvh(path: Path, fps: float, camera_to_world: ArrayLike | None) -> Iterator[Write]:
    """`path` gets the person seen most, over the whole take. Each other person gets a file beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{path.stem}.", dir=path.parent) as scratch:
        take = _Take(Path(scratch), fps)
        yield take.write
        if not take.files:
            raise InputError(f"nobody was found, so there is no motion to write to {path}")
        main = max(take.sightings, key=take.sightings.__getitem__)
        stage = Stage.under(camera_to_world, take.floor)
        if take.floor is None:
            stage.shift_m[1] -= np.median(ground_under(stage.positions(_sample(take.files[main]))))
        written = set()
        with ExitStack() as files:
            for key, spool in take.files.items():
                first, last = np.memmap(spool, _SIGHTING, "r")["slot"][[0, -1]].tolist()
                target = path if key == main else path.with_stem(f"{path.stem}.person-{key[1]}.from-{first}")
                slots = range(take.slot_count) if key == main else range(first, last + 1)
                _convert(spool, files.enter_context(atomic_path(target)), slots, stage, fps)
                written.add(target.name)
    _remove_earlier_people(path, written)
    if len(written) > 1:
        others = path.with_stem(f"{path.stem}.person-*")
        log.info(
            "%s holds person %d, who was seen most; %s holds the other %d", path, main[1], others, len(written) - 1
        )


def _remove_earlier_people(path: Path, written: set[str]) -> None:
    """The rest of the take that `path` held before, which would pass for people of this one."""
    name = re.compile(re.escape(path.stem) + r"\.person-\d+\.from-\d+" + re.escape(path.suffix))
    for sibling in path.parent.iterdir():
        if name.fullmatch(sibling.name) and sibling.name not in written:
            sibling.unlink()


def _sample(spool: Path) -> NDArray[np.float64]:
    """Positions from sightings spread evenly over a person's time."""
    count = spool.stat().st_size // _SIGHTING.itemsize
    with spool.open("rb") as file:
        rows = []
        for index in range(0, count, 1 + count // _CHUNK):
            file.seek(index * _SIGHTING.itemsize)
            rows.append(file.read(_SIGHTING.itemsize))
    return np.frombuffer(b"".join(rows), _SIGHTING)["positions_m"].astype(np.float64)


def _convert(spool: Path, target: Path, slots: range, stage: Stage, fps: float) -> None:
    """A pose is held while its person is not seen."""
    with target.open("w", newline="\n") as file:
        file.write(skeleton.hierarchy(100 * np.median(skeleton.bone_lengths(_sample(spool)), axis=0)))
        file.write(f"MOTION\nFrames: {len(slots)}\nFrame Time: {1 / fps:.8f}\n")
        held, next_slot = "", slots.start
        for slot, line in _motion_lines(spool, stage):
            file.writelines(held or line for _ in range(next_slot, slot))
            held, next_slot = line, slot
        file.writelines(held for _ in range(next_slot, slots.stop))


def _motion_lines(spool: Path, stage: Stage) -> Iterator[tuple[int, str]]:
    previous_deg = np.zeros((len(skeleton.NODES), 3))
    line = " ".join(["%.3f"] * (3 + previous_deg.size)) + "\n"
    with spool.open("rb") as file:
        while len(chunk := np.fromfile(file, _SIGHTING, _CHUNK)):
            positions_cm = 100 * stage.positions(chunk["positions_m"])
            turns = [stage.rotations(chunk["orientations"][:, joint]) for joint in range(len(JOINTS))]
            angles_deg = skeleton.unwound(skeleton.local_angles_deg(positions_cm, turns), previous_deg)
            previous_deg = angles_deg[-1]
            channels = np.column_stack([positions_cm[:, 0], angles_deg.reshape(len(chunk), -1)])
            for slot, values in zip(chunk["slot"].tolist(), channels.tolist(), strict=True):
                yield slot, line % tuple(values)
