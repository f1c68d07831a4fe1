"""One hand through time: its smoothed joints, the votes on its side and state, and what of it is reported."""

import math
from typing import NamedTuple

import numpy as np

from bodyforest_kernels.arrays import F32
from bodyforest_kernels.window import Window
from bodyforest_models.backends.survey import Sighting
from bodyforest_protocol.hand import HAND, HAND_JOINTS, HAND_SIDES, HAND_STATES

#: The pixels a metre that a camera must give at a hand for its fingers, its palm and its state to be reported.
FINGERS_PX_A_METRE, PALM_PX_A_METRE, STATE_PX_A_METRE = 220.0, 130.0, 100.0
#: Noise and blur cost as much as pixels do. So fingers also need this mean confidence, and a state this share of votes.
_FINGERS_CONFIDENCE, _STATE_SHARE = 0.5, 0.5
#: What a vote for each state counts. Many shapes that are taught as unknown are one finger's slight bend away from
#: another state, and people mean that state by them. Chosen against real finger spelling.
_STATE_WEIGHTS = np.array([0.5 if state == "unknown" else 1.0 for state in HAND_STATES], np.float32)
#: What has been reported stays so down to this share of those thresholds, lest it flicker.
_HOLD = 0.85
#: A window stays as it is while its anchor and axis would move by less, so that a still hand is sampled alike.
_STILL_M = 0.007
#: Votes are averaged over about this long. At a smoothing of 1, so are joints that move by less than the length.
_VOTES_S, _JOINTS_S, _JITTER_M = 0.05, 0.25, 0.024

_IS_AXIS = np.isin(np.arange(len(HAND_JOINTS)), HAND.axis)
_IS_PALM = np.array(HAND.parents) <= 0


class SeenHand(NamedTuple):
    """In the camera's frame. A joint that the sensor does not resolve has a confidence of 0."""

    side: str
    person_id: int | None
    confidence: float
    positions_m: F32  # (21, 3)
    joint_confidences: F32
    state: str
    has_fingers: bool


def _votes(sighting: Sighting) -> F32:
    """The weighted shares of a hand's area that name each side and state, shaped (sides, states)."""
    areas = np.square(sighting.traits[1 - len(HAND.labels) :])  # the last traits are the roots of the labels' areas
    votes = areas.reshape(len(HAND_SIDES), len(HAND_STATES)) * _STATE_WEIGHTS
    return np.asarray(votes / (votes.sum() + 1e-12))


class Track:
    def __init__(self, sighting: Sighting) -> None:
        self.sighting, self.votes = sighting, _votes(sighting)
        self.owner: tuple[int, str] | None = None  # a person's id, and the side of their body
        self.is_reported = False
        self._positions_m, self._velocity_m_s = sighting.positions_m, np.zeros(3, np.float32)
        self._window, self._state, self._has_fingers = Window.on(sighting.positions_m, HAND), "unknown", False

    def aim(self, elapsed_s: float) -> Window:
        """The window for the next frame."""
        window = Window.on(self.sighting.positions_m + self._velocity_m_s * elapsed_s, HAND)
        if max(map(math.dist, window, self._window, strict=True)) > _STILL_M:
            self._window = window
        return self._window

    def update(self, sighting: Sighting, elapsed_s: float, smoothing: float) -> None:
        """Each joint is held back less the further it has moved, so that quick motion does not lag."""
        step_m = sighting.positions_m[HAND.anchor] - self.sighting.positions_m[HAND.anchor]
        self._velocity_m_s = (self._velocity_m_s + step_m / elapsed_s) / 2
        self.sighting = sighting
        self.votes += (_votes(sighting) - self.votes) * -math.expm1(-elapsed_s / _VOTES_S)
        behind_m, strength = self._positions_m - sighting.positions_m, max(smoothing, 1e-6)
        held = np.exp(-elapsed_s / (_JOINTS_S * strength) - np.square(behind_m).sum(1) / (_JITTER_M * strength) ** 2)
        self._positions_m = sighting.positions_m + behind_m * held[:, None]

    def report(self, confidence: float, focal_px: float) -> SeenHand:
        px_a_metre = focal_px / max(float(self._positions_m[HAND.anchor, 2]), 1e-3)
        confidences, shares = self.sighting.confidences[1:], self.votes.sum(axis=0)
        resolved = min(px_a_metre / FINGERS_PX_A_METRE, float(confidences[~_IS_PALM].mean()) / _FINGERS_CONFIDENCE)
        self._has_fingers = resolved >= (_HOLD if self._has_fingers else 1)
        state = HAND_STATES[shares.argmax()]
        told = min(px_a_metre / STATE_PX_A_METRE, float(shares.max()) / _STATE_SHARE)
        self._state = state if told >= (_HOLD if state == self._state else 1) else "unknown"
        is_known = self._has_fingers or (_IS_PALM if px_a_metre >= PALM_PX_A_METRE else _IS_AXIS)
        person_id, side = self.owner or (None, HAND_SIDES[self.votes.sum(axis=1).argmax()])
        positions_m = self._positions_m.astype(np.float32)
        return SeenHand(
            side, person_id, confidence, positions_m, confidences * is_known, self._state, self._has_fingers
        )
