"""Running one job on several threads at once, many times a frame."""

import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Jobs = SimpleQueue[Callable[[int], Any] | None]


def _serve(lane: int, jobs: _Jobs, answers: SimpleQueue[Any]) -> None:
    while job := jobs.get():
        try:
            answers.put(job(lane))
        except Exception as error:
            answers.put(error)
        del job  # it holds the team's owner, which could otherwise never be collected


class Team:
    """The caller is lane 0. The other lanes sleep between jobs, and end when the team is collected.

    A pair of queues a lane hands over in about half the time that an executor's futures take.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._lanes: list[tuple[_Jobs, SimpleQueue[Any]]] = [(SimpleQueue(), SimpleQueue()) for _ in range(size - 1)]
        for lane, (jobs, answers) in enumerate(self._lanes, 1):
            threading.Thread(target=_serve, args=(lane, jobs, answers), name="bodyforest-lane", daemon=True).start()
            weakref.finalize(self, jobs.put, None)

    def run(self, job: Callable[[int], T]) -> list[T]:
        """Call job(lane) on every lane, and return when all have."""
        for jobs, _ in self._lanes:
            jobs.put(job)
        try:
            first = job(0)
        finally:
            others = [answers.get() for _, answers in self._lanes]
        for answer in others:
            if isinstance(answer, Exception):
                raise answer
        return [first, *others]

    def share(self, count: int, lane: int) -> slice:
        return slice(count * lane // self.size, count * (lane + 1) // self.size)
