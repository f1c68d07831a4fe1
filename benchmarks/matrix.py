"""Every kind through every interface, at every size and crowd; and the slower ways to run them."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from itertools import cycle, product
from pathlib import Path

import psutil
from clips import FRAMES, SCENES, VIEW_DEG, clip_of
from race import CACHE, COMMAND, CannotRun, Contestant, Options, ours, race, shipped, tracking
from report import Report

from bodyforest import Frame, Tracker, open_source
from bodyforest_client import Client
from bodyforest_models import KINDS
from bodyforest_server.cli import app
from bodyforest_server.timing import first_frames

FRAME_MS = 1000 / 30
#: Where every kind must keep up with a camera.
CROWDED = (848, 480), "six people"
#: numba then compiles for plain x86-64, whose widest vectors are SSE2.
NO_AVX = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(CACHE / "kernels-without-avx")}


@contextmanager
def serving(*options: str) -> Iterator[tuple[str, psutil.Process]]:
    """A server on a free loopback port, with every kind warmed up: its address and its process."""
    command = [COMMAND, "serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--backend", "cpu", *options]
    command += [word for name in shipped() for word in ("--extra-model", name)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = ""
            for line in server.stderr or ():
                if started := re.match(r"serving .* at (\S+)", line):
                    yield started[1], psutil.Process(server.pid)
                    return
            raise CannotRun(f"the server did not start: {line.strip()}")
        finally:
            server.terminate()


def _command(name: str, clip: Path, output: Path, options: Options) -> Contestant:
    """The `track` command run in this process, since starting one is timed apart. It gives only a mean a frame."""
    words = ["track", str(clip), "--model", name, "--backend", "cpu", "--output", str(output)]
    whole_clip = ours(lambda _: app(words, standalone_mode=False), [None], options.clock)

    def one_pass() -> list[float]:
        with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
            return [whole_clip()[0] / FRAMES]

    return one_pass


@contextmanager
def _streaming(client: Client, name: str, frames: list[Frame]) -> Iterator[Contestant]:
    """By the wall clock always, since the work is in two processes."""
    endless = (Frame(frame.depth, frame.camera, index / 30) for index, frame in enumerate(cycle(frames)))
    results = client.track(endless, model=name)
    yield ours(lambda _: next(results), frames, time.perf_counter)
    results.close()


def matrix(options: Options, report: Report) -> None:
    cases = [CROWDED] if options.quick else list(product(VIEW_DEG, SCENES))
    rows: dict[str, list[list[object]]] = {"Python": [], "`track`": [], "gRPC": []}
    slowest_ms = dict.fromkeys(rows, 0.0)
    with serving() as (address, _), Client(address) as client, tempfile.TemporaryDirectory() as folder:
        for size, scene in cases:
            clip = clip_of(size, scene)
            frames = first_frames(open_source(clip))
            for table in rows.values():
                table.append(["{}x{}".format(*size), scene])
            for name in shipped():
                with _streaming(client, name, frames) as stream:
                    local = tracking(Tracker(name, "cpu"), frames, options.clock)
                    command = _command(name, clip, Path(folder) / "people.jsonl", options)
                    timings = race(dict(zip(rows, (local, command, stream), strict=True)), 0.4)
                for interface, timing in timings.items():
                    tail = f" ({timing.p99_ms:.1f})" if timing.calls >= FRAMES else ""
                    rows[interface][-1].append(f"{timing.median_ms:.1f}{tail}")
                    if (size, scene) == CROWDED:
                        slowest_ms[interface] = max(slowest_ms[interface], timing.median_ms)
    for interface, table in rows.items():
        verdict = report.target("30 frames a second at 848x480 with six people", slowest_ms[interface] <= FRAME_MS)
        report.say(f"**{interface}.** {verdict}.")
        report.table(["size", "scene", *(f"`{name}`" for name in shipped())], table)
    if missing := [kind for kind in KINDS if kind not in shipped()]:
        report.say(report.unmeasured(f"there is no model of {', '.join(missing)}"))


def _bench_command(name: str, backend: str, seconds: float, environment: dict[str, str]) -> dict[str, float]:
    clip = clip_of(*CROWDED, frames=5)  # a forest takes the onnx back end long
    command = [COMMAND, "bench", str(clip), "--json", "--model", name, "--backend", backend]
    printed = subprocess.check_output([*command, "--seconds", str(seconds)], env=os.environ | environment)
    return next(row for row in json.loads(printed)["rows"] if row["stage"] == "track")


def portable(options: Options, report: Report) -> None:
    rows: list[list[object]] = []
    for name in shipped("forest") if options.quick else shipped():
        ways = ("cpu", {}), ("cpu", NO_AVX), ("onnx", {})
        usual, plain, onnx = (_bench_command(name, backend, 0.3, environment) for backend, environment in ways)
        verdict = report.target("30 a second, AVX off", plain["median_ms"] <= FRAME_MS) if name == "forest" else ""
        times = (f"{way['median_ms']:.1f} ({way['p99_ms']:.1f})" for way in (usual, plain, onnx))
        rows.append([f"`{name}`", usual["people"], *times, verdict])
    report.table(["", "people found", "`cpu`", "`cpu`, AVX off", "`onnx`", "target"], rows)
