"""`bodyforest export`."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    model: Annotated[str, typer.Argument(metavar="NAME|FILE", help="A shipped model's name, or a model file.")],
    onnx: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="Where to write the graph.")],
) -> None:
    """Write a model as one ONNX graph that runs without bodyforest."""
    from bodyforest_models.file import load_model, model_path
    from bodyforest_models.onnx_graph.export import export_onnx
    from bodyforest_protocol import InputError

    loaded = load_model(model)
    if onnx.exists() and onnx.samefile(model_path(model)):
        raise InputError(f"{onnx} is the model itself; give --onnx another file")
    export_onnx(loaded, onnx)
