import json
import re

import pytest

pytest.importorskip("torch")

from bodyforest_models import KINDS, load_model
from bodyforest_protocol import InputError
from bodyforest_training.recipes import load_recipe, read_table
from bodyforest_training.training import Job, recipe_for, train_model


@pytest.mark.parametrize("kind", KINDS)
def test_each_shipped_model_was_made_by_its_shipped_recipe(kind):
    recipe, model = load_recipe(kind), load_model(kind)
    assert {name: model.recipe[name] for name in recipe.as_table()} == recipe.as_table()
    assert vars(recipe.undecided_decoder(model.schema)) | {"judge": None} == vars(model.decoder) | {"judge": None}


@pytest.mark.parametrize(("name", "finder"), [("body", "finder"), ("hand", "hand_finder")])
def test_each_half_of_a_shipped_pair_was_begun_by_its_shipped_recipe(name, finder):
    pair = load_model(name)
    for recipe, model in (load_recipe(name), pair.look), (load_recipe(finder), pair.finder):
        table = json.loads(json.dumps(recipe.as_table()))
        assert {key: model.recipe["from"][key] for key in table} == table and "from" not in model.recipe["from"]
        assert model.recipe["decoder"] == table["decoder"]


@pytest.mark.parametrize("kind", ["body", "finder", "hand", "hand_finder"])
def test_on_a_cpu_a_pair_takes_small_steps_unless_the_user_says_otherwise(tmp_path, kind):
    fresh = recipe_for(kind, Job(tmp_path, device="cpu")).network
    tuned = recipe_for(kind, Job(tmp_path, start="body", device="cpu"), {"network": {"batch": 5}}).network
    assert (fresh["batch"], fresh["widths"]) == (24, load_recipe(kind).network["widths"])
    assert "learning_rate" not in fresh and (tuned["batch"], tuned["learning_rate"]) == (5, 0.0004)


def test_a_file_changes_only_the_keys_it_names_however_windows_saved_it(tmp_path):
    (path := tmp_path / "mine.toml").write_bytes("\ufeffseed = 7\r\n[network]\r\nbatch = 5\r\n".encode())
    shipped, mine = load_recipe("hybrid"), load_recipe("hybrid", read_table(path))
    assert (mine.seed, mine.network, mine.decoder) == (7, shipped.network | {"batch": 5}, shipped.decoder)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("cnn", {"network": {"bacth": 4}}, "unknown key network.bacth"),
        ("cnn", {"network": {"batch": "4"}}, "network.batch must be of type int"),
        ("cnn", {"network": {"widths": [16, 20], "convolutions": [0, 0]}}, "multiples of 16"),
        ("cnn", {"forest": {}}, "takes no [forest]"),
        ("cnn", {"kind": "dndf"}, "the recipe is for 'dndf'"),
        ("cnn", {"focal_px": 5000}, "focal_px"),
        ("forest", {"decoder": {"part_share": 2}}, "part_share"),
        ("forest", {"scenes": {"people": 3}}, "must be a pair"),
        ("tree", {}, "kind must be one of"),
    ],
)
def test_a_wrong_recipe_is_refused_before_anything_is_written(tmp_path, kind, change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        train_model(load_recipe(kind, change), Job(tmp_path, device="cpu"))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "start"), [("cnn", "forest"), ("forest", "cnn"), ("neural", "forest"), ("forest", "structured")]
)
def test_a_model_does_not_start_from_pieces_of_another_kind(tmp_path, kind, start):
    with pytest.raises(InputError, match=f"cannot start from a {start}"):
        train_model(load_recipe(kind), Job(tmp_path, start=start, device="cpu"))
    assert not any(tmp_path.iterdir())
