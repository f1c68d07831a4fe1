"""The last step for joints that are not a body's, of which no lengths, sides or rest pose are known."""

from typing import Any

from bodyforest.tracking.state import MAX_BLIND_S
from bodyforest.tracking.vectors import Array, at, between, plus, put
from bodyforest_kernels.jit import helper


@helper
def place_joints(tracks: Array, figure: Any) -> None:
    """Fill `fitted_m` of every seen track with its smoothed joints. One without support moves with its parent."""
    for slot in range(len(tracks)):
        track = tracks[slot]
        if track["candidate"] < 0:
            continue
        position_m, fitted_m = track["position_m"], track["fitted_m"]
        for joint in range(figure["joints"]):
            parent = figure["parent"][joint]
            if track["blind_s"][joint] <= MAX_BLIND_S:
                continue
            if parent < 0 or track["frames"] == 1:
                put(position_m, joint, at(track["seen_m"], joint))
            else:
                put(position_m, joint, plus(at(position_m, parent), between(fitted_m, parent, joint), 1.0))
        for joint in range(figure["joints"]):
            put(fitted_m, joint, at(position_m, joint))
