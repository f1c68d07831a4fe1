"""`bodyforest inspect`."""

import json
from typing import Annotated

import typer


def inspect(
    model: Annotated[
        str, typer.Argument(metavar="NAME|FILE", help="A shipped model's name, or a model file.")
    ] = "default",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check a model file, and show its stages, size and recipe."""
    from bodyforest_models.file import load_model, model_path, stamp
    from bodyforest_server.tables import print_table

    facts = load_model(model).describe()
    path = model_path(model)
    facts = {"file": str(path), "bytes": path.stat().st_size, "format_version": stamp(path).format_version, **facts}
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    stages, recipe = facts.pop("stages"), facts.pop("recipe")
    print_table("Model", [{"fact": name, "value": value} for name, value in facts.items() if value is not None])
    print_table("Stages", stages)
    print_table("Recipe", [{"key": name, "value": value} for name, value in recipe.items()])
