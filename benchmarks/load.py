"""The server under load, on loopback. Starts `bodyforest serve`, prints each figure beside its target, and exits
with 1 if one is missed.

    python benchmarks/load.py                                        # everything; `streams` takes ten minutes
    python benchmarks/load.py streams --backend cuda --streams 32 --seconds 60 --max-memory-mb inf
    python benchmarks/load.py overhead --source demo --size 640x480  # needs no training packages
"""

import argparse
import asyncio
import gc
import math
import multiprocessing
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import cv2
import grpc
import numpy as np
import psutil

from bodyforest_client import AsyncClient, Camera, Client, Frame
from bodyforest_protocol.messages import write_frame
from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_protocol.v1.bodyforest_pb2_grpc import TrackingServiceStub

FPS = 30
D435_SIZE = 848, 480
ADDED_MS = 1.5  # by gRPC, at the median
TURNS = 4  # that the two sides of a comparison take, since a shared host's speed drifts
STREAMS_A_PROCESS = 4  # so that the clients' own GIL is not what is measured


@dataclass
class Served:
    address: str
    process: psutil.Process
    clip: Path

    def memory_mb(self) -> float:
        return float(self.process.memory_info().rss / 1e6)


def report(name: str, value: float, at_most: float | None = None) -> bool:
    met = at_most is None or value <= at_most
    verdict = "" if at_most is None else f"  at most {at_most:g}: {'met' if met else 'MISSED'}"
    print(f"  {name:<52}{value:9.2f}{verdict}", flush=True)
    return met


def write_loop(source: str | None, size: tuple[int, int], folder: Path) -> None:
    """Up to five seconds of the source at this size, forwards and then backwards, so that it loops with no jump."""
    from bodyforest import open_source, write_clip

    if source is None:
        from clips import clip_of

        source = str(clip_of(D435_SIZE, "two people", 2 * FPS))
    with open_source(source) as opened:
        frames = list(islice(opened, 5 * FPS))
    old = frames[0].camera
    across, down = size[0] / old.width, size[1] / old.height
    centre = ((old.cx + 0.5) * across - 0.5, (old.cy + 0.5) * down - 0.5)
    camera = Camera(*size, old.fx * across, old.fy * down, *centre, old.lens, old.distortion)
    depths = [cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST_EXACT) for frame in frames]
    write_clip(folder, (Frame(depth, camera, index / FPS) for index, depth in enumerate(depths + depths[-2:0:-1])))


def width_and_height(text: str) -> tuple[int, int]:
    width, height = map(int, text.split("x"))
    return width, height


def read_clip(folder: Path) -> list[Frame]:
    from bodyforest.sources import open_source

    return list(open_source(folder))


@contextmanager
def served(options: argparse.Namespace, clip: Path) -> Iterator[Served]:
    command = [sys.executable, "-m", "bodyforest_server", "serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    command += ["--model", options.model, "--backend", options.backend, "--source", str(clip)]
    command += ["--max-streams", str(options.streams + 32), "--max-subscribers", str(options.subscribers + 32)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        try:
            for line in process.stderr:
                print(line, end="", file=sys.stderr)
                if serving := re.match(r"serving .* at (\S+)", line):
                    threading.Thread(target=sys.stderr.writelines, args=(process.stderr,), daemon=True).start()
                    yield Served(serving[1], psutil.Process(process.pid), clip)
                    return
            sys.exit("the server did not start")
        finally:
            process.terminate()
            process.wait()


def paced(clip: list[Frame], start_s: float, seconds: float) -> Iterator[Frame]:
    """Frames stamped with the time they are due. Latency counts from then, so one late frame shows in the next."""
    for index, frame in enumerate(islice(cycle(clip), round(seconds * FPS))):
        due_s = start_s + index / FPS
        time.sleep(max(0.0, due_s - time.time()))
        yield Frame(frame.depth, frame.camera, due_s)


def stream_latencies_ms(address: str, clip: list[Frame], start_s: float, seconds: float, maps: bool) -> list[float]:
    """One for each result that came in its turn on the first connection."""
    with Client(address, reconnect_timeout_s=0) as client:
        results = enumerate(client.track(paced(clip, start_s, seconds), maps=maps))
        return [(time.time() - result.timestamp) * 1000 for index, result in results if result.frame_number == index]


def several_streams(
    address: str, folder: Path, starts_s: list[float], seconds: float, maps: bool
) -> tuple[list[float], float]:
    """The latencies, and the processor seconds that the clients took."""
    clip = read_clip(folder)
    gc.freeze()  # reading the clip loaded numba, which a real client lacks, and whose objects slow each collection
    cpu_before_s = time.process_time()
    with ThreadPoolExecutor(len(starts_s)) as threads:
        runs = threads.map(lambda start_s: stream_latencies_ms(address, clip, start_s, seconds, maps), starts_s)
        return [latency for run in runs for latency in run], time.process_time() - cpu_before_s


def streams(server: Served, options: argparse.Namespace) -> list[bool]:
    count, seconds = options.streams, options.seconds
    width, height = options.size
    print(f"{count} streams of {width}x{height} at {FPS} a second for {seconds:g} s, their phases evenly spread")
    first_s = time.time() + 8  # the clients' processes have to start and read the clip
    starts_s = [first_s + index / count / FPS for index in range(count)]
    groups = math.ceil(count / STREAMS_A_PROCESS)
    memory_mb = []
    with ProcessPoolExecutor(groups, multiprocessing.get_context("spawn")) as processes:
        runs = [
            processes.submit(several_streams, server.address, server.clip, starts_s[at::groups], seconds, options.maps)
            for at in range(groups)
        ]
        time.sleep(first_s - time.time())
        cpu_before_s = sum(server.process.cpu_times()[:2])
        while wait(runs, timeout=0.25).not_done:
            memory_mb.append(server.memory_mb())
        cpu_s = sum(server.process.cpu_times()[:2]) - cpu_before_s
    latencies_ms = [latency for run in runs for latency in run.result()[0]]
    quarters_mb = [float(np.median(quarter)) for quarter in np.array_split(memory_mb, 4)]
    return [
        report("frames lost", count * round(seconds * FPS) - len(latencies_ms), 0),
        report("latency, median (ms)", float(np.median(latencies_ms))),
        report("latency, p99 (ms)", float(np.percentile(latencies_ms, 99)), 33),
        report("server's CPU time a frame (ms)", cpu_s * 1000 / len(latencies_ms)),
        report("clients' CPU time a frame (ms)", sum(run.result()[1] for run in runs) * 1000 / len(latencies_ms)),
        report("server's peak memory (MB)", max(memory_mb), options.max_memory_mb),
        report("its growth, second quarter to last (MB)", quarters_mb[3] - quarters_mb[1], 10),
    ]


def overhead(server: Served, options: argparse.Namespace) -> list[bool]:
    from bodyforest import Tracker

    seconds = min(options.seconds, 20)
    print(f"One paced stream for {seconds:g} s, in turns through the server and in this process")
    clip, tracker = read_clip(server.clip), Tracker(options.model, options.backend)
    for frame in clip[:10]:
        tracker.track(frame)
    remote, local = [], []
    for _ in range(TURNS):
        remote.extend(stream_latencies_ms(server.address, clip, time.time(), seconds / TURNS, options.maps))
        results = map(tracker.track, paced(clip, time.time(), seconds / TURNS))
        local.extend((time.time() - result.timestamp) * 1000 for result in results)
    remote_ms, local_ms = float(np.median(remote)), float(np.median(local))
    return [
        report("through the server, median (ms)", remote_ms),
        report("in this process, median (ms)", local_ms),
        report("added by gRPC (ms)", remote_ms - local_ms, ADDED_MS),
    ]


async def watch_latencies_ms(address: str, watchers: int, seconds: float) -> list[float]:
    async def watch() -> list[float]:
        latencies_ms, end_s = [], time.time() + seconds
        async with AsyncClient(address) as client:
            async for result in client.watch(maps=False):
                latencies_ms.append((time.time() - result.timestamp) * 1000)
                if time.time() > end_s:
                    break
        return latencies_ms[len(latencies_ms) // 2 :]  # by then a stalled subscriber's buffers are full

    return [latency for run in await asyncio.gather(*(watch() for _ in range(watchers))) for latency in run]


def subscribers(server: Served, options: argparse.Namespace) -> list[bool]:
    seconds, others = min(options.seconds, 20), options.subscribers - 1
    print(f"{others} subscribers to joints for {seconds:g} s, in turns alone and beside one that never reads its maps")
    alone, beside = [], []
    for _ in range(TURNS):
        alone.extend(asyncio.run(watch_latencies_ms(server.address, others, seconds / TURNS)))
        with grpc.insecure_channel(server.address) as channel:
            stalled = TrackingServiceStub(channel).Watch(iter([pb.WatchRequest(maps=True)]))
            beside.extend(asyncio.run(watch_latencies_ms(server.address, others, seconds / TURNS)))
            stalled.cancel()
    alone_ms, beside_ms = float(np.median(alone)), float(np.median(beside))
    return [
        report("capture to client, median (ms)", alone_ms),
        report("beside the stalled one (ms)", beside_ms),
        report("growth (ms)", beside_ms - alone_ms, 1),
    ]


def drops(server: Served, options: argparse.Namespace) -> list[bool]:
    print(f"{options.drops} connections dropped with frames in flight")
    request = pb.TrackRequest(maps=True)
    write_frame(read_clip(server.clip)[0], request.frame)

    def drop(count: int) -> tuple[int, float]:
        for _ in range(count):
            with grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
                next(TrackingServiceStub(channel).Track(iter([request] * 4)))
        time.sleep(1)
        return server.process.num_threads(), server.memory_mb()

    before, after = drop(100), drop(options.drops)
    return [report("threads gained", after[0] - before[0], 0), report("memory gained (MB)", after[1] - before[1], 10)]


def idle(server: Served, options: argparse.Namespace) -> list[bool]:
    seconds = min(options.seconds, 10)
    print(f"No clients for {seconds:g} s")
    time.sleep(1)
    return [report("server's CPU (% of a core)", server.process.cpu_percent(seconds), 0.5)]


def main() -> None:
    parts = {part.__name__: part for part in (overhead, streams, subscribers, drops, idle)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--model", default="default")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--source", help="the clip to play; by default a synthetic D435's view of two people")
    parser.add_argument("--size", type=width_and_height, default=D435_SIZE, metavar="WxH", help="to resize it to")
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=600, help="of `streams`; other parts take at most 20")
    parser.add_argument("--joints-only", dest="maps", action="store_false", help="streams ask for no maps")
    parser.add_argument("--subscribers", type=int, default=50)
    parser.add_argument("--drops", type=int, default=1000)
    parser.add_argument("--max-memory-mb", type=float, default=600)
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder) / "clip"
        write_loop(options.source, options.size, clip)
        with served(options, clip) as server:
            met = [one for name in options.parts or parts for one in parts[name](server, options)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
