"""Without VNNI, ONNX Runtime adds pairs of 8-bit products in 16 bits, where large weights would saturate."""

import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.models import random_backbone

from bodyforest_kernels.reference.backbone import run_backbone
from bodyforest_kernels.structures import Backbone, Conv
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS, MAX_WEIGHT
from bodyforest_models import load_model
from bodyforest_models.onnx_graph.backbone import backbone_graph

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs qemu-x86_64 (Debian's qemu-user) on x86-64",
)

RUN_GRAPHS = """
import sys
import numpy as np
from bodyforest_models.backends.cpu import tiles_are_quicker
from bodyforest_models.backends.runtime import onnxruntime

assert tiles_are_quicker()
for path in sys.argv[2:]:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    np.save(path + ".npy", session.run(None, {"encoded": np.load(sys.argv[1])[None]})[0][0])
"""


def extreme_backbone(rng):
    """Its first layer's weights are all at the limit."""
    first, *others = random_backbone(rng).layers
    signs = np.sign(first.weights[:, :, :, :1] | 1).repeat(first.weights.shape[3], axis=3)
    weights = (MAX_WEIGHT * signs).astype(np.int8)
    bias = (100 / first.scales - 112 * weights.sum((1, 2, 3), dtype=np.int32)).astype(np.int32)
    return Backbone((Conv(0, 1, weights, bias, first.scales), *others))


def test_exported_networks_give_the_references_bytes_on_haswell(tmp_path):
    rng = np.random.default_rng(0)
    backbones = {tmp_path / "extreme": extreme_backbone(rng), tmp_path / "hybrid": load_model("hybrid").backbone}
    encoded = rng.choice(np.array([0, 100, 112, 255], np.uint8), (30, 40, INPUT_CHANNELS))
    np.save(tmp_path / "encoded.npy", encoded)
    for path, backbone in backbones.items():
        path.write_bytes(backbone_graph(backbone).SerializeToString())
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", RUN_GRAPHS, tmp_path / "encoded.npy", *backbones]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    for path, backbone in backbones.items():
        want = run_backbone(encoded, backbone)
        assert len(np.unique(want)) > 50
        np.testing.assert_array_equal(np.load(f"{path}.npy"), want)
