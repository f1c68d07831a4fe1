"""`bodyforest synth`: labelled synthetic scenes, or a moving clip."""

import os
from pathlib import Path
from typing import Annotated

import typer

from bodyforest_server.commands.scene_options import Motions, Workers

_CLIP = "A moving clip, in place of labelled scenes"
_SHEET_SCENES = 18


def _clip_option(help: str, metavar: str | None = None) -> object:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=_CLIP, allow_from_autoenv=False)


def synth(
    folder: Annotated[Path, typer.Argument(help="A new folder, or one to resume or extend.")],
    count: Annotated[int, typer.Option(min=1, max=10_000_000, help="Scenes, or a clip's frames.")] = 1000,
    seed: Annotated[int, typer.Option(help="The same seed and settings give the same scenes.")] = 0,
    motions: Motions = None,
    settings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file with a `scenes` table, such as a training recipe.")
    ] = None,
    workers: Workers = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster to make them on.")] = None,
    clip: Annotated[
        str | None, _clip_option("What people do: crossing, gesture, turn, fall or captured.", "ACTION")
    ] = None,
    people: Annotated[int | None, _clip_option("How many people.")] = None,
    robot: Annotated[bool, _clip_option("The camera drives about.")] = False,
) -> None:
    """Make labelled depth scenes of people in rooms, and a contact sheet of them."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from bodyforest.sources import write_clip
    from bodyforest_protocol import InputError
    from bodyforest_training.recipes import read_table
    from bodyforest_training.synthesis import SceneFolder, SceneSettings, Synthesiser, write_scenes
    from bodyforest_training.synthesis.sheet import write_contact_sheet

    if clip is None and (people is not None or robot):
        raise InputError("--people and --robot go with --clip; for labelled scenes use --settings")
    if clip is not None and cluster is not None:
        raise InputError("--cluster makes labelled scenes; a clip's frames follow one another")
    table = read_table(settings).get("scenes") if settings else {}
    if table is None:
        raise InputError(f"{settings} has no [scenes] table")
    synthesiser = Synthesiser(SceneSettings.from_dict(table), seed, motions)
    progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    if clip is not None:
        scenes = synthesiser.sequence(0, count, action=clip, people=people, robot=robot)
        with progress:
            frames = (scene.frame for scene in progress.track(scenes, count, description="Frames"))
            write_clip(folder, frames, compression=9)
        print(f"{count} frames in {folder}")
        return
    counts = write_scenes(folder, synthesiser, count, workers or os.process_cpu_count() or 1, cluster)
    held = next(counts)  # any refusal comes before the bar
    with progress:
        bar = progress.add_task("Scenes", total=count, completed=held)
        for held in counts:
            progress.update(bar, completed=held)
    written = SceneFolder(folder)
    sheet = folder / "contact-sheet.png"
    write_contact_sheet(sheet, [written.scene(index) for index in range(min(len(written), _SHEET_SCENES))])
    print(f"{len(written)} scenes in {folder}; see {sheet}")
