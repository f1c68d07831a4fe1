"""When a stream is searched for newcomers, and which of a finder's proposals are worth a look."""

import math
from dataclasses import dataclass
from itertools import compress

from bodyforest.tracking.changes import Changes
from bodyforest_kernels.arrays import F32, I32
from bodyforest_models.backends.pair import PairBackend, Proposal
from bodyforest_protocol import Frame

#: After a longer gap, two frames have nothing in common.
MAX_STEP_S = 0.4
#: A place is searched while it differs from what is known, and for this long after.
_FRESH_S = 0.3
#: A proposal is at such a place if this share of its cells is.
_CHANGED_SHARE = 0.1
#: Between two searches of everything, changed or not.
_SEARCH_ALL_EVERY_S = 1.6
#: A proposal is the same as an earlier one if its anchor is this near, for a person, and its cells are no more than
#: this many times as many.
_SAME_PLACE_M, _SAME_GROWTH = 0.15, 1.4
#: After a proposal led to nobody new, the same one waits: this long at first, then twice as long up to a limit,
#: which is longer if its place has not changed since.
_FIRST_WAIT_S, _MAX_WAIT_S, _MAX_STILL_WAIT_S = 0.1, 1.6, 6.4


@dataclass
class _Refusal:
    """A proposal that led to nobody, such as a coat on a chair."""

    proposal: Proposal
    wait_s: float
    made_s: float  # on the stream's clock


class Search:
    """One stream's searches for newcomers: at most every `every_s`, and then mostly where the scene has changed."""

    def __init__(self, every_s: float) -> None:
        self._every_s = every_s
        self._changes: Changes | None = None
        self.clock_s = self._check_at_s = self._search_all_at_s = 0.0
        self._searched_s = self._searched_all_s = -math.inf
        self._is_routine = False  # whether the next search of everything is called for by the clock alone

    def advance(self, elapsed_s: float) -> bool:
        """Move on to a frame, and say whether it follows the last. If not, everything is searched afresh."""
        if is_next := 0 < elapsed_s <= MAX_STEP_S:
            self.clock_s += elapsed_s
        else:
            self.clock_s += _MAX_WAIT_S
            self.hurry()
        return is_next

    @property
    def is_scene_still(self) -> bool:
        """Whether nothing has changed lately but those who are followed."""
        return self._changes is not None and self._changes.latest_s < self.clock_s - _FRESH_S

    def widen(self) -> None:
        """Someone is hidden, and may show too little to count as a change: let the next search be of everything."""
        self._search_all_at_s, self._is_routine = self.clock_s, False

    def hurry(self) -> None:
        """Someone is lost: search everything as soon as may be, unless this frame has been searched."""
        if self._searched_s != self.clock_s:
            self._check_at_s = self.clock_s
            self.widen()

    def begin(self, frame: Frame, bodies_m: F32) -> bool:
        """Whether to search this frame. Changes round `bodies_m`, (people, joints, 3), are no reason to."""
        now_s = self.clock_s
        if now_s < self._check_at_s:
            return False
        self._check_at_s = now_s + self._every_s
        if self._changes is None or self._changes.camera != frame.camera:
            self._changes = Changes(frame.camera)
        self._changes.update(frame, bodies_m, now_s)
        if now_s >= self._search_all_at_s:
            self._searched_all_s, self._search_all_at_s = now_s, now_s + _SEARCH_ALL_EVERY_S
            self._is_routine = True
        elif self.is_scene_still:
            return False
        self._searched_s = now_s
        return True

    def covers(self, pixels: I32) -> bool:
        """Whether the search that has begun is for these flat indices into the frame."""
        return self._searched_all_s == self.clock_s or self.has_changed(pixels, self.clock_s - _FRESH_S)

    def has_changed(self, pixels: I32, since_s: float) -> bool:
        assert self._changes
        return self._changes.share_changed(pixels, since_s) >= _CHANGED_SHARE


class FinderSearch(Search):
    """A search by a pair's finder, which remembers where that was wrong."""

    def __init__(self, backend: PairBackend, every_s: float) -> None:
        super().__init__(every_s)
        self._backend, self._same_place_m = backend, _SAME_PLACE_M * backend.schema.size
        self._refusals: list[_Refusal] = []
        self._put_off: list[Proposal] = []

    def advance(self, elapsed_s: float) -> bool:
        if not (is_next := super().advance(elapsed_s)):
            self._refusals, self._put_off = [], []
        return is_next

    def proposals(self, frame: Frame, bodies_m: F32) -> list[Proposal]:
        """Those that are worth a look, the likeliest first; none in most frames.

        A routine search of everything mostly finds furniture. So what it finds at unchanged places is put off, and the
        frames that follow take one each.
        """
        if self._changes and self._changes.camera != frame.camera:
            self._put_off = []  # their pixels are another image's
        is_routine = self._is_routine
        if not self.begin(frame, bodies_m):
            first, self._put_off = self._put_off[:1], self._put_off[1:]
            return first
        self._refusals = [one for one in self._refusals if self.clock_s < one.made_s + one.wait_s + _MAX_STILL_WAIT_S]
        due = [one for one in self._backend.find(frame) if self.covers(one.pixels) and not self._must_wait(one)]
        if self._searched_all_s != self.clock_s:
            return due
        is_urgent = [not is_routine or self.has_changed(one.pixels, self.clock_s - _FRESH_S) for one in due]
        self._put_off = [one for one, at_once in zip(due, is_urgent, strict=True) if not at_once]
        return list(compress(due, is_urgent))

    def _must_wait(self, proposal: Proposal) -> bool:
        if not (refusal := self._refusal_of(proposal)):
            return False
        most_s = _MAX_WAIT_S if self.has_changed(proposal.pixels, refusal.made_s) else _MAX_STILL_WAIT_S
        return self.clock_s < refusal.made_s + min(refusal.wait_s, most_s)

    def refuse(self, proposal: Proposal) -> None:
        """Note that a proposal led to nobody new."""
        earlier = self._refusal_of(proposal)
        wait_s = min(2 * earlier.wait_s, _MAX_STILL_WAIT_S) if earlier else _FIRST_WAIT_S
        self._refusals = [one for one in self._refusals if not self._is_same(proposal, one.proposal)]
        self._refusals.append(_Refusal(proposal, wait_s, self.clock_s))

    def _refusal_of(self, proposal: Proposal) -> _Refusal | None:
        return next((one for one in reversed(self._refusals) if self._is_same(proposal, one.proposal)), None)

    def _is_same(self, proposal: Proposal, earlier: Proposal) -> bool:
        is_near = math.dist(proposal.window.anchor_m, earlier.window.anchor_m) < self._same_place_m
        return is_near and len(proposal.pixels) <= _SAME_GROWTH * len(earlier.pixels)
