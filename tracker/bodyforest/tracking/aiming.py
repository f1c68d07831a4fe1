"""Where a model looks in each frame of a stream: at the people it follows, and now and then for newcomers."""

import math
from typing import Any, NamedTuple

import numpy as np

from bodyforest.tracking.searching import MAX_STEP_S, FinderSearch, Search
from bodyforest.tracking.state import VELOCITY
from bodyforest.tracking.vectors import Array
from bodyforest_kernels.window import Vector, Window
from bodyforest_models import Backend, Detections
from bodyforest_models.backends.cpu import CpuBackend
from bodyforest_models.backends.pair import SURE, PairBackend, Proposal
from bodyforest_protocol import Camera, Frame
from bodyforest_protocol.poses import Matrix, moved

#: The least between two runs of the finder: four frames at 30 a second, so that a newcomer waits for under 0.15 s.
FIND_EVERY_S = 0.12
#: Someone with an id is looked for where they were for this long.
_MAX_UNSEEN_S = 0.15
#: A candidate without an id is worth a look in every frame from this belief. The finder brings the others back.
_FOLLOWED_BELIEF = 0.4
#: A window stays as it is while its anchor and axis would move by less, so that a still person is sampled alike.
_STILL_ANCHOR_M, _STILL_AXIS_M = 0.03, 0.05
#: A proposal has led to someone if a sure sighting's anchor is this near to its own.
_CONFIRMED_M = 0.2
#: A proposal this near to the anchor of someone who is followed is not looked at: no second person could be there.
_OWN_PROPOSAL_M = 0.15
#: Someone whose anchor is further than this outside a camera's view is not looked for by it.
_OUT_OF_VIEW_M = 0.5
#: Between searches, a whole-frame model reads the cells up to this far beyond the last joints of each candidate.
_BOX_MARGIN_M = 0.5
#: A search's box. With it the first frame compiles all that later ones need.
_EVERYWHERE_M = np.array([[[-np.inf] * 3, [np.inf] * 3]], np.float32)


class Outlook(NamedTuple):
    """How a frame stands to the tracks."""

    to_camera: Matrix | None = None  # from their frame; None if it is the camera's own
    ahead_s: float | None = None  # by how much it is later than they are; None if only this camera moves them on


def _advance(search: Search, tracks: Array, elapsed_s: float) -> bool:
    """As `Search.advance`, and the next search is of everything while someone is hidden."""
    is_next = search.advance(elapsed_s)
    hidden = (tracks[slot] for slot in _used_slots(tracks) if tracks["candidate"].item(slot) < 0)
    if any(track["id"] and not _is_doubtful(track) for track in hidden):
        search.widen()
    return is_next


def _is_doubtful(track: Any) -> bool:
    """Whether it is more likely furniture: never seen clearly or walking, and not believed now."""
    return bool(track["belief"] < SURE and track["trust"] == 0)


def _used_slots(tracks: Array) -> list[int]:
    return list(tracks["frames"].nonzero()[0].tolist())


class Aimer:
    """Chooses a pair's windows for one stream. The back end itself remembers nothing."""

    def __init__(self, backend: PairBackend) -> None:
        self._backend, self._schema, self._search = backend, backend.schema, FinderSearch(backend, FIND_EVERY_S)
        self._size = backend.schema.size  # the lengths above are for a person
        self._windows: dict[int, Window] = {}  # by slot
        self._sure_m = np.zeros((0, len(backend.schema.joints), 3), np.float32)  # those seen surely in the last frame

    def detect(self, frame: Frame, tracks: Array, elapsed_s: float, outlook: Outlook) -> Detections:
        """`elapsed_s` is since the last frame. If it is not positive, the frames may have nothing in common."""
        is_next = _advance(self._search, tracks, elapsed_s)
        proposals, followed = self._search.proposals(frame, self._sure_m), []
        if (ahead_s := elapsed_s if outlook.ahead_s is None else outlook.ahead_s) <= MAX_STEP_S:
            followed = self._follow(tracks, max(ahead_s, 0.0), outlook.to_camera, frame.camera)
        if proposals and followed and is_next:
            proposals = self._away_from(proposals, self._sure_m[:, self._schema.anchor].tolist(), _OWN_PROPOSAL_M)
        found = self._backend.look(frame, followed, proposals)
        expected = sum(tracks["belief"].item(slot) >= SURE for slot in self._windows)
        if outlook.ahead_s is not None:  # the others may be hidden from this camera only
            expected = min(expected, len(self._sure_m))
        self._sure_m = found.positions_m[found.confidences >= SURE]
        if len(self._sure_m) < expected:
            self._search.hurry()
        if proposals:
            self._refuse(proposals, followed)
        return found

    def _away_from(self, proposals: list[Proposal], anchors_m: list[Vector], least_m: float) -> list[Proposal]:
        """Those that are at least this far from every one of the anchors."""
        least_m *= self._size
        return [one for one in proposals if all(math.dist(one.window.anchor_m, at_m) >= least_m for at_m in anchors_m)]

    def _is_wanted(self, track: Any) -> bool:
        """A doubtful candidate rests while the scene does: more looks would see the same."""
        if _is_doubtful(track) and self._search.is_scene_still:
            return False
        if track["candidate"] < 0:
            return bool(track["id"] > 0 and track["step_s"] < _MAX_UNSEEN_S)
        return bool(track["id"] > 0 or track["belief"] >= _FOLLOWED_BELIEF)

    def _follow(self, tracks: Array, ahead_s: float, to_camera: Matrix | None, camera: Camera) -> list[Window]:
        windows = {}
        for slot in _used_slots(tracks):
            if not self._is_wanted(track := tracks[slot]):
                continue
            unseen_s = 0.0 if track["candidate"] >= 0 else track["step_s"]
            joints_m = track["seen_m"] + track["path"][VELOCITY] * (ahead_s + unseen_s)
            window = Window.on(joints_m if to_camera is None else moved(joints_m, to_camera), self._schema)
            if to_camera is not None and not self._is_in_view(window, camera):
                continue
            windows[slot] = window
            if last := self._windows.get(slot):
                anchor_m, axis_m = map(math.dist, last, window, strict=True)
                if anchor_m < _STILL_ANCHOR_M * self._size and axis_m < _STILL_AXIS_M * self._size:
                    windows[slot] = last
        self._windows = windows
        return list(windows.values())

    def _is_in_view(self, window: Window, camera: Camera) -> bool:
        if (z_m := window.anchor_m[2]) <= 0:
            return False
        column, row = camera.project(np.array(window.anchor_m)).tolist()
        margin_px = _OUT_OF_VIEW_M * self._size * camera.fx / z_m
        return bool(-margin_px < column < camera.width + margin_px and -margin_px < row < camera.height + margin_px)

    def _refuse(self, proposals: list[Proposal], followed: list[Window]) -> None:
        """Tell the search which proposals led to nobody."""
        anchors_m = self._sure_m[:, self._schema.anchor].tolist() + [window.anchor_m for window in followed]
        for proposal in self._away_from(proposals, anchors_m, _CONFIRMED_M):
            self._search.refuse(proposal)


class BoxAimer:
    """Keeps a whole-frame model to the surroundings of its last candidates, except when the stream is searched."""

    def __init__(self, backend: CpuBackend) -> None:
        schema = backend.model.schema
        self._backend, self._search, self._margin_m = backend, Search(FIND_EVERY_S), _BOX_MARGIN_M * schema.size
        self._last_m = self._sure_m = np.zeros((0, len(schema.joints), 3), np.float32)

    def detect(self, frame: Frame, tracks: Array, elapsed_s: float, outlook: Outlook) -> Detections:
        """As `Aimer.detect`. The boxes are in the camera's frame: one that moves changes the scene."""
        _advance(self._search, tracks, elapsed_s)
        if not frame.camera.is_pinhole:
            return self._backend.detect(frame)
        if self._search.begin(frame, self._sure_m) or not self._search.is_scene_still:
            boxes_m = _EVERYWHERE_M
        else:
            corners_m = self._last_m.min(axis=1) - self._margin_m, self._last_m.max(axis=1) + self._margin_m
            boxes_m = np.stack(corners_m, axis=1)
        found = self._backend.read_frame(frame, boxes_m)[1]
        sure_m = found.positions_m[found.confidences >= SURE]
        if len(sure_m) < len(self._sure_m):
            self._search.hurry()
        self._last_m, self._sure_m = found.positions_m, sure_m
        return found


def aimer_for(backend: Backend) -> Aimer | BoxAimer | None:
    """None for a back end that reads every frame whole: a GPU's, a user's own, or one of a model without joints."""
    if isinstance(backend, PairBackend):
        return Aimer(backend)
    return BoxAimer(backend) if isinstance(backend, CpuBackend) and backend.model.decoder else None
