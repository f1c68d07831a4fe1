"""Sending a camera's results on, as OSC or VMC."""

import asyncio
import logging
from dataclasses import replace
from typing import Protocol

from bodyforest_protocol import BodyforestError, Result, UnavailableError
from bodyforest_server.feeds import Feed

log = logging.getLogger(__name__)


class Sender(Protocol):
    def send(self, result: Result) -> None: ...

    def close(self) -> None: ...


async def forward(feed: Feed, sender: Sender) -> None:
    """Until cancelled. When the camera is lost, everyone in its view leaves."""
    result = complaint = None
    with feed.subscribe() as subscription:
        while True:
            try:
                update, skipped = await subscription.next()
                result = replace(update.result, skipped_frames=skipped)
            except UnavailableError:
                if result is None or not (result.people or result.hands):
                    await asyncio.sleep(0.1)
                    continue
                result = replace(result, people=(), hands=(), events=())
            try:
                sender.send(result)
            except (OSError, BodyforestError) as error:  # the network may be down for a while
                if str(error) != complaint:
                    log.warning("%s could not send: %s", type(sender).__name__, error)
                complaint = str(error)
