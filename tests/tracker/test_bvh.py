"""BVH files, read back and posed by pybvh."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from support.puppets import PuppetTracker, standing
from support.results import FRAME, LEVEL_FLOOR, moved_floor, person, random_turns, result, rigid

from bodyforest import JOINTS, InputError
from bodyforest.outputs import open_output

pybvh = pytest.importorskip("pybvh")

LIMBS = ["Arm", "ForeArm", "Hand", "Fingers", "UpLeg", "Leg", "Foot", "ToeBase"]
NODES = ["Hips", "Spine", "Neck", "Head", *(side + name for side in ("Left", "Right") for name in LIMBS)]


def save(path, results, camera_to_world=None):
    with open_output(path, 30, camera_to_world) as write:
        for one in results:
            write(FRAME, one)
    return path


def joints_m(path):
    motion = pybvh.read_bvh_file(path, world_up="+y")
    return motion.joint_positions()[:, [motion.joint_names.index(name) for name in NODES]] / 100


def upright(people):
    """As a level camera 0.85 m above the floor sees them: y and z change sign."""
    return np.array([one.positions for one in people]) * (1, -1, -1) + (0, 0.85, 0)


def test_a_t_pose_is_the_rest_pose(tmp_path):
    motion = pybvh.read_bvh_file(save(tmp_path / "a.bvh", [result(person(), floor=LEVEL_FLOOR)]))
    assert (motion.rest_up, motion.rest_forward, motion.fps) == ("+y", "+z", pytest.approx(30))
    np.testing.assert_allclose(motion.joint_angles, 0, atol=1e-4)
    assert joints_m(tmp_path / "a.bvh")[0, JOINTS.index("left_hand"), 0] > 0.7


def test_forward_kinematics_gives_back_any_pose(tmp_path):
    rng = np.random.default_rng(0)
    people = [person(1, rng.normal((0, 0, 3)), random_turns(rng, 90), size=0.8) for _ in range(100)]
    people += [person(turns={"pelvis": (90, 0, 0), "left_hip": (-90, 0, 0)}, size=0.8)]  # gimbal lock
    path = save(tmp_path / "a.bvh", [result(one, number=n, floor=LEVEL_FLOOR) for n, one in enumerate(people)])
    np.testing.assert_allclose(joints_m(path), upright(people), atol=1e-4)


def test_the_trackers_own_skeleton_comes_back(tmp_path):
    puppets = PuppetTracker()
    puppets.hold(1, standing())
    results = [replace(puppets.show(standing(n / 100, heading_deg=3 * n)), floor=LEVEL_FLOOR) for n in range(120)]
    expected = upright([one.people[0] for one in results])
    np.testing.assert_allclose(joints_m(save(tmp_path / "a.bvh", results)), expected, atol=0.01)


def test_twist_is_kept_and_angles_never_jump(tmp_path):
    people = [person(turns={"left_wrist": (10 * n, 0, 0), "pelvis": (0, 10 * n, 0)}) for n in range(73)]
    motion = pybvh.read_bvh_file(save(tmp_path / "a.bvh", [result(one, number=n) for n, one in enumerate(people)]))
    angles_deg = np.degrees(motion.joint_angles)
    assert np.abs(np.diff(angles_deg[:, 0], axis=0)).max() < 10.1
    np.testing.assert_allclose(
        angles_deg[::4, motion.joint_names.index("LeftHand"), 1], np.arange(0, 730, 40), atol=0.1
    )


@pytest.mark.parametrize(
    ("pose", "is_world", "floor"),
    [(rigid((30, 0, 0)), False, True), *((rigid((-90, 0, 40), (5, 6, 2)), True, floor) for floor in (True, False))],
    ids=["tilted camera", "z-up world", "z-up world without a floor"],
)
def test_people_stand_on_the_floor(tmp_path, pose, is_world, floor):
    seen = result(person(pose=pose), floor=moved_floor(pose) if floor else None)
    path = save(tmp_path / "a.bvh", [seen], pose if is_world else None)
    expected = upright([person()])
    if not floor:
        expected[..., 1] += 0.03 - expected[..., 1].min()  # the lowest joint is a sole above the ground
    np.testing.assert_allclose(joints_m(path), expected, atol=1e-3)


def test_each_person_gets_a_file_on_one_timeline(tmp_path):
    for name in ("a.person-9.from-0.bvh", "a.person-9.edited.bvh"):
        (tmp_path / name).write_text("from an earlier run")
    present = {0: [], 1: [4, 2], 2: [2], 3: [2, 4], 6: [2], 7: []}  # frames 4 and 5 were skipped
    save(tmp_path / "a.bvh", [result(*(person(i, (n, 0, i)) for i in ids), number=n) for n, ids in present.items()])
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["a.bvh", "a.person-4.from-1.bvh", "a.person-9.edited.bvh"]
    np.testing.assert_allclose(joints_m(tmp_path / names[0])[:, 0, ::2], [(x, -2) for x in (1, 1, 2, 3, 3, 3, 6, 6)])
    np.testing.assert_allclose(joints_m(tmp_path / names[1])[:, 0, ::2], [(x, -4) for x in (1, 1, 3)])


def test_nobody_is_an_error_and_no_file(tmp_path):
    with pytest.raises(InputError, match="nobody was found"):
        save(tmp_path / "a.bvh", [result()])
    assert not list(tmp_path.iterdir())


def test_memory_does_not_grow_with_the_take(tmp_path, monkeypatch):
    monkeypatch.setattr("bodyforest.outputs.bvh_journal.CHUNK_ROWS", 64)
    seen, peaks = result(person()), []
    for count in (200, 1200):
        tracemalloc.start()
        save(tmp_path / "a.bvh", (replace(seen, timestamp=n / 30) for n in range(count)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 200_000  # the extra sightings are 570 kB
