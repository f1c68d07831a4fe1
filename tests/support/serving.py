"""Real servers, in a thread or a process, on a stand-in back end whose answers can be predicted.

`python -m support.serving ARGUMENTS` is the `bodyforest` program on that back end.
"""

import asyncio
import concurrent.futures
import os
import queue
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar
from unittest import mock

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families
from support.models import random_model

from bodyforest import Camera, Frame, Tracker, UnavailableError
from bodyforest.sources import Source, write_clip
from bodyforest.tracking.tpose import REST_POSITIONS_M
from bodyforest_models import Detections, open_backend, save_model
from bodyforest_protocol import BODY
from bodyforest_protocol.addresses import Address
from bodyforest_protocol.v1.bodyforest_pb2_grpc import TrackingServiceStub
from bodyforest_server.server import Config, Server

ROOT = Path(__file__).parents[2]
CAMERA = Camera(160, 120, 100.0, 100.0, 79.5, 59.5)
ANY_PORT = Address("127.0.0.1", 0)
CLIP_FRAMES = 20
_GESTURES = ROOT / "models/bodyforest_models/pretrained/gestures.safetensors"
FAULTY_MM = 13  # a first pixel that makes the back end fail
HANGING_MM = FAULTY_MM + 1  # and it never returns from one that starts with this


def frame(index=0, camera=CAMERA, timestamp=None):
    """A slab at 2 m that slides to the right, before a wall at 4 m."""
    depth = np.full((camera.height, camera.width), 4000, np.uint16)
    left = camera.width // 3 + index % 40
    depth[camera.height // 8 : -camera.height // 8, left : left + camera.width // 8] = 2000
    return Frame(depth, camera, index / 30 if timestamp is None else timestamp)


def frames(count):
    return [frame(index) for index in range(count)]


class SlabBackend:
    """Whatever is nearer than 3 m is one person in a T-pose."""

    name = "cpu"
    calls: ClassVar[list] = []  # the timestamp of each frame detected
    gate = threading.Event()  # clear it to hold every detection
    gate.set()
    waiting = False

    def detect(self, frame):
        SlabBackend.waiting = not self.gate.is_set()
        self.gate.wait()
        self.calls.append(frame.timestamp)
        if frame.depth[0, 0] == FAULTY_MM:
            raise ZeroDivisionError("a secret detail")
        if frame.depth[0, 0] == HANGING_MM:
            print("hanging", file=sys.stderr, flush=True)
            threading.Event().wait()
        near = (frame.depth > 0) & (frame.depth < 3000)
        count = int(near.any())
        positions = np.zeros((count, 20, 3), np.float32)
        if count:
            z = frame.depth[near].mean() / 1000
            positions[0] = REST_POSITIONS_M + np.array(
                [(near.nonzero()[1].mean() - frame.camera.cx) / frame.camera.fx * z, 0, z]
            )
        parts = near * (np.arange(len(near))[:, None] // 3 % 31 + 1)
        sure = np.full((count, 20), 0.95, np.float32)
        return Detections(np.ones(count, np.float32), positions, sure, parts.astype(np.uint8), near.astype(np.uint8))


def local_results(given, **settings):
    tracker = Tracker("default", SlabBackend(), **settings)
    return [tracker.track(one) for one in given]


def assert_same_result(got, expected):
    assert (got.camera, got.timestamp, got.frame_number) == (expected.camera, expected.timestamp, expected.frame_number)
    np.testing.assert_array_equal(got.parts, expected.parts)
    np.testing.assert_array_equal(got.person_map, expected.person_map)
    assert [(one.id, one.joints) for one in got.people] == [(one.id, one.joints) for one in expected.people]


class PluggableCamera(Source):
    name, fps, live = "pluggable", 100.0, True

    def __init__(self, camera=CAMERA, plugged=True):
        self.camera, self.plugged = camera, plugged

    def __iter__(self):
        while self.plugged:
            time.sleep(1 / self.fps)
            yield frame(0, self.camera, time.time())
        raise UnavailableError("the cable is out")


def open_stand_in(model, *_):
    return SlabBackend() if model.schema == BODY else open_backend(model, "cpu")


@contextmanager
def stand_ins(**more_models):
    """The shipped models become a random `forest` and `neural`, and the demo a short clip. Gestures stay.

    SlabBackend runs every model of a body.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for kind in ("forest", "neural"):
            save_model(random_model(kind), folder / f"{kind}.safetensors")
        for name, model in more_models.items():
            save_model(model, folder / f"{name}.safetensors")
        shutil.copy(_GESTURES, folder)
        write_clip(folder / "clip", frames(CLIP_FRAMES))
        with (
            mock.patch("bodyforest_models.file.PRETRAINED", folder),
            mock.patch("bodyforest_models.file.DEFAULT_KIND", "forest"),
            mock.patch("bodyforest.sources.DEMO_CLIP", folder / "clip"),
            mock.patch("bodyforest_server.engine.open_backend", open_stand_in),
            mock.patch("bodyforest_server.cameras.RETRY_S", 0.05),
        ):
            yield


@contextmanager
def serving(shipped=None, **config):
    started = concurrent.futures.Future()

    async def run():
        stop = asyncio.Event()
        try:
            async with Server(Config(**{"listen": ANY_PORT, "http": ANY_PORT, "drain_s": 0} | config)).running() as one:
                started.set_result((one, asyncio.get_running_loop(), stop))
                await stop.wait()
        except Exception as error:
            started.set_exception(error)

    with stand_ins(**shipped or {}):
        thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
        thread.start()
        server, loop, stop = started.result()
        try:
            yield server
        finally:
            SlabBackend.gate.set()
            loop.call_soon_threadsafe(stop.set)
            thread.join(30)
            assert not thread.is_alive()


def command(*arguments, real=False):
    """subprocess's arguments for the program."""
    module = "bodyforest_server" if real else "support.serving"
    environment = {
        name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    }
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, (str(ROOT / "tests"), os.environ.get("PYTHONPATH"))))
    return {"args": [sys.executable, "-m", module, *map(str, arguments)], "env": environment, "text": True}


def run(*arguments, real=False):
    return subprocess.run(**command(*arguments, real=real), capture_output=True, stdin=subprocess.DEVNULL, timeout=500)


@contextmanager
def server_process(*arguments, listen=ANY_PORT, real=False):
    """`bodyforest serve`, once it is warm: a Popen with `.address` and `.http_url`."""
    program = command("serve", "--listen", listen, "--http", ANY_PORT, *arguments, real=real)
    with subprocess.Popen(**program, stderr=subprocess.PIPE) as process:
        try:
            log = ""
            while "metrics at" not in log:
                line = process.stderr.readline()
                assert line, log
                log += line
            process.address, process.http_url = re.findall(r" at (\S+)$", log, re.MULTILINE)[-2:]
            yield process
        finally:
            process.kill()


@contextmanager
def dead_address():
    """An address of ours at which nothing listens."""
    with socket.socket() as held:
        held.bind(ANY_PORT)
        yield str(Address(*held.getsockname()))


@contextmanager
def stub_of(server):
    with grpc.insecure_channel(str(server.address)) as channel:
        yield TrackingServiceStub(channel)


def open_call(method):
    """A two-way call, and the queue that feeds it. None closes the client's side."""
    outbox = queue.SimpleQueue()
    return method(iter(outbox.get, None)), outbox


def health(server, service=""):
    with grpc.insecure_channel(str(server.address)) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
    return health_pb2.HealthCheckResponse.ServingStatus.Name(answer.status)


def metric(server, name, **labels):
    with urllib.request.urlopen(f"{server.http_url}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return sum(
        one.value
        for family in families
        for one in family.samples
        if one.name == name and labels.items() <= one.labels.items()
    )


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


if __name__ == "__main__":
    from bodyforest_server.cli import main

    with stand_ins():
        main()
