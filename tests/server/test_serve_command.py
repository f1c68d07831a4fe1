"""serve, watch and demo as programs: starting, stopping, and staying up."""

import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time

import grpc
import psutil
import pytest
import typer.main
from pythonosc.osc_packet import OscPacket
from support.serving import (
    ANY_PORT,
    CLIP_FRAMES,
    SlabBackend,
    command,
    dead_address,
    frame,
    frames,
    health,
    metric,
    run,
    server_process,
    serving,
    stand_ins,
    wait_until,
)

from bodyforest import JOINTS, Camera
from bodyforest.sources import write_clip
from bodyforest_client import Client, ServerError
from bodyforest_protocol.addresses import Address
from bodyforest_protocol.messages import write_frame
from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_protocol.v1.bodyforest_pb2_grpc import TrackingServiceStub
from bodyforest_server import cli


@pytest.fixture(scope="module")
def server():
    with server_process("--source", "demo") as process:
        yield process
        process.terminate()
        assert process.stderr.read() == "stopping\n"  # nothing that these clients did was worth logging


def failure(monkeypatch, *arguments):
    """The one line with which the program gives up."""
    monkeypatch.setattr(sys, "argv", ["bodyforest", *map(str, arguments)])
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    with stand_ins(), pytest.raises(SystemExit) as caught:
        cli.main()
    assert re.fullmatch("bodyforest: .+", caught.value.code)
    return caught.value.code


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--listen", "50051"], "HOST:PORT"),
        (["--source", "nowhere"], "no such source"),
        (["--model", "huge"], "no model"),
        (["--smoothing", "3"], "smoothing"),
        (["--source", "demo", "--rotation", "45"], "rotation"),
        (["--source", "demo", "--zone", "1,2"], "--zone takes 6"),
        (["--source", "demo", "--camera-to-world", "0,0,0,1,1,1,1"], "unit quaternion"),
        (["--mirror"], "give a --source"),
        (["--allow-origin", "*"], "is no origin"),
        (["--allow-origin", "http://localhost:8000", "--no-viewer"], "--no-viewer turns off"),
        (["--token-file", "/no/such/file"], "/no/such/file: No such file"),
    ],
)
def test_wrong_options_get_one_line(monkeypatch, arguments, named):
    assert named in failure(monkeypatch, "serve", "--listen", ANY_PORT, "--http", ANY_PORT, *arguments)


@pytest.mark.parametrize("settings", [{"camera_to_world": [1, 2, 3]}, {"camera_to_world": "up"}, {"rotate": 90}])
def test_wrong_source_settings_name_their_file_and_source(monkeypatch, tmp_path, settings):
    (path := tmp_path / "mounts.json").write_text(json.dumps({"demo": settings}))
    with dead_address() as receiver:
        cause = failure(monkeypatch, "serve", "--source", "demo", "--source-settings", path, "--vmc", receiver)
    assert "mounts.json, for demo: " in cause and next(iter(settings)) in cause


@pytest.mark.parametrize(
    ("arguments", "unread"),
    [
        (["track", "demo"], ["output", "maps"]),
        (["watch"], ["source", "model", "count"]),
        (["record", "take"], ["source", "seconds"]),
        (["bench"], ["seconds", "as_json"]),
        (["evaluate"], ["count", "seed"]),
        (["train", "forest"], ["folder", "start"]),
    ],
)
def test_a_variable_neither_redirects_a_run_nor_means_two_things(monkeypatch, arguments, unread):
    def options():
        return typer.main.get_command(cli.app).commands[name].make_context(name, list(rest)).params

    name, *rest = arguments
    plain = options()
    for option in unread:
        assert option in plain
        monkeypatch.setenv(f"BODYFOREST_{option.upper()}", "1")
    assert options() == plain


def test_options_read_the_environment(monkeypatch):
    monkeypatch.setenv("BODYFOREST_MAX_PEOPLE", "33")
    assert "max_people" in failure(monkeypatch, "serve", "--listen", ANY_PORT, "--http", ANY_PORT)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(cli, "app", lambda **_: __import__("torch"))
    assert "pip install -c constraints.txt -e '.[train]'" in failure(monkeypatch)


def test_help_imports_nothing_heavy():
    code = "import sys, bodyforest_server.cli; print({'numpy', 'grpc', 'numba', 'cv2', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert re.fullmatch(r"bodyforest \d+\.\d+\.\d+\n", run("--version", real=True).stdout)


def test_a_taken_port_is_an_error(monkeypatch, server):
    taken = failure(monkeypatch, "serve", "--listen", server.address, "--http", ANY_PORT)
    assert "already in use; choose another with --listen" in taken
    taken = failure(monkeypatch, "serve", "--listen", ANY_PORT, "--http", server.http_url.removeprefix("http://"))
    assert "already in use; choose another with --http" in taken


def test_watch_prints_json_lines_and_a_closed_pipe_ends_it_quietly(server):
    assert len(run("watch", server.address, "--count", 3, real=True).stdout.splitlines()) == 3
    with subprocess.Popen(
        **command("watch", server.address, real=True), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as watch:
        assert tuple(json.loads(watch.stdout.readline())["people"][0]["joints"]) == JOINTS
        watch.stdout.close()
        assert watch.stderr.read() == ""


def test_watch_without_a_server(monkeypatch):
    with dead_address() as address:
        assert f"the server at {address}" in failure(monkeypatch, "watch", address)


def test_an_idle_server_uses_no_cpu(server):
    wait_until(lambda: metric(server, "bodyforest_open") == 0)
    time.sleep(0.3)
    before = sum(psutil.Process(server.pid).cpu_times()[:2])
    time.sleep(1.0)
    assert sum(psutil.Process(server.pid).cpu_times()[:2]) - before <= 0.021  # two ticks of the kernel's clock


def test_a_thousand_dropped_connections_leak_nothing(server):
    request = pb.TrackRequest(maps=True)
    write_frame(frame(0, Camera(320, 240, 200, 200, 160, 120)), request.frame)
    process = psutil.Process(server.pid)

    def drop(count):
        for index in range(count):
            with grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
                stub = TrackingServiceStub(channel)
                if index % 50:
                    next(stub.Track(iter([request] * 4)))
                else:
                    next(stub.Watch(iter([pb.WatchRequest(maps=True)])))
        wait_until(lambda: metric(server, "bodyforest_open") == 0)
        return process.num_threads(), process.num_fds(), process.memory_info().rss / 2**20

    before, after = drop(100), drop(1000)
    assert after[0] <= before[0] + 2 and after[1] <= before[1] + 2
    assert after[2] < before[2] + 15  # a frame kept for each would be 150 MB


def test_sigterm_drains_a_stream_and_refuses_new_ones():
    with (
        server_process("--source", "demo", "--drain-seconds", 100) as server,
        Client(server.address, reconnect_timeout_s=0) as client,
    ):
        stream, watcher = client.track(frames(10)), client.watch()
        next(stream), next(watcher)
        server.send_signal(signal.SIGTERM)
        with pytest.raises(ServerError, match="stopping"):
            list(watcher)
        with Client(server.address, connect_timeout_s=0) as late, pytest.raises(ServerError):
            late.info()
        assert [result.frame_number for result in stream] == list(range(1, 10))
        assert (server.wait(60), server.stderr.read()) == (0, "stopping\n")


def test_health_waits_for_the_warm_up_and_so_do_calls():
    with dead_address() as address:
        pass
    early = type("Early", (), {"address": address})
    seen = []

    def ask():
        wait_until(lambda: SlabBackend.waiting)
        seen.append(health(early))
        threading.Timer(0.2, SlabBackend.gate.set).start()
        with Client(address, connect_timeout_s=0) as client:
            seen.append(len(client.track_frame(frame()).people))

    SlabBackend.gate.clear()
    SlabBackend.waiting = False
    asking = threading.Thread(target=ask)
    asking.start()
    with serving(listen=Address.parse(address)) as server:
        asking.join()
        assert [*seen, health(server)] == ["NOT_SERVING", 1, "SERVING"]


def test_several_sources_with_their_own_settings_and_osc_and_vmc(tmp_path):
    clips = [tmp_path / "a" / "clip", tmp_path / "b" / "clip"]
    for clip in clips:
        write_clip(clip, frames(3))
    (tmp_path / "mounts.json").write_text(json.dumps({str(clips[1]): {"mirror": True}}), "utf-8-sig")
    with socket.socket(type=socket.SOCK_DGRAM) as osc, socket.socket(type=socket.SOCK_DGRAM) as vmc:
        options = ["--source", clips[0], "--source", clips[1], "--source-settings", tmp_path / "mounts.json"]
        for option, receiver in (("--osc", osc), ("--vmc", vmc)):
            receiver.bind(ANY_PORT)
            receiver.settimeout(60)
            options += [option, Address(*receiver.getsockname())]
        with server_process(*options) as server, Client(server.address) as client:
            assert [source.name for source in client.info().sources] == ["clip", "clip-2"]
            plain, mirrored = (next(client.watch(name)).people[0].positions[0, 0] for name in ("clip", "clip-2"))
            assert plain < 0 < mirrored
            assert OscPacket(osc.recv(65536)).messages[0].message.address.startswith("/bodyforest/")
            assert OscPacket(vmc.recv(65536)).messages[0].message.address.startswith("/VMC/")


def test_the_demo_ends_by_itself_in_a_script():
    done = run("demo")
    assert done.returncode == 0, done.stderr
    assert f"{CLIP_FRAMES} frames of 160x120 went through the server" in done.stdout
    assert "left_hand" in done.stdout


def test_the_demo_stays_opens_the_browser_and_stops_on_ctrl_c(tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}.partial && mv {opened}.partial {opened}\n')
    browser.chmod(0o755)
    program = command("demo", "--stay")
    program["env"] |= {"BROWSER": str(browser), "FORCE_COLOR": "1", "TERM": "xterm"}
    with (tmp_path / "out").open("w+") as out, subprocess.Popen(**program, stdout=out, stderr=subprocess.PIPE) as demo:
        try:
            wait_until(opened.exists)
            demo.http_url = opened.read_text().strip()
            assert metric(demo, "bodyforest_frames_total") == CLIP_FRAMES
        finally:
            demo.send_signal(signal.SIGINT)
        assert (demo.wait(60), "Traceback" in demo.stderr.read()) == (0, False)
    assert "\u2580" in (tmp_path / "out").read_text()
