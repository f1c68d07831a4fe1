"""The recogniser: adds postures and events to a stream's results."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bodyforest.gestures.forest import Listener
from bodyforest.gestures.snapshots import FACTS, ROWS, Ground, put_hand, snapshot
from bodyforest.gestures.ticks import Ticker
from bodyforest.tracking.camera_view import step_of
from bodyforest.tracking.state import JOINT_COUNT, PELVIS
from bodyforest.tracking.vectors import Array
from bodyforest_models.file import load_gesture_model
from bodyforest_models.gestures import KNOWN_POSTURES, GestureModel
from bodyforest_models.names import GESTURE_MODEL
from bodyforest_protocol import HAND_JOINTS, Event, InputError, Person, Result, Schema

Gestures = bool | str | Path | GestureModel

MAX_HIDDEN_S = 1.5  # someone who was not seen for longer starts afresh
_SAME_PERSON_M = 1.2
_SURE_POSTURE, _KEPT_POSTURE = 0.6, 0.3  # the chance from which a posture is named, and down to which it stays


class _Followed:
    """What is remembered of one person."""

    def __init__(self, models: Sequence[GestureModel], time_s: float, first: Array) -> None:
        self.posture, self.seen_s, self.snapshot = "unknown", time_s, first
        self._ticker, self._before = Ticker(time_s, first), first
        self._listeners = [Listener(model) for model in models]
        self._posture_chances = self._listeners[-1].chances[-len(KNOWN_POSTURES) :]

    def hear(self, time_s: float) -> Iterator[tuple[Listener, int]]:
        """Take `snapshot` to be of this time, and give the events that it ends."""
        for tick in self._ticker.ticks(time_s, self.snapshot):
            for listener in self._listeners:
                if (event := listener.hear(self._before, tick)) >= 0:
                    yield listener, event
            self._before = tick
            self._name_posture(tick)

    def _name_posture(self, tick: Array) -> None:
        chances, (_, has_floor, has_legs) = self._posture_chances.tolist(), tick[FACTS].tolist()
        if not (has_floor or has_legs):  # a trunk alone looks the same on a chair as on its feet
            self.posture = "unknown"
        elif (best := max(chances)) >= _SURE_POSTURE:
            self.posture = KNOWN_POSTURES[chances.index(best)]
        elif self.posture != "unknown" and chances[KNOWN_POSTURES.index(self.posture)] < _KEPT_POSTURE:
            self.posture = "unknown"


class Recogniser:
    """Listens to every person of one stream.

    A model without postures, as a taught one is, adds to the shipped model, and takes over the names that both have,
    whatever their letter case.
    """

    def __init__(self, model: GestureModel) -> None:
        self._models = [model] if model.has_postures else [model, load_gesture_model(GESTURE_MODEL)]
        self._taken_names = {name.casefold() for name in model.events}
        self._is_compiled = False
        self.reset()

    def reset(self) -> None:
        self._people: dict[int, _Followed] = {}
        self._ground = Ground()
        self._clock_s, self._timestamp, self._events = 0.0, math.inf, 0

    def update(self, result: Result, step_s: float | None = None) -> None:
        """Fill in a result that nobody else holds yet. Copying it would cost as much as all the rest.

        A rig gives the `step_s` since its last result, as its timestamp repeats for each camera that is no later.
        """
        if not self._is_compiled:
            self._compile_kernels()
        self._clock_s += step_s or step_of(result.timestamp - self._timestamp)
        self._timestamp, now_s, first = result.timestamp, self._clock_s, self._models[0]
        self._people = {key: one for key, one in self._people.items() if now_s - one.seen_s <= MAX_HIDDEN_S}
        self._ground.update(result)
        for person in result.people:
            rows = snapshot(person, self._ground, result.hands if first.has_hands else ())
            if person.id not in self._people:
                self._people[person.id] = self._lost_near(person, result) or _Followed(self._models, now_s, rows)
            followed = self._people[person.id]
            followed.seen_s, followed.snapshot = now_s, rows
        events = []
        for person_id, followed in self._people.items():  # the hidden hold still, so a fall behind a table is told
            for listener, index in followed.hear(now_s):
                name, chance = listener.model.events[index], listener.chances.item(1 + index)
                if listener.model is first or name not in self._taken_names:
                    self._events += 1
                    events.append(Event(name, person_id, min(chance, 1.0), result.timestamp, self._events))
        for person in result.people:
            object.__setattr__(person, "posture", self._people[person.id].posture)
        object.__setattr__(result, "events", tuple(events))
        object.__setattr__(result, "tracks_gestures", True)

    def _lost_near(self, newcomer: Person, result: Result) -> _Followed | None:
        """Someone who has just vanished where a new id appears, as one who falls may. They are taken off the list."""
        present, place_m = {person.id for person in result.people}, newcomer.positions[PELVIS]
        apart_m = {
            key: math.dist(one.snapshot[PELVIS], place_m) for key, one in self._people.items() if key not in present
        }
        nearest = min(apart_m, key=apart_m.__getitem__, default=None)
        return self._people.pop(nearest) if nearest is not None and apart_m[nearest] < _SAME_PERSON_M else None

    def _compile_kernels(self) -> None:
        """With the first frame, so that no frame in mid-stream waits for them."""
        self._is_compiled = True
        points, numbers = np.zeros((JOINT_COUNT, 3), np.float32), np.zeros(JOINT_COUNT, np.float32)
        rows = snapshot(Person(0, 0.0, points, points, points, numbers, numbers > 0), Ground(), ())
        Listener(self._models[0]).hear(rows, rows)
        if self._models[0].has_hands:
            put_hand(np.zeros((len(HAND_JOINTS), 3), np.float32), 0, True, np.zeros((ROWS, 3), np.float32))


def open_recogniser(gestures: object, schema: Schema, *, has_hands: bool) -> Recogniser | None:
    """The recogniser that a tracker's `gestures` asks for, given its model's schema and whether it finds hands."""
    if isinstance(gestures, bool | np.bool_):
        if not gestures:
            return None
        gestures = GESTURE_MODEL
    if isinstance(gestures, str | Path):
        gestures = load_gesture_model(gestures)
    if not isinstance(gestures, GestureModel):
        raise InputError(f"gestures must be true, false or a gesture model's path, not this {type(gestures).__name__}")
    if not schema.has_body_joints:
        raise InputError("gestures are told from a body's 20 joints, which this model does not give")
    if gestures.has_hands and not has_hands:
        raise InputError("these gestures were taught with hands: turn hands on too")
    return Recogniser(gestures)
