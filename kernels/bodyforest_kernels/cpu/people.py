"""From Evidence to people, in four steps: group the cells, place the joints, describe each candidate, judge it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.arrays import F32, I32, Whole
from bodyforest_kernels.cpu.modes import Point, add_point, find_modes, squared_distance
from bodyforest_kernels.grid import Cells
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.structures import Evidence, People
from bodyforest_kernels.structures.decoder import ANCHOR_SAMPLES, JOINT_SAMPLES, MIN_VOTE_MASS

#: Joints whose votes are collected in one pass over a person's cells. More save reads, and need more room.
_JOINTS_A_PASS = 10


class Grouping(NamedTuple):
    """What `group_cells` needs of a Decoder and a Schema, under their names there."""

    anchor: int
    max_background: float
    anchor_radius_m: float
    min_anchor_mass: float
    member_radius_m: float
    apart_m: float
    spread_m: float
    radius_m: float


class Placing(NamedTuple):
    """The same for `place_joints`."""

    joint_radius_m: float
    part_share: float
    part_floor: float
    part_pull: float
    flesh_m: float
    vote_gains: F32  # (joints,)
    label_starts: I32  # the labels on joint j are labels[label_starts[j] : label_starts[j + 1]]
    labels: I32


class Judging(NamedTuple):
    """A Judge's weights, and the least confidence of a candidate that is kept."""

    hidden: F32
    hidden_bias: F32
    output: F32
    output_bias: F32
    min_confidence: float


class Groups(NamedTuple):
    """Which rows of Evidence belong to which candidate. The arrays may be longer than is used."""

    anchors: F32  # (candidates, 4): x, y, z and mass
    members: I32  # rows of Evidence: those of candidate c are members[starts[c] : starts[c + 1]]
    starts: I32
    #: For each row of Evidence: the two slopes of its line of sight, its depth, its area, and the part of that area
    #: which is not background.
    surfaces: F32


@inlined
def _target(surfaces: F32, votes: F32, i: Whole, joint: int) -> Point:
    z = surfaces[i, 2] + votes[i, joint, 2]
    return surfaces[i, 0] * z + votes[i, joint, 0], surfaces[i, 1] * z + votes[i, joint, 1], z


@kernel
def group_cells(grid: Cells, evidence: Evidence, rule: Grouping, groups: Groups) -> int:
    """Fill `groups` with the modes of the cells' votes for the anchor, and return how many candidates there are."""
    (cells, parts, votes), (anchors, members, starts, surfaces) = evidence, groups
    cell_mm, slopes_x, slopes_y, cell_area = grid.depth_mm, grid.slopes_x, grid.slopes_y, grid.area
    cloud = np.empty((4, len(cells) + 1), np.float32)
    targets, points = np.empty((3, len(cells)), np.float32), np.empty((3, len(cells)), np.float32)
    scores, owners = np.empty(len(cells), np.float32), np.empty(len(cells), np.int32)
    count: Whole = np.intp(0)  # a literal 0 would have find_modes compiled twice
    for i in range(len(cells)):
        row, column = divmod(np.uint32(cells[i]), np.uint32(len(slopes_x)))
        z = np.float32(cell_mm[row, column]) / np.float32(1000)
        area, is_person = z * z * np.float32(cell_area), parts[i, 0] <= rule.max_background
        surfaces[i, 0], surfaces[i, 1], surfaces[i, 2] = slopes_x[column], slopes_y[row], z
        surfaces[i, 3], surfaces[i, 4] = area, area * (np.float32(1) - parts[i, 0])
        points[0, i], points[1, i], points[2, i] = surfaces[i, 0] * z, surfaces[i, 1] * z, z
        targets[0, i], targets[1, i], targets[2, i] = x, y, z = _target(surfaces, votes, i, rule.anchor)
        scores[i], owners[i] = -1e30 if is_person else 1e30, -1  # no anchor outbids background
        mass = surfaces[i, 4] * np.sqrt(votes[i, rule.anchor, 3]) * np.float32(is_person)
        count = add_point(cloud, count, x, y, z, mass)
    drawn = np.empty((4, ANCHOR_SAMPLES), np.float32)
    found = find_modes(cloud, count, rule.anchor_radius_m, rule.min_anchor_mass, rule.apart_m, drawn, anchors)[0]

    for c in range(found):
        anchor, weight = (anchors[c, 0], anchors[c, 1], anchors[c, 2]), np.float32(math.log(anchors[c, 3]))
        for i in range(len(cells)):
            miss = squared_distance(targets, i, anchor)
            score = weight - miss * np.float32(1 / (2 * rule.spread_m**2))
            within = squared_distance(points, i, anchor) <= np.float32(rule.radius_m**2)
            better = within & (miss <= np.float32(rule.member_radius_m**2)) & (score > scores[i])
            scores[i], owners[i] = score if better else scores[i], np.int32(c) if better else owners[i]
    starts[0] = count = 0
    for c in range(found):
        for i in range(len(cells)):
            members[np.uint64(count)] = i
            count += owners[i] == c
        starts[c + 1] = count
    return found


@inlined
def _collect_votes(
    votes: F32, surfaces: F32, own: I32, gains: F32, first: int, stop: int, clouds: F32, counts: NDArray[np.intp]
) -> None:
    """Start the clouds of a range of joints with the offset votes of one person's cells."""
    counts.fill(0)
    for member in own:
        i = np.uint32(member)
        slope_x, slope_y, depth, area = surfaces[i, 0], surfaces[i, 1], surfaces[i, 2], surfaces[i, 4]
        for k in range(stop - first):
            joint, at = np.uint64(first + k), np.uint64(counts[k])
            z, mass = depth + votes[i, joint, 2], area * votes[i, joint, 3] * gains[joint]
            x, y = slope_x * z + votes[i, joint, 0], slope_y * z + votes[i, joint, 1]
            clouds[k, 0, at], clouds[k, 1, at], clouds[k, 2, at], clouds[k, 3, at] = x, y, z, mass
            counts[k] = at + np.uint64(mass >= np.float32(MIN_VOTE_MASS))


@inlined
def _collect_parts(
    parts: F32, votes: F32, surfaces: F32, own: I32, joint: int, rule: Placing, cloud: F32, count: int
) -> int:
    """Add the cells themselves to a joint's cloud, by their share of its parts. Returns the new count."""
    gain, floor, pull = np.float32(rule.part_share), np.float32(rule.part_floor), np.float32(rule.part_pull)
    on_joint = rule.labels[rule.label_starts[joint] : rule.label_starts[joint + 1]]
    push_m = np.float32(rule.flesh_m) * (np.float32(1) - pull)
    for member in own[: len(own) * (len(on_joint) > 0)]:
        i, share = np.uint32(member), -floor
        for k in range(len(on_joint)):
            share += parts[i, np.uint32(on_joint[k])]
        if share > 0:
            z = surfaces[i, 2] + push_m + pull * votes[i, joint, 2]
            x, y = surfaces[i, 0] * z + pull * votes[i, joint, 0], surfaces[i, 1] * z + pull * votes[i, joint, 1]
            count = add_point(cloud, count, x, y, z, surfaces[i, 3] * share * gain)
    return count


@kernel
def place_joints(evidence: Evidence, groups: Groups, rule: Placing, joints: F32) -> None:
    """Fill `joints`, shaped (candidates, joints, 5): the mode's x, y and z, the mass at it, and the whole mass."""
    (_, parts, votes), (anchors, members, starts, surfaces) = evidence, groups
    drawn, mode = np.empty((4, JOINT_SAMPLES), np.float32), np.empty((1, 4), np.float32)
    counts = np.empty(_JOINTS_A_PASS, np.intp)
    for c in range(len(joints)):
        own = members[starts[c] : starts[c + 1]]
        clouds = np.empty((_JOINTS_A_PASS, 4, 2 * len(own) + 1), np.float32)
        for first in range(0, joints.shape[1], _JOINTS_A_PASS):
            stop = min(first + _JOINTS_A_PASS, joints.shape[1])
            _collect_votes(votes, surfaces, own, rule.vote_gains, first, stop, clouds, counts)
            for joint in range(first, stop):
                cloud, count = clouds[joint - first], counts[joint - first]
                if rule.part_share > 0:
                    count = _collect_parts(parts, votes, surfaces, own, joint, rule, cloud, count)
                found, joints[c, joint, 4] = find_modes(cloud, count, rule.joint_radius_m, 0.0, 0.0, drawn, mode)
                for axis in range(3):
                    joints[c, joint, axis] = mode[0, axis] if found else anchors[c, axis]
                joints[c, joint, 3] = mode[0, 3] if found else 0


@kernel
def describe(parts: F32, groups: Groups, joints: F32, parents: I32, traits: F32) -> None:
    """Fill each candidate's row of `traits`, from its cells' `parts` and from what `place_joints` gave."""
    anchors, members, starts, surfaces = groups
    areas, joint_count = np.empty(parts.shape[1], np.float32), len(parents)
    for c in range(len(joints)):
        areas.fill(0)
        for member in members[starts[c] : starts[c + 1]]:
            area = surfaces[np.uint32(member), 3]
            for part in range(len(areas)):
                areas[part] += area * parts[np.uint32(member), part]
        total = anchors[c, 3]
        for part in range(len(areas)):
            traits[c, 3 * joint_count + part] = 4 * math.sqrt(areas[part])
            total += areas[part]
        for joint in range(joint_count):
            squared = 0.0
            for axis in range(3):
                squared += (joints[c, joint, axis] - joints[c, max(parents[joint], 0), axis]) ** 2
            traits[c, joint] = joints[c, joint, 3] / (joints[c, joint, 4] + 1e-9)
            traits[c, joint_count + joint] = math.log(joints[c, joint, 3] + 1e-6) / 4
            traits[c, 2 * joint_count + joint] = min(math.sqrt(squared), 1.0) if joint else anchors[c, 3] / total


@kernel
def judge_and_label(evidence: Evidence, groups: Groups, joints: F32, judge: Judging, people: People) -> int:
    """Fill `people` with the candidates that the judge keeps, and return their count.

    It comes with every candidate's traits, and those that are kept move to the front.
    """
    (cells, parts, _), (_, members, starts, _) = evidence, groups
    hidden, hidden_bias, output, output_bias, min_confidence = judge
    positions_m, confidences, grid_labels, traits = people
    labels, inputs = grid_labels.reshape(-1), np.empty(output.shape[1], np.float32)
    labels.fill(0)
    kept, joint_count, trait_count = 0, joints.shape[1], hidden.shape[1]
    for c in range(len(joints)):
        for k in range(trait_count):
            inputs[k] = traits[c, k]
        for unit in range(len(hidden)):
            value = hidden_bias[unit]
            for k in range(trait_count):
                value += hidden[unit, k] * inputs[k]
            inputs[trait_count + unit] = max(value, 0)
        for row in range(len(output)):
            value = output_bias[row]
            for k in range(output.shape[1]):
                value += output[row, k] * inputs[k]
            confidences[kept, row] = (row == 0 or joints[c, row - 1, 3] > 0) / (1 + math.exp(-value))
        if starts[c] == starts[c + 1] or confidences[kept, 0] < min_confidence:
            continue
        for joint in range(joint_count):
            for axis in range(3):
                positions_m[kept, joint, axis] = joints[c, joint, axis]
        for k in range(trait_count):
            traits[kept, k] = traits[c, k]
        kept += 1
        bits = parts.view(np.int32)  # shares are not negative, so they order as integers, whose maximum vectorises
        for member in members[starts[c] : starts[c + 1]]:
            i, top = np.uint32(member), np.int64(0)
            for part in range(parts.shape[1]):
                top = max(top, (np.int64(bits[i, part]) << 8 | 255 - part) if part else np.int64(0))
            labels[np.uint32(cells[i])] = kept << 8 | 255 - (top & 255)
    return kept
