"""What `auto` and `cuda` do, and say, where the GPU cannot be used."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.cuda_driver import environment_with_driver
from support.cuda_emulator import needs_emulator

SCRIPT = """
import logging, sys
sys.path.append(sys.argv[1])
sys.modules["cupy"] = None
from bodyforest_models import open_backend
from bodyforest_protocol import UnavailableError
from support.models import random_model
logging.basicConfig(stream=sys.stdout, format="%(message)s", level="INFO")
model = random_model("forest")
print(open_backend(model).name, open_backend(model).name, "bodyforest_kernels.cuda.device" in sys.modules)
try:
    open_backend(model, "cuda")
except UnavailableError as error:
    print(error)
"""


@needs_emulator
@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        ({"status": 100}, "the NVIDIA driver says: no CUDA-capable device is detected"),
        ({"capability": 61}, "the GPU is too old (Made-up GPU, compute capability 6.1, driver for CUDA 12.4)"),
        (
            {"version": 11080},
            "the NVIDIA driver is too old (Made-up GPU, compute capability 8.6, driver for CUDA 11.8)",
        ),
        ({}, "CuPy is not installed: in the checkout, run pip install -c constraints.txt -e '.[cuda12]'"),
        (
            {"version": 13000},
            "CuPy is not installed: in the checkout, run pip install -c constraints.txt -e '.[cuda13]'",
        ),
    ],
)
def test_auto_says_why_once_and_cuda_refuses(tmp_path, driver, cause):
    command = [sys.executable, "-c", SCRIPT, Path(__file__).parents[1]]
    done = subprocess.run(command, env=environment_with_driver(tmp_path, **driver), capture_output=True, text=True)
    lines = [line for line in done.stdout.splitlines() if cause in line or line.startswith("cpu")]
    expected = [f"Using the cpu back end, since {cause}", "cpu cpu False", f"the cuda back end cannot run: {cause}"]
    assert lines == expected, done.stderr
