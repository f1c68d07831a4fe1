import gc
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from bodyforest_kernels.cpu.vectors import exp


def test_the_vector_exponential_is_as_close_as_it_says():
    x = np.linspace(-24, 24, 999, dtype=np.float32)
    np.testing.assert_allclose([exp(value) for value in x], np.exp(x.astype(float)), rtol=2e-5)


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_the_collector_as_it_was_even_if_it_fails(collecting):
    def double(value):
        return 2 * exp(value)

    double.__module__ = "bodyforest_example"
    compiled = numba.njit(double)
    (gc.enable if collecting else gc.disable)()
    try:
        assert compiled(np.float32(0)) == pytest.approx(2, rel=1e-4) and gc.isenabled() == collecting
        with pytest.raises(numba.TypingError):
            compiled(None)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_a_users_function_of_no_module_still_compiles():
    assert numba.njit(eval("lambda value: 2 * value", {}))(3) == 6


@pytest.mark.parametrize(
    "setting",
    [{"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}, {"NUMBA_BOUNDSCHECK": "1"}],
    ids=["portable", "bounds"],
)
def test_the_kernels_hold_without_wide_vectors_and_stay_within_their_arrays(setting, tmp_path, pytestconfig):
    command = [sys.executable, "-m", "pytest", "-q", "tests/models/test_backends.py", "-k", "cpu and not threads"]
    environment = os.environ | setting | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
