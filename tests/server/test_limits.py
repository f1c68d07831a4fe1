"""What clients can make the server hold."""

import gc
import re
import socket
import sys
import weakref
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from support.serving import (
    ANY_PORT,
    PluggableCamera,
    SlabBackend,
    frame,
    health,
    metric,
    open_call,
    server_process,
    serving,
    stub_of,
    wait_until,
)

from bodyforest import Camera, Frame, UnavailableError
from bodyforest_kernels.grid import Grid
from bodyforest_protocol.messages import SERVICE, write_frame
from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_server.server import ServedSource, _listen
from bodyforest_server.wide_views import extra_area_m2

CHECK, WATCH = "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"
REFLECT = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
WIDEST = Camera(1, 1, 0.163, 0.163, 0.5, 0.5)
STATUS = health_pb2.HealthCheckResponse


@pytest.fixture(scope="module")
def camera():
    return PluggableCamera(Camera(640, 480, 400, 400, 320, 240))


@pytest.fixture(scope="module")
def server(camera):
    with serving(sources={"one": ServedSource(camera)}, max_subscribers=3) as running:
        wait_until(lambda: health(running) == "SERVING")
        yield running


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(str(server.address)) as opened:
        yield opened
    wait_until(lambda: metric(server, "bodyforest_open") == 0)


def named(size):
    """A request of any of the calls, since each has a string as its first field or skips it."""
    return health_pb2.HealthCheckRequest(service="x" * size).SerializeToString()


def health_watch(channel, name=""):
    return health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest(service=name))


def send(stub, stack, camera):
    """A stream that stays open after one frame, and the code with which it was refused, if it was."""
    call, outbox = open_call(stub.Track)
    stack.callback(outbox.put, None)
    request = pb.TrackRequest()
    write_frame(Frame(np.zeros((camera.height, camera.width), np.uint16), camera), request.frame)
    outbox.put(request)
    stack.callback(call.cancel)
    try:
        next(call)
    except grpc.RpcError as error:
        return error.code()
    return None


@pytest.mark.parametrize("method", [CHECK, WATCH, REFLECT, f"/{SERVICE}/GetInfo", f"/{SERVICE}/Watch"])
def test_a_large_request_without_a_frame_is_refused(channel, method):
    call = channel.stream_stream(method)(iter([named(5000)]))
    assert (call.code(), "4096 bytes" in call.details()) == (grpc.StatusCode.INVALID_ARGUMENT, True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_forty_health_watches_with_huge_names_cost_under_200_mb():
    def megabytes(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024

    with server_process() as process, grpc.insecure_channel(process.address) as channel:
        before, request = megabytes("VmHWM"), named(16_000_000)
        calls = [channel.stream_stream(WATCH)(iter([request])) for _ in range(40)]
        assert grpc.StatusCode.OK not in [call.code() for call in calls]
        assert megabytes("VmHWM") < before + 200
        assert health(process) == "SERVING"


def test_calls_that_send_nothing_are_ended_and_do_not_keep_health_from_answering(server, channel, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bodyforest_server.calls.REQUEST_S", 0.2)
        silent = [open_call(channel.stream_stream(CHECK)) for _ in range(6)]
        assert {call.code() for call, _ in silent} == {grpc.StatusCode.UNAVAILABLE}
    assert health(server) == "SERVING"
    for _, outbox in silent:
        outbox.put(None)


def test_health_watchers_hear_each_change_and_have_places_of_their_own(server, channel, camera):
    whole, source, unknown = (health_watch(channel, name) for name in ("", "source/one", "other"))
    assert [next(call).status for call in (whole, source, unknown)] == [STATUS.SERVING] * 2 + [STATUS.SERVICE_UNKNOWN]
    assert health_watch(channel).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert (health(server), metric(server, "bodyforest_open", kind="subscribers")) == ("SERVING", 0)
    for camera.plugged, status in ((False, STATUS.NOT_SERVING), (True, STATUS.SERVING)):
        assert (next(whole).status, next(source).status) == (status, status)


def test_an_unknown_service_is_not_found_and_reflection_lists_the_known_ones(server, channel):
    with pytest.raises(grpc.RpcError) as caught:
        health(server, "other")
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND
    database = ProtoReflectionDescriptorDatabase(channel)
    assert {SERVICE, "grpc.health.v1.Health"} < set(database.get_services())
    assert all(database.FindFileContainingSymbol(name).service for name in database.get_services())


@pytest.mark.parametrize("camera", [WIDEST, Camera(1, 1, 0.326, 0.326, 0, 0), Camera(512, 512, 148, 148, 256, 256)])
def test_a_views_area_is_that_of_the_work_image(camera):
    assert extra_area_m2(camera) + 4 == pytest.approx(np.prod(Grid.of(camera, 200).work_shape) / 200**2, rel=0.01)


def test_a_fisheyes_area_is_that_of_its_rays():
    fisheye = Camera(512, 512, 252.0, 252.0, 255.5, 255.5, lens="fisheye", distortion=(0, 0, 0, 0))
    assert extra_area_m2(fisheye) + 4 == pytest.approx((2 * np.tan(256 / 252)) ** 2, rel=0.01)


def test_wide_views_share_a_limit_that_spares_ordinary_ones_and_their_back_ends_are_not_kept(server, monkeypatch):
    wide_backends, detect = weakref.WeakSet(), SlabBackend.detect

    def noting(backend, frame):
        if frame.camera == WIDEST:
            wide_backends.add(backend)
        return detect(backend, frame)

    monkeypatch.setattr(SlabBackend, "detect", noting)
    for _ in range(2):
        with stub_of(server) as stub, ExitStack() as stack:
            codes = [send(stub, stack, one) for one in (WIDEST, WIDEST, frame().camera)]
            assert codes == [None, grpc.StatusCode.RESOURCE_EXHAUSTED, None] and len(wide_backends) == 1
        wait_until(lambda: metric(server, "bodyforest_open", kind="streams") == 0)
        wait_until(lambda: gc.collect() >= 0 and not wide_backends)
    assert health(server) == "SERVING"


def test_one_wide_view_fits_the_smallest_server():
    with serving(max_streams=1) as small, stub_of(small) as stub, ExitStack() as stack:
        assert send(stub, stack, WIDEST) is None


def test_a_viewer_socket_that_asks_for_frames_and_reads_none_is_dropped(server, monkeypatch):
    def text(words):  # a WebSocket message, masked by zeros
        return bytes([0x81, 0x80 | len(words), 0, 0, 0, 0]) + words

    monkeypatch.setattr("bodyforest_server.websocket.SEND_S", 0.5)
    url = urlsplit(server.http_url)
    with socket.create_connection((url.hostname, url.port), timeout=60) as panel:
        panel.sendall(
            b"GET /results HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        assert panel.recv(4096).startswith(b"HTTP/1.1 101")
        panel.sendall(text(b'{"maps": ["depth", "parts"], "paced": true}') + text(b"next") * 400)
        panel.recv(1)
        wait_until(lambda: metric(server, "bodyforest_open", kind="subscribers") == 0)

        def is_closed():
            try:
                panel.sendall(text(b"next"))
            except ConnectionError:
                return True
            return False

        wait_until(is_closed)


def test_a_taken_port_is_named_in_the_systems_own_words_whatever_its_number(monkeypatch):
    def winsock_bind(*_):
        raise OSError(10048, "Only one usage of each socket address is normally permitted")

    monkeypatch.setattr(socket.socket, "bind", winsock_bind)
    with pytest.raises(UnavailableError, match=r":0: Only one usage of .* permitted; choose another with --http$"):
        _listen("--http", ANY_PORT)
