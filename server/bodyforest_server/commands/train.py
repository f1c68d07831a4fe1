"""`bodyforest train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from bodyforest_server.commands.scene_options import Device, SceneOptions


def _teaching(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Gestures", allow_from_autoenv=False)


@dataclass(frozen=True)
class TeachingOptions:
    examples: Annotated[
        Path | None, _teaching("Your own gestures, as DIR/GESTURE/TAKE. Each take is a clip or a .jsonl.", "DIR")
    ] = None
    hands: Annotated[bool, _teaching("Track hands in the clips, and learn from them too.")] = False
    mirror: Annotated[bool, _teaching("The clips are mirrored, as the Kinect SDK's are.")] = False


def train(
    kind: Annotated[
        str,
        typer.Argument(
            help="body, finder, hand, hand_finder, room, forest, structured, neural, dndf, hybrid, cnn or gestures."
        ),
    ],
    *,
    recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="TOML whose keys replace those of the kind's shipped recipe.")
    ] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="NAME|FILE", help="A model to fine-tune.")] = None,
    finder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE", help="For body or hand: the finder to pair with.", show_default="that of --from"
        ),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For checkpoints, curves and model.safetensors.", show_default="runs/KIND"),
    ] = None,
    device: Device = "auto",
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster to grow the trees on.")] = None,
    data: SceneOptions,
    teaching: TeachingOptions,
) -> None:
    """Train a model of depth, on synthetic scenes or your own labelled clips; or teach your own gestures.

    For a model of depth, the same command again resumes.
    """
    from bodyforest_training.recipes import read_table

    folder, changes = folder or Path("runs", kind), read_table(recipe) if recipe else {}
    if kind == "gestures":
        of_depth = {"from": start, "finder": finder, "cluster": cluster, "scenes": data.scenes, "workers": data.workers}
        _refuse("gestures", of_depth | {"device": device not in ("auto", "cpu")})
        _train_gestures(folder, changes, data.motions, teaching)
        return
    from bodyforest_training.training import Job, recipe_for, train_model

    _refuse(kind, vars(teaching))
    job = Job(folder, data.scenes, data.motions, start, device, data.workers, cluster, finder)
    if model_file := train_model(recipe_for(kind, job, changes), job):
        print(model_file)


def _train_gestures(folder: Path, changes: dict[str, Any], motions: Path | None, teaching: TeachingOptions) -> None:
    from bodyforest import InputError, Tracker
    from bodyforest_server.tables import print_table
    from bodyforest_training.gestures.takes import find_takes, is_tracked
    from bodyforest_training.gestures.trainer import train_built_in, train_taught

    if teaching.examples:
        _refuse("gestures --examples", {"motions": motions})
        paths = find_takes(teaching.examples)
        if all(is_tracked(take) for own in paths.values() for take in own):
            _refuse("gestures from .jsonl, which `track` made,", {"hands": teaching.hands, "mirror": teaching.mirror})
        model_file, rows = train_taught(
            folder, paths, lambda: Tracker(hands=teaching.hands, mirror=teaching.mirror), changes
        )
        print_table("Takes that the model had not seen", rows)
        print(f"{sum(row['right'] for row in rows)} of {sum(row['takes'] for row in rows)} were named rightly.")
    elif motions:
        _refuse("gestures --motions", vars(teaching))
        model_file = train_built_in(folder, motions, changes)
    else:
        raise InputError("give --examples to teach your own gestures, or --motions to train the built-in ones again")
    print(model_file)


def _refuse(kind: str, options: dict[str, Any]) -> None:
    """Those of the options that were given."""
    from bodyforest_protocol import InputError

    if given := [name for name, value in options.items() if value]:
        raise InputError(f"train {kind} takes no --{given[0]}")
