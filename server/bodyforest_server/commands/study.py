"""`bodyforest study`."""

from pathlib import Path
from typing import Annotated

import typer

from bodyforest_server.commands.scene_options import Device, Motions, Workers


def study(
    folder: Annotated[Path, typer.Option(metavar="DIR", help="For the models, scores and pictures.")] = Path(
        "runs/study"
    ),
    images: Annotated[int, typer.Option(min=32, help="Training images. Time and disk grow with them.")] = 8000,
    test_scenes: Annotated[int, typer.Option(min=1, max=5000, help="Unseen scenes to score each model on.")] = 400,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Device = "auto",
    motions: Motions = None,
    workers: Workers = None,
) -> None:
    """Train all six kinds on the same images, vary what makes a forest accurate, and draw the results. Resumes."""
    from bodyforest_training.study.plan import Plan
    from bodyforest_training.study.report import markdown, write_report
    from bodyforest_training.study.runner import Study
    from bodyforest_training.training import Job

    results = Study(Plan(images, seed), test_scenes, Job(folder, motions=motions, device=device, workers=workers)).run()
    write_report(results, folder)
    print(markdown(results), end="")
