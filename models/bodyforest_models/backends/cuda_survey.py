"""A survey on the GPU: the frame goes up once, and only joints and people's pixels come back."""

from collections.abc import Sequence

import numpy as np

from bodyforest_kernels.cuda.device import address
from bodyforest_kernels.cuda.window import LISTING_MAPS, LISTING_PAINTED, LISTING_SIGHTED, MAX_LISTED
from bodyforest_kernels.window import Window
from bodyforest_models.backends.cuda_windows import MAX_WINDOWS, CameraPipeline
from bodyforest_models.backends.survey import Sighting, Survey
from bodyforest_models.detections import Detections
from bodyforest_protocol import Frame


class CudaSurvey(Survey):
    """A sighting's `cells` is their address on the GPU."""

    breadth = MAX_WINDOWS

    def __init__(self, pipeline: CameraPipeline, frame: Frame) -> None:
        super().__init__(pipeline.shared.model.schema)
        self._pipeline, self._depth_mm, self._rounds = pipeline, frame.depth, 0
        self._may_keep_maps = False

    def sight(self, windows: Sequence[Window]) -> list[Sighting | None]:
        firsts = range(0, len(windows), MAX_WINDOWS)
        return [one for first in firsts for one in self._sight_together(windows[first : first + MAX_WINDOWS])]

    def _sight_together(self, windows: Sequence[Window]) -> list[Sighting | None]:
        pipeline, shared, count = self._pipeline, self._pipeline.shared, len(windows)
        graph = pipeline.graph(pipeline.look_steps, count)
        if not self._rounds:
            np.copyto(pipeline.upload.source, self._depth_mm)
            shared.device.start(pipeline.upload)
        shared.windows[:count] = windows
        shared.shelf[0] = shelf = shared.shelf_address(self._rounds)
        graph.start()
        if not self._rounds:  # while the GPU works
            maps, self._may_keep_maps = pipeline.blank_maps()
            self.parts, self.person_map = maps[0], maps[1]
            shared.listing[LISTING_MAPS] = address(maps)
        self._rounds += 1
        graph.wait()
        reports, joints, apart = shared.reports[:count].copy(), len(self.schema.joints), shared.kernels.sighted_bytes
        ratings, traits = reports[:, : 1 + joints], reports[:, 1 + 4 * joints :]
        positions_m = reports[:, 1 + joints : 1 + 4 * joints].reshape(count, joints, 3)
        return [
            Sighting(positions_m[n], ratings[n], shelf + n * apart, traits[n]) if ratings.item(n, 0) else None
            for n in range(count)
        ]

    def paint(self, sightings: Sequence[Sighting]) -> None:
        """Those who are painted already head each list, so that the GPU need remember nothing of them."""
        pipeline, listing = self._pipeline, self._pipeline.shared.listing
        while sightings:
            room = MAX_LISTED - len(self.painted)
            listed, sightings = [*self.painted, *sightings[:room]], sightings[room:]
            listing[LISTING_SIGHTED : LISTING_SIGHTED + len(listed)] = [one.cells for one in listed]
            pipeline.graph(pipeline.paint_steps, len(listed))()
            painted = listing.item(LISTING_PAINTED)
            self.painted = [one for n, one in enumerate(listed) if painted >> n & 1]

    def detections(self) -> Detections:
        if not self._rounds:
            self.parts, self.person_map = np.zeros((2, *self._depth_mm.shape), np.uint8)
        elif not self._may_keep_maps:
            self.parts, self.person_map = self.parts.copy(), self.person_map.copy()
        return super().detections()
