"""A back end or a clip that fails while the server runs."""

import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest.mock import Mock

import grpc
import numpy as np
import pytest
from support.serving import (
    FAULTY_MM,
    HANGING_MM,
    PluggableCamera,
    SlabBackend,
    frame,
    frames,
    health,
    metric,
    server_process,
    serving,
    wait_until,
)

from bodyforest import Frame, InputError, UnavailableError
from bodyforest.sources import open_source, write_clip
from bodyforest_client import Client, ServerError
from bodyforest_server.server import ServedSource

FAULTY = Frame(np.full_like(frame().depth, FAULTY_MM), frame().camera)
TRIAL_S = 0.02


@pytest.fixture(autouse=True)
def quick_trials(monkeypatch):
    monkeypatch.setattr("bodyforest_server.watchdog.TRIAL_S", TRIAL_S)


def hasty(server):
    return Client(str(server.address), connect_timeout_s=0, reconnect_timeout_s=0)


def break_backend(patch):
    patch.setattr(SlabBackend, "detect", Mock(side_effect=RuntimeError("a secret detail")))


@pytest.mark.parametrize("by", ["a client", "a subscriber"])
def test_health_follows_a_back_end_that_dies_and_returns_with_no_traffic(by):
    with serving(sources={"one": ServedSource(PluggableCamera())}) as server, hasty(server) as client:
        wait_until(lambda: health(server) == "SERVING")
        with pytest.MonkeyPatch.context() as patch:
            break_backend(patch)
            with pytest.raises(ServerError, match="log says why") as caught:
                next(client.track(frames(1)) if by == "a client" else client.watch())
            assert "secret" not in str(caught.value)
            wait_until(lambda: health(server) == health(server, "source/one") == "NOT_SERVING")
            with pytest.raises(urllib.error.HTTPError) as refused:
                urllib.request.urlopen(f"{server.http_url}/healthz")
            with refused.value as answer:
                assert (answer.status, answer.read()) == (503, b"NOT_SERVING: the back end is failing\n")
        wait_until(lambda: health(server) == health(server, "source/one") == "SERVING")
        assert client.track_frame(frame()).people


def test_health_follows_a_back_end_that_hangs_and_comes_back(monkeypatch):
    detect, released = SlabBackend.detect, threading.Event()
    with serving() as server, hasty(server) as client, ThreadPoolExecutor(1) as caller:
        monkeypatch.setattr("bodyforest_server.engine.HUNG_S", 0.2)
        monkeypatch.setattr(SlabBackend, "detect", lambda *given: released.wait() and detect(*given))
        answer = caller.submit(client.track_frame, frame())
        try:
            wait_until(lambda: health(server) == "NOT_SERVING")
            assert server.problem() == "the back end has hung"
        finally:
            released.set()
        assert answer.result().people
        wait_until(lambda: health(server) == "SERVING")


def test_sigterm_ends_a_server_whose_back_end_has_just_hung():
    with ThreadPoolExecutor(1) as caller, server_process("--drain-seconds", 0) as server, hasty(server) as client:
        answer = caller.submit(client.track_frame, Frame(np.full_like(FAULTY.depth, HANGING_MM), FAULTY.camera))
        assert "hanging\n" in iter(server.stderr.readline, "")
        server.terminate()
        assert server.wait(60) == 0 and "has hung" in server.stderr.read()
        assert answer.exception()


def test_no_input_of_a_client_changes_health():
    with serving() as server, hasty(server) as client:
        for _ in range(15):
            with pytest.raises(ServerError) as caught:
                client.track_frame(FAULTY)
            assert caught.value.code == grpc.StatusCode.INTERNAL
            with pytest.raises(InputError):
                client.track_frame(frame(), rotation=45)
            time.sleep(TRIAL_S)
            assert health(server) == "SERVING"


def test_a_back_end_that_failed_is_never_lent_again(monkeypatch):
    detect, failed = SlabBackend.detect, []

    def fragile(backend, given):
        if backend in failed or given.depth[0, 0] == FAULTY_MM:
            failed.append(backend)
            raise MemoryError
        return detect(backend, given)

    monkeypatch.setattr(SlabBackend, "detect", fragile)
    with serving() as server, hasty(server) as client:
        with pytest.raises(ServerError):
            client.track_frame(FAULTY)
        assert client.track_frame(frame()).people
    assert len(failed) == 1


def test_auto_chooses_once_so_a_full_gpu_never_moves_a_stream_to_the_cpu(monkeypatch):
    monkeypatch.setattr(SlabBackend, "name", "cuda")
    opening = Mock(side_effect=UnavailableError("the GPU's memory is full"))
    with serving(backend="auto") as server, hasty(server) as client, pytest.MonkeyPatch.context() as patch:
        patch.setattr("bodyforest_server.engine.open_backend", opening)
        with pytest.raises(ServerError, match="memory is full"):
            client.track_frame(frame(), model="neural")
        assert client.info().backend == "cuda"
    assert {call.args[1] for call in opening.call_args_list} == {"cuda"}


def test_a_gpu_too_full_for_another_stream_is_healthy_while_its_streams_work(monkeypatch):
    monkeypatch.setattr("bodyforest_server.watchdog.TRIAL_S", 0.3)
    opening = Mock(side_effect=UnavailableError("the GPU's memory is full"))
    with serving() as server, hasty(server) as client, pytest.MonkeyPatch.context() as patch:
        results = client.track(map(frame, count()))
        next(results)  # it holds the only back end
        patch.setattr("bodyforest_server.engine.open_backend", opening)
        with pytest.raises(ServerError, match="memory is full"):
            client.track_frame(frame())
        while opening.call_count < 7:
            assert next(results).people
            assert server.problem() is None
            time.sleep(0.02)


def test_a_broken_clip_tells_the_log_its_path_but_not_the_clients(tmp_path, caplog):
    write_clip(tmp_path / "private", frames(2))
    source = open_source(tmp_path / "private")
    (tmp_path / "private/depth/000000.png").unlink()
    with serving(sources={"clip": ServedSource(source)}) as server, hasty(server) as client:
        wait_until(lambda: metric(server, "bodyforest_source_up") == 0)
        with pytest.raises(ServerError, match="source clip is unavailable") as caught:
            next(client.watch())
    assert "private" not in str(caught.value)
    assert "000000.png" in caplog.text
