"""A finder and its look as a graph, for a frame seen for the first time. See `backends/pair.py`.

It paints no maps. A cell counts as taken if it is beside a cell of someone found before, and only sure sightings are
kept.
"""

from typing import NamedTuple

import numpy as np

from bodyforest_kernels.grid import CELL_PX, MIN_RANGE_MM, cell_area
from bodyforest_models.backends import pair as rules
from bodyforest_models.backends.survey import TAKEN_SIGHTING
from bodyforest_models.detections import reweighed
from bodyforest_models.model import Model, Pair
from bodyforest_models.onnx_graph.builder import Value, count_up, join
from bodyforest_models.onnx_graph.evidence import voters_of
from bodyforest_models.onnx_graph.image import WorkImage
from bodyforest_models.onnx_graph.people import Candidates, find_people, squared_distance
from bodyforest_models.onnx_graph.window import WindowCamera, read_frame, window_on


class _Sighting(NamedTuple):
    """With one row of each of the first two, or none if there is nobody."""

    positions_m: Value  # (1, joints, 3)
    ratings: Value  # (1, 1 + joints)
    cells_m: Value  # (cells, 3): the points of the person's surface


def _nobody(look: Model) -> tuple[np.ndarray[tuple[int, ...], np.dtype[np.float32]], ...]:
    joints = len(look.schema.joints)
    return tuple(np.zeros((0, *shape), np.float32) for shape in ((joints, 3), (1 + joints,), (3,)))


def _propose(depth_mm: Value, intrinsics: Value, finder: Model) -> tuple[Candidates, Value]:
    """The candidates, and the point of each cell that voted. The frame is sampled as `Lens.straightened` does."""
    places, slopes = [], []
    for axis in (0, 1):
        focal_px, last_px = intrinsics.take(axis), depth_mm.shape().take(1 - axis).to(np.float32) - 1
        step_px = focal_px / finder.focal_px
        places.append(count_up(((last_px / step_px / CELL_PX).to(np.int32) + 1) * CELL_PX).to(np.float32) * step_px)
        slopes.append((places[-1] - intrinsics.take(2 + axis)) / focal_px)
    work = WorkImage.of_pixels(read_frame(depth_mm, places[0], places[1].expand(1)), finder.focal_px, *slopes)
    _, voters = voters_of(finder, work, work.encode(), work.cells_in_range(MIN_RANGE_MM, finder.max_range_mm))
    return find_people(voters, cell_area(finder.focal_px), finder), voters.points_m


def _sight(depth_mm: Value, intrinsics: Value, window: Value, look: Model) -> _Sighting:
    view = WindowCamera.of(window, look)
    work = view.cut(depth_mm, intrinsics)
    _, voters = voters_of(look, work, view.encode(work), view.cells_in_range(work))
    positions_m, ratings, members = find_people(voters, view.cell_area(), look)
    points_m = view.to_camera(voters.points_m.and_one_more()).keep(members.reshape(-1).to(np.int32).and_one_more() > 0)
    return _Sighting(view.to_camera(positions_m.and_one_more()).first(ratings.length()), ratings, points_m)


def _settle(depth_mm: Value, intrinsics: Value, window: Value, is_wanted: Value, look: Model) -> _Sighting:
    limits_m = np.array([rules.SETTLED_ANCHOR, rules.SETTLED_AXIS]) * look.schema.axis_m

    def look_once(number: Value, window: Value, *_: Value) -> tuple[Value, ...]:
        sighting = _sight(depth_mm, intrinsics, window, look)
        aimed = window_on(sighting.positions_m.and_one_more().take(0), look.schema)
        unsettled = (squared_distance(aimed, window) > limits_m**2).count() + (number < rules.FIRST_LOOKS - 1).to(
            np.int64
        )
        return (sighting.ratings.length() > 0) & (unsettled > 0), aimed, *sighting

    return _Sighting(*window.graph.loop(rules.MAX_LOOKS, is_wanted, (window, *_nobody(look)), look_once)[1:])


def _taken(points_m: Value, earlier_m: Value, look: Model) -> Value:
    """The share of points that are within a cell's side of an earlier one."""
    far = points_m.graph.constant(np.full((1, 3), 1e6, np.float32))
    squares = squared_distance(join(points_m, far * -1).expand(1), join(earlier_m, far))
    beside = ((squares * -1).max(1) >= -cell_area(look.focal_px)).count()
    return beside.to(np.float32) / points_m.length().to(np.float32).at_least(1)


def _weighed(ratings: Value, finder_confidence: Value, look: Model) -> Value:
    """With the finder's say in the person's rating."""
    say = ratings.graph.op("Sqrt", finder_confidence / (finder_confidence * -1 + 1.000001))
    odds = say.clip(1 / rules.MAX_SAY, rules.MAX_SAY) * rules.PROPOSAL_ODDS
    is_person = np.eye(1, 1 + len(look.schema.joints), dtype=np.float32)
    return reweighed(ratings, (odds - 1) * is_person + 1)


def find_and_look(depth_mm: Value, intrinsics: Value, pair: Pair) -> tuple[Value, Value]:
    """Positions (people, joints, 3) and ratings (people, 1 + joints)."""
    graph, look = depth_mm.graph, pair.look
    proposals, voters_m = _propose(depth_mm, intrinsics, pair.finder)
    order = (proposals.ratings.take(0, axis=1) * -1e9).to(np.int32).order()

    def add_person(number: Value, *so_far: Value) -> tuple[Value, ...]:
        found, row = _Sighting(*so_far), order.take(number)
        is_new = _taken(voters_m.keep(proposals.members.take(row)), found.cells_m, look) <= rules.TAKEN_PROPOSAL
        window = window_on(proposals.positions_m.take(row), pair.finder.schema)
        sighting = _settle(depth_mm, intrinsics, window, is_new, look)
        sighting = sighting._replace(ratings=_weighed(sighting.ratings, proposals.ratings.take(row).take(0), look))
        is_sure = (sighting.ratings.take(0, axis=1) >= rules.SURE).count() > 0
        is_kept = (is_sure & (_taken(sighting.cells_m, found.cells_m, look) <= TAKEN_SIGHTING)).to(np.int64)
        grown = (join(old, new.first(new.length() * is_kept)) for old, new in zip(found, sighting, strict=True))
        return graph.constant(np.True_), *grown

    positions_m, ratings, _ = graph.loop(order.length(), np.True_, _nobody(look), add_person)
    return positions_m, ratings
