"""The people kernels with their working buffers: Evidence in, joints and maps out."""

import numpy as np

from bodyforest_kernels.arrays import F32, U8, U16
from bodyforest_kernels.cpu import people
from bodyforest_kernels.cpu.image import fill_maps
from bodyforest_kernels.cpu.team import Team
from bodyforest_kernels.grid import Grid
from bodyforest_kernels.structures import Decoder, Evidence
from bodyforest_kernels.structures.decoder import MAX_CANDIDATES, TRAIT_COUNT
from bodyforest_kernels.structures.leaves import JOINT_COUNT


class PeopleFinder:
    def __init__(self, grid_shape: tuple[int, int], decoder: Decoder, team: Team) -> None:
        cells = grid_shape[0] * grid_shape[1]
        self._decoder, self._team, self._vote_gains = decoder, team, decoder.vote_gains
        self._anchor_votes = np.empty((4, cells + 1), np.float32)
        self._clouds = np.empty((team.size, people.JOINTS_A_PASS * 4 * (2 * cells + 1)), np.float32)
        self._surfaces = np.empty((cells, 5), np.float32)
        self._members = np.empty(cells + 1, np.int32)
        self._starts = np.empty(MAX_CANDIDATES + 1, np.int32)
        self._anchors = np.empty((MAX_CANDIDATES, 4), np.float32)
        self._joints = np.empty((MAX_CANDIDATES, JOINT_COUNT, 5), np.float32)
        self._traits = np.empty((MAX_CANDIDATES, decoder.judge.output.shape[1]), np.float32)
        self._labels = np.empty(grid_shape, np.uint16)
        self._found = self._starts[0] = 0

    def find(self, evidence: Evidence, cell_mm: U16, grid: Grid) -> tuple[F32, F32]:
        """Positions (people, 20, 3) and confidences (people, 21), the person's first."""
        decoder, judge, (cells, parts, votes) = self._decoder, self._decoder.judge, evidence
        found = people.group_cells(
            cells,
            parts,
            votes,
            cell_mm,
            grid.x.slopes,
            grid.y.slopes,
            grid.cell_area,
            float(decoder.max_background),
            float(decoder.anchor_radius_m),
            float(decoder.min_anchor_mass),
            float(decoder.member_radius_m),
            self._anchor_votes,
            self._surfaces,
            self._anchors,
            self._members,
            self._starts,
        )
        groups, joints = (self._surfaces, self._anchors[:found], self._members, self._starts), self._joints[:found]
        voting = self._vote_gains, decoder.part_rule, float(decoder.joint_radius_m)

        def place(lane: int) -> None:
            share = self._team.share(JOINT_COUNT, lane)
            people.place_joints(parts, votes, *groups, *voting, self._clouds[lane], joints, share.start, share.stop)

        self._team.run(place)
        people.describe(parts, *groups, joints, self._traits)
        positions_m = np.empty((found, JOINT_COUNT, 3), np.float32)
        confidences = np.empty((found, 1 + JOINT_COUNT), np.float32)
        network = judge.hidden, judge.hidden_bias, judge.output, judge.output_bias
        kept = people.judge_and_label(
            cells, parts, *groups[2:], joints, self._traits, *network, positions_m, confidences, self._labels.ravel()
        )
        self._found = found
        return positions_m[:kept], confidences[:kept]

    def traits(self) -> F32:
        """What the judge saw of each of the last frame's candidates that had any cells, kept or not."""
        return self._traits[np.flatnonzero(np.diff(self._starts[: self._found + 1])), :TRAIT_COUNT]

    def maps(self, depth_mm: U16, cell_mm: U16, grid: Grid) -> tuple[U8, U8]:
        """The part map and person map of the people last found."""
        parts, person_map = np.empty(depth_mm.shape, np.uint8), np.empty(depth_mm.shape, np.uint8)
        axes = grid.y.cell_before, grid.y.cost_before, grid.x.cell_before, grid.x.cost_before
        size = self._team.size
        self._team.run(lambda lane: fill_maps(depth_mm, cell_mm, self._labels, *axes, parts, person_map, lane, size))
        return parts, person_map
