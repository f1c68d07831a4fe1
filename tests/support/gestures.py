"""Moving bodies in a camera's frame, for the tests of gestures."""

import numpy as np
from scipy.spatial.transform import Rotation
from support.puppets import ARMS_DOWN, posed

from bodyforest_training.gestures.skeletons import world_joints

FPS = 15


def acted(script, fps=FPS):
    """A script's joints, as a level camera 1 m up and 3 m away sees them."""
    joints_m = world_joints(script.body, *script.perform(np.arange(0, script.now_s, 1 / fps)))
    return joints_m * (1, -1, -1) + (0, 1, 3)


def puppet_swipe(side, towards, fps=30, size=1.0, heading_deg=0):
    """Bodies that raise a straight arm, sweep it round and lower it; and when the sweep ends."""
    way, is_left = (1 if towards == "left" else -1), side == "left"
    outer_deg, inner_deg = 30, 135  # from straight out to the side
    first, last = (inner_deg, outer_deg) if (way > 0) == is_left else (outer_deg, inner_deg)
    times_s, sign, bodies = np.arange(0, 3.2, 1 / fps), 1 if is_left else -1, []
    arounds = np.interp(times_s, (1.1, 1.55), (first, last))
    downs = np.interp(times_s, (0.6, 1.1, 1.75, 2.3), (80, 0, 0, 80))
    for around, down in zip(arounds, downs, strict=True):
        turn = Rotation.from_euler("zy", (sign * down, sign * around), degrees=True).as_rotvec(degrees=True)
        turns = ARMS_DOWN | {"pelvis": (0, heading_deg, 0), f"{side}_shoulder": turn}
        bodies.append(posed((0, 0, 3), turns, size)[0])
    return np.array(bodies), 1.55


def events_of(stage, bodies):
    return [event for body in bodies for event in stage.show(body).events]
