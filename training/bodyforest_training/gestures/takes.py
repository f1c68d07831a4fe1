"""A user's examples, FOLDER/GESTURE/TAKE, as one person's snapshots at each tick."""

import json
import logging
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from bodyforest import Tracker, open_source
from bodyforest.gestures.snapshots import FIRST_HAND, Ground, snapshot
from bodyforest.gestures.ticks import Ticker
from bodyforest.tracking.camera_view import step_of
from bodyforest.tracking.state import joint_indices
from bodyforest_models.gestures import MAX_EVENTS, TICK_S, check_event_name
from bodyforest_protocol import InputError, Result
from bodyforest_protocol.records import record_to_result
from bodyforest_training.synthesis.geometry import Array

log = logging.getLogger(__name__)

MAX_TAKE_S, _MIN_TAKE_TICKS = 30, 6
_WATCHED = joint_indices("pelvis", "head", "elbow", "wrist", "knee", "ankle")
_LEAST_SPEED_M_S, _MOVING_SHARE = (
    0.15,
    0.25,
)  # a take's gesture lasts while its speed is above this share of its highest
_ROUNDING = 0.005  # the most by which JSON Lines change a snapshot's numbers
_HAND_M = 0.1  # what a whole change of a hand's state or shape counts for


class Take(NamedTuple):
    path: Path
    snapshots: Array
    start: int  # the tick at which the movement begins
    end: int  # and at which it is over
    has_hands: bool  # whether they were looked for


def find_takes(folder: Path) -> dict[str, list[Path]]:
    """Each gesture's takes, by its name."""
    if not folder.is_dir():
        raise InputError(f"no such folder: {folder}")
    folders = [one for one in _entries(folder) if one.is_dir()]
    if clip := next((one for one in (folder, *folders) if (one / "camera.json").exists()), None):
        raise InputError(f"{clip} is a clip, not a folder of takes: lay them out as FOLDER/GESTURE/TAKE")
    if stray := next(filter(is_tracked, _entries(folder)), None):
        raise InputError(f"{stray} is in no gesture's folder: lay the takes out as FOLDER/GESTURE/TAKE")
    gestures: dict[str, Path] = {}
    for one in folders:
        name = unicodedata.normalize("NFC", one.name).strip()
        if other := next((path for known, path in gestures.items() if known.casefold() == name.casefold()), None):
            raise InputError(f"{other} and {one} name one gesture; put its takes in one folder")
        gestures[name] = one
    if not 1 <= len(gestures) <= MAX_EVENTS:
        raise InputError(f"{folder} must hold a folder for each of 1 to {MAX_EVENTS} gestures, not {len(gestures)}")
    takes = {name: _entries(own) for name, own in gestures.items()}
    for name, paths in takes.items():
        check_event_name(name)
        if len(paths) < 2:
            raise InputError(
                f"{gestures[name]} has {'one take' if paths else 'no takes'}; a gesture needs at least two"
            )
    return takes


def is_tracked(take: Path) -> bool:
    """Whether a take is the results of `track`, and not depth."""
    return take.suffix.lower() == ".jsonl"


def _entries(folder: Path) -> list[Path]:
    """Without what file managers leave behind."""
    litter = ("thumbs.db", "desktop.ini", "__macosx")
    return sorted(one for one in folder.iterdir() if not one.name.startswith(".") and one.name.lower() not in litter)


def read_takes(paths: dict[str, list[Path]], make_tracker: Callable[[], Tracker]) -> dict[str, list[Take]]:
    """Clips are tracked, and JSON Lines are taken as they are."""
    tracker, takes = cache(make_tracker), {}
    for name, own in paths.items():
        log.info("reading %d takes of %s", len(own), name)
        takes[name] = [
            take_of(path, _read_lines(path) if is_tracked(path) else _track(path, tracker())) for path in own
        ]
    for one, other in combinations(chain(*takes.values()), 2):
        if _is_copy(one, other):  # a model would be tested on what it has learnt
            raise InputError(f"{one.path} and {other.path} are the same take; keep only one")
    return takes


def _is_copy(take: Take, other: Take) -> bool:
    """As a clip and the JSON Lines of it are."""
    is_alike = (take.snapshots.shape, take.has_hands) == (other.snapshots.shape, other.has_hands)
    return is_alike and np.allclose(take.snapshots, other.snapshots, atol=_ROUNDING)


def _track(path: Path, tracker: Tracker) -> Iterator[Result]:
    tracker.reset()
    with open_source(path) as source:
        yield from map(tracker.track, source)


def _read_lines(path: Path) -> Iterator[Result]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield record_to_result(json.loads(line))
            except (ValueError, RecursionError, InputError) as error:
                raise InputError(f"line {number} of {path} is not one of `bodyforest track`: {error}") from None


def take_of(path: Path, results: Iterable[Result]) -> Take:
    """Of the person who moves most."""
    people: dict[int, tuple[Ticker, list[Array]]] = {}
    ground, clock_s, last_s, has_hands = Ground(), 0.0, np.inf, False
    streams: set[str] = set()
    for result in results:
        streams.add(result.stream_id)
        if len(streams) > 1:
            raise InputError(f"{path} holds several recordings; a take is one gesture, done once")
        clock_s, last_s = clock_s + step_of(result.timestamp - last_s), result.timestamp
        if clock_s > MAX_TAKE_S:
            raise InputError(f"{path} is over {MAX_TAKE_S} s long; a take is one gesture, done once")
        if not result.schema.has_body_joints:
            raise InputError(f"{path} was tracked with a model that does not give a body's 20 joints")
        ground.update(result)
        has_hands |= result.tracks_hands
        for person in result.people:
            rows = snapshot(person, ground, result.hands)
            ticker, ticks = people.setdefault(person.id, (Ticker(clock_s, rows), []))
            ticks += ticker.ticks(clock_s, rows)
    seen = [np.array(ticks) for _, ticks in people.values() if len(ticks) >= _MIN_TAKE_TICKS]
    if not seen:
        raise InputError(f"nobody is seen in {path}{' for more than a moment' * bool(people)}")
    snapshots = max(seen, key=lambda one: _speeds_m_s(one).sum())
    speeds_m_s = _speeds_m_s(snapshots)
    if speeds_m_s.max() < _LEAST_SPEED_M_S:
        raise InputError(f"nobody moves in {path}; a take starts at rest, and then shows the gesture")
    moving = np.flatnonzero(speeds_m_s >= _MOVING_SHARE * speeds_m_s.max())
    return Take(path, snapshots, int(moving[0]) - 1, int(moving[-1]) + 1, has_hands)


def _speeds_m_s(snapshots: Array) -> Array:
    """Of the fastest joint or hand's shape at each tick. A joint that jumps for a tick or two has not moved."""
    points_m = np.concatenate([snapshots[:, _WATCHED], _HAND_M * snapshots[:, FIRST_HAND:]], axis=1)
    steady_m = median_filter(points_m, (5, 1, 1), mode="nearest")
    return np.asarray(np.linalg.norm(np.gradient(steady_m, TICK_S, axis=0), axis=2).max(axis=1))
