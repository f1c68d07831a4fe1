"""When a stream is searched for newcomers, and which of a finder's proposals are worth a look."""

import math
from dataclasses import dataclass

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
#: After a proposal led to nobody new, the same one waits: this long at first, then twice as long up to a limit.
_FIRST_WAIT_S, _MAX_WAIT_S = 0.1, 1.6


@dataclass
class _Refusal:
    """A proposal that led to nobody, such as a coat on a chair."""

    proposal: Proposal
    wait_s: float
    until_s: float  # on the stream's clock


class Search:
    """One stream's searches for newcomers: at most every `every_s`, and then mostly where the scene has changed."""

    def __init__(self, every_s: float) -> None:
        self._every_s = every_s
        self._changes: Changes | None = None
        self.clock_s = self._check_at_s = self._search_all_at_s = 0.0
        self._searched_s = self._searched_all_s = -math.inf

    def advance(self, elapsed_s: float) -> bool:
        """Move on to a frame, and say whether it follows the last. If not, everything is searched afresh."""
        if is_next := 0 < elapsed_s <= MAX_STEP_S:
            self.clock_s += elapsed_s
        else:
            self._check_at_s = self._search_all_at_s = self.clock_s = self.clock_s + _MAX_WAIT_S
        return is_next

    @property
    def is_scene_still(self) -> bool:
        """Whether nothing has changed lately but those who are followed."""
        return self._changes is not None and self._changes.latest_s < self.clock_s - _FRESH_S

    def widen(self) -> None:
        """Someone is hidden, and may show too little to count as a change: let the next search be of everything."""
        self._search_all_at_s = self.clock_s

    def hurry(self) -> None:
        """Someone is lost: search everything as soon as may be, unless this frame has been searched."""
        if self._searched_s != self.clock_s:
            self._check_at_s = self._search_all_at_s = self.clock_s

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
        elif self.is_scene_still:
            return False
        self._searched_s = now_s
        return True

    def covers(self, pixels: I32) -> bool:
        """Whether the search that has begun is for these flat indices into the frame."""
        assert self._changes
        is_of_all = self._searched_all_s == self.clock_s
        return is_of_all or self._changes.share_changed(pixels, self.clock_s - _FRESH_S) >= _CHANGED_SHARE


class FinderSearch(Search):
    """A search by a pair's finder, which remembers where that was wrong."""

    def __init__(self, backend: PairBackend, every_s: float) -> None:
        super().__init__(every_s)
        self._backend, self._same_place_m = backend, _SAME_PLACE_M * backend.schema.size
        self._refusals: list[_Refusal] = []

    def proposals(self, frame: Frame, bodies_m: F32) -> list[Proposal]:
        """Those that are worth a look, the likeliest first; none in most frames."""
        if not self.begin(frame, bodies_m):
            return []
        self._refusals = [one for one in self._refusals if self.clock_s < one.until_s + _MAX_WAIT_S]
        waiting = [one.proposal for one in self._refusals if self.clock_s < one.until_s]
        return [
            proposal
            for proposal in self._backend.find(frame)
            if not any(self._is_same(proposal, earlier) for earlier in waiting) and self.covers(proposal.pixels)
        ]

    def refuse(self, proposal: Proposal) -> None:
        """Note that a proposal led to nobody new."""
        earlier = [one for one in self._refusals if self._is_same(proposal, one.proposal)]
        wait_s = min(max((2 * one.wait_s for one in earlier), default=_FIRST_WAIT_S), _MAX_WAIT_S)
        self._refusals = [one for one in self._refusals if not self._is_same(proposal, one.proposal)]
        self._refusals.append(_Refusal(proposal, wait_s, self.clock_s + wait_s))

    def _is_same(self, proposal: Proposal, earlier: Proposal) -> bool:
        is_near = math.dist(proposal.window.anchor_m, earlier.window.anchor_m) < self._same_place_m
        return is_near and len(proposal.pixels) <= _SAME_GROWTH * len(earlier.pixels)
