"""The second process of a first run."""

import subprocess
from unittest import mock

import numba
import pytest

from bodyforest_server import first_run


def new_kernel(module, cache):
    def double(number):
        return 2 * number

    double.__module__ = module
    return numba.njit(cache=cache)(double)


@pytest.fixture
def start(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(first_run.os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(first_run, "subprocess", mock.Mock())
    return first_run.subprocess.Popen


def test_one_is_started_for_kernels_that_are_not_cached_and_ends_with_the_block(start):
    with first_run.compiling_on_two_cores():
        kernel = new_kernel("bodyforest", cache=True)
        assert (kernel(1), kernel(1.5)) == (2, 3.0)
        assert (start.call_count, start.return_value.kill.call_count) == (1, 0)
    assert start.return_value.kill.call_count == 1
    assert subprocess.run(*start.call_args.args).returncode == 0
    with first_run.compiling_on_two_cores():
        assert new_kernel("bodyforest", cache=True)(1) == 2
    assert start.call_count == 1


@pytest.mark.parametrize(
    ("module", "cache", "cores"), [("bodyforest", False, 2), ("bodyforest", True, 1), ("os", True, 2)]
)
def test_none_is_started_where_it_cannot_help(start, monkeypatch, module, cache, cores):
    monkeypatch.setattr(first_run.os, "process_cpu_count", lambda: cores)
    with first_run.compiling_on_two_cores():
        assert new_kernel(module, cache)(1) == 2
    assert not start.called
