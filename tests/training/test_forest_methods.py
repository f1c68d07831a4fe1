"""Each method of the forest trainers on a case whose answer is known."""

import numpy as np
import pytest
from support.toy_scenes import FOCAL_PX, ToyScenes

from bodyforest_kernels.reference.image import cells_in_range
from bodyforest_kernels.reference.leaves import patch_parts
from bodyforest_kernels.reference.walk import Features, pass_gate, walk
from bodyforest_kernels.search import SAMPLE, Batch
from bodyforest_kernels.structures import Gate, MlpSplits, PatchLeaves, SparseVotes, ThresholdSplits, Trees
from bodyforest_kernels.structures.trees import ProbeSplits
from bodyforest_protocol import BODY, JOINTS, MIRRORED_JOINTS, MIRRORED_PARTS, PARTS
from bodyforest_training.forests import grower, mlp, neural, patches, routing, votes
from bodyforest_training.forests.leaves import sparse_parts
from bodyforest_training.forests.reader import LocalReader, Threads
from bodyforest_training.forests.resources import Resources
from bodyforest_training.forests.sampling import Population, Views
from bodyforest_training.forests.store import Store
from bodyforest_training.forests.survivors import Cascade, survivors
from bodyforest_training.scenes import vote_offsets

PROBES = ProbeSplits(10, 600)
SCALE_MM = PROBES.scale_mm(FOCAL_PX)
SCENES = ToyScenes()


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    store = Store.of(SCENES, 160, folder)
    store.fill(SCENES, store.blocks, 1)
    with Threads(2) as threads:
        yield Resources(LocalReader(store, threads), threads, folder, FOCAL_PX, lambda **_: None)


def drawn(resources, count, images="all", balance=0.0, mirror=True, zoom=(1.0, 1.0)):
    return Population.of(resources, Cascade(), balance, 0.25).draw(count, PROBES, [0], images, Views(mirror, zoom))


def random_splits(kind, count):
    random = np.random.default_rng(0)

    def values(dtype, limit, *shape):
        return random.integers(-limit, limit, (count, *shape), dtype)

    if kind is ThresholdSplits:
        return kind(10, 600, values(np.int8, 127, 2, 2), values(np.int16, 30))
    network = values(np.int8, 127, 3, 5), values(np.int16, 99, 3), values(np.int8, 127, 3), values(np.int32, 9999)
    return kind(10, 600, values(np.int8, 127, 5, 2), *network)


def features_of(image):
    return Features(SCENES.example(image).work, FOCAL_PX, np.zeros((0, 0), np.uint8))


@pytest.mark.parametrize("kind", [ThresholdSplits, MlpSplits])
def test_samples_reach_the_leaves_that_inference_does(resources, kind):
    trees = Trees.complete(2, 6)
    splits, samples = random_splits(kind, trees.split_count), drawn(resources, 20_000, mirror=False)
    reached = np.stack([routing.leaves_reached(resources.reader, samples, trees, splits, tree) for tree in range(2)])
    for image in 0, 77, 159:
        own = samples[samples["image"] == image]
        cells = (own["row"] // 2 * 32 + own["column"] // 2).astype(np.int32)
        np.testing.assert_array_equal(
            reached[:, samples["image"] == image], walk(features_of(image), cells, trees, splits)
        )


def test_survivors_are_the_cells_that_inference_keeps(resources):
    trees = Trees.complete(2, 4)
    presence = np.random.default_rng(0).integers(256, size=trees.leaf_count, dtype=np.uint8)
    gate, store = Gate(trees, random_splits(ThresholdSplits, trees.split_count), presence, 250), resources.reader.store
    bits = survivors(store, store.blocks[1], Cascade().then(gate, FOCAL_PX))[3]
    features = features_of(store.blocks[1][3])
    kept = pass_gate(features, cells_in_range(features.work), gate)
    assert 0 < len(kept) < 768
    np.testing.assert_array_equal(np.flatnonzero(np.unpackbits(bits, bitorder="little")), kept)


def test_a_draw_is_balanced_and_keeps_held_out_images_apart(resources):
    shares = np.bincount(drawn(resources, 40_000, balance=1.0)["label"] & 255) / 40_000
    assert shares[shares > 0] == pytest.approx([0.25] * 4, abs=0.01)
    assert [len(drawn(resources, count)) for count in (1, 3, 1001)] == [1, 3, 1001]
    training, held_out = (set(drawn(resources, 40_000, images)["image"]) for images in ("training", "held out"))
    assert (len(training), len(held_out), len(training | held_out)) == (150, 10, 160)


def test_labels_and_offsets_are_those_of_the_scene_as_mirrored_and_zoomed(resources):
    samples = drawn(resources, 300, zoom=(0.8, 1.5))
    offsets_mm = resources.reader.each_sample(votes.joint_offsets_mm, samples, [], SCALE_MM)
    assert 0.4 < np.mean(samples["scale"] < 0) < 0.6
    for (image, scale, row, column, depth_mm, label), found_mm in zip(samples.tolist(), offsets_mm, strict=True):
        example = SCENES.example(image)
        part, joints_m, slope_x = example.parts[row, column], example.joints_m[0], example.slopes_x[column]
        if scale < 0:
            part, joints_m, slope_x = MIRRORED_PARTS[part], joints_m[list(MIRRORED_JOINTS)] * (-1, 1, 1), -slope_x
        wanted_m = np.stack(vote_offsets(joints_m, slope_x, example.slopes_y[row], depth_mm / 1000), axis=1)
        wanted_m[:, :2] *= SCALE_MM // depth_mm / abs(scale)
        assert label & 255 == part
        np.testing.assert_allclose(found_mm, 1000 * wanted_m * (part > 0), atol=1.01)


def test_a_vote_is_the_mode_of_the_offsets_and_not_their_mean():
    hand, random = JOINTS.index("left_hand"), np.random.default_rng(0)
    offsets_mm = random.integers(-1000, 1000, (100, 20, 3), np.int16)
    offsets_mm[:, hand], offsets_mm[:30, hand] = (200, -100, 50), (-500, 0, 0)
    samples, modes = np.zeros(100, SAMPLE), np.zeros((1, 20, 4), np.float32)
    samples["label"] = 1 << 8 | 1
    votes._find(Batch(samples, np.array([0, 100], np.int32)), offsets_mm, np.full(20, 0.15), 0, 1, modes)
    chosen = votes.best_votes(modes, 2, BODY)
    assert chosen.joints.tolist() == [[BODY.anchor, hand]]
    assert chosen.offsets[0, 1].tolist() == [20, -10, 5]
    assert chosen.weights[0, 1] == pytest.approx(0.7**votes._SHARPNESS * 255, abs=10)


def test_sparse_parts_leave_background_its_share():
    counts = np.zeros((2, 32))
    counts[0, [0, 3, 7, 9]] = 20, 20, 50, 10
    parts, shares = sparse_parts(counts, 2)
    assert parts[0].tolist() == [7, 3] and shares.tolist() == [[146, 58], [0, 0]]


def test_pruning_keeps_a_poor_split_that_leads_to_a_good_one():
    levels = [([0], [50.0]), ([0, 1], [40.0, 6.0]), ([1, 2], [30.0, 90.0])]
    levels = [
        grower._Level(
            np.array(tried),
            np.array(gains),
            ThresholdSplits(1, 1, np.zeros((len(tried), 2, 2), np.int8), np.int16(gains)),
        )
        for tried, gains in levels
    ]
    tree = grower._pruned(levels, 3)
    assert tree.splits.thresholds_mm.tolist() == [50, 6, 90]
    assert tree.is_split.tolist() == [True, False, True, True, False, False, False]
    trees, splits = grower.join_trees([tree, grower._pruned(levels, 4)])
    assert (trees.leaf_count, splits.thresholds_mm.tolist()) == (9, [50, 50, 6, 40, 6, 90, 90])


def test_a_leaf_keeps_its_most_representative_patch():
    """The likeliest label of each place would give (1, 2, 5), which no sample has."""
    unheard = patches.UNHEARD
    seen = np.uint8(
        [[1, 2, 3], [1, 2, 8], [1, 6, 5], [4, 2, 5], [7, 8, 5], [unheard, 2, 9], [unheard, 2, 9], [4, 7, 8]]
    )
    chosen = np.zeros((2, 3), np.uint8)
    rates = np.append(np.ones(unheard, np.float32), np.float32(0))
    patches.most_representative(seen, np.int32([0, 5, 8]), rates, 0, 2, chosen)
    assert chosen.tolist() == [[1, 2, 3], [4, 2, 9]]


def test_patches_are_learned_as_inference_lays_them(resources):
    """With each cell's own patch as its leaf, every vote on a cell is that cell's label."""
    example = SCENES.example(5)
    cells = np.flatnonzero(example.parts[::2, ::2]).astype(np.int32)
    samples = np.zeros(len(cells), SAMPLE)
    samples["image"], samples["row"], samples["column"] = 5, cells // 32 * 2, cells % 32 * 2
    samples["depth_mm"] = example.work[samples["row"], samples["column"]]
    samples["scale"] = SCALE_MM // samples["depth_mm"].astype(int)
    learner = patches.Patches(resources, patches.PatchRecipe(3, 190), SCALE_MM)
    learned = learner.of_leaves(Batch(samples, np.arange(len(cells) + 1, dtype=np.int32)), np.ones(32))
    none = SparseVotes(
        *(np.zeros((len(cells), 1, *more), kind) for more, kind in [((), "u1"), ((3,), "i1"), ((), "u1")])
    )
    parts = patch_parts(features_of(5), cells, np.arange(len(cells))[None], PatchLeaves(190, learned, none), len(PARTS))
    assert any(len(np.unique(patch)) > 1 for patch in learned)
    np.testing.assert_array_equal(parts, np.eye(len(PARTS))[example.parts[::2, ::2].ravel()[cells]])


def neural_accuracy(readings, labels, fitting):
    """Of the best network for the first half, on the second. It starts from a threshold on the first reading."""
    count, random = fitting.restarts + 1, np.random.default_rng(1)
    shapes = ((count, 4, 2), np.int8), ((count, 4), np.int16), ((count, 4), np.int8), (count, np.int32)
    trials, half = routing.Networks(*(np.zeros(*shape) for shape in shapes)), len(labels) // 2
    noises = random.normal(0, 0.1, (fitting.restarts, 5, 5)).astype(np.float32)
    start = np.int8([[1, 0], [0, 1]]), np.int16([0, 0])
    best = neural.fit_node(readings[:half], labels[:half], *start, noises, fitting, trials)
    right = np.empty(half, np.uint8)
    routing.decide(readings[half:], np.full(half, best, np.int32), trials, right)
    return max(np.mean(right == labels[half:]), np.mean(right != labels[half:]))


@pytest.mark.parametrize("normalise", [True, False])
@pytest.mark.parametrize("shape", ["band", "diamond"])
def test_a_neural_split_separates_what_no_threshold_can(shape, normalise):
    readings = np.random.default_rng(0).integers(-500, 500, (4000, 2), np.int16)
    first, second = readings.T
    labels = (abs(first) < 250 if shape == "band" else abs(first) + abs(second) < 500).astype(np.uint16)
    by_threshold = [np.mean((x > t) == labels) for x in (first, second, first - second) for t in range(-999, 999, 9)]
    assert 0.22 < min(by_threshold) <= max(by_threshold) < 0.78
    assert neural_accuracy(readings, labels, mlp.Fitting(150, 4, normalise, 0.05)) > 0.93


def test_backpropagation_matches_torch():
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(0)
    inputs, weights = random.normal(size=(4, 50)).astype("f4"), random.normal(0, 0.4, (3, 4)).astype("f4")
    left, right = random.uniform(0.1, 1, (2, 50)).astype("f4")
    units, routed, slopes = np.empty((2, 50), "f4"), np.empty(50, "f4"), np.zeros_like(weights)
    mlp._forward(inputs, weights, units, routed)
    mlp._backward(inputs, weights, units, routed, left, right, slopes)
    w = torch.tensor(weights, requires_grad=True)
    f = torch.sigmoid(w[2, :2] @ torch.relu(w[:2] @ torch.tensor(inputs)) + w[2, 2])
    torch.log(f * torch.tensor(right) + (1 - f) * torch.tensor(left)).sum().backward()
    np.testing.assert_allclose(slopes, w.grad, atol=0.02)


def test_updating_the_children_never_lowers_the_likelihood():
    random = np.random.default_rng(0)
    labels = random.integers(4, size=2000).astype(np.uint16)
    routed = np.clip(labels / 4 + random.normal(0, 0.2, 2000), 0.01, 0.99).astype("f4")
    left, right, likelihoods = np.full(2000, 0.25, "f4"), np.full(2000, 0.25, "f4"), []
    for _ in range(5):
        likelihoods.append(np.log(routed * right + (1 - routed) * left).sum())
        mlp.update_children(labels, routed, left, right)
    assert (np.diff(likelihoods) > 0).all()


def test_l1_silences_an_input_that_tells_nothing():
    random = np.random.default_rng(0)
    inputs = np.r_[random.normal(size=(2, 400)), np.ones((1, 400))].astype("f4")
    labels = (inputs[0] + random.normal(size=400) > 0).astype(np.uint16)

    def idle_weight(l1):
        weights = np.float32([[1, 0.5, 1], [1, -1, 0]])
        mlp.train(inputs, labels, weights, mlp.Fitting(200, 1, True, l1))
        return abs(weights[0, 1] / weights[0, 0])

    assert idle_weight(12.0) < idle_weight(0.0) / 10
