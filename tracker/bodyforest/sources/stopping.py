"""Ending a command that reads a source, without losing what a camera gave."""

import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from bodyforest.sources.source import Source
from bodyforest_protocol import Frame, UnavailableError

_SIGNALS = [member for member in signal.Signals if member.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_RESERVE_BYTES = 200 << 20  # room for the frames that wait to be written, and for finishing the files


@contextmanager
def frames_until_stopped(source: Source, *outputs: Path) -> Iterator[Iterator[Frame]]:
    """The source's frames, on the main thread. The camera has started, and `source.fps` is known, on entry.

    A camera's frames cannot be had again. So on Ctrl-C, SIGTERM or SIGHUP they simply end, and the block finishes its
    files. They also end when the camera is lost or the disk of one of the `outputs` is nearly full, and that error is
    raised after the block.
    With a recording, those signals raise KeyboardInterrupt, and the block's unfinished files are removed.
    """
    frames = iter(source)
    first = next(frames)
    stopping = False
    lost: UnavailableError | None = None

    def stop(*_: object) -> None:
        nonlocal stopping
        if not source.live:
            raise KeyboardInterrupt
        stopping = True

    def until_stopped() -> Iterator[Frame]:
        nonlocal lost
        try:
            for frame in chain([first], frames):
                yield frame
                if stopping:
                    return
                if source.live and any(map(_nearly_full, outputs)):
                    raise UnavailableError("the take ended early, since the disk is nearly full")
        except UnavailableError as error:
            lost = error

    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # as nohup asks
    handlers = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield until_stopped()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if lost:
        raise lost


def _nearly_full(output: Path) -> bool:
    return shutil.disk_usage(output if output.is_dir() else output.parent).free < _RESERVE_BYTES
