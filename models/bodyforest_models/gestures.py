"""A gesture model: a small deep neural decision forest over the last seconds of one person's joints."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bodyforest_kernels.arrays import F32, I32, expect_array, expect_number
from bodyforest_protocol import POSTURES, InputError

#: A person is looked at this often, whatever the camera's rate. Each time is a tick.
TICK_S = 1 / 15
#: How many numbers describe a body at one tick, and how many more its two hands. See bodyforest/gestures/inputs.py.
BODY_INPUTS, HAND_INPUTS = 113, 60
KNOWN_POSTURES = POSTURES[:-1]
MAX_EVENTS, MAX_NAME_CHARACTERS = 100, 100
_MAX_WINDOW_TICKS, _MAX_WIDTH = 300, 1024


def _is_text(name: str) -> bool:
    """Persian and emoji are written with joiners, and Japanese with a wide space. Python calls neither printable."""
    return name.translate(dict.fromkeys((0x200C, 0x200D, 0x3000))).isprintable()


def check_event_name(name: object) -> None:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARACTERS and _is_text(name)):
        raise InputError(f"a gesture's name must be 1 to {MAX_NAME_CHARACTERS} printable characters, not {name!r:.80}")


@dataclass(frozen=True, eq=False)
class GestureModel:
    """Two layers turn each tick's inputs into channels, and the channels are averaged over spans of the past.

    Soft trees split on those means. Their leaves add up to a score for no event, for each event and for each posture.
    """

    events: tuple[str, ...]
    has_postures: bool
    has_hands: bool  # whether it reads them
    threshold: float  # the chance from which an event is given
    pauses_s: F32  # (events,): for how long an event's chance must stay low before it is given again
    spans: I32  # (spans + 1,): span n holds the ticks from spans[n] ago up to, but without, spans[n + 1] ago
    first_layer: F32  # (hidden, inputs + 1); in each matrix the last column is the bias
    second_layer: F32  # (channels, hidden + 1)
    splits: F32  # (trees * (leaves - 1), spans * channels + 1), each tree's level by level
    leaves: F32  # (trees, leaves, 1 + events + postures)
    recipe: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        expect_number("the number of events", len(self.events), int, 1, MAX_EVENTS)
        for name in self.events:
            check_event_name(name)
        if len(set(self.events)) < len(self.events):
            raise InputError("two events have the same name")
        if not (isinstance(self.has_postures, bool) and isinstance(self.has_hands, bool)):
            raise InputError("has_postures and has_hands must be true or false")
        expect_number("threshold", self.threshold, float, 0.05, 1)
        expect_array("pauses_s", self.pauses_s, np.float32, (len(self.events),), (0, 60))
        expect_array("spans", self.spans, np.int32, (None,), (0, _MAX_WINDOW_TICKS))
        if len(self.spans) < 2 or np.diff(self.spans).min() < 1:
            raise InputError("spans must rise")
        expect_array("first_layer", self.first_layer, np.float32, (None, self.input_count + 1))
        expect_array("second_layer", self.second_layer, np.float32, (None, len(self.first_layer) + 1))
        expect_number("the number of channels", len(self.second_layer), int, 1, _MAX_WIDTH)
        scores = 1 + len(self.events) + self.has_postures * len(KNOWN_POSTURES)
        expect_array("leaves", self.leaves, np.float32, (None, None, scores))
        trees, leaves, _ = self.leaves.shape
        if leaves < 2 or leaves.bit_count() != 1:
            raise InputError(f"a tree's leaves must be a power of two, not {leaves}")
        means = (len(self.spans) - 1) * len(self.second_layer)
        expect_array("splits", self.splits, np.float32, (trees * (leaves - 1), means + 1))

    @property
    def input_count(self) -> int:
        return BODY_INPUTS + self.has_hands * HAND_INPUTS

    def describe(self) -> dict[str, Any]:
        """Facts for people to read, as JSON values."""
        return {
            "kind": "gestures",
            "events": list(self.events),
            "postures": list(KNOWN_POSTURES) if self.has_postures else None,
            "reads_hands": self.has_hands,
            "window_s": round(int(self.spans[-1]) * TICK_S, 2),
            "trees": len(self.leaves),
            "depth": self.leaves.shape[1].bit_length() - 1,
            "parameters": sum(one.size for one in (self.first_layer, self.second_layer, self.splits, self.leaves)),
            "recipe": dict(self.recipe),
        }
