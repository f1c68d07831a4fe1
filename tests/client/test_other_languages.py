"""The C++ and Node examples, and grpcurl, against a running server."""

import base64
import json
import shutil
import subprocess

import numpy as np
import pytest
from support.serving import ROOT, PluggableCamera, frame, frames, health, local_results, serving, wait_until

from bodyforest_server.server import ServedSource

needs_grpcurl = pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl on PATH")


@pytest.fixture(scope="module")
def address():
    with serving(sources={"one": ServedSource(PluggableCamera())}) as server:
        wait_until(lambda: health(server) == "SERVING")
        yield str(server.address)


@pytest.fixture(scope="module", params=["cpp", "node"])
def example(request, tmp_path_factory):
    if request.param == "node":
        if not (shutil.which("node") and (ROOT / "clients/node/node_modules").is_dir()):
            pytest.skip("needs node, and `npm install` in clients/node")
        return ["node", ROOT / "clients/node/example.js"]
    tools = ("cmake", "g++", "pkg-config", "protoc", "grpc_cpp_plugin")
    if not all(map(shutil.which, tools)) or subprocess.run(["pkg-config", "--exists", "grpc++"]).returncode:
        pytest.skip(f"needs libgrpc++-dev and {', '.join(tools)}")
    build = tmp_path_factory.mktemp("cpp")
    subprocess.run(["cmake", "-S", ROOT / "clients/cpp", "-B", build], check=True)
    subprocess.run(["cmake", "--build", build, "--parallel", "2"], check=True)
    return [build / "example"]


def heads(output):
    return np.array([line.split()[-3:] for line in output.splitlines()], float)


def test_an_example_tracks_its_own_frames(example, address):
    raw = b"".join(one.depth.tobytes() for one in frames(4))
    output = subprocess.check_output(
        [*example, "track", address, "160", "120", "100", "100", "79.5", "59.5"], input=raw
    )
    expected = [result.people[0].joints["head"].position for result in local_results(frames(4))]
    np.testing.assert_allclose(heads(output), expected, atol=1e-4)


def test_an_example_watches(example, address):
    expected = local_results([frame()])[0].people[0].joints["head"].position
    np.testing.assert_allclose(
        heads(subprocess.check_output([*example, "watch", address, "3"])), [expected] * 3, atol=0.02
    )


def test_an_example_reports_a_refusal(example, address):
    arguments = ["track", address, "160", "120", "0", "100", "79.5", "59.5"]
    done = subprocess.run([*example, *arguments], input=frame().depth.tobytes(), capture_output=True)
    assert done.returncode == 1
    assert done.stderr.decode().endswith("camera fx must be positive, not 0\n")


def grpcurl(*arguments, request=None):
    data = ["-d", "@"] if request else []
    return subprocess.check_output(["grpcurl", "-plaintext", *data, *arguments], input=json.dumps(request), text=True)


@needs_grpcurl
def test_grpcurl_finds_everything_by_reflection(address):
    assert "bodyforest.v1.TrackingService" in grpcurl(address, "list").split()
    assert json.loads(grpcurl(address, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert json.loads(grpcurl(address, "bodyforest.v1.TrackingService/GetInfo"))["sources"][0]["name"] == "one"
    camera = {"width": 160, "height": 120, "fx": 100, "fy": 100, "cx": 79.5, "cy": 59.5}
    depth = base64.b64encode(frame().depth.tobytes()).decode()
    request = {"frame": {"camera": camera, "encoding": "DEPTH_ENCODING_UINT16_MILLIMETRES", "depth": depth}}
    answer = json.loads(grpcurl(address, "bodyforest.v1.TrackingService/TrackFrame", request=request))
    assert answer["result"]["people"][0]["joints"][3]["name"] == "head"


@needs_grpcurl
def test_grpcurl_watches(address):
    watch = ["grpcurl", "-plaintext", "-d", "{}", address, "bodyforest.v1.TrackingService/Watch"]
    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True) as process:
        lines = [process.stdout.readline() for _ in range(2000)]
        process.kill()
    assert sum('"name": "head"' in line for line in lines) >= 3
