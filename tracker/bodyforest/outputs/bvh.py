"""BVH files, one a person. A file starts with bone lengths and a frame count, so poses wait in a journal."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from bodyforest.outputs.avatar_frame import AvatarFrame, ground_under, require_body
from bodyforest.outputs.bvh_journal import Journal, JournalEncoder, Presence
from bodyforest.outputs.bvh_skeleton import REST_FINGER_BONES_M, Skeleton, bone_lengths, unwound
from bodyforest.outputs.writer import Write, finishing
from bodyforest.saving import GrowingFile, growing_file, name_is_taken
from bodyforest_protocol import HAND_JOINTS, JOINTS, Frame, InputError, Result, UnavailableError
from bodyforest_protocol.atomic import atomic_path, refuse_read_only
from bodyforest_protocol.hand import HAND_SIDES

log = logging.getLogger(__name__)

BVH_MARK = Skeleton(np.zeros(len(JOINTS))).hierarchy().partition("JOINT")[0].encode()
_UNFINISHED = ".unfinished"


class _Bvh:
    """Keeps the journal, and at the end turns it into the files."""

    def __init__(self, journal: GrowingFile, encoder: JournalEncoder, live: bool) -> None:
        self._journal, self._encoder, self._live = journal, encoder, live
        self._has_people = False

    def write(self, frame: Frame, result: Result) -> None:
        require_body(result.schema, f"{self._journal.name}: BVH")
        self._journal.append(self._encoder.encode(result))
        self._has_people |= bool(result.people)

    def finish(self) -> None:
        path = self._journal.name
        if not self._has_people:
            self._journal.clear()
            raise _nobody(path)
        try:
            _write_files(Journal(self._journal.raw, path), path, replace=not self._live)
        except (OSError, InputError) as error:
            if not self._live:
                raise
            cause = f"cannot write {error.filename or path}: {error.strerror}" if isinstance(error, OSError) else error
            raise UnavailableError(f"{cause}; to finish the take, run: {_recovery(path)}") from None
        self._journal.clear()


@contextmanager
def open_bvh(path: Path, fps: float, camera_to_world: ArrayLike | None, *, live: bool) -> Iterator[Write]:
    """Open `path` for the person seen most, over the whole take. Each other person gets a file beside it."""
    _check_names(path, replace=not live)
    with ExitStack() as stack:
        if not live:
            journal = GrowingFile(stack.enter_context(TemporaryFile(buffering=0, dir=path.parent)), path, live)
        elif _journal_of(path).exists():
            raise InputError(f"a take named {path} is unfinished; choose a new name, or run: {_recovery(path)}")
        else:
            journal = stack.enter_context(growing_file(_journal_of(path), live=live, name=path))
        yield stack.enter_context(finishing(_Bvh(journal, JournalEncoder(fps, camera_to_world), live), live=live))


def recover_bvh(unfinished: Path, path: Path | None = None) -> Path:
    """Write the files of a take from the journal that it left, which stays. Returns the main file."""
    if unfinished.suffix.lower() == ".bvh":
        unfinished = _journal_of(unfinished)
    with unfinished.open("rb") as file:
        journal = Journal(file, unfinished)
        path = path or unfinished.with_name(f"{unfinished.stem.removesuffix('.bvh')}.bvh")
        if path.suffix.lower() != ".bvh":
            raise InputError(f"{path}: the output must end in .bvh")
        if not journal.people:
            raise _nobody(path)
        _write_files(journal, path, replace=False)
    return path


def _journal_of(path: Path) -> Path:
    return path.with_name(path.name + _UNFINISHED)


def _recovery(path: Path) -> str:
    return f'bodyforest recover "{_journal_of(path)}"'


def _nobody(path: Path) -> InputError:
    return InputError(f"nobody was found, so there is no motion to write to {path}")


def _check_names(path: Path, *, replace: bool) -> list[Path]:
    """The files of an earlier take of this name. Raises InputError if they may not be replaced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name = re.compile(re.escape(path.stem) + r"\.person-\d+\.from-\d+" + re.escape(path.suffix))
    earlier = [path] * path.exists() + [one for one in path.parent.iterdir() if name.fullmatch(one.name)]
    for one in earlier:
        if not replace:
            raise name_is_taken(one)
        refuse_read_only(one)
    return earlier


def _write_files(journal: Journal, path: Path, *, replace: bool) -> None:
    earlier = _check_names(path, replace=replace)
    main = max(journal.people, key=lambda person: person.count)
    space = AvatarFrame.under(journal.camera_to_world, journal.floor)
    if journal.floor is None:
        space.shift_m[1] -= np.median(ground_under(space.positions(journal.sample_m(main))))
    written = set()
    with ExitStack() as files:
        for person in journal.people:
            target, slots = path, range(journal.slot_count)
            if person is not main:
                slots = person.slots
                target = path.with_stem(f"{path.stem}.person-{person.person_id}.from-{slots.start}")
            _convert(journal, person, files.enter_context(atomic_path(target)), slots, space)
            written.add(target)
    for stale in set(earlier) - written:  # they would pass for people of this take
        stale.unlink()
    if others := len(written) - 1:
        pattern = path.with_stem(f"{path.stem}.person-*")
        log.info("%s holds person %d, who was seen most; %s holds the other %d", path, main.person_id, pattern, others)


def _convert(journal: Journal, person: Presence, target: Path, slots: range, space: AvatarFrame) -> None:
    """Write one person's file. A pose is held while its person is not seen."""
    skeleton = _skeleton_of(journal, person)
    with target.open("w", newline="\n") as file:
        file.write(skeleton.hierarchy())
        file.write(f"MOTION\nFrames: {len(slots)}\nFrame Time: {1 / journal.fps:.8f}\n")
        held, next_slot = "", slots.start
        for slot, line in _motion_lines(journal, person, skeleton, space):
            file.writelines(held or line for _ in range(next_slot, slot))
            held, next_slot = line, slot
        file.writelines(held for _ in range(next_slot, slots.stop))


def _skeleton_of(journal: Journal, person: Presence) -> Skeleton:
    """Fingers that were never resolved have an average adult's lengths."""
    lengths_cm = 100 * np.median(bone_lengths(journal.sample_m(person)), axis=0)
    if not journal.has_hands:
        return Skeleton(lengths_cm)
    measured_m = (journal.finger_bones_m(person, side) for side in range(len(HAND_SIDES)))
    bones_m = [rest if own is None else own for own, rest in zip(measured_m, REST_FINGER_BONES_M, strict=True)]
    return Skeleton(lengths_cm, 100 * np.array(bones_m))


def _held_fingers(turns: NDArray[np.float32], held: NDArray[np.float64]) -> dict[tuple[int, int], Rotation]:
    """Each joint's rotations, from quaternions (frames, 2, 21, 4). An unseen hand stays as `held`, which is updated."""
    filled = np.empty(turns.shape)
    for frame, (hands, is_seen) in enumerate(zip(turns, turns.any(axis=(2, 3)), strict=True)):
        held[is_seen] = hands[is_seen]
        filled[frame] = held
    return {(side, joint): Rotation.from_quat(filled[:, side, joint]) for side, joint in np.ndindex(held.shape[:2])}


def _motion_lines(
    journal: Journal, person: Presence, skeleton: Skeleton, space: AvatarFrame
) -> Iterator[tuple[int, str]]:
    previous_deg = np.zeros((len(skeleton.nodes), 3))
    held = np.tile([0.0, 0.0, 0.0, 1.0], (len(HAND_SIDES), len(HAND_JOINTS), 1))
    line = " ".join(["%.3f"] * (3 + previous_deg.size)) + "\n"
    for chunk in journal.sightings(person):
        positions_cm = 100 * space.positions(chunk["positions_m"])
        turns = [space.rotations(chunk["orientations"][:, joint]) for joint in range(len(JOINTS))]
        fingers = _held_fingers(chunk["finger_turns"], held) if journal.has_hands else {}
        angles_deg = unwound(skeleton.local_angles_deg(positions_cm, turns, fingers), previous_deg)
        previous_deg = angles_deg[-1]
        channels = np.column_stack([positions_cm[:, 0], angles_deg.reshape(len(chunk), -1)])
        for slot, values in zip(chunk["slot"].tolist(), channels.tolist(), strict=True):
            yield slot, line % tuple(values)
