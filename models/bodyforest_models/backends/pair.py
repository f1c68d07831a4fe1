"""The back end of a finder and a look, on any device: find where to look, then look there."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from bodyforest_kernels.arrays import I32
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.structures.decoder import MIN_CONFIDENCE
from bodyforest_kernels.window import Window
from bodyforest_models.backends.base import ModelBackend
from bodyforest_models.backends.survey import Sighting, Survey
from bodyforest_models.detections import Detections
from bodyforest_protocol import Frame

#: A window is aimed again at what was seen through it, for up to this many looks, while that moves its anchor or the
#: end of its axis by more than these shares of the usual axis. A proposal gets at least FIRST_LOOKS.
MAX_LOOKS, SETTLED_ANCHOR, SETTLED_AXIS, FIRST_LOOKS = 3, 0.28, 0.4, 2
#: Sightings this sure take their pixels before any doubtful one does.
SURE = 0.5
#: With more than this share of its pixels already painted, a proposal is not looked at.
TAKEN_PROPOSAL = 0.75
#: The finder sees more of the room than a window does, and errs elsewhere. So it has a say: the odds of what is seen at
#: a proposal are multiplied by the root of its own, up to this factor either way. Synthetic scenes fit a power of 0.6.
MAX_SAY = 5.0
#: `PairBackend.look` multiplies by this too, which leaves as many false people in those scenes as without that say.
PROPOSAL_ODDS = 0.5


class Proposal(NamedTuple):
    """Where the finder thinks that someone may be."""

    window: Window
    pixels: I32  # flat indices into the frame, of the cells that voted for it
    say: float = 1.0  # the finder's, in the odds of a sighting there


def propose(finder: ModelBackend, frame: Frame) -> list[Proposal]:
    """The likeliest first."""
    small, sources = finder.straightened(frame)
    found = finder.detect_straight(small)
    owners, pixels = found.person_map[::CELL_PX, ::CELL_PX], sources[::CELL_PX, ::CELL_PX]
    says = np.sqrt(found.confidences / (1.000001 - found.confidences)).clip(1 / MAX_SAY, MAX_SAY).tolist()
    return [
        Proposal(Window.on(found.positions_m[n], finder.model.schema), pixels[owners == n + 1], says[n])
        for n in np.argsort(-found.confidences, kind="stable").tolist()
    ]


def _surest_first(sightings: Iterable[Sighting]) -> list[Sighting]:
    return sorted(sightings, key=lambda one: one.confidences.item(0), reverse=True)


class PairBackend:
    """Remembers nothing of earlier frames: a tracker passes in the windows of the people whom it follows."""

    def __init__(self, finder: ModelBackend, look: ModelBackend) -> None:
        self.finder, self.looker, self.name, self.schema = finder, look, look.name, look.model.schema

    def detect(self, frame: Frame) -> Detections:
        return self.look(frame, (), self.find(frame))

    def find(self, frame: Frame) -> list[Proposal]:
        return propose(self.finder, frame)

    def look(self, frame: Frame, followed: Sequence[Window], proposals: Sequence[Proposal]) -> Detections:
        """Everyone who is seen through these windows, once each."""
        survey, doubtful = self.looker.survey(frame), list[Sighting]()

        def admit(settled: list[list[Sighting]]) -> None:
            sure = []
            for sighting in _surest_first(sightings[-1] for sightings in settled if sightings):
                if (confidence := sighting.confidences.item(0)) >= SURE:
                    sure.append(sighting)
                elif confidence >= MIN_CONFIDENCE:
                    doubtful.append(sighting)
            survey.paint(sure)

        def is_open(proposal: Proposal) -> bool:
            return survey.taken(proposal.pixels) <= TAKEN_PROPOSAL

        admit(self._settle(survey, followed, 1))
        waiting = filter(is_open, proposals)
        while group := list(islice(waiting, survey.breadth)):
            settled = self._settle(survey, [proposal.window for proposal in group], FIRST_LOOKS)
            for proposal, sightings in zip(group, settled, strict=True):
                if proposal is group[0] or is_open(proposal):
                    admit([[one.with_odds(PROPOSAL_ODDS * proposal.say) for one in sightings[-1:]]])
        survey.paint(_surest_first(doubtful))
        return survey.detections()

    def settle(self, frame: Frame, window: Window, least_looks: int) -> list[Sighting]:
        """The sightings through a window and through those that follow from it; none if the last sees nobody."""
        return self.settle_all(frame, [window], least_looks)[0]

    def settle_all(self, frame: Frame, windows: Sequence[Window], least_looks: int) -> list[list[Sighting]]:
        """`settle` for several windows, which a GPU takes together."""
        return self._settle(self.looker.survey(frame), windows, least_looks) if windows else []

    def _settle(self, survey: Survey, windows: Sequence[Window], least_looks: int) -> list[list[Sighting]]:
        """In rounds: each looks once through every window that has not settled yet."""
        settled: list[list[Sighting]] = [[] for _ in windows]
        aimed, looks = dict(enumerate(windows)), 0
        while aimed:
            this_round, aimed, looks = aimed, {}, looks + 1
            for (n, earlier), sighting in zip(this_round.items(), survey.sight([*this_round.values()]), strict=True):
                if sighting is None:
                    settled[n].clear()
                    continue
                settled[n].append(sighting)
                window = Window.on(sighting.positions_m, self.schema)
                anchor_m, axis_m = map(math.dist, earlier, window, strict=True)
                is_settled = max(anchor_m / SETTLED_ANCHOR, axis_m / SETTLED_AXIS) <= self.schema.axis_m
                if looks < MAX_LOOKS and not (is_settled and looks >= least_looks):
                    aimed[n] = window
        return settled
