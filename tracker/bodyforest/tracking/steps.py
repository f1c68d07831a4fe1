"""The steps of tracking, in their order. They are two kernels, since a call from Python costs as much as a step.

Both take the `tracks` in use, a figure and a state (each alone in an array), and the three arrays of `Candidates`.
"""

import numpy as np

from bodyforest.tracking.candidates import survey
from bodyforest.tracking.matching import assign, fill_costs
from bodyforest.tracking.orientation import orient
from bodyforest.tracking.placing import place_joints
from bodyforest.tracking.presence import choose, rank
from bodyforest.tracking.settings import Settings
from bodyforest.tracking.sides import keep_sides
from bodyforest.tracking.skeleton import fit_skeletons
from bodyforest.tracking.smoothing import smooth
from bodyforest.tracking.state import SLOTS
from bodyforest.tracking.vectors import Array, Vector
from bodyforest.tracking.velocities import measure_velocities
from bodyforest_kernels.jit import kernel
from bodyforest_protocol import Schema

#: What the steps keep of a stream besides its tracks.
STATE = np.dtype(
    [
        ("is_body", "?"),
        ("smoothing", "f8"),
        ("zone", "f8", (2, 3)),
        ("max_people", "i8"),
        ("last_id", "i8"),
        ("middles", "f8", (SLOTS, 4)),  # these two are `survey`'s
        ("originals", "i8", (SLOTS,)),
        ("slots", "i8", (SLOTS,)),  # and these `choose`'s
        ("labels", "u1", (256,)),  # any value of a person map is a valid index
    ],
    align=True,
)


def new_state(settings: Settings, schema: Schema) -> Array:
    state = np.zeros(1, STATE)
    state["is_body"], state["smoothing"] = schema.has_body_joints, settings.smoothing
    state["zone"], state["max_people"] = settings.zone, settings.max_people
    return state


@kernel
def weigh(
    tracks: Array,
    figures: Array,
    states: Array,
    chances: Array,
    joints_m: Array,
    confidences: Array,
    step_s: float,
    swept: float,
    costs: Array,
) -> None:
    """Move time on, and fill `costs` as `matching.fill_costs` says."""
    figure, middles, originals = figures[0], states[0]["middles"], states[0]["originals"]
    survey(figure, chances, joints_m, confidences, middles, originals)
    fill_costs(tracks, figure, step_s, swept, chances, joints_m, confidences, middles, originals, costs)


@kernel
def advance(
    tracks: Array,
    figures: Array,
    states: Array,
    chances: Array,
    joints_m: Array,
    confidences: Array,
    columns: Array,
    camera: tuple[Vector, Vector, Vector],
    is_still: bool,
    is_watching: bool,
) -> tuple[int, int]:
    """Give each candidate to the track in its column. Returns how many are reported, and the end of the used slots.

    `camera` is, in the world: the way up, the camera's x axis, and its place. `presence.rank` explains the last two.
    """
    figure, state, (upward, rightward, camera_m) = figures[0], states[0], camera
    assign(tracks, figure, columns, joints_m, confidences, state["middles"], state["originals"])
    if state["is_body"]:
        keep_sides(tracks)
    smooth(tracks, figure, state["smoothing"])
    if state["is_body"]:
        fit_skeletons(tracks, upward, rightward)
        orient(tracks)
    else:
        place_joints(tracks, figure)
    measure_velocities(tracks, figure)
    rank(tracks, figure, chances, is_still, is_watching, camera_m, state["zone"])
    return choose(tracks, len(chances), state)
