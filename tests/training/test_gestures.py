import json
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from support.gestures import FPS, acted, events_of, puppet_swipe
from support.hands import HandPuppetTracker, seen
from support.puppets import PuppetTracker, standing
from typer.testing import CliRunner

from bodyforest import InputError, result_to_record
from bodyforest.gestures.forest import Listener
from bodyforest.gestures.inputs import read_ticks
from bodyforest.sources import write_clip
from bodyforest_models.file import load_gesture_model
from bodyforest_models.gestures import BODY_INPUTS
from bodyforest_server.cli import app
from bodyforest_training.gestures import arm_moves, built_in, stories
from bodyforest_training.gestures.network import Network, Runs
from bodyforest_training.gestures.noise import tracked
from bodyforest_training.gestures.skeletons import draw_skeleton
from bodyforest_training.gestures.takes import find_takes
from bodyforest_training.gestures.trainer import load_recipe
from bodyforest_training.synthesis.dice import Dice


def write_take(path, results):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = "".join(json.dumps(result_to_record(result)) + "\r\n" for result in results)
    path.write_bytes(lines.encode("utf-8-sig"))


def teach(folder, steps=150, *options):
    (folder / "recipe.toml").write_text(f"network.steps = {steps}")
    arguments = ["--examples", folder / "takes", "--folder", folder / "run", "--recipe", folder / "recipe.toml"]
    return CliRunner().invoke(app, ["train", "gestures", *map(str, arguments), *options], catch_exceptions=False).stdout


def test_the_kernels_give_the_chances_that_pytorch_does():
    joints_m, events, postures = built_in.draw_stories(1, 5, None)
    snapshots = tracked(joints_m[0].astype(np.float32), np.random.default_rng(0))
    inputs = read_ticks(snapshots, BODY_INPUTS)[None]
    torch.manual_seed(0)
    network = Network(load_recipe(built_in.BuiltInRecipe, "built_in", {}).network, Runs(inputs, events, postures))
    scores = network.eval()(torch.from_numpy(inputs), torch.arange(len(snapshots))[None])[0].detach()
    expected = torch.cat([part.softmax(1) for part in scores.tensor_split([events.shape[2]], 1)], 1).numpy()
    shipped = load_gesture_model("gestures")
    listener = Listener(
        network.export(events=shipped.events, pauses_s=shipped.pauses_s, has_postures=True, has_hands=False)
    )
    for tick, now in enumerate(snapshots):
        listener.hear(snapshots[max(tick - 1, 0)], now)
        np.testing.assert_allclose(listener.chances, expected[max(tick - 1, 0) : tick + 1].mean(0), atol=1e-4)


def test_the_shipped_model_records_the_shipped_recipe_and_that_recipe_trains():
    recipe, shipped = load_recipe(built_in.BuiltInRecipe, "built_in", {}), load_gesture_model("gestures")
    assert load_recipe(built_in.BuiltInRecipe, "built_in", shipped.recipe) == recipe
    model = built_in.train(replace(recipe, stories=3, network=replace(recipe.network, steps=10)), None)
    assert (model.events, model.splits.shape) == (shipped.events, shipped.splits.shape)
    assert float("5e-324") * 2 > 0  # training has left subnormal numbers as they were


def performed(move, seed):
    dice = Dice(f"take {seed}")
    script = stories.begin(draw_skeleton(dice), dice, "feet")
    stories.use_arms(script, {move: 1})
    script.hold(0.8)
    bodies = acted(script)
    return bodies if len(script.strokes) > 1 else performed(move, seed + 100)


def test_taught_gestures_are_told_in_new_takes_beside_the_built_in_ones(tmp_path):
    moves = {"=fold, «arms»": arm_moves.cross_arms, "push": arm_moves.push}
    for name, move in moves.items():
        for seed in range(4):
            puppets = PuppetTracker(FPS)
            write_take(tmp_path / "takes" / name / f"{seed}.JSONL", map(puppets.show, performed(move, seed)))
    (tmp_path / "takes/push/.DS_Store").write_text("litter")
    report = teach(tmp_path)
    assert "=fold, «arms»" in report and " of 8 were named rightly" in report
    path = tmp_path / "run/model.safetensors"
    for name, move in moves.items():
        told = [event.name for event in events_of(PuppetTracker(FPS, gestures=path), performed(move, 9))]
        assert [one for one in told if one in moves] == [name]
    assert "swipe_left" in [
        event.name for event in events_of(PuppetTracker(gestures=path), puppet_swipe("left", "left")[0])
    ]


def test_gestures_that_differ_only_in_the_hand_are_learnt_from_it(tmp_path):
    def take(state, size, **settings):
        puppets, body = HandPuppetTracker(fps=FPS, **settings), standing(size=size)
        states = ["open"] * 10 + [state] * 8 + ["open"] * 12
        return [puppets.show(body, hands=[seen("left", body[6], person_id=1, state=one)]) for one in states]

    for state in ("closed", "pointing"):
        for size in (0.9, 1.0):
            write_take(tmp_path / f"takes/{state}/{size}.jsonl", take(state, size))
    teach(tmp_path, 100)
    for state in ("closed", "pointing"):
        results = take(state, 1.1, gestures=tmp_path / "run/model.safetensors")
        assert [event.name for result in results for event in result.events] == [state]
    with pytest.raises(InputError, match="turn hands on"):
        PuppetTracker(gestures=tmp_path / "run/model.safetensors")


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (None, "wave has one take"),
        ("nobody", "nobody is seen in .*2.jsonl"),
        ("still", "nobody moves in .*2.jsonl"),
        ("hands", "with hands and .* without"),
        ("long", "2.jsonl is over 30 s"),
        ("copy", "1.jsonl and .*2.jsonl are the same take"),
        ("joined", "2.jsonl holds several recordings"),
        ("{}", "line 1 of .*2.jsonl .* it has no"),
        ("[1", "line 1 of .*2.jsonl"),
    ],
)
def test_a_wrong_take_is_named(tmp_path, second, cause):
    puppets, path = PuppetTracker(), tmp_path / "takes/wave/2.jsonl"
    good = [puppets.show(body) for body in puppet_swipe("left", "left", FPS)[0]]
    write_take(path.with_name("1.jsonl"), good)
    wrong = {
        "nobody": [replace(one, people=()) for one in good],
        "still": [replace(one, people=good[0].people) for one in good],
        "hands": [replace(one, tracks_hands=True) for one in good],
        "copy": [replace(one, stream_id="another", timestamp=one.timestamp + 9) for one in good],
        "joined": good + [replace(one, stream_id="another") for one in good],
        "long": [replace(one, timestamp=float(number)) for number, one in enumerate(good)],
    }
    if second:
        write_take(path, wrong[second]) if second in wrong else path.write_text(second)
    with pytest.raises(InputError, match=cause):
        teach(tmp_path)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["Wave/1.jsonl", "wave /1.jsonl"], "name one gesture"),
        (["camera.json", "depth/0.png", "depth/1.png"], "takes is a clip"),
        (["1/camera.json"], "1 is a clip"),
        (["wave/1.jsonl", "wave/2.jsonl", "3.JSONL"], "3.JSONL is in no gesture's folder"),
    ],
)
def test_a_wrong_layout_is_named(tmp_path, files, cause):
    for name in files:
        write_take(tmp_path / "takes" / name, [])
    with pytest.raises(InputError, match=cause):
        teach(tmp_path)


@pytest.mark.parametrize("option", ["--hands", "--mirror"])
def test_an_option_for_clips_is_refused_where_there_is_none(tmp_path, option):
    for name in "12":
        write_take(tmp_path / f"takes/wave/{name}.jsonl", [])
    with pytest.raises(InputError, match=f"takes no {option}"):
        teach(tmp_path, 150, option)


def test_a_name_may_hold_the_joiners_and_spaces_of_any_script_but_no_control(tmp_path):
    names = ["a\u200cb", "c\u200dd", "e\u3000f"]
    for name in names:
        for number in "12":
            write_take(tmp_path / name / f"{number}.jsonl", [])
    assert list(find_takes(tmp_path)) == names
    (tmp_path / names[0]).rename(tmp_path / "a\u202eb")
    with pytest.raises(InputError, match="printable"):
        find_takes(tmp_path)


def test_clips_are_tracked(tmp_path, monkeypatch):
    puppets = PuppetTracker()
    puppets.show()
    monkeypatch.setattr("bodyforest.Tracker", lambda **_: puppets.tracker)
    for name in "12":
        write_clip(tmp_path / "takes/wave" / name, [puppets.given])
    with pytest.raises(InputError, match=r"nobody is seen in .*wave.1"):
        teach(tmp_path)
