"""Running a server as a program: signals, and the user's browser."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from contextlib import suppress

from bodyforest.plausibility import each_fault_logged_once
from bodyforest_server import memory
from bodyforest_server.first_run import compiling_on_two_cores
from bodyforest_server.server import Config, Server

log = logging.getLogger(__name__)

#: After the drain, for the other calls to end before a stuck back end is abandoned; then between looks at it.
_LAST_WORDS_S = 1.0
_STUCK_S = 4.0


def run_server(config: Config, work: Callable[[Server], Awaitable[None]]) -> None:
    """Serve while `work` runs. SIGTERM drains the streams, Ctrl-C does not wait, and a second signal kills."""
    memory.keep_freed_buffers()
    with each_fault_logged_once(), compiling_on_two_cores(), suppress(asyncio.CancelledError):
        asyncio.run(_serve(config, work))


async def _serve(config: Config, work: Callable[[Server], Awaitable[None]]) -> None:
    server, loop, task = Server(config), asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    drains_s = {signal.SIGINT: 0.0, signal.SIGTERM: config.drain_s}

    def stop(drain_s: float) -> None:
        log.info("stopping")
        for number in drains_s:
            if sys.platform != "win32":
                loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)
        server.drain_s = drain_s
        task.cancel()
        loop.call_later(drain_s + _LAST_WORDS_S, _abandon_if_stuck, server)

    for number, drain_s in drains_s.items():
        if sys.platform == "win32":  # whose loop takes no signal handlers, but is woken by any signal
            signal.signal(number, lambda got, _: loop.call_soon_threadsafe(stop, drains_s[signal.Signals(got)]))
        else:
            loop.add_signal_handler(number, stop, drain_s)
    async with server.running():
        gc.freeze()  # or each full collection would stall every stream to walk numba's objects
        log.info("serving %s on %s at %s", server.model_name, server.backend_name, server.address)
        log.info("%s at %s", "viewer and metrics" if config.viewer else "metrics", server.http_url)
        await work(server)


def _abandon_if_stuck(server: Server) -> None:
    """No thread can be stopped from outside, and Python would wait at its exit for one that is stuck."""
    if server.longest_wait_s() > _STUCK_S:
        log.warning("exiting without waiting for the back end, which is still compiling or has hung")
        os._exit(0)
    asyncio.get_running_loop().call_later(_LAST_WORDS_S, _abandon_if_stuck, server)


def open_browser(url: str) -> None:
    """With no screen this does nothing, where `webbrowser` would start a text browser over the terminal."""
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
