"""The launches that lead from Evidence to people. The kernels' comments give each array's layout."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.cuda.batch import APART_BYTES
from bodyforest_kernels.cuda.defines import kernel, padded_counts, schema_defines
from bodyforest_kernels.cuda.device import WARP, DeviceArray, Launch, Memory, blocks_for
from bodyforest_kernels.cuda.image import Features
from bodyforest_kernels.cuda.leaves import GridEvidence
from bodyforest_kernels.structures import Decoder
from bodyforest_kernels.structures.decoder import ANCHOR_SAMPLES
from bodyforest_protocol import Schema

_CELL_THREADS, _JOINT_THREADS, _MAX_JUDGE_WARPS = 256, 512, 24


class Optics(NamedTuple):
    """The cells' lines of sight. They are arrays, and not arguments, so that one graph serves every window."""

    slopes_y: DeviceArray
    slopes_x: DeviceArray
    cell_area: DeviceArray  # one number


class Placed(NamedTuple):
    """What `find_people` fills. The rows of the first two set how many candidates there may be."""

    ratings: DeviceArray  # (candidates, 1 + joints); the first is 0 for one that was dropped
    positions_m: DeviceArray  # (candidates, joints, 3)
    labels: DeviceArray  # (candidate + 1) << 8 | part for each cell, dropped candidates included
    traits: DeviceArray  # (candidates, traits): what the judge saw


def _pack(decoder: Decoder) -> tuple[NDArray[Any], ...]:
    judge = decoder.judge
    return judge.hidden, judge.hidden_bias, judge.output, judge.output_bias


def label_cells(features: Features, evidence: GridEvidence, schema: Schema, labels: DeviceArray) -> Launch:
    cells, compiled = int(features.alive.size), kernel("labels.cu", "label_cells", **schema_defines(schema))
    arguments = cells, features.alive, evidence.parts, labels
    return Launch(compiled, (blocks_for(cells, _CELL_THREADS),), (_CELL_THREADS,), arguments)


def find_people(
    memory: Memory,
    features: Features,
    evidence: GridEvidence,
    optics: Optics,
    decoder: Decoder,
    schema: Schema,
    placed: Placed,
) -> list[Launch]:
    cells, (ratings, positions_m, labels, traits) = int(features.alive.size), placed
    blocks, candidates, (part_count, joint_count) = (
        blocks_for(cells, _CELL_THREADS),
        len(ratings),
        padded_counts(schema),
    )
    points_a_cell, judge_warps = 2 if decoder.part_share else 1, min(1 + joint_count, _MAX_JUDGE_WARPS)
    vote_gains, judge = memory.upload(decoder.vote_gains(schema)), memory.constants(decoder, _pack)
    defines = schema_defines(schema) | {
        "POINTS_A_CELL": points_a_cell,
        "MAX_CANDIDATES": candidates,
        "MIN_CONFIDENCE": float(decoder.min_confidence),
        "UNITS": len(decoder.judge.hidden),
        "JUDGE_WARPS": judge_warps,
    }

    def floats(*shape: int) -> DeviceArray:
        return memory.empty(shape, np.float32)

    def ints(*shape: int) -> DeviceArray:
        return memory.empty(shape, np.int32)

    def grouping(name: str, blocks: tuple[int, ...], *arguments: object) -> Launch:
        return Launch(
            kernel("anchors.cu", name, THREADS=_CELL_THREADS, **defines),
            blocks,
            (_CELL_THREADS,),
            (*arguments, APART_BYTES),
        )

    def placing(name: str, blocks: tuple[int, ...], threads: int, *arguments: object) -> Launch:
        return Launch(
            kernel("joints.cu", name, THREADS=_JOINT_THREADS, **defines), blocks, (threads,), (*arguments, APART_BYTES)
        )

    sights, cell_votes = floats(cells, 4), floats(cells, 4)
    block_tallies, tally, listed_cells, listed_votes = ints(blocks, 4), ints(4), ints(cells), floats(cells, 4)
    drawn, densities, ends = floats(ANCHOR_SAMPLES, 4), floats(ANCHOR_SAMPLES), floats(ANCHOR_SAMPLES, 4)
    anchors, spans = floats(candidates, 4), ints(candidates, 2)
    membership = ints(cells, 2), ints(blocks, candidates)
    members = floats(joint_count, points_a_cell * cells, 4), floats(part_count, cells)
    joints = floats(candidates, joint_count, 4), floats(candidates, joint_count + part_count)
    part_rule = float(decoder.part_share), float(decoder.part_floor), float(decoder.part_pull)
    # Each call lists what the kernel reads, and then what it writes.
    # fmt: off
    return [
        grouping("weigh_cells", (blocks,),
                 *features.work_arguments, features.alive, *evidence, *optics, float(decoder.max_background),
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
        grouping("sort_members", (blocks, part_count // 4),
                 tally, listed_cells, *membership, sights, *evidence, vote_gains, *part_rule, optics.cell_area, cells,
                 spans, *members),
        placing("find_joints", (joint_count + part_count, candidates), _JOINT_THREADS,
                spans, anchors, *members, cells, float(decoder.joint_radius_m**-2),
                *joints),
        placing("judge", (candidates,), WARP * judge_warps,
                spans, anchors, *joints, *judge,
                ratings, positions_m, traits),
    ]
    # fmt: on
