"""The people kernels with their working buffers: Evidence in, People out."""

import numpy as np

from bodyforest_kernels.cpu import people
from bodyforest_kernels.grid import Cells
from bodyforest_kernels.structures import Decoder, Evidence, People
from bodyforest_kernels.structures.decoder import joint_label_table, trait_count
from bodyforest_protocol import Schema


class Decoding:
    """A decoder laid out for the kernels, with scratch for up to `cells` rows of Evidence."""

    def __init__(self, decoder: Decoder, schema: Schema, max_candidates: int, cells: int) -> None:
        values = {name: float(value) for name, value in (vars(decoder) | vars(schema)).items() if _is_number(value)}
        self._grouping = people.Grouping(schema.anchor, *(values[name] for name in people.Grouping._fields[1:]))
        placing = (values[name] for name in people.Placing._fields if name in values)
        self._placing = people.Placing._make((*placing, decoder.vote_gains(schema), *joint_label_table(schema)))
        self._judging = people.Judging(**vars(decoder.judge), min_confidence=values["min_confidence"])
        self._parents, self._trait_count = np.array(schema.parents, np.int32), trait_count(schema)
        self._groups = people.Groups(
            anchors=np.empty((max_candidates, 4), np.float32),
            members=np.empty(cells + 1, np.int32),
            starts=np.empty(max_candidates + 1, np.int32),
            surfaces=np.empty((cells, 5), np.float32),
        )

    def find_people(self, cells: Cells, evidence: Evidence) -> People:
        groups, joint_count = self._groups, len(self._parents)
        count = people.group_cells(cells, evidence, self._grouping, groups)
        joints = np.empty((count, joint_count, 5), np.float32)
        found = People(
            np.empty((count, joint_count, 3), np.float32),
            np.empty((count, 1 + joint_count), np.float32),
            np.empty(cells.depth_mm.shape, np.uint16),
            np.empty((count, self._trait_count), np.float32),
        )
        people.place_joints(evidence, groups, self._placing, joints)
        people.describe(evidence.parts, groups, joints, self._parents, found.traits)
        kept = people.judge_and_label(evidence, groups, joints, self._judging, found)
        if kept == count:
            return found
        return People(found.positions_m[:kept], found.confidences[:kept], found.labels, found.traits[:kept])


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)
