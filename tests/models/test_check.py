"""The check of the cuda back end as it opens, with the emulator for a GPU."""

import logging
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.cuda_emulator import emulator_or_skip
from support.models import random_look, random_pair, sure_of_itself

from bodyforest_models import Pair, backends, load_model, open_backend
from bodyforest_models.backends import cuda
from bodyforest_protocol import UnavailableError


@pytest.fixture(autouse=True)
def _emulated_gpu(monkeypatch):
    monkeypatch.setattr(cuda, "Device", emulator_or_skip)
    monkeypatch.setattr(backends, "require_gpu", lambda: SimpleNamespace(name="the emulator"))


def test_a_sound_gpu_is_taken():
    pair = load_model("body")
    assert open_backend(replace(pair, finder=replace(pair.finder), look=replace(pair.look))).name == "cuda"


@pytest.mark.parametrize(
    ("step", "spoil", "cause"),
    [
        ("evidence", lambda got: got._replace(votes=got.votes + 0.05), "parts or votes"),
        ("window_evidence", lambda got: got._replace(parts=got.parts * float("nan")), "parts or votes"),
        ("detections", lambda got: replace(got, positions_m=got.positions_m + 0.02), "joints"),
        ("detections", lambda got: replace(got, parts=got.parts[::-1]), "maps"),
    ],
)
def test_on_a_wrong_answer_cuda_refuses_and_auto_takes_the_cpu(monkeypatch, caplog, step, spoil, cause):
    owner = cuda.CudaSurvey if step == "detections" else cuda.CudaBackend
    sound, pair = getattr(owner, step), Pair(replace(random_pair().finder), sure_of_itself(random_look()))
    monkeypatch.setattr(owner, step, lambda *arguments: spoil(sound(*arguments)))
    with pytest.raises(UnavailableError, match=f"built-in frame.*{cause}"):
        open_backend(pair, "cuda")
    backends._say_once.cache_clear()
    with caplog.at_level(logging.INFO, "bodyforest"):
        assert open_backend(pair).name == "cpu"
    assert cause in caplog.text
