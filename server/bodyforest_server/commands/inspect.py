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
    from bodyforest_models.file import load_any_model, model_path, stamp
    from bodyforest_server.tables import print_table

    facts = load_any_model(model).describe()
    path = model_path(model)
    facts = {"file": str(path), "bytes": path.stat().st_size, "format_version": stamp(path).format_version, **facts}
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    halves = {name.capitalize(): facts.pop(name) for name in ("finder", "look") if name in facts}
    for title, own in ({"Model": facts} | halves).items():
        stages, recipe = own.pop("stages", None), own.pop("recipe", None)
        own |= {name: len(own[name]) for name in ("labels", "joints") if name in own}
        print_table(title, [{"fact": name, "value": value} for name, value in own.items() if value is not None])
        if stages:
            print_table("Stages", stages)
        if recipe:
            print_table("Recipe", [{"key": name, "value": value} for name, value in recipe.items()])
