"""Tracking with models of other labels and joints than the body's."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import pdist
from support.models import SCHEMAS, made_up_schema, random_frame, random_look, random_model, sure_of_itself
from support.puppets import PuppetTracker, box_room, ids, standing
from support.results import FRAME, rigid

from bodyforest import InputError, Tracker
from bodyforest.outputs import open_maps, open_output
from bodyforest.outputs.drawing import label_colours
from bodyforest_models import Pair, open_backend
from bodyforest_protocol import BODY
from bodyforest_protocol.schema import TRUNK

SMALL = replace(made_up_schema(5, 21), apart_m=0.06, radius_m=0.2)


def thing(x, joints=21):
    return np.random.default_rng(0).uniform(-0.03, 0.03, (joints, 3)) + np.array([x, 0, 1])


def stage_of(schema, **settings):
    return PuppetTracker(model=random_model("forest", schema=schema), **settings)


@pytest.mark.parametrize("rotation", [0, 90])
def test_a_model_of_labels_alone_gives_its_back_ends_map(rotation):
    model, frame = random_model("forest", schema=SCHEMAS["no joints"]), random_frame()
    tracker = Tracker(model, "cpu", rotation=rotation)
    result = tracker.track(frame)
    upright = tracker._settings.mounting.upright(frame)
    assert np.array_equal(np.rot90(result.parts, -rotation // 90), open_backend(model, "cpu").detect(upright).parts)
    assert len(np.unique(result.parts)) > 3
    assert (result.people, result.person_map.any()) == ((), False)
    assert result.schema.labels == tracker.model.labels == model.schema.labels


@pytest.mark.parametrize("name", ["5 labels, 21 joints", "most", "pair"])
def test_a_models_own_joints_come_under_their_names(name):
    schema = SCHEMAS.get(name, SCHEMAS["most"])
    model = random_look(schema) if name == "pair" else random_model("forest", schema=schema)
    model = sure_of_itself(model)
    if name == "pair":
        model = Pair(random_model("forest", focal_px=32, schema=TRUNK), model)
    tracker, frame = Tracker(model, "cpu"), random_frame()
    results = [tracker.track(replace(frame, timestamp=n / 30)) for n in range(3)]
    assert set(ids(results[0])) & set(ids(results[-1]))
    for person in results[-1].people:
        assert tuple(person.joints) == schema.joints
        assert np.allclose(person.pixels, frame.camera.project(person.positions), rtol=1e-3, atol=0.05)
    assert results[-1].person_map.max() == len(results[-1].people)


def test_small_things_keep_their_ids_side_by_side_and_are_steadied():
    puppets, rng = stage_of(SMALL), np.random.default_rng(1)
    errors_m = []
    for n in range(40):
        truth = [thing(0.005 * n), thing(0.005 * n + 0.1)]
        order = [n % 2, 1 - n % 2]
        result = puppets.show(*(truth[k] + rng.normal(0, 0.003, (21, 3)) for k in order))
        assert ids(result) == [k + 1 for k in order]
        errors_m += [person.positions - truth[person.id - 1] for person in result.people]
    assert np.std(errors_m[20:]) < 0.0026


def test_own_joints_are_not_bent_to_a_body_and_follow_the_pose_and_zone():
    pose, points = rigid((10, 40, 0), (1, 2, 3)), [thing(0, 20), thing(0.8, 20)]
    wanted = points[1] @ pose[:3, :3].T + pose[:3, 3]
    zone = (wanted.min(0) - 0.1, wanted.max(0) + 0.1)
    puppets = stage_of(made_up_schema(3, 20), camera_to_world=pose, zone=zone, smoothing=0)
    (person,) = puppets.hold(1, *points)[-1].people
    assert np.allclose(person.positions, wanted, atol=1e-5)
    assert (person.orientations == (0, 0, 0, 1)).all()


def test_an_own_joint_without_evidence_moves_with_its_parent():
    puppets, confidences = stage_of(SMALL, smoothing=0), np.full(21, 0.9)
    puppets.hold(0.2, thing(0))
    confidences[20] = 0
    puppets.hold(0.4, thing(0), confidences=confidences)
    for n in range(1, 11):
        seen = thing(0.01 * n)
        seen[20] = (0, 0, 1)
        (person,) = puppets.show(seen, confidences=confidences).people
    assert np.allclose(person.positions, thing(0.1), atol=1e-4)


def test_the_bodys_joints_get_its_anatomy_under_any_labels():
    two_labels = replace(BODY, labels=("nothing", "someone"), mirrored_labels=(0, 1), joint_labels=((),) * 20)
    body = standing(heading_deg=40)
    ours, theirs = (puppets.hold(0.2, body)[-1].people[0] for puppets in (PuppetTracker(), stage_of(two_labels)))
    assert np.array_equal(ours.orientations, theirs.orientations)


def test_the_floor_is_found_without_bodies():
    floor = stage_of(SMALL).hold(0.2, thing(0), depth=box_room(1.2, 10))[-1].floor
    assert floor.camera_height_m == pytest.approx(1.2, abs=0.05)


def own_result(*joints):
    schema = replace(made_up_schema(3, len(joints)), joints=joints, labels=("none", "Tür, groß", "=1+1"))
    parts = np.repeat(np.arange(3, dtype=np.uint8), 40 * 160).reshape(120, 160)
    return replace(stage_of(schema).show(thing(0, len(joints))), parts=parts)


def save(path, result):
    with open_output(path) as write:
        write(FRAME, result)
    return path


def test_own_names_stay_text_in_tables(tmp_path):
    result = own_result('paw, "left"', "=cmd()", "尾")
    with save(tmp_path / "a.csv", result).open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    cells = [float(row[f"{name}_z"]) for name in ('paw, "left"', "'=cmd()", "尾")]
    assert cells == pytest.approx(result.people[0].positions[:, 2], abs=1e-4)
    (person,) = json.loads(save(tmp_path / "a.jsonl", result).read_text())["people"]
    assert tuple(person["joints"]) == result.schema.joints
    with pytest.raises(InputError, match="two columns named 'floor_normal_x'"):
        save(tmp_path / "b.csv", own_result("a", "floor_normal"))


@pytest.mark.parametrize("name", ["two\nlines", "nul\0", "x" * 101])
def test_a_name_is_one_short_line(name):
    with pytest.raises(InputError, match="one line of at most 100"):
        replace(SMALL, joints=(name, *SMALL.joints[1:]))


def test_maps_come_with_their_names_and_the_picture_has_their_colours(tmp_path):
    result = own_result("a", "b")
    with open_maps(tmp_path / "maps") as write:
        write(FRAME, result)
    assert tuple((tmp_path / "maps/classes.txt").read_text("utf-8").splitlines()) == result.schema.labels
    with Image.open(tmp_path / "maps/parts/000000.png") as parts, Image.open(save(tmp_path / "a.png", result)) as drawn:
        np.testing.assert_array_equal(parts, result.parts)
        colours, picture = np.array(parts.convert("RGB"))[50::40, -1], np.array(drawn)
    np.testing.assert_allclose(picture[50::40, -1], 0.8 * colours + 0.2 * picture[0, -1], atol=1)
    assert all((picture[:40] == colour).all(axis=2).any() for colour in colours)  # the legend


def test_every_label_has_a_colour_of_its_own():
    colours = label_colours(SCHEMAS["most"].labels)
    assert pdist(colours, "cityblock").min() > 20


def test_bvh_refuses_other_joints_and_leaves_no_file(tmp_path):
    with pytest.raises(InputError, match=r"a\.bvh: BVH needs a body's 20 joints, and this model has 2 joints"):
        save(tmp_path / "a.bvh", own_result("a", "b"))
    assert list(tmp_path.iterdir()) == []


def test_a_look_alone_is_refused():
    with pytest.raises(InputError, match="paired with a finder"):
        Tracker(random_look(), "cpu")


def test_the_one_person_in_the_zone_is_reported_in_a_crowd():
    """Limits apply after the zone, even where the one in it is the furthest and the least sure."""
    crowd = [standing(x=1.2 * (n % 8) - 4, z=2 + 1.2 * (n // 8)) for n in range(32)]
    for count, max_people in ((14, 32), (32, 32), (32, 1)):
        wanted = crowd[count - 1]
        puppets = PuppetTracker(zone=(wanted[0] - 0.4, wanted[0] + 0.4), max_people=max_people)
        for result in puppets.hold(0.3, *crowd[:count], chances=np.linspace(0.99, 0.8, count)):
            (person,) = result.people
            assert np.allclose(person.positions[0], wanted[0], atol=0.02)
