"""What `bodyforest train gestures` does: recipes in, a model file out."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bodyforest import Tracker
from bodyforest.validation import from_table
from bodyforest_models import save_model
from bodyforest_training.gestures.takes import read_takes
from bodyforest_training.recipes import merged, read_table
from bodyforest_training.run import MODEL_FILE


def load_recipe[Recipe](kind: type[Recipe], name: str, changes: Mapping[str, Any]) -> Recipe:
    """The shipped recipe of a name, with the keys of `changes` replaced."""
    return from_table(kind, merged(read_table(Path(__file__).with_name(f"{name}.toml")), changes))


def train_built_in(folder: Path, motions: Path | None, changes: Mapping[str, Any]) -> Path:
    from bodyforest_training.gestures import built_in

    recipe = load_recipe(built_in.BuiltInRecipe, "built_in", changes)
    folder.mkdir(parents=True, exist_ok=True)
    save_model(built_in.train(recipe, motions), folder / MODEL_FILE)
    return folder / MODEL_FILE


def train_taught(
    folder: Path, paths: dict[str, list[Path]], make_tracker: Callable[[], Tracker], changes: Mapping[str, Any]
) -> tuple[Path, list[dict[str, Any]]]:
    """The model's file, and a row for each gesture on how well it is told from the others.

    `paths` are as `find_takes` gives them.
    """
    from bodyforest_training.gestures import teaching  # with PyTorch, which a wrong folder's refusal need not wait for

    recipe = load_recipe(teaching.TeachingRecipe, "teaching", changes)
    folder.mkdir(parents=True, exist_ok=True)
    model, called = teaching.teach(read_takes(paths, make_tracker), recipe)
    save_model(model, folder / MODEL_FILE)
    return folder / MODEL_FILE, [_row(name, own) for name, own in called.items()]


def _row(name: str, called: Counter[str | None]) -> dict[str, Any]:
    others = ", ".join(f"{other} ({count})" for other, count in called.most_common() if other not in (name, None))
    return {
        "gesture": name,
        "takes": called.total(),
        "right": called[name],
        "missed": called[None],
        "taken_for": others,
    }
