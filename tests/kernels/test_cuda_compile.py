"""NVRTC compiles every kernel for the oldest GPU, Jetson Orin and Hopper, with nothing spilled to local memory."""

import re

import numpy as np
import pytest
from support.cuda_emulator import EmulatedDevice
from support.cuda_models import EXTREME_MODELS
from support.models import SCHEMAS, random_look, random_model

from bodyforest_kernels.cuda.compile import compile_cubin
from bodyforest_kernels.cuda.device import Launch
from bodyforest_models import KINDS
from bodyforest_models.backends.cuda import CudaBackend, FramePipeline
from bodyforest_protocol import Camera

pytest.importorskip("cupy")
_REPORT = re.compile(r"properties for (\w+)\s.*?(\d+) bytes stack frame.*?Used (\d+) registers", re.DOTALL)
_BLOCK_REGISTERS = 65536


@pytest.mark.parametrize("capability", [75, 87, 90])
def test_every_kernel_compiles_and_fits(capability):
    models = [random_model(kind) for kind in KINDS]
    if capability == 75:
        models += [make(np.random.default_rng(0)) for make in EXTREME_MODELS.values()]
        models += [random_model(kind, schema=one) for one in SCHEMAS.values() for kind in ("structured", "dndf")]
    camera = Camera(8, 8, 9, 9, 4, 4)
    steps = [step for model in models for step in FramePipeline(EmulatedDevice(), model, camera).steps]
    look = CudaBackend(random_look(), EmulatedDevice()).camera_pipeline(camera)
    steps += [*look.look_steps(2), *look.paint_steps(2)]
    reports = {}
    for step in steps:
        if isinstance(step, Launch):
            source = step.kernel.source
            if source not in reports:
                cubin, log = compile_cubin(source, capability)
                assert cubin and "warning" not in log, log
                reports[source] = {name: (int(stack), int(used)) for name, stack, used in _REPORT.findall(log)}
            stack_bytes, registers = reports[source][step.kernel.name]
            assert stack_bytes == 0, step.kernel.name
            assert registers * np.prod(step.threads) <= _BLOCK_REGISTERS, step.kernel.name
