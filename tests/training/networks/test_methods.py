"""Properties that a wrong method would break."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from support.models import random_frame

torch = pytest.importorskip("torch")

from bodyforest_kernels.grid import Grid
from bodyforest_kernels.reference.backbone import encode, run_backbone
from bodyforest_kernels.reference.image import resample
from bodyforest_kernels.structures import Decoder, Judge
from bodyforest_models import open_backend
from bodyforest_protocol import BODY
from bodyforest_protocol.schema import TRUNK
from bodyforest_training.networks import routing
from bodyforest_training.networks.activation import STEPS
from bodyforest_training.networks.heads import GATE_LOGIT, ForestHead
from bodyforest_training.networks.images import FrameImages
from bodyforest_training.networks.network import Network
from bodyforest_training.networks.odds import with_odds
from bodyforest_training.networks.recipe import NetworkRecipe
from bodyforest_training.recipes import load_recipe
from bodyforest_training.scenes import Scenes
from bodyforest_training.synthesis import SceneSettings, Synthesiser

RECIPE = NetworkRecipe(widths=(16, 32, 32), convolutions=(0, 1, 0), channels=32, trees=2, depth=3)
FRAME = random_frame(141, 103)
ENCODED = torch.tensor(encode(resample(FRAME.depth, Grid.of(FRAME.camera, 100))))[None]


def test_reach_is_the_product_along_each_path_and_sums_to_one():
    reached = routing.reach(torch.tensor([[[0.2, 0.5, 0.9]]]))
    np.testing.assert_allclose(reached[0, 0], [0.4, 0.4, 0.02, 0.18], atol=1e-6)
    torch.manual_seed(0)
    np.testing.assert_allclose(routing.reach(torch.rand(50, 3, 63)).sum(2), 1, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_full_batch_leaf_update_never_raises_a_trees_loss(seed):
    torch.manual_seed(seed)
    reached = routing.reach((3 * torch.randn(400, 2, 7, dtype=torch.float64)).sigmoid())
    labels = (reached[:, 0].argmax(1) + (torch.rand(400) < 0.2)) % 5
    leaves, losses = torch.rand(2, 8, 5, dtype=torch.float64).softmax(2), []
    for _ in range(25):
        added = routing.likelihoods(reached, leaves, labels)
        losses.append(-added.sum(2).log().mean(0))
        counts = routing.leaf_counts(added, labels, 5)
        leaves = counts / counts.sum(2, keepdim=True)
    assert (torch.stack(losses).diff(dim=0) <= 1e-12).all()
    assert losses[-1][0] < 0.8 * losses[0][0]


def shaken(kind):
    """A network with every weight away from its start, and settled normalisation."""
    torch.manual_seed(0)
    network = Network(kind, RECIPE, None)
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    models = network.head.models
    models.own.data[..., 80:] /= models.units[80:]  # equally, whatever a unit of the parts' logits is worth
    network.gate.linear.bias.data.fill_(-1)
    if isinstance(network.head, ForestHead):
        network.head.counts = torch.rand_like(network.head.counts) ** 8
    for _ in range(120):
        network.backbone(ENCODED)
    network.anneal(1.0)
    return network.eval()


def predict(network):
    with torch.no_grad():
        channels = network.backbone(ENCODED).flatten(0, 2)
        _, parts, votes = network.head(channels, torch.zeros(len(channels), dtype=torch.int64))
        return (network.gate(channels) > GATE_LOGIT).numpy(), parts.numpy(), votes.numpy()


@pytest.mark.parametrize("backend", ["cpu", "onnx"])
@pytest.mark.parametrize("kind", ["dndf", "hybrid", "cnn"])
def test_torch_and_the_exported_model_agree(kind, backend):
    """In every cell, but those that rounding a crisp split's weights could send the other way."""
    network = shaken(kind)
    model = network.stored(100, Decoder(Judge.undecided(BODY)))
    channels = torch.tensor(run_backbone(ENCODED[0].numpy(), model.backbone) / STEPS).float().flatten(0, 1)
    cells, got_parts, got_votes = open_backend(model, backend).evidence(FRAME)
    with torch.no_grad():
        drift = abs(network.backbone(ENCODED).flatten(0, 2) - channels) * STEPS
        assert drift.mean() < 1 and drift.max() < 10
        assert len(cells) > 200 and (network.gate(channels)[cells] > GATE_LOGIT - 0.05).all()
        _, parts, votes = network.head(channels[cells], torch.zeros(len(cells), dtype=torch.int64))
        is_clear = np.ones(len(cells), bool)
        if kind == "hybrid":
            logits = network.head.splits(channels[cells]).view(len(cells), RECIPE.trees, -1)
            is_clear = (routing.walk(logits > 0.03) == routing.walk(logits > -0.03)).all(0).numpy()
    assert is_clear.mean() > 0.85
    parts, votes, got_votes = parts.numpy()[is_clear], votes.numpy()[is_clear], got_votes[is_clear]
    error = 0.15 if kind == "dndf" else 0.01  # a stored dNDF leaves out the leaves that it hardly reaches
    assert abs(got_parts[is_clear] - parts).max() < error / 10
    assert abs(got_votes[..., :3] - votes[..., :3]).max() < error * votes[..., :3].std()
    assert abs(logit(got_votes[..., 3]) - votes[..., 3]).max() < error * votes[..., 3].std()


@pytest.mark.parametrize("kind", ["dndf", "hybrid", "cnn"])
def test_fine_tuning_starts_from_what_the_stored_model_computes(kind):
    network = shaken(kind)
    again = Network(kind, RECIPE, network.stored(100, Decoder(Judge.undecided(BODY))))
    again.anneal(float(kind == "hybrid"))
    if kind != "cnn":
        np.testing.assert_allclose(again.head.splits.weight.data, network.head.splits.weight.data, atol=0.02)
    for want, got in zip(predict(network), predict(again.train()), strict=True):
        assert np.quantile(abs(got.astype(float) - want), 0.9) < 0.01


def test_further_views_of_a_scene_differ_and_keep_their_joints_on_their_people():
    recipe = load_recipe("finder", {"views": 3, "scenes": {"people": [1, 1], "distance_m": [2, 3]}})
    source = Synthesiser(SceneSettings.from_dict(recipe.scene_table() | {"postures": ["upright"]}), 1)
    batch = FrameImages(Scenes(source, recipe.focal_px, recipe.image_shape, views=3), TRUNK).batch(range(18))
    assert len({image.numpy().tobytes() for image in batch.encoded}) == 18
    gaps_m = []
    for depth_mm, people, xs, ys, joints_m in zip(batch.depth_mm, *batch[4:], strict=True):
        rows, columns = people.nonzero(as_tuple=True)
        points_m = torch.stack([xs[columns], ys[rows], torch.ones(len(rows))], 1) * depth_mm[rows, columns, None] / 1000
        gaps_m += [float((points_m - joints_m[0, TRUNK.anchor]).norm(dim=1).min())] if len(rows) else []
    assert len(gaps_m) >= 15 and np.median(np.reshape(gaps_m[:15], (5, 3)), axis=0).max() < 0.2


def test_lower_odds_of_the_background_open_the_gate_and_the_head_alike():
    plain, eager = shaken("cnn"), Network("cnn", replace(RECIPE, odds={"background": 0.5}), None)
    eager.load_state_dict(plain.state_dict())
    decoder = Decoder(Judge.undecided(BODY))
    before, after = (open_backend(one.stored(100, decoder), "cpu").evidence(FRAME) for one in (plain, eager))
    assert set(before.cells) < set(after.cells)
    same_cells = after.parts[np.isin(after.cells, before.cells)]
    np.testing.assert_allclose(logit(same_cells[:, 0]), logit(before.parts[:, 0]) + np.log(0.5), atol=0.01)


def test_fine_tuning_starts_from_a_model_as_it_was_before_its_odds():
    plain, decoder, odds = shaken("cnn"), Decoder(Judge.undecided(BODY)), {"background": 0.1, "neck": 3}
    start = replace(with_odds(plain.stored(100, decoder), odds), recipe={"network": {"odds": odds}})
    (passes, parts, _), (passes_again, parts_again, _) = predict(plain), predict(Network("cnn", RECIPE, start).eval())
    assert np.mean(passes != passes_again) < 0.02 and abs(parts - parts_again).max() < 0.02
