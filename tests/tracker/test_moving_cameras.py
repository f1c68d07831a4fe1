"""One camera that moves, with and without its poses; velocities; and the distance to a body."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.puppets import CAMERA, J, PuppetTracker, ids, standing
from support.worlds import Puppeteer, body_at, ids_at, pose_at

from bodyforest import InputError, Tracker, open_source
from bodyforest.sources import write_clip
from bodyforest.tracking.odometry import Odometry
from bodyforest.tracking.pose import NO_POSE
from bodyforest.tracking.room import Room
from bodyforest_protocol import BODY
from bodyforest_protocol.poses import inverse, moved

LEFT, RIGHT = body_at(-0.6, 3), body_at(0.6, 3)


def there_and_back(peak_deg, seconds):
    """Yaws at 30 a second, with half a second's rest at each end."""
    return np.pad(peak_deg * (1 - np.abs(np.linspace(-1, 1, round(30 * seconds)))), 15)


@pytest.mark.parametrize("posed", [True, False], ids=["with poses", "without"])
@pytest.mark.parametrize(("peak_deg", "seconds"), [(70, 1.5), (-70, 1.5), (150, 3.3)])
def test_two_still_people_keep_their_ids_through_a_look_away(posed, peak_deg, seconds):
    tracker, seen = Tracker(backend=(puppets := Puppeteer())), []
    for n, yaw_deg in enumerate(there_and_back(peak_deg, seconds)):
        pose = pose_at(z=0.5, yaw_deg=yaw_deg)
        result = tracker.track(puppets.frame(pose, n / 30, LEFT, RIGHT, posed=posed, room=not posed))
        seen.append(tuple(ids_at(result, LEFT, RIGHT, pose=None if posed else pose)))
    assert (None, None) in seen
    assert seen[-1] == (1, 2)
    assert set(seen) <= {(1, 2), (1, None), (None, 2), (None, None)}


@pytest.mark.parametrize("posed", [True, False], ids=["with poses", "without"])
def test_a_stranger_whom_the_camera_turns_to_does_not_get_the_id_of_someone_it_left(posed):
    tracker, first, stranger = Tracker(backend=(puppets := Puppeteer())), body_at(0, 3), body_at(2.5, 0.5)
    for n, yaw_deg in enumerate(np.pad(np.linspace(0, 90, 45), 15, "edge")):
        pose = pose_at(z=0.5, yaw_deg=yaw_deg)
        result = tracker.track(puppets.frame(pose, n / 30, first, stranger, posed=posed, room=not posed))
    assert ids(result) == [2]


def test_a_walker_who_turned_out_of_view_does_not_take_the_id_of_someone_who_stood_nearer():
    tracker, stander = Tracker(backend=(puppets := Puppeteer())), body_at(0.9, 3)
    for n, yaw_deg in enumerate(np.pad(there_and_back(-110, 3), (15, 0))):
        out_s = min(max(n - 40, 0) / 30, 2.2)
        walker = body_at(-1.2 + 0.6 * out_s, 2.2 + min(n, 40) / 30 - 0.2 * out_s)
        result = tracker.track(puppets.frame(pose_at(yaw_deg=yaw_deg), n / 30, stander, walker))
    assert ids_at(result, stander, walker) == [1, 2]


def test_a_camera_that_loses_its_bearings_gives_new_ids():
    tracker = Tracker(backend=(puppets := Puppeteer()))
    for n, yaw_deg in enumerate(np.pad(np.linspace(0, 60, 20), 15, "edge")[:35]):
        tracker.track(puppets.frame(pose_at(yaw_deg=yaw_deg), n / 30, LEFT, posed=False, room=True))
    tracker.track(puppets.frame(pose_at(), 35 / 30, posed=False))  # blind for a frame
    assert ids(tracker.track(puppets.frame(pose_at(yaw_deg=-10), 36 / 30, LEFT, posed=False, room=True))) == [2]


def test_the_cameras_motion_is_read_from_depth_and_a_still_one_has_none():
    odometry, room, puppets = Odometry(), Room(BODY), Puppeteer()
    poses, total = [pose_at(n / 60, 1 + n / 40, 3 * n, tilt_deg=10) for n in [0] * 10 + list(range(30))], np.eye(4)
    for n, pose in enumerate(poses):
        frame = puppets.frame(pose, n / 30, posed=False, room=True)
        found = puppets.detect(frame)
        room.update(frame, found, 1 / 30, NO_POSE)
        motion = odometry.update(frame, found.person_map, room, 1 / 30)
        assert n > 10 or motion is None
        total = motion.matrix @ total if motion else total
    error = inverse(poses[0]) @ poses[-1] @ total
    assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < 3
    assert np.linalg.norm(error[:3, 3]) < 0.25


@pytest.mark.parametrize("smoothing", [0.0, 0.5])
def test_from_a_driving_robot_a_standing_person_stands_and_a_walker_has_their_speed(smoothing):
    tracker, speeds = Tracker(backend=(puppets := Puppeteer(0.003 + 0.01 * smoothing)), smoothing=smoothing), []
    for n in range(60):
        pose = pose_at(z=-1 + n / 30, yaw_deg=15 * np.sin(n / 5))
        result = tracker.track(puppets.frame(pose, n / 30, body_at(-0.5, 5.5), body_at(1, 3 + 1.2 * n / 30)))
        speeds.append([person.velocities for person in result.people])
    still, walker = np.array(speeds[20:]).transpose(1, 0, 2, 3)
    assert np.median(np.linalg.norm(still, axis=2)) < 0.05
    np.testing.assert_allclose(walker.mean(axis=(0, 1)), (0, 0, 1.2), atol=0.05)
    np.testing.assert_allclose(result.people[0].positions, body_at(-0.5, 5.5), atol=0.03)
    np.testing.assert_allclose(
        result.people[0].pixels, CAMERA.project(moved(body_at(-0.5, 5.5), inverse(pose))), atol=1
    )


def test_a_frames_pose_overrides_the_trackers_for_that_frame():
    puppets, own = Puppeteer(0), pose_at(1, 0.5, -20)
    tracker = Tracker(backend=puppets, camera_to_world=pose_at())
    for n, pose in enumerate([pose_at(), own, pose_at()]):
        result = tracker.track(puppets.frame(pose, n / 30, LEFT, posed=pose is own))
        assert ids_at(result, LEFT) == [1]
        np.testing.assert_allclose(result.camera_to_world, pose)


def test_the_floor_stays_in_place_while_the_camera_nods():
    tracker = Tracker(backend=(puppets := Puppeteer()))
    for n in range(20):
        floor = tracker.track(puppets.frame(pose_at(tilt_deg=20 + 8 * (n % 2)), n / 30, room=True)).floor
        np.testing.assert_allclose((*floor.normal, floor.height_m), (0, -1, 0, 0), atol=0.03)


@pytest.mark.parametrize("pose", [np.diag([2.0, 2, 2, 1]), np.diag([-1.0, 1, 1, 1]), np.full((4, 4), np.nan)])
def test_a_bad_pose_is_refused_and_the_stream_goes_on(pose):
    tracker = Tracker(backend=(puppets := Puppeteer()))
    tracker.track(frame := puppets.frame(pose_at(), 0, LEFT))
    with pytest.raises(InputError, match="camera_to_world must"):
        tracker.track(replace(frame, camera_to_world=pose))
    result = tracker.track(puppets.frame(pose_at(), 0.1, LEFT))
    assert (ids(result), result.frame_number) == ([1], 1)


@pytest.mark.parametrize(("size", "expected"), [(1.0, 1), (0.96, 1), (0.8, 2), (1.22, 2)])
def test_someone_of_another_build_does_not_inherit_a_hidden_persons_id(size, expected):
    stage = PuppetTracker()
    stage.hold(1, standing())
    stage.hold(1)
    assert ids(stage.show(standing(size=size))) == [expected]


@pytest.mark.parametrize(("size", "expected"), [(1.0, 1), (0.85, 2)])
def test_build_is_judged_once_who_has_come_back_is_in_clear_view(size, expected):
    stage = PuppetTracker()
    stage.hold(2, standing())
    stage.hold(1)
    assert ids(stage.hold(0.2, standing(size=0.75), confidences=0.4)[-1]) == [1]
    assert ids(stage.hold(0.4, standing(size=size))[-1]) == [expected]


@pytest.mark.parametrize("settings", [{}, {"camera_to_world": pose_at(1, 2, 40)}])
def test_nearest_goes_by_the_measured_surface_and_else_by_the_limbs(settings):
    body, pose = standing(), settings.get("camera_to_world", np.eye(4))
    depth, maps = np.full((120, 160), 5000, np.uint16), np.zeros((2, 120, 160), np.uint8)
    depth[45:60, 74:86], maps[:, 45:60, 74:86] = 2830, 1  # a thick coat
    depth[50, 80] = 2000  # and a stray reading
    (person,) = PuppetTracker(**settings).hold(0.2, body, depth=depth, maps=list(maps))[-1].people
    assert person.nearest(moved((0, -0.2, 1.8), pose)) == pytest.approx(1.03, abs=0.01)
    assert person.nearest(moved(body[J["left_knee"]] + (0, 0, 1), pose)) == pytest.approx(0.92, abs=0.04)
    assert person.nearest(person.positions[1]) == 0
    with pytest.raises(InputError, match="three finite numbers"):
        person.nearest((0, np.nan, 1))


@pytest.mark.parametrize(("rotation", "mirror"), [(90, False), (180, True), (270, True)])
def test_the_surface_is_in_the_upright_frame(rotation, mirror):
    stage, body = PuppetTracker(rotation=rotation, mirror=mirror), standing(0.5)
    stage.show(body)
    upright, maps = stage.given.camera, np.zeros((2, *stage.given.depth.shape), np.uint8)
    column, row = upright.project(body[1]).round().astype(int)
    maps[:, row - 1 : row + 2, column - 1 : column + 2] = 1
    (person,) = stage.show(body, depth=np.full((120, 160), 1000 * body[1, 2]).astype(np.uint16), maps=list(maps)).people
    np.testing.assert_allclose(person.surface.mean(axis=0), body[1], atol=0.04)


def test_a_clip_keeps_its_poses(tmp_path):
    frames = [Puppeteer().frame(pose_at(n, 1, 100 * n), n / 30) for n in range(3)]
    write_clip(tmp_path / "clip", frames)
    table = tmp_path / "clip/poses.csv"
    table.write_bytes(b"\xef\xbb\xbf" + table.read_bytes().upper().replace(b"\n", b"\r\n"))
    read = [frame.camera_to_world for frame in open_source(tmp_path / "clip")]
    np.testing.assert_allclose(read, [frame.camera_to_world for frame in frames], atol=1e-12)
    with pytest.raises(InputError, match="frame 1 differs"):
        write_clip(tmp_path / "mixed", [frames[0], replace(frames[1], camera_to_world=None)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,x,y,z\n", "must name the columns"),
        ("file,x,y,z,qx,qy,qz,qw\n", "no pose for '000000.png'"),
        ("file,x,y,z,qx,qy,qz,qw\n000000.png,0,0,0,0,0,0,2", "unit quaternion"),
        ("file,x,y,z,qx,qy,qz,qw\n000000.png,nan,0,0,0,0,0,1", "finite"),
        ("file,x,y,z,qx,qy,qz,qw\n000000.png,0,5,0,0,0,0,0,1", "a cell for each column"),
    ],
)
def test_a_bad_table_of_poses_is_named(tmp_path, text, cause):
    write_clip(tmp_path / "clip", [Puppeteer().frame(pose_at(), 0)])
    (tmp_path / "clip/poses.csv").write_text(text)
    with pytest.raises(InputError, match=f"poses.csv: .*{cause}"):
        open_source(tmp_path / "clip")
