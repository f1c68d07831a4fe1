import csv
import json
from dataclasses import asdict, fields, replace

import cv2
import numpy as np
import pytest
from PIL import Image
from support.results import FRAME, LEVEL_FLOOR, person, random_turns, result

from bodyforest import JOINTS, Camera, Event, Frame, InputError, Result
from bodyforest.outputs import open_maps, open_output
from bodyforest.outputs.drawing import PART_COLOURS, colour_depth, draw
from bodyforest.outputs.writer import Timeline

PEOPLE = [person(n, (n - 4, 0, 3), random_turns(np.random.default_rng(n))) for n in (3, 5)]
RESULTS = [replace(result(*PEOPLE, timestamp=1.8e9 + 0.123456, floor=LEVEL_FLOOR), skipped_frames=2), result(number=1)]


def save(path, results, frame=FRAME):
    with open_output(path) as write:
        for one in results:
            write(frame, one)
    return path


def test_json_lines_carry_every_field_but_the_maps(tmp_path):
    full, empty = map(json.loads, save(tmp_path / "a.JSONL", RESULTS).read_text().splitlines())
    assert set(full) == {field.name for field in fields(Result)} - {
        "parts",
        "person_map",
        "schema",
        "hands",
        "tracks_hands",
        "events",
        "tracks_gestures",
        "camera_to_world",
        "views",
        "camera_errors",
    }
    assert (full["timestamp"], full["skipped_frames"]) == (1.8e9 + 0.123456, 2)
    assert full["camera"] == asdict(FRAME.camera) | {"distortion": []}
    assert full["floor"] == asdict(LEVEL_FLOOR) | {"normal": [0, -1, 0]}
    assert (empty["people"], empty["floor"], empty["frame_number"]) == ([], None, 1)
    for record, true in zip(full["people"], PEOPLE, strict=True):
        assert (record["id"], record["confidence"], tuple(record["joints"])) == (true.id, true.confidence, JOINTS)
        for name, joint in true.joints.items():
            for key, value in asdict(joint).items():
                assert record["joints"][name][key] == pytest.approx(value, abs=0.0051 if key == "pixel" else 0.000051)


def test_csv_has_a_row_for_each_person_and_for_an_empty_frame(tmp_path):
    with save(tmp_path / "a.csv", RESULTS).open(newline="") as file:
        rows = list(csv.DictReader(file, restval=None))
    assert [(row["frame_number"], row["person_id"], row["floor_height_m"]) for row in rows] == [
        ("0", "3", "0.85"),
        ("0", "5", "0.85"),
        ("1", "", ""),
    ]
    assert all(None not in row and row["camera_cy"] == "59.5" for row in rows)
    for name, joint in PEOPLE[1].joints.items():
        columns = ["x", "y", "z", "u", "v", "qx", "qy", "qz", "qw", "confidence"]
        expected = (*joint.position, *joint.pixel, *joint.orientation, joint.confidence)
        assert [float(rows[1][f"{name}_{column}"]) for column in columns] == pytest.approx(expected, abs=0.0051)
        assert rows[1][f"{name}_state"] == joint.state


def test_tables_hold_velocities_postures_and_every_event_as_text(tmp_path):
    moving = replace(PEOPLE[1], posture="lying", velocities=np.arange(60, dtype=np.float32).reshape(20, 3))
    events = tuple(Event(name, who, 0.5, 1.25, n) for n, (name, who) in enumerate([('=a,"b"', 5), ("c", 9), ("d", 5)]))
    sent = [replace(result(PEOPLE[0], moving), events=events, tracks_gestures=True)]
    record = json.loads(save(tmp_path / "a.jsonl", sent).read_text())
    assert (record["events"], record["people"][1]["posture"]) == (list(map(asdict, events)), "lying")
    with save(tmp_path / "a.csv", sent).open(newline="") as file:
        rows = list(csv.DictReader(file))
    columns = ("person_id", "posture", "spine_vy", "event_name", "event_number", "event_timestamp")
    assert [tuple(row[name] for name in columns) for row in rows] == [
        ("3", "unknown", "0.0", "", "", ""),
        ("5", "lying", "4.0", '\'=a,"b"', "0", "1.25"),
        ("9", "", "", "c", "1", "1.25"),
        ("5", "", "", "d", "2", "1.25"),
    ]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".mp4", ".png", ".bvh"])
def test_a_failed_run_leaves_the_old_file(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_text("old")
    with pytest.raises(KeyboardInterrupt), open_output(path) as write:
        write(FRAME, RESULTS[0])
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_an_unknown_extension_lists_the_known(tmp_path):
    with pytest.raises(InputError, match=r"\.jsonl, \.csv, \.mp4"):
        open_output(tmp_path / "a.xlsx")


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
def test_video_shows_the_drawing_and_keeps_time(tmp_path, capfd, suffix):
    results = [result(person(1, (number / 4 - 1, 0, 3)), number=number) for number in (0, 1, 4, 5)]
    video = cv2.VideoCapture(str(save(tmp_path / f"100%d{suffix}", results)))
    assert capfd.readouterr() == ("", "")
    assert video.get(cv2.CAP_PROP_FPS) == 30
    drawings = np.array([draw(FRAME, one) for one in results], float)
    shown = [np.abs(drawings - video.read()[1]).mean(axis=(1, 2, 3)).argmin() for _ in range(6)]
    assert (shown, video.grab()) == ([0, 1, 1, 1, 2, 3], False)


def test_video_of_an_odd_size_loses_no_pixels(tmp_path):
    frame = Frame(np.ones((43, 57), np.uint16), Camera(57, 43, 50, 50, 28, 21))
    joints_only = replace(result(), parts=np.zeros((0, 0), np.uint8))
    assert cv2.VideoCapture(str(save(tmp_path / "a.mp4", [joints_only], frame))).read()[1].shape == (44, 58, 3)


def test_the_timeline_fills_gaps_but_not_jitter_or_cuts():
    timeline = Timeline(30)
    jittered = np.arange(300) / 30 + np.random.default_rng(0).uniform(-0.01, 0.01, 300)
    assert not any(timeline.slots_missed(time) for time in jittered)
    assert [timeline.slots_missed(time) for time in (1000, 1001, 3, 3, 3 + 3 / 30)] == [0, 29, 0, 0, 1]


def test_a_picture_holds_one_frame(tmp_path):
    np.testing.assert_array_equal(cv2.imread(str(save(tmp_path / "a.png", RESULTS[:1]))), draw(FRAME, RESULTS[0]))
    with pytest.raises(InputError, match="one frame"):
        save(tmp_path / "b.png", RESULTS)


def test_maps_are_saved_as_their_indices(tmp_path):
    with open_maps(tmp_path / "maps") as write:
        write(FRAME, RESULTS[0])
    np.testing.assert_array_equal(Image.open(tmp_path / "maps/parts/000000.png"), RESULTS[0].parts)
    np.testing.assert_array_equal(Image.open(tmp_path / "maps/people/000000.png"), RESULTS[0].person_map)


def test_maps_of_a_new_stream_never_replace_those_of_the_last(tmp_path):
    with open_maps(tmp_path / "maps") as write:
        write(FRAME, RESULTS[0])
        with pytest.raises(InputError, match="already has frame 0"):
            write(FRAME, replace(RESULTS[0], parts=RESULTS[0].parts + 1, stream_id="new"))
    np.testing.assert_array_equal(Image.open(tmp_path / "maps/parts/000000.png"), RESULTS[0].parts)


def test_drawing_puts_parts_and_joints_where_they_are():
    plain, image = colour_depth(FRAME.depth).astype(int), draw(FRAME, result(one := person()))
    nearest = np.abs(image[-1, 7::5, None, ::-1] - (0.8 * PART_COLOURS + 0.2 * plain[0, 0])).sum(axis=2).argmin(axis=1)
    assert nearest.tolist() == list(range(1, 32))
    columns, rows = one.pixels.round().astype(int).T
    assert (image[rows, columns] != plain[rows, columns]).any(axis=1).all()
    assert (image[:100, :30] == plain[:100, :30]).all()


def test_drawing_survives_a_person_behind_the_lens():
    assert draw(FRAME, result(person(1, (90, -90, -1)))).shape == (120, 160, 3)


def test_near_is_lighter_than_far_and_no_reading_is_black():
    near, far, none = (colour_depth(np.full((3, 3), mm, np.uint16))[1, 1, 0] for mm in (500, 65535, 0))
    assert near > far > none == 0
