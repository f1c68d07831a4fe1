"""Training and synthesis on a local Ray cluster give exactly what one process gives, even if a machine dies."""

import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest
from support.ray_cluster import add_machine, loopback_cluster
from support.toy_scenes import TOY_RECIPE, ToyScenes, assert_same_model, toy_run

from bodyforest_kernels.cpu.search import shard_of
from bodyforest_protocol import InputError, UnavailableError
from bodyforest_training.cluster import joined_cluster
from bodyforest_training.forests import cluster_reader, train_forest
from bodyforest_training.synthesis import SceneFolder, SceneSettings, Synthesiser, write_scenes

RECIPE = replace(TOY_RECIPE, images=300, gates=TOY_RECIPE.gates[:1])


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster() as running:
        yield running


def replace_a_machine(cluster):
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    add_machine(cluster)


def test_the_model_is_that_of_one_process(cluster, tmp_path):
    kind = "structured"  # the classical forest is the next test's
    expected = train_forest(RECIPE, toy_run(tmp_path / "one", kind))  # first, so that each kernel is compiled once
    assert_same_model(train_forest(RECIPE, toy_run(tmp_path / "many", kind, cluster=cluster.address)), expected)
    held = sorted(sorted(block.stem for block in made.iterdir()) for made in (tmp_path / "many").rglob("made"))
    assert held == [["0-128", "256-300"], ["128-256"]]


def test_a_machine_that_dies_with_its_images_loses_nothing(cluster, tmp_path, monkeypatch):
    expected, searches = train_forest(RECIPE, toy_run(tmp_path / "one")), []

    def dying_in_mid_search(batch, held):
        """The first machine has just been asked for its histograms."""
        searches.append(None)
        if len(searches) == 50:
            cluster.remove_node(min(cluster.worker_nodes, key=lambda node: node.node_id), allow_graceful=False)
            shutil.rmtree(next((tmp_path / "many").rglob("shard-1-of-2")))
        return shard_of(batch, held)

    monkeypatch.setattr(cluster_reader, "shard_of", dying_in_mid_search)
    try:
        model = train_forest(RECIPE, toy_run(tmp_path / "many", cluster=cluster.address))
    finally:
        add_machine(cluster)
    assert len(searches) > 50 and any((tmp_path / "many").rglob("shard-1-of-2"))
    assert_same_model(model, expected)


def test_scenes_are_those_of_one_process_though_a_machine_dies(cluster, tmp_path):
    synthesiser = Synthesiser(SceneSettings(width=64, height=48), seed=3)
    list(write_scenes(tmp_path / "one", synthesiser, 200))
    for held in write_scenes(tmp_path / "many", synthesiser, 200, cluster=cluster.address):
        if held == 1:
            replace_a_machine(cluster)
    one, many = SceneFolder(tmp_path / "one"), SceneFolder(tmp_path / "many")
    assert len(many) == held == 200
    for index in range(200):
        np.testing.assert_equal(vars(many.scene(index)), vars(one.scene(index)))


def test_a_machine_with_other_scenes_is_refused(cluster, tmp_path):
    class Unlike(ToyScenes):
        def __reduce__(self):
            return ToyScenes, (0.7,)

    with pytest.raises(InputError, match=r"^on a machine of the cluster: its scenes differ[^\n]*$"):
        train_forest(RECIPE, toy_run(tmp_path, scenes=Unlike(), cluster=cluster.address))


def test_a_wrong_address_is_one_line(cluster):
    with pytest.raises(InputError, match="HOST:PORT"), joined_cluster("auto"):
        pass
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match="cannot join"), joined_cluster(f"127.0.0.1:{deaf.getsockname()[1]}"):
            pass
