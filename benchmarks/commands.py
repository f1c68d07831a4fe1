"""The program as a user starts it: first results, the slower commands, memory, and a server with nothing to do."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from clips import FRAMES, clip_of
from matrix import CROWDED, serving
from race import COMMAND, ROOT, CannotRun, Options, on_cores, shipped
from report import Report

from bodyforest import Frame, open_source, write_clip
from bodyforest_client import Client

HELP_S, CACHED_S, COLD_S = 0.3, 2.0, 8.0
SCENES_A_SECOND = 250
MEMORY_GROWTH, IDLE_PERCENT = 1.05, 0.5


def _require(report: Report, what: str, value: float, at_most: float) -> None:
    """A target that is printed, and kept out of the page."""
    print(report.target(f"{what}: {value:.2f}, at most {at_most:g}", value <= at_most))


def _run(*words: object) -> float:
    """The seconds that a command takes."""
    start = time.perf_counter()
    done = subprocess.run([COMMAND, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise CannotRun(f"bodyforest {words[0]} failed: {''.join(done.stderr.splitlines()[-1:])}")
    return time.perf_counter() - start


def _first_result(name: str, source: str, kernels: str) -> tuple[float, str]:
    """The seconds from starting `track` to its first line, and what it had said by then."""
    command, environment = [COMMAND, "track", source, "--model", name], os.environ | {"NUMBA_CACHE_DIR": kernels}
    with tempfile.NamedTemporaryFile("w") as log:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment) as process:
            assert process.stdout
            line = process.stdout.readline()
            seconds, said = time.perf_counter() - start, Path(log.name).read_text()
            process.stdout.read()
    if not line:
        raise CannotRun(f"bodyforest track failed: {''.join(said.splitlines()[-1:])}")
    return seconds, said


def start(options: Options, report: Report) -> None:
    help_s = statistics.median(_run("--help") for _ in range(5))
    rows: list[list[object]] = [["`--help`", help_s]]
    _require(report, "--help, seconds", help_s, HELP_S)
    for name in shipped("default") if options.quick else shipped("default", "forest"):
        with tempfile.TemporaryDirectory() as kernels, on_cores(2):
            cold_s, said = _first_result(name, options.source, kernels)
            cached_s = statistics.median(_first_result(name, options.source, kernels)[0] for _ in range(3))
        rows.append([f"first result of `{name}`, first run, on two cores", cold_s])
        rows.append([f"first result of `{name}`, kernels cached", cached_s])
        _require(report, f"a first run of {name}, seconds", cold_s, COLD_S)
        _require(report, "a later run", cached_s, CACHED_S)
        print(report.target("the first run says why it waits", "ompiling" in said))
    report.table(["", "seconds"], rows)


def commands(options: Options, report: Report) -> None:
    few, many = 20, 520 if options.quick else 2020
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        runs = {"warm": few, "few": few, "many": many}
        synth_s = {name: _run("synth", folder / name, "--count", count, "--workers", 1) for name, count in runs.items()}
        rate = (many - few) / (synth_s["many"] - synth_s["few"])
        print(report.target(f"synth: {rate:.0f} scenes a second, at least {SCENES_A_SECOND}", rate >= SCENES_A_SECOND))
        report.say(f"`synth` writes {rate:.0f} scenes a second after starting in {synth_s['few']:.1f} s.")
        rows: list[list[object]] = []
        for name in shipped("default") if options.quick else shipped():
            evaluate = "evaluate", "--model", name, "--backend", "cpu", "--scenes", folder / "many", "--count", 200
            rows.append([f"`{name}`", _run(*evaluate), _run("export", name, "--onnx", folder / "model.onnx")])
    report.table(["", "`evaluate` on 200 stored scenes, seconds", "`export`, seconds"], rows)


def _peak_mb(*words: object) -> float:
    """From the child's own /proc entry, since the peak in its rusage starts at its parent's."""
    peak_mb = 0.0
    with subprocess.Popen([COMMAND, *map(str, words)], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    peak_mb = int(line.split()[1]) / 1024
            time.sleep(0.02)
    if process.returncode:
        raise CannotRun(f"bodyforest {words[0]} failed with status {process.returncode}")
    return peak_mb


def memory(options: Options, report: Report) -> None:
    short = FRAMES if options.quick else 3 * FRAMES
    frames, peaks_mb = list(open_source(clip_of(*CROWDED))), []
    with tempfile.TemporaryDirectory() as scratch:
        for count in short, 10 * short:
            clip, looped = Path(scratch) / str(count), enumerate(islice(cycle(frames), count))
            write_clip(clip, (Frame(frame.depth, frame.camera, i / 30) for i, frame in looped))
            peaks_mb.append(_peak_mb("track", clip, "--backend", "cpu", "--output", clip.with_suffix(".jsonl")))
    _require(report, "memory over ten times the frames, as a ratio", peaks_mb[1] / peaks_mb[0], MEMORY_GROWTH)
    with on_cores(2), serving("--threads", "2") as (address, server):
        with Client(address) as client:
            for name in shipped():
                client.track_frame(frames[0], model=name)
        time.sleep(1)
        percent = server.cpu_percent(5)
    _require(report, "an idle server, % of a core", percent, IDLE_PERCENT)
    rows: list[list[object]] = [
        [f"peak memory of `track` over {short} frames, MB", peaks_mb[0]],
        [f"over {10 * short} frames, MB", peaks_mb[1]],
        ["an idle server that has run every kind on two threads, % of a core", percent],
    ]
    report.table(["", "measured"], rows)


def training(_: Options, report: Report) -> None:
    """training.py's figures are kept in docs/training-forests.md."""
    targets = {"sklearn": "5x scikit-learn in a quarter of its memory", "memory": "no growth with ten times the images"}
    for benchmark, wording in targets.items():
        command = [sys.executable, ROOT / "benchmarks" / "training.py", benchmark]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        report.say(f"```\n{done.stdout}```\n\n{report.target(wording, done.returncode == 0)}.")
