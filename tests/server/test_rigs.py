"""Rigs over gRPC, and `bodyforest calibrate`."""

import json
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from support.serving import PluggableCamera, SlabBackend, frame, health, serving, wait_until
from support.worlds import Puppeteer, body_at, pose_at
from typer.testing import CliRunner

from bodyforest import InputError, Rig
from bodyforest.sources import write_clip
from bodyforest_client import Client, ServerError
from bodyforest_protocol.poses import inverse
from bodyforest_protocol.records import result_to_record
from bodyforest_server.cli import app
from bodyforest_server.rigs import Guest, RigCameras, ServedRig
from bodyforest_server.served_sources import open_sources, rig_of
from bodyforest_server.server import ServedSource

NEAR, FAR = pose_at(), pose_at(0.05, 0.05)


def posed(index, pose=NEAR):
    return replace(frame(index), camera_to_world=pose)


def test_a_streams_own_rig_is_the_librarys():
    moments = [{"a": posed(0), "b": posed(0, FAR)}, {"b": posed(1, FAR)}, {"a": posed(2)}]
    rig = Rig(backend=SlabBackend(), smoothing=0.2)
    with serving(max_streams=2) as server, Client(str(server.address)) as client:
        for got, moment in zip(client.track(moments, smoothing=0.2), moments, strict=True):
            expected = replace(rig.track(moment), stream_id=got.stream_id, floor=got.floor)
            assert result_to_record(got)["people"] == result_to_record(expected)["people"]
            assert list(got.views) == list(moment)
        np.testing.assert_allclose(client.track_frame(posed(0, FAR)).camera_to_world, FAR)
        with pytest.raises(InputError, match="camera 'b': a rig needs its pose"):
            list(client.track([{"b": frame(0)}]))
        with pytest.raises(ServerError, match="2 streams"):
            list(client.track([dict.fromkeys("abc", posed(0))]))


def test_a_bad_frame_in_a_streams_own_rig_is_named_and_the_other_cameras_carry_on():
    moments = [
        {"a": posed(0), "b": frame(0)},
        {"b": posed(1, 2 * NEAR), "a": posed(1)},
        {"b": posed(2, np.full((4, 4), np.nan))},
        {"a": posed(3), "b": replace(posed(3), timestamp=1e9)},
        {"a": posed(4), "b": posed(4)},
    ]
    with serving() as server, Client(str(server.address)) as client:
        results = list(client.track(moments))
    assert [list(result.views) for result in results] == [["a"], ["a"], [], ["a"], ["a", "b"]]
    assert {person.id for result in results for person in result.people} == {1}
    for result, cause in zip(results, ("needs its pose", "last row", "finite", "newer"), strict=False):
        assert list(result.camera_errors) == ["b"]
        assert result.camera_errors["b"].startswith("camera 'b': ") and cause in result.camera_errors["b"]
    assert not results[-1].camera_errors


def test_a_served_rig_is_watched_like_a_source_and_outlives_its_cameras():
    left, right = PluggableCamera(), PluggableCamera()
    sources = {
        "left": ServedSource(left, {"camera_to_world": NEAR}),
        "right": ServedSource(right, {"camera_to_world": FAR}),
        "lost": ServedSource(PluggableCamera()),
    }
    with (
        serving(sources=sources, rig=ServedRig("cell")) as server,
        Client(str(server.address), reconnect_timeout_s=0) as client,
    ):
        wait_until(lambda: health(server) == "SERVING")
        assert client.info().sources[0].cameras == ("left", "right", "lost")
        results = client.watch()
        wait_until(lambda: next(results).warnings)
        wait_until(lambda: "left" in next(results).views)
        left.plugged = False
        wait_until(lambda: health(server, "source/left") == "NOT_SERVING")
        wait_until(lambda: "right" in next(results).views)
        for result in islice(results, 5):
            assert [person.id for person in result.people] == [1]
            assert "camera 'lost': a rig needs its pose" in result.warnings[-1]
        assert health(server, "source/cell") == "SERVING"
        with pytest.raises(InputError, match="only the server's own model"):
            next(client.watch(model="neural"))


def test_remote_cameras_join_and_a_faulty_one_ends_only_its_own_stream():
    rig = ServedRig("cell", {"door": {"camera_to_world": FAR}, "robot": {}})
    with serving(rig=rig) as server, Client(str(server.address), reconnect_timeout_s=0) as client:
        assert (health(server), health(server, "source/cell")) == ("SERVING", "NOT_SERVING")
        door = client.track(({"door": frame(0, timestamp=time.monotonic())} for _ in range(9)), rig="cell")
        first = next(door)
        (second,) = client.track([{"robot": replace(posed(0), timestamp=time.time())}], rig="cell")
        assert (second.stream_id, [person.id for person in second.people]) == (first.stream_id, [1])
        for frames, options, cause in [
            ({"robot": posed(0, 2 * NEAR)}, {}, "camera 'robot': .*camera_to_world"),
            ({"robot": frame(0)}, {}, "camera 'robot': a rig needs its pose"),
            ({"attic": posed(0)}, {}, "camera 'attic' may not join"),
            ({"robot": posed(0)}, {"rig": "hall"}, "no rig 'hall'"),
            ({"robot": posed(0)}, {"smoothing": 0}, "give none"),
        ]:
            with pytest.raises(InputError, match=cause):
                list(client.track([frames], **{"rig": "cell"} | options))
        with pytest.raises(ServerError, match="already in cell"):
            list(client.track([{"door": frame(0)}], rig="cell"))
        assert all(result.stream_id == first.stream_id and len(result.people) == 1 for result in door)


@pytest.mark.parametrize("behind_s", [0.0, 1e6, -30.0])
def test_a_remote_cameras_clock_is_brought_to_the_servers(behind_s):
    guest = Guest(RigCameras(ServedRig("cell", {"door": {}}), {}), lambda: None)
    for n, delay_s in enumerate(np.random.default_rng(0).uniform(0.005, 0.1, 100)):
        (moved,) = guest.admit({"door": frame(timestamp=n / 30 - behind_s)}, n / 30 + delay_s).values()
    assert moved.timestamp == pytest.approx(n / 30, abs=0.015 if behind_s else 0)


@pytest.mark.parametrize(
    ("joining", "settings", "cause"),
    [([], {}, "needs cameras"), (["cell"], {}, "different"), (["a"], {"camera_to_world": NEAR}, "their own pose")],
)
def test_a_rig_that_cannot_be_is_refused(joining, settings, cause):
    with pytest.raises(InputError, match=cause):
        rig_of("cell", {}, joining, settings, None, [])


def test_calibrate_writes_what_serve_reads(tmp_path, monkeypatch):
    poses, puppets, found = [pose_at(tilt_deg=15), pose_at(-2.8, 3, 90, 1.8, 25)], Puppeteer(), {}
    specs = [str(tmp_path / name) for name in ("one", "other")]
    for spec, pose in zip(specs, poses, strict=True):
        bodies = (body_at(np.cos(n / 8), 3 + np.sin(n / 8)) for n in range(40))
        frames = [puppets.frame(pose, n / 8, body, posed=False, room=True) for n, body in enumerate(bodies)]
        found |= {one.depth.tobytes(): puppets.detect(one) for one in frames}
        write_clip(spec, frames)
    monkeypatch.setattr(puppets, "detect", lambda one: found[one.depth.tobytes()])
    monkeypatch.setattr("bodyforest.stream.open_backend", lambda *_: puppets)
    (path := tmp_path / "rig.json").write_text(json.dumps({specs[1]: {"max_people": 3}}))
    arguments = ["calibrate", "--source", specs[0], "--source", specs[1], "-o", path, "--source-settings", path]
    done = CliRunner().invoke(app, [*map(str, arguments), "--model", "hybrid"], catch_exceptions=False)
    assert "one: at 0.00, 0.00, 1.20 m" in done.stdout
    with ExitStack() as stack:
        one, other = (source.settings for source in open_sources(specs, None, {}, path, stack).values())
    assert other["max_people"] == 3
    between = inverse(one["camera_to_world"]) @ other["camera_to_world"]
    np.testing.assert_allclose(between, inverse(poses[0]) @ poses[1], atol=0.02)
