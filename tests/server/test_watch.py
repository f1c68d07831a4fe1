"""The server's own cameras, and those who subscribe to them."""

import time
from dataclasses import replace
from itertools import islice, pairwise
from unittest import mock

import grpc
import numpy as np
import pytest
from support.serving import (
    CAMERA,
    PluggableCamera,
    SlabBackend,
    frames,
    health,
    metric,
    open_call,
    serving,
    stub_of,
    wait_until,
)

from bodyforest import Camera, InputError, Tracker
from bodyforest.sources import open_source, write_clip
from bodyforest_client import Client, Event, ServerError
from bodyforest_client.connection import BaseClient
from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_server.server import ServedSource

WIDE = Camera(200, 120, 100.0, 100.0, 99.5, 59.5)


@pytest.fixture(scope="module")
def cameras():
    return {"front": PluggableCamera(), "side": PluggableCamera(WIDE)}


@pytest.fixture(scope="module")
def server(cameras):
    sources = {"front": ServedSource(cameras["front"]), "side": ServedSource(cameras["side"], {"mirror": True})}
    with serving(sources=sources, max_subscribers=52) as running:
        wait_until(lambda: health(running) == "SERVING")
        yield running


@pytest.fixture
def client(server):
    with Client(str(server.address)) as connected:
        yield connected
    wait_until(lambda: metric(server, "bodyforest_open", kind="subscribers") == 0)


def test_each_source_has_its_own_frames_and_settings(client):
    front, side = next(client.watch()), next(client.watch("side", maps=False))
    assert (front.camera, side.camera, front.parts.shape, side.parts.shape) == (CAMERA, WIDE, (120, 160), (0, 0))
    assert front.people[0].positions[0, 0] < 0 < side.people[0].positions[0, 0]
    assert [(one.name, one.live, one.available) for one in client.info().sources] == [
        ("front", True, True),
        ("side", True, True),
    ]


def test_models_side_by_side_are_separate_streams(server, client):
    assert next(client.watch()).stream_id != next(client.watch(model="neural")).stream_id
    assert metric(server, "bodyforest_frames_total", stream="front/neural") > 0


@pytest.mark.parametrize(("wrong", "named"), [({"source": "demo"}, "source"), ({"model": "huge"}, "model")])
def test_only_what_the_server_offers_can_be_watched(client, wrong, named):
    with pytest.raises(InputError, match=f"{named} must be one of"):
        next(client.watch(**wrong))


def test_nothing_is_inferred_while_nobody_watches(server, client):
    time.sleep(0.1)
    SlabBackend.calls.clear()
    time.sleep(0.3)
    assert SlabBackend.calls == []
    asked = time.time()
    assert next(client.watch()).timestamp > asked - 0.3


def test_a_slow_subscriber_gets_the_newest_frame_and_the_count_of_those_it_missed(client):
    slow, quick = client.watch(), client.watch(maps=False)
    first = next(slow)
    newest = list(islice(quick, 10))[-1]
    second = next(slow)
    assert second.frame_number >= newest.frame_number
    assert second.skipped_frames == second.frame_number - first.frame_number - 1 > 0


def test_fifty_subscribers_share_one_inference_and_a_stalled_one_holds_nobody_up(server, client):
    with stub_of(server) as stub:
        stalled = stub.Watch(iter([pb.WatchRequest(maps=True)]))  # pushed to, and never read
        watchers = [client.watch(maps=False) for _ in range(49)]
        SlabBackend.calls.clear()
        rounds = [[next(watcher) for watcher in watchers] for _ in range(6)]
        stalled.cancel()
    assert len(SlabBackend.calls) == len(set(SlabBackend.calls))
    assert len({result.stream_id for results in rounds for result in results}) == 1
    for earlier, later in pairwise(rounds):
        assert all(b.frame_number == a.frame_number + b.skipped_frames + 1 for a, b in zip(earlier, later, strict=True))


def test_the_limit_on_subscribers(server, client):
    watchers = [client.watch(maps=False) for _ in range(53)]
    assert all(next(watcher).people for watcher in watchers[:52])
    with pytest.raises(ServerError, match="--max-subscribers") as caught:
        next(watchers[52])
    assert caught.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_results_are_pushed_once_the_client_closes_its_side(server):
    with stub_of(server) as stub:
        numbers = [one.result.frame_number for one in islice(stub.Watch(iter([pb.WatchRequest()])), 5)]
    assert all(a < b for a, b in pairwise(numbers))


def test_a_subscription_keeps_its_source(server):
    with stub_of(server) as stub:
        call, outbox = open_call(stub.Watch)
        for request in (pb.WatchRequest(source="side"), pb.WatchRequest(), pb.WatchRequest(source="front"), None):
            outbox.put(request)
        assert next(call).result.camera.width == next(call).result.camera.width == WIDE.width
        with pytest.raises(grpc.RpcError, match="cannot change"):
            next(call)


def test_an_unplugged_camera_is_reported_and_picked_up_again(server, client, cameras):
    watcher = client.watch()
    before = next(watcher)
    cameras["front"].plugged = False
    wait_until(lambda: health(server) == "NOT_SERVING")
    assert (health(server, "source/front"), health(server, "source/side")) == ("NOT_SERVING", "SERVING")
    assert metric(server, "bodyforest_source_up", source="front") == 0
    assert next(client.watch("side")).people
    with Client(str(server.address), connect_timeout_s=0) as hasty, pytest.raises(ServerError, match="cable is out"):
        next(hasty.watch())
    cameras["front"].plugged = True
    wait_until(lambda: health(server) == "SERVING")
    assert list(islice(watcher, 2))[-1].stream_id != before.stream_id


def test_waiting_for_the_warm_up_leaves_a_client_its_time_for_the_camera(monkeypatch):
    """The first call ends long after it began, with the server's word that its camera has not started."""
    camera = PluggableCamera(plugged=False)
    failed = BaseClient._failed

    def late(client, *arguments):
        client._started_s -= 1000
        camera.plugged = True
        return failed(client, *arguments)

    monkeypatch.setattr(BaseClient, "_failed", late)
    with (
        serving(sources={"one": ServedSource(camera)}) as server,
        Client(str(server.address), connect_timeout_s=30) as client,
    ):
        assert next(client.watch()).people and camera.plugged


class Collector:
    def __init__(self):
        self.results = []

    def send(self, result):
        self.results.append(result)
        if len(self.results) == 1:
            raise OSError("the network is down")


def test_senders_start_when_the_camera_appears_outlive_a_network_fault_and_see_everyone_leave():
    camera, sender = PluggableCamera(plugged=False), Collector()
    with serving(sources={"one": ServedSource(camera)}, senders=[sender]) as server:
        assert health(server) == "NOT_SERVING"
        camera.plugged = True
        wait_until(lambda: len(sender.results) > 3)
        assert sender.results[2].people
        camera.plugged = False
        wait_until(lambda: not sender.results[-1].people)


def test_a_slow_subscriber_and_a_sender_get_every_event_once(monkeypatch):
    def with_an_event(tracker, frame, track=Tracker.track):
        result = track(tracker, frame)
        return replace(result, events=(Event("wave", 1, 1.0, frame.timestamp, result.frame_number + 1),))

    monkeypatch.setattr(Tracker, "track", with_an_event)
    camera, sender = PluggableCamera(), Collector()
    with (
        serving(sources={"one": ServedSource(camera)}, senders=[sender]) as server,
        Client(str(server.address)) as client,
    ):
        wait_until(lambda: health(server) == "SERVING")
        watched = []
        for result in islice(client.watch(maps=False), 3):
            watched.append(result)
            sent = len(sender.results)
            wait_until(lambda sent=sent: len(sender.results) > sent + 3)
        camera.plugged = False
        wait_until(lambda: not sender.results[-1].people)
    assert watched[1].skipped_frames and len(watched[1].events) > 1
    for results in (watched, sender.results):
        assert set(np.diff([event.number for result in results for event in result.events])) == {1}


def test_a_clip_is_paced_looped_and_stamped_like_a_camera(tmp_path):
    write_clip(tmp_path / "clip", frames(5))
    sources = {"clip": ServedSource(open_source(tmp_path / "clip"))}
    with serving(sources=sources) as server, Client(str(server.address)) as client:
        began = time.time()
        results = list(islice(client.watch(), 12))
        assert began - 0.1 <= results[0].timestamp < results[-1].timestamp <= time.time()
    assert np.diff([result.timestamp for result in results]).min() > 1 / 30 - 0.01
    assert max(result.frame_number for result in results) <= 4
    assert len({result.stream_id for result in results}) >= 3


def test_a_clip_with_a_damaged_image_is_down_until_it_is_mended(tmp_path, caplog):
    caplog.set_level("INFO")
    write_clip(tmp_path / "clip", frames(5))
    source, image, sender = open_source(tmp_path / "clip"), tmp_path / "clip/depth/000003.png", Collector()
    whole = image.read_bytes()
    image.write_bytes(b"junk")
    with (
        mock.patch.object(type(source), "__iter__", autospec=True, side_effect=type(source).__iter__) as play,
        serving(sources={"clip": ServedSource(source)}, senders=[sender]) as server,
    ):
        wait_until(lambda: play.call_count > 3)
        assert health(server) == "NOT_SERVING" and "is back" not in caplog.text
        image.write_bytes(whole)
        wait_until(lambda: health(server) == "SERVING")
    assert caplog.text.count("is back") == 1


def test_a_server_without_sources_says_so():
    with serving() as server, Client(str(server.address)) as client, pytest.raises(InputError, match="--source"):
        next(client.watch())


def test_a_realsense_camera_comes_and_goes_through_the_real_sdk(monkeypatch):
    realsense = pytest.importorskip("support.realsense", reason="needs pyrealsense2", exc_type=ImportError)
    attached = realsense.plug_in(monkeypatch)
    monkeypatch.setattr("bodyforest.sources.realsense.FRAME_TIMEOUT_S", 0.5)
    sender = Collector()
    with serving(sources={"realsense": ServedSource(open_source("realsense"))}, senders=[sender]) as server:
        for _ in range(2):
            wait_until(lambda: health(server) == "NOT_SERVING")
            attached.append(realsense.SoftwareCamera())
            sender.results.clear()
            wait_until(lambda: attached[0].expose(np.full((48, 64), 2000)) or any(one.people for one in sender.results))
            wait_until(lambda: attached[0].expose(np.full((48, 64), 2000)) or health(server) == "SERVING")
            attached.clear()
        wait_until(lambda: health(server) == "NOT_SERVING")
