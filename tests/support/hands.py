"""Hands of known pose, and trackers that see them."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
from scipy.spatial.transform import Rotation
from support.models import random_look, random_model
from support.puppets import PuppetTracker

from bodyforest import HAND_JOINTS, HAND_PARENTS
from bodyforest.hands import SeenHand
from bodyforest.tracking.tpose import HAND_REST_BONES_M
from bodyforest_models import Pair
from bodyforest_protocol.hand import HAND, PALM

H = {name: index for index, name in enumerate(HAND_JOINTS)}
IS_PALM = np.array([parent <= 0 for parent in HAND_PARENTS])


def hand_pair():
    return Pair(random_model("forest", focal_px=32, schema=PALM), random_look(HAND))


def posed_hand(side, wrist_m, turn=None, seed=None):
    """Positions and rotations by forward kinematics. With a seed, each joint of a finger bends across its bone."""
    rng, bones_m = np.random.default_rng(seed), HAND_REST_BONES_M[int(side == "right")]
    positions, rotations = np.tile(np.array(wrist_m, float), (21, 1)), [Rotation.identity() if turn is None else turn]
    for joint, parent in list(enumerate(HAND_PARENTS))[1:]:
        positions[joint] = positions[parent] + rotations[parent].apply(bones_m[joint])
        bend = np.zeros(3)
        if seed is not None and not HAND_JOINTS[joint].endswith("tip"):
            bend = np.cross(bones_m[joint + 1] / np.linalg.norm(bones_m[joint + 1]), rng.normal(0, 0.5, 3))
        rotations.append(rotations[parent] * Rotation.from_rotvec(bend))
    return positions, Rotation.concatenate(rotations)


def seen(side, wrist_m=(0, 0, 1), turn=None, seed=None, person_id=None, state="open", resolved=True):
    """What a hand tracker gives. `resolved` marks the joints that have a confidence."""
    confidences = (np.linspace(0.5, 1, 21) * resolved).astype(np.float32)
    return SeenHand(
        side=side,
        person_id=person_id,
        confidence=0.875,
        positions_m=posed_hand(side, wrist_m, turn, seed)[0].astype(np.float32),
        joint_confidences=confidences,
        state=state,
        has_fingers=bool(confidences.all()),
    )


@contextmanager
def hands_seen_by(track):
    """Every new tracker finds its hands by `track(frame, people, elapsed_s)`."""
    with mock.patch("bodyforest.tracking.camera_view.HandTracker", lambda *_: SimpleNamespace(track=track)):
        yield


def wrists_and_one_more(frame, people, elapsed_s):
    """A left hand for each person, and a right hand without a body."""
    own = [seen("left", body[6], seed=1, person_id=number, state="pointing") for number, body in people.items()]
    return [*own, seen("right", (0.3, 0.2, 0.7), seed=2, state="closed")]


class HandPuppetTracker(PuppetTracker):
    """A puppets that also sees the hands that `show` is given."""

    def __init__(self, **settings):
        with hands_seen_by(self._track_hands):
            super().__init__(hands=hand_pair(), **settings)

    def _track_hands(self, frame, people, elapsed_s):
        self.given_hands = frame, people
        return self.hands

    def show(self, *bodies, hands=(), **options):
        self.hands = hands
        return super().show(*bodies, **options)


def shown(*hands, body=None, **settings):
    """The result of these hands, and of a body whose id is 1."""
    return HandPuppetTracker(**settings).show(*([] if body is None else [body]), hands=hands)


def direction(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
