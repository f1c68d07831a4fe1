"""Joining a Ray cluster, and making scene files on one. docs/cluster.md is the manual."""

import logging
import os
import socket
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from bodyforest_protocol import BodyforestError, InputError, UnavailableError
from bodyforest_protocol.addresses import Address
from bodyforest_protocol.atomic import atomic_path
from bodyforest_protocol.errors import how_to_install

#: How often work is started again after its process or machine died.
RETRIES = 8
_SCENES_A_TASK = 32
_CONNECT_S = 5


class SceneMaker(Protocol):
    """What makes scenes. Two that describe themselves alike make the same ones."""

    def describe(self) -> object: ...


@contextmanager
def joined_cluster(address: str) -> Iterator[Any]:
    """The `ray` module, connected. What goes wrong on the cluster comes out as one line."""
    head = Address.parse(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise UnavailableError(f"Ray is not installed: {how_to_install('cluster')}") from None
    try:
        socket.create_connection(head, _CONNECT_S).close()  # Ray itself would keep trying for minutes
        ray.init(str(head), logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError) as error:
        raise UnavailableError(f"cannot join a Ray cluster at {head}: {_one_line(error)}") from None
    try:
        if not ray.cluster_resources().get("CPU"):
            raise UnavailableError(f"the Ray cluster at {head} has no CPUs")
        yield ray
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        if isinstance(cause, BodyforestError):
            raise type(cause)(f"on a machine of the cluster: {cause}") from None
        raise UnavailableError(f"the cluster failed: {_one_line(cause)}") from error
    finally:
        ray.shutdown()


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]


def expect_same_scenes(here: object, there: object) -> None:
    if here != there:
        raise InputError("its scenes differ: every machine needs the same release, and the same motions at one path")


def _scene_files[Maker: SceneMaker](
    write: Callable[[Path, Maker, int], object], synthesiser: Maker, source: object, indices: Sequence[int]
) -> dict[Path, bytes]:
    expect_same_scenes(synthesiser.describe(), source)
    with tempfile.TemporaryDirectory() as name:
        for index in indices:
            write(Path(name), synthesiser, index)
        return {path.relative_to(name): path.read_bytes() for path in Path(name).rglob("*") if path.is_file()}


def write_on_cluster[Maker: SceneMaker](
    address: str,
    write: Callable[[Path, Maker, int], object],
    folder: Path,
    synthesiser: Maker,
    indices: Sequence[int],
) -> Iterator[Path]:
    """Run write(folder, synthesiser, index) on the cluster, and bring each file here: no shared disk is needed."""
    with joined_cluster(address) as ray:
        task, source = ray.remote(max_retries=RETRIES)(_scene_files), synthesiser.describe()
        batches = deque(indices[first : first + _SCENES_A_TASK] for first in range(0, len(indices), _SCENES_A_TASK))
        running: list[Any] = []
        while batches or running:
            while batches and len(running) < 2 * max(ray.cluster_resources().get("CPU", 0), 1):
                running.append(task.remote(write, synthesiser, source, batches.popleft()))
            (done,), running = ray.wait(running)
            for name, contents in ray.get(done).items():
                with atomic_path(folder / name, synced=False) as partial:
                    partial.write_bytes(contents)
                yield folder / name
