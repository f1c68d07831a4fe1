"""Where a hand's pair looks in each frame: at the hands it follows, at people's wrists, and where its finder says."""

import math
from collections.abc import Mapping

import numpy as np

from bodyforest.hands.track import SeenHand, Track
from bodyforest.hands.wrists import Wrist, assign_owners, wrists_of
from bodyforest.tracking.searching import FinderSearch
from bodyforest.tracking.settings import DEFAULT_SMOOTHING
from bodyforest_kernels.arrays import F32
from bodyforest_kernels.window import Window
from bodyforest_models.backends.pair import FIRST_LOOKS, SURE, PairBackend, Proposal
from bodyforest_models.backends.survey import Sighting
from bodyforest_models.detections import reweighed
from bodyforest_protocol import Frame, InputError
from bodyforest_protocol.hand import HAND

#: The least between two runs of the finder, and between two looks at a wrist where no hand was seen.
FIND_EVERY_S, _RETRY_S = 0.25, 0.12
#: The most proposals that are looked at in one frame, which bounds its time.
_MAX_PROPOSALS = 6
#: Two sightings are of one hand if half of the joints of either lie this near to some joint of the other.
_COPY_M = 0.025
#: A wrist is not looked at with fewer pixels a metre.
_MIN_PX_A_METRE = 60.0
#: How many times the odds of being a hand are raised by a body's wrist beside it, and by a report in the last frame.
#: The second is more than the finder's greatest say, or a hand could be found in one frame and dropped in the next.
_WRIST_ODDS, _FOLLOWED_ODDS = 12.0, 6.0
#: The same with no wrist beside it. Tuned against ghosts in real empty rooms, where clutter gets many tries.
_ALONE_ODDS = 1 / 8
#: A proposal that gives a hand this surely is not also tried the other way up.
_CERTAIN = 0.95


def _anchor_m(sighting: Sighting) -> list[float]:
    return list(sighting.positions_m[HAND.anchor].tolist())


def _both_ways(window: Window) -> list[Window]:
    """Windows of the usual size along a proposal's axis. The finder sees a fist too coarsely to tell its ends apart."""
    (x, y, z), scale = window.axis_m, HAND.axis_m / max(math.hypot(*window.axis_m), 1e-6)
    return [Window(window.anchor_m, (x * way, y * way, z * way)) for way in (scale, -scale)]


def _is_copy(sighting: Sighting, other: Sighting) -> bool:
    """Whether two looks saw the same hand."""
    if math.dist(_anchor_m(sighting), _anchor_m(other)) > HAND.radius_m:
        return False
    distances_m = np.linalg.norm(sighting.positions_m[:, None] - other.positions_m, axis=2)
    return bool(min(np.median(distances_m.min(axis=axis)) for axis in (0, 1)) < _COPY_M)


class HandTracker:
    """Follows the hands of one stream. The back end itself remembers nothing."""

    def __init__(self, backend: PairBackend, smoothing: float = DEFAULT_SMOOTHING) -> None:
        schema = backend.schema if isinstance(backend, PairBackend) else None
        if not schema or (schema.labels, schema.joints) != (HAND.labels, HAND.joints):
            raise InputError("hands need a finder and a look with a hand's joints, as `bodyforest train hand` makes")
        self._backend, self._smoothing, self._search = backend, smoothing, FinderSearch(backend, FIND_EVERY_S)
        self._tracks: list[Track] = []
        self._retry_at_s: dict[tuple[int, str], float] = {}  # by a wrist's owner

    def track(self, frame: Frame, people: Mapping[int, F32], elapsed_s: float) -> list[SeenHand]:
        """The surest first. `people` are bodies' joints by id, in the frame's camera.

        `elapsed_s` is since the last frame. If it is not positive, the frames may have nothing in common.
        """
        if not self._search.advance(elapsed_s):
            self._tracks = []
        wrists = wrists_of(people)
        self._follow(frame, elapsed_s)
        assign_owners(self._tracks, wrists)
        self._look_at_wrists(frame, wrists)
        self._look_at_proposals(self._search.proposals(frame, self._whole_bodies_m(people)), frame, wrists)

        hands = []
        for track in self._tracks:
            odds = (_WRIST_ODDS if track.owner else _ALONE_ODDS) * (_FOLLOWED_ODDS if track.is_reported else 1)
            confidence = reweighed(float(track.sighting.confidences[0]), odds)
            if confidence >= SURE:
                hands.append(track.report(confidence, frame.camera.fx))
            elif track.is_reported and not track.owner:
                self._search.hurry()
            track.is_reported = confidence >= SURE
        self._tracks = [track for track in self._tracks if track.is_reported]
        return sorted(hands, key=lambda hand: -hand.confidence)

    def _follow(self, frame: Frame, elapsed_s: float) -> None:
        followed, self._tracks = self._tracks, []
        settled = self._backend.settle_all(frame, [track.aim(elapsed_s) for track in followed], 1)
        for track, sightings in zip(followed, settled, strict=True):
            if sightings:
                track.update(sightings[-1], elapsed_s, self._smoothing)
                self._admit(track)
            elif not track.owner:  # it may have moved too fast, and no wrist says where to
                self._search.hurry()

    def _whole_bodies_m(self, people: Mapping[int, F32]) -> F32:
        """The joints of those whose hands are both followed: their movements hide no hand for the finder to find."""
        owners = [track.owner[0] for track in self._tracks if track.owner]
        return np.array([joints_m for number, joints_m in people.items() if owners.count(number) == 2], np.float32)

    def _admit(self, new: Track) -> None:
        """Of two tracks on one hand, keep the one that is being reported, or else the surer."""
        for n, old in enumerate(self._tracks):
            if _is_copy(new.sighting, old.sighting):
                self._tracks[n] = max(old, new, key=lambda track: (track.is_reported, track.sighting.confidences[0]))
                return
        self._tracks.append(new)

    def _look_afresh(self, frame: Frame, window: Window, wrists: list[Wrist], say: float = 1.0) -> float:
        """Look through a window that follows no hand. Returns the look's confidence, without the finder's `say`."""
        if not (sightings := self._backend.settle(frame, window, FIRST_LOOKS)):
            return 0.0
        confidence = float(sightings[-1].confidences[0])
        if reweighed(confidence, say * _WRIST_ODDS) >= SURE:
            self._admit(Track(sightings[-1].with_odds(say)))
            assign_owners(self._tracks, wrists)
        return confidence

    def _look_at_wrists(self, frame: Frame, wrists: list[Wrist]) -> None:
        now_s = self._search.clock_s
        self._retry_at_s = {owner: at_s for owner, at_s in self._retry_at_s.items() if at_s > now_s}
        for owner, window in wrists:
            is_near = 0 < window.anchor_m[2] * _MIN_PX_A_METRE <= frame.camera.fx
            if is_near and owner not in self._retry_at_s and all(track.owner != owner for track in self._tracks):
                self._retry_at_s[owner] = now_s + _RETRY_S
                self._look_afresh(frame, window, wrists)

    def _look_at_proposals(self, proposals: list[Proposal], frame: Frame, wrists: list[Wrist]) -> None:
        looked = 0
        for proposal in proposals:
            window, sure = proposal.window, (track.sighting for track in self._tracks if track.is_reported)
            if any(math.dist(window.anchor_m, _anchor_m(sighting)) < HAND.apart_m for sighting in sure):
                continue
            confidence = 0.0
            for way in _both_ways(window):
                confidence = max(confidence, self._look_afresh(frame, way, wrists, proposal.say))
                if confidence >= _CERTAIN:
                    break
            if reweighed(confidence, proposal.say * _ALONE_ODDS) < SURE:
                self._search.refuse(proposal)
            if (looked := looked + 1) == _MAX_PROPOSALS:
                return
