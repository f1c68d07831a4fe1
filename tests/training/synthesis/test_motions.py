import zipfile
from pathlib import Path

import numpy as np
import pybvh
import pytest
from scipy.spatial.transform import Rotation

from bodyforest_protocol import InputError
from bodyforest_training.synthesis import SceneSettings, Synthesiser, rig
from bodyforest_training.synthesis.bodies import shapes
from bodyforest_training.synthesis.motions import load_motions

SHARED_MOTIONS = Path(__file__).parents[4] / "shared/data/motions.zip"


def chain(links, branches=""):
    text = branches or "End Site\n{\nOFFSET 0 0 1\n}\n"
    for name, offset in reversed(links):
        text = f"JOINT {name}\n{{\nOFFSET {offset}\nCHANNELS 3 Zrotation Yrotation Xrotation\n{text}}}\n"
    return text


def bvh(frames=6, frame_time=0.1, seed=0):
    """A clip of random angles on a skeleton with CMU's names and splayed legs."""
    legs, arms = "", ""
    for side, sign in (("Left", ""), ("Right", "-")):
        leg = {"UpLeg": "1.6 -1.8 0", "Leg": "2.6 -7.1 0", "Foot": "2.6 -7.1 0", "ToeBase": "0.2 -0.5 2"}
        arm = {"Shoulder": "0 0 0", "Arm": "3.5 1 0", "ForeArm": "5 0 0", "Hand": "3.4 0 0", "FingerBase": "0 0 0"}
        legs += chain([(side + name, sign + offset) for name, offset in leg.items()])
        arms += chain([(side + name, sign + offset) for name, offset in arm.items()])
    neck = chain([(name, "0 1.5 0") for name in ("Neck", "Neck1", "Head")])
    joints = legs + chain([(name, "0 2 0") for name in ("LowerBack", "Spine", "Spine1")], neck + arms)
    values = np.random.default_rng(seed).uniform(-60, 60, (frames, 6 + 3 * joints.count("JOINT")))
    return (
        "HIERARCHY\nROOT Hips\n{\nOFFSET 0 0 0\n"
        "CHANNELS 6 Xposition Yposition Zposition Zrotation Yrotation Xrotation\n"
        f"{joints}}}\nMOTION\nFrames: {frames}\nFrame Time: {frame_time}\n"
    ) + "".join(" ".join(f"{value:.2f}" for value in row) + "\n" for row in values)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    shapes()  # from the usual cache, so that the bodies are not baked again
    monkeypatch.setenv("BODYFOREST_CACHE", str(tmp_path / "cache"))


def saved(folder, text, name="a.bvh"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(text.encode())
    return folder


def test_limbs_point_where_the_file_says(tmp_path):
    motions = load_motions(saved(tmp_path / "clips", bvh()))
    clip = pybvh.read_bvh_file(tmp_path / "clips/a.bvh", world_up="+y", warn_on_world_up_disagreement=False)
    places = dict(zip((node.name for node in clip.nodes), clip.node_positions().transpose(1, 0, 2), strict=True))
    limbs = {
        rig.UPPER_ARM: ("LeftArm", "LeftForeArm", (1, 0, 0)),
        rig.FOREARM + rig.RIGHT: ("RightForeArm", "RightHand", (-1, 0, 0)),
        rig.THIGH + rig.RIGHT: ("RightUpLeg", "RightLeg", (0, -1, 0)),
        rig.SHIN: ("LeftLeg", "LeftFoot", (0, -1, 0)),
    }
    for frame, (pose, heading) in enumerate(zip(motions.poses, motions.headings, strict=True)):
        frames = rig.articulate(pose.astype(float), np.zeros((rig.BONES, 3)), np.zeros((0, 7)))
        for bone, (start, end, at_rest) in limbs.items():
            ours = Rotation.from_rotvec([0, heading, 0]).apply(frames[bone, :3, :3] @ at_rest)
            theirs = places[end][frame] - places[start][frame]
            np.testing.assert_allclose(ours, theirs / np.linalg.norm(theirs), atol=0.01)


def test_a_zip_is_the_same_as_its_folder_and_is_parsed_once(tmp_path, monkeypatch):
    folder = load_motions(saved(tmp_path / "clips", bvh()))
    with zipfile.ZipFile(tmp_path / "clips.zip", "w") as archive:
        archive.writestr("clips/a.bvh", bvh())
        archive.writestr("__MACOSX/clips/._a.bvh", b"\0\5")
    monkeypatch.delattr(pybvh, "read_bvh_file")
    assert load_motions(tmp_path / "clips.zip").digest == folder.digest


def test_windows_habits_change_nothing(tmp_path):
    plain = load_motions(saved(tmp_path / "plain", bvh()))
    windows = load_motions(saved(tmp_path / "windows", "\ufeff" + bvh().replace("\n", "\r\n"), "A.BVH"))
    assert np.array_equal(plain.poses, windows.poses)


def test_any_frame_rate_is_resampled(tmp_path):
    assert len(load_motions(saved(tmp_path / "fast", bvh(120, 1 / 120))).poses) == 10


def test_a_long_still_clip_does_not_crowd_out_a_varied_one(tmp_path):
    head, pose = bvh(1).replace("Frames: 1", "Frames: 500").rstrip().rsplit("\n", 1)
    saved(tmp_path / "clips", head + f"\n{pose}" * 500 + "\n", "01_01.bvh")
    motions = load_motions(saved(tmp_path / "clips", bvh(50, seed=1), "02_01.bvh"))
    assert motions.cumulative_share[499] < 0.55


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (bvh().replace("LeftUpLeg", "thigh.L"), "a.bvh is not on the CMU skeleton: it has no joint LeftUpLeg"),
        (bvh().replace("OFFSET 5 0 0", "OFFSET 0 5 0"), "rest pose"),
        (bvh()[:-200], "a.bvh is not a valid BVH file"),
        (bvh()[:400], "a.bvh is not a valid BVH file"),
        (bvh().rsplit(" ", 1)[0] + " nan\n", "a.bvh"),
        (bvh(0), "a.bvh"),
        ("", "a.bvh is not a valid BVH file"),
    ],
    ids=["names", "rest pose", "cut motion", "cut hierarchy", "nan", "no frames", "empty"],
)
def test_a_bad_file_is_named_in_one_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause) as raised:
        load_motions(saved(tmp_path / "clips", text))
    assert "\n" not in str(raised.value)


def test_a_path_without_motions_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"holds no \.bvh file"):
        load_motions(saved(tmp_path / "clips", "", "notes.txt"))
    for path in (tmp_path / "clips/notes.txt", tmp_path / "absent.zip"):
        with pytest.raises(InputError, match="as a folder or zip"):
            load_motions(path)


def test_motions_are_used_by_scenes_and_sequences(tmp_path):
    settings = SceneSettings(people=(1, 1), postures=("upright",), clutter=0)
    plain, captured = Synthesiser(settings), Synthesiser(settings, motions=saved(tmp_path / "clips", bvh()))
    assert not np.array_equal(plain.scene(0).joints_m, captured.scene(0).joints_m)
    first, *_, last = captured.sequence(0, 4, action="captured")
    assert abs(first.joints_m - last.joints_m).max() > 0.1


@pytest.mark.skipif(not SHARED_MOTIONS.exists(), reason="needs the CMU motions")
def test_captured_elbows_and_knees_bend_about_our_hinges(tmp_path):
    with zipfile.ZipFile(SHARED_MOTIONS) as archive:
        poses = load_motions(Path(archive.extract("14_02.bvh", tmp_path))).poses.astype(float)
    for bone, hinge in ((rig.FOREARM, (0, -1, 0)), (rig.FOREARM + rig.RIGHT, (0, 1, 0)), (rig.SHIN, (1, 0, 0))):
        bend = poses[:, bone].mean(axis=0)
        assert bend @ hinge / np.linalg.norm(bend) > 0.99
