"""Where the training commands get their scenes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

_PANEL = "Scenes"


@dataclass(frozen=True)
class SceneOptions:
    scenes: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A folder from `synth`, in place of new scenes.", rich_help_panel=_PANEL),
    ] = None
    motions: Annotated[
        Path | None,
        typer.Option(metavar="DIR|ZIP", help="BVH files to pose new scenes' people by.", rich_help_panel=_PANEL),
    ] = None
    workers: Annotated[
        int | None, typer.Option(min=1, help="Cores to use.", show_default="all", rich_help_panel=_PANEL)
    ] = None
