import copy

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.puppets import CAMERA, J, PuppetTracker, box_room, ids, standing

from bodyforest import Camera, Frame, InputError, Tracker, open_source
from bodyforest.tracking import planes, reporting
from bodyforest_models import Detections


def slabs(*bodies):
    """Depth and maps in which each body is a board 10 cm before its joints."""
    depth, parts, person_map = np.zeros((120, 160)), *np.zeros((2, 120, 160), np.uint8)
    for number, body in enumerate(bodies, 1):
        pixels = CAMERA.project(body).round().astype(int)
        (left, top), (right, bottom) = np.maximum(pixels.min(axis=0) - 1, 0), pixels.max(axis=0) + 2
        box = np.s_[top:bottom, left:right]
        depth[box], parts[box], person_map[box] = body[0, 2] - 0.1, 10 + number, number
    return depth, (parts, person_map)


def test_the_maps_hold_only_reported_people_numbered_as_in_the_result():
    bodies = standing(-1.5), standing(0), standing(1.5)
    depth, (parts, person_map) = slabs(*bodies)
    result = PuppetTracker().show(*bodies, chances=[0.9, 0.2, 0.9], depth=depth, maps=(parts, person_map))
    np.testing.assert_array_equal(result.person_map, np.array([0, 1, 0, 2])[person_map])
    np.testing.assert_array_equal(result.parts, np.where(person_map == 2, 0, parts))
    assert [person.positions[0, 0] for person in result.people] == [-1.5, 1.5]
    assert all(person.tracked.all() for person in result.people)


def test_a_duplicates_pixels_go_to_the_person():
    depth, (parts, person_map) = slabs(standing())
    person_map[60:] *= 2
    result = PuppetTracker().show(
        standing(), standing() + 0.03, chances=[0.7, 0.9], depth=depth, maps=(parts, person_map)
    )
    np.testing.assert_array_equal(result.person_map, person_map > 0)
    np.testing.assert_array_equal(result.parts, parts)


def test_joints_behind_furniture_behind_the_body_or_out_of_view_are_inferred():
    body = standing()
    depth, (parts, person_map) = slabs(body)
    depth[80:], person_map[80:] = 2.0, 0
    body[J["left_hand"], 2] += 0.3
    body[J["right_hand"], 0] = -4
    joints = PuppetTracker().show(body, depth=depth, maps=(parts, person_map)).people[0].joints
    inferred = {name for name, joint in joints.items() if joint.state == "inferred"}
    assert inferred == {name for name in J if name.endswith(("hand", "ankle", "foot"))}


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_turned_or_mirrored_source_gives_the_same_people_with_maps_and_pixels_as_given(rotation, mirror):
    def as_given(image):
        image = np.rot90(image, rotation // 90)
        return np.fliplr(image) if mirror else image

    upright = Camera(160, 120, 100.0, 110.0, 70.0, 50.0)
    marks = np.zeros((120, 160), int)
    marks[50, 70] = 1
    ((cy, cx),) = np.argwhere(as_given(marks))
    camera = Camera(*as_given(marks).shape[::-1], *((110, 100) if rotation % 180 else (100, 110)), cx, cy)
    depth, maps = box_room(1.2, 5, camera=upright), slabs(standing())[1]
    expected = PuppetTracker().show(standing(), depth=depth, maps=maps, camera=upright)

    stage = PuppetTracker(rotation=rotation, mirror=mirror)
    result = stage.show(standing(), depth=as_given(depth), maps=maps, camera=camera)
    assert (stage.given.camera, result.camera, result.floor) == (upright, camera, expected.floor)
    np.testing.assert_array_equal(stage.given.depth, Frame(depth, upright).depth)
    np.testing.assert_array_equal(result.parts, as_given(maps[0]))
    np.testing.assert_array_equal(result.person_map, as_given(maps[1]))
    np.testing.assert_array_equal(result.people[0].positions, expected.people[0].positions)
    rows, columns = (as_given(grid) for grid in np.indices((120, 160)))
    u, v = result.people[0].pixels.round().astype(int).T
    np.testing.assert_allclose(np.column_stack([columns[v, u], rows[v, u]]), upright.project(standing()), atol=0.501)


def test_camera_to_world_moves_positions_orientations_and_the_zone_but_not_pixels():
    turn, pose = Rotation.random(random_state=1), np.eye(4)
    pose[:3, :3], pose[:3, 3] = turn.as_matrix(), (10, 20, 30)
    (plain,) = PuppetTracker().show(standing()).people
    expected = turn.apply(plain.positions) + pose[:3, 3]
    stage = PuppetTracker(camera_to_world=pose.ravel().tolist(), zone=(expected[0] - 0.5, expected[0] + 0.5))
    (person,) = stage.show(standing(2), standing()).people
    np.testing.assert_allclose(person.positions, expected, atol=1e-4)
    np.testing.assert_array_equal(person.pixels, plain.pixels)
    assert (
        Rotation.from_quat(person.orientations).inv() * turn * Rotation.from_quat(plain.orientations)
    ).magnitude().max() < 1e-5


def test_a_result_is_not_changed_by_later_frames():
    stage = PuppetTracker()
    (person,) = stage.show(standing()).people
    kept = copy.deepcopy(person)
    stage.hold(0.2, standing(0.1, heading_deg=20), confidences=0.5)
    assert person.joints == kept.joints


def test_the_last_frames_times_are_kept():
    stage = PuppetTracker()
    stage.show(standing())
    assert stage.tracker.backend_seconds > 0
    assert stage.tracker.tracking_seconds > 0
    assert stage.tracker.backend_name == "stage"


@pytest.mark.parametrize("smoothing", [0, 1e-9, 0.5, 1])
def test_any_candidates_at_any_times_give_finite_well_formed_people(smoothing):
    stage, random = PuppetTracker(smoothing=smoothing), np.random.default_rng(0)
    for _ in range(1500):
        count = random.choice([0, 1, 1, 2, 12, 32])
        places = random.normal((0, 0, 2), random.choice([0, 0.1, 3]), (count, 1, 3))
        result = stage.show(
            *(places + random.normal(0, random.choice([0, 0.3, 5]), (count, 20, 3))),
            chances=random.uniform(0.15, 1, count),
            confidences=random.choice([0, 0, 0.02, 0.5, 1], (count, 20)) * (random.random() < 0.9),
            timestamp=stage.timestamp + random.choice([0, -1, 1e-9, 0.03, 0.03, 0.03, 0.2, 2, 1e6]),
        )
        assert len(set(ids(result))) == len(result.people) <= count
        for person in result.people:
            assert np.isfinite(person.pixels).all()
            assert np.abs(person.positions).max() < 100
            assert np.abs(np.linalg.norm(person.orientations, axis=1) - 1).max() < 1e-4
            assert 0 <= person.confidences.min() <= person.confidences.max() <= 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (3, 5)])
def test_tiny_frames_are_tracked(shape):
    camera = Camera(shape[1], shape[0], 50, 50, 0, 0)
    assert ids(PuppetTracker(rotation=90).show(standing(), depth=np.full(shape, 2.0), camera=camera)) == [1]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("smoothing", [-0.1, 1.1, np.nan, "0.5", None, True]),
        ("rotation", [45, -90, 360, "90", None]),
        ("mirror", ["false", None]),
        ("max_people", [0, 33, 2.5, True]),
        ("zone", [(1, 2, 3), "here", ((0, 0, 0), (1, 0, 1)), ((0, 0, np.nan), (1, 1, 1))]),
        ("camera_to_world", [np.eye(3), np.diag([2, 2, 2, 1]), np.diag([-1, 1, 1, 1]), np.eye(4) * np.nan, np.tri(4)]),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, values):
    for value in values:
        with pytest.raises(InputError, match=name):
            PuppetTracker(**{name: value})


def test_a_bare_array_is_refused():
    with pytest.raises(InputError, match="Frame"):
        PuppetTracker().tracker.track(np.zeros((120, 160), np.uint16))


@pytest.mark.parametrize(("joints", "map_shape"), [(19, (120, 160)), (20, (60, 80))])
def test_a_back_end_that_gives_the_wrong_shapes_is_refused(joints, map_shape):
    class Wrong:
        name = "wrong"

        def detect(self, frame):
            return Detections(np.ones(1), np.ones((1, joints, 3)), np.ones((1, joints)), *np.zeros((2, *map_shape)))

    with pytest.raises(InputError, match="back end"):
        Tracker(backend=Wrong()).track(Frame(np.zeros((120, 160)), CAMERA))


def test_a_read_only_frame_compiles_no_kernel_a_second_time():
    tracker, frame = Tracker("forest", "cpu"), next(iter(open_source("demo")))
    frozen = np.frombuffer(frame.depth.tobytes(), np.uint16).reshape(frame.depth.shape)
    assert tracker.track(Frame(frozen.copy(), frame.camera)).people
    compiled = [len(kernel.signatures) for kernel in (planes.sample, reporting.read_people)]
    assert tracker.track(Frame(frozen, frame.camera)).people
    assert [len(kernel.signatures) for kernel in (planes.sample, reporting.read_people)] == compiled


def test_a_rotation_may_be_written_with_a_point():
    whole, pointed = (PuppetTracker(rotation=turn).show(standing()).people[0].pixels for turn in (180, 180.0))
    np.testing.assert_array_equal(pointed, whole)
