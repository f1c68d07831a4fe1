"""bodyforest demo"""

import os
from typing import Annotated

import typer

from bodyforest_server.commands.options import Backend, Model, Threads


def demo(
    model: Model = "default",
    backend: Backend = "auto",
    threads: Threads = 1,
    stay: Annotated[
        bool | None,
        typer.Option(help="Open the viewer and keep serving until Ctrl-C.", show_default="in a terminal"),
    ] = None,
) -> None:
    """Serve a short synthetic clip, stream it through the client, and show what was found."""
    from bodyforest_server.demo import run_demo

    run_demo(model, backend, threads, stay=os.isatty(0) and os.isatty(1) if stay is None else stay)
