"""The real program with the shipped model: no stand-ins."""

import subprocess
import sys

import pytest
from support.serving import ROOT, assert_same_result, run, server_process

import bodyforest
from bodyforest_client import Client

REAL_CLIP = ROOT.parent / "shared/data/depth/rooms/d435_two_people"


@pytest.fixture(scope="module")
def client():
    with server_process("--backend", "cpu", real=True) as server, Client(server.address) as connected:
        yield connected


@pytest.mark.parametrize(
    "source",
    ["demo", pytest.param(REAL_CLIP, marks=pytest.mark.skipif(not REAL_CLIP.is_dir(), reason="needs real clips"))],
)
def test_the_server_gives_the_same_joints_as_the_python_api(client, source):
    tracker, frames = bodyforest.Tracker(backend="cpu"), list(bodyforest.open_source(source))
    results = list(client.track(frames))
    for frame, result in zip(frames, results, strict=True):
        assert_same_result(result, tracker.track(frame))
    ids = {person.id for result in results for person in result.people}
    assert ids == {1, 2}


def test_the_demo_finds_its_two_people():
    done = run("demo", real=True)
    assert done.returncode == 0, done.stderr
    assert "tracked 2 people" in done.stdout


def test_the_warm_up_leaves_no_kernel_to_compile():
    code = """
import asyncio, gc, numba, bodyforest
from bodyforest_server.engine import Engine

def compiled():
    return sum(len(one.signatures) for one in gc.get_objects() if type(one) is numba.core.registry.CPUDispatcher)

asyncio.run(Engine("default", (), "cpu", 1, 1, print).warm_up({}))
warm = compiled()
for settings in ({}, {"rotation": 90, "mirror": True, "smoothing": 0, "zone": (-9, -9, 0, 9, 9, 3)}):
    list(map(bodyforest.Tracker(backend="cpu", **settings).track, bodyforest.open_source("demo")))
print(warm, compiled())
"""
    warm, later = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert 0 < warm == later
