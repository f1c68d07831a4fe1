"""The launches that lead from Evidence to people. The kernels' comments give each array's layout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.cuda.defines import kernel
from bodyforest_kernels.cuda.device import WARP, Device, DeviceArray, Launch, blocks_for
from bodyforest_kernels.cuda.image import Features
from bodyforest_kernels.cuda.leaves import GridEvidence
from bodyforest_kernels.grid import Grid
from bodyforest_kernels.structures import Decoder
from bodyforest_kernels.structures.decoder import ANCHOR_SAMPLES, MAX_CANDIDATES
from bodyforest_kernels.structures.leaves import JOINT_COUNT, PART_COUNT

_CELL_THREADS, _JOINT_THREADS = 256, 512


def _pack(decoder: Decoder) -> tuple[NDArray[Any], ...]:
    judge = decoder.judge
    return decoder.vote_gains, judge.hidden, judge.hidden_bias, judge.output, judge.output_bias


def find_people(
    device: Device,
    features: Features,
    evidence: GridEvidence,
    grid: Grid,
    decoder: Decoder,
    ratings: DeviceArray,
    positions_m: DeviceArray,
) -> tuple[list[Launch], DeviceArray]:
    """The launches that fill `ratings` (candidates, 21) and `positions_m`, and the grid of labels that they leave."""
    cells = int(features.alive.size)
    blocks = blocks_for(cells, _CELL_THREADS)
    points_a_cell = 2 if decoder.part_share else 1
    vote_gains, *judge = device.constants(decoder, _pack)
    slopes = [device.upload(axis.slopes) for axis in (grid.y, grid.x)]

    def floats(*shape: int) -> DeviceArray:
        return device.empty(shape, np.float32)

    def ints(*shape: int) -> DeviceArray:
        return device.empty(shape, np.int32)

    def grouping(name: str, blocks: tuple[int, ...], *arguments: object) -> Launch:
        defines = {"THREADS": _CELL_THREADS, "POINTS_A_CELL": points_a_cell}
        return Launch(kernel("anchors.cu", name, **defines), blocks, (_CELL_THREADS,), arguments)

    def placing(name: str, blocks: tuple[int, ...], threads: int, *arguments: object) -> Launch:
        defines = {"THREADS": _JOINT_THREADS, "POINTS_A_CELL": points_a_cell, "UNITS": len(decoder.judge.hidden)}
        return Launch(kernel("joints.cu", name, **defines), blocks, (threads,), arguments)

    sights, cell_votes, labels = floats(cells, 4), floats(cells, 4), device.empty(cells, np.uint16)
    block_tallies, tally, listed_cells, listed_votes = ints(blocks, 4), ints(4), ints(cells), floats(cells, 4)
    drawn, densities, ends = floats(ANCHOR_SAMPLES, 4), floats(ANCHOR_SAMPLES), floats(ANCHOR_SAMPLES, 4)
    anchors, spans = floats(MAX_CANDIDATES, 4), ints(MAX_CANDIDATES, 2)
    membership = ints(cells, 2), ints(blocks, MAX_CANDIDATES)
    members = floats(JOINT_COUNT, points_a_cell * cells, 4), floats(PART_COUNT, cells)
    joints = floats(MAX_CANDIDATES, JOINT_COUNT, 4), floats(MAX_CANDIDATES, JOINT_COUNT + PART_COUNT)
    # Each call lists what the kernel reads, and then what it writes.
    # fmt: off
    return [
        grouping("weigh_cells", (blocks,),
                 *features.work_arguments, features.alive, *evidence, *slopes, grid.cell_area,
                 float(decoder.max_background),
                 sights, cell_votes, labels, block_tallies),
        grouping("gather_cells", (blocks,),
                 cells, cell_votes, block_tallies,
                 listed_cells, listed_votes, drawn, tally),
        grouping("shift_draws", (ANCHOR_SAMPLES,),
                 tally, listed_votes, drawn, float(decoder.anchor_radius_m**-2), float(decoder.min_anchor_mass),
                 densities, ends),
        grouping("assign_cells", (blocks,),
                 tally, listed_cells, listed_votes, sights, evidence.parts, drawn, densities, ends,
                 float(decoder.member_radius_m),
                 anchors, labels, *membership),
        grouping("sort_members", (blocks, PART_COUNT // 4),
                 tally, listed_cells, *membership, sights, *evidence, vote_gains, *decoder.part_rule,
                 grid.cell_area, cells,
                 spans, *members),
        placing("find_joints", (JOINT_COUNT + PART_COUNT, MAX_CANDIDATES), _JOINT_THREADS,
                spans, anchors, *members, cells, float(decoder.joint_radius_m**-2),
                *joints),
        placing("judge", (MAX_CANDIDATES,), WARP * (1 + JOINT_COUNT),
                spans, anchors, *joints, *judge,
                ratings, positions_m),
    ], labels
    # fmt: on
