"""The emulator gives what a GPU gives, and notices the faults that it claims to."""

import numpy as np
import pytest
from support.cuda_emulator import DEVICE_TYPES, EmulatedDevice, KernelFault, needs_emulator

from bodyforest_kernels.cuda.compile import Kernel
from bodyforest_kernels.cuda.device import Launch

SOURCE = """
#include "intrinsics.cuh"
extern "C" __global__ void collectives(const int* values, int* out) {
    __shared__ int mirrored[64];
    extern __shared__ int total[];
    int i = threadIdx.x, value = values[i];
    if (i == 0) total[0] = 0;
    mirrored[63 - i] = value;
    __syncthreads();
    atomicAdd(total, value);
    int odd = __syncthreads_count(value & 1);
    int results[] = {mirrored[i], total[0], odd, __shfl_xor_sync(~0u, value, 5), __shfl_up_sync(~0u, value, 3),
                     __popc(__ballot_sync(~0u, value > LIMIT))};
    for (int row = 0; row < 6; row++) out[64 * row + i] = results[row];
}
extern "C" __global__ void product(const uint2* rows, const uint2* columns, int* out) {
    int lane = threadIdx.x, sums[4] = {};
    multiply_tile(sums, rows[lane], rows[32 + lane], columns[lane]);
    for (int i = 0; i < 4; i++) out[i / 2 * 64 + 2 * lane + i % 2] = sums[i];
}
extern "C" __global__ void widen(const unsigned* pairs, float2* out) {
    out[threadIdx.x] = unpack_halves(pairs[threadIdx.x]);
}
extern "C" __global__ void faulty(int* out, int fault) {
    __shared__ int unset;
    if (fault == 0) unset = out[64] = 1;
    if (fault == 1) *(int4*)(out + 1) = make_int4(0, 0, 0, 0);
    if (fault == 2 && threadIdx.x < 7) __syncwarp();
    __syncthreads();
    out[threadIdx.x] = unset;
}
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "sample.cu"
    path.write_text(SOURCE)
    return lambda name: Kernel(str(path), name, {"LIMIT": 40})


@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_collectives(device_type, kernel):
    device, values = device_type(), np.random.default_rng(0).integers(0, 100, 64, np.int32)
    out = device.empty((6, 64), np.int32)
    device.record([Launch(kernel("collectives"), (1,), (64,), (device.upload(values), out), shared_bytes=4)])()
    i = np.arange(64)
    above = (values > 40).reshape(2, 32).sum(1).repeat(32)
    expected = values[::-1], values.sum(), (values & 1).sum(), values[i ^ 5], values[i - 3 * (i % 32 >= 3)], above
    np.testing.assert_array_equal(device.download(out), np.broadcast_arrays(*expected))


@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_intrinsics(device_type, kernel):
    device, rng = device_type(), np.random.default_rng(1)
    rows, columns = rng.integers(0, 256, (16, 32), np.uint8), rng.integers(-128, 128, (8, 32), np.int8)
    halves = (rng.normal(size=64) * np.logspace(-7, 4, 64)).astype(np.float16)
    product, floats = device.empty((16, 8), np.int32), device.empty(64, np.float32)
    device.run(
        [
            Launch(kernel("product"), (1,), (32,), (device.upload(rows), device.upload(columns), product)),
            Launch(kernel("widen"), (1,), (32,), (device.upload(halves), floats)),
        ]
    )
    np.testing.assert_array_equal(device.download(product), rows.astype(int) @ columns.T)
    np.testing.assert_array_equal(device.download(floats), halves)


@needs_emulator
@pytest.mark.parametrize(("fault", "words"), [(0, "beyond"), (1, "misaligned"), (2, "diverged"), (0.5, "takes pi")])
def test_faults_are_noticed(kernel, fault, words):
    device = EmulatedDevice()
    out = device.upload(np.zeros(64, np.int32))
    with pytest.raises(KernelFault, match=words):
        device.run([Launch(kernel("faulty"), (1,), (64,), (out, fault))])
    device.run([Launch(kernel("faulty"), (1,), (64,), (out, 3))])
    assert (device.download(out) == -1).all()  # shared memory starts out poisoned
