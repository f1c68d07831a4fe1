"""Telling a back end that has died from one that failed on a frame."""

import asyncio
import logging
from collections.abc import Callable

from bodyforest_server.engine import Engine

log = logging.getLogger(__name__)

TRIAL_S = 1.0
_FAILED_TRIALS = 3


class Watchdog:
    """After a failure it tries a frame of the server's own, until one works.

    So no client's input can spoil health, and a server that its load balancer has left can still recover.
    """

    def __init__(self, engine: Engine, on_change: Callable[[], None]) -> None:
        self.failing = False
        self._engine, self._on_change = engine, on_change

    async def run(self) -> None:
        """Until cancelled."""
        engine, failed_trials, successes = self._engine, 0, 0
        while await engine.failed.wait():
            engine.failed.clear()
            try:
                await engine.try_own_frame()
            except Exception as error:
                engine.failed.set()
                # A GPU whose memory the streams have filled has no room for a trial, but is working.
                failed_trials = failed_trials + 1 if engine.successes == successes else 0
                if failed_trials == _FAILED_TRIALS:
                    log.error("the back end is failing: %s", error)
            else:
                failed_trials = 0
            successes = engine.successes
            self._set_failing(failed_trials >= _FAILED_TRIALS)
            await asyncio.sleep(TRIAL_S)

    def _set_failing(self, failing: bool) -> None:
        if failing != self.failing:
            if not failing:
                log.info("the back end works again")
            self.failing = failing
            self._on_change()
