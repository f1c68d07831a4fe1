// The backbone's steps other than convolution. Tensors are bytes in (row, column, channel) order, moved 16 at a time.
#include "batch.cuh"
#include "encoding.cuh"

static_assert(CHANNEL_MULTIPLE == sizeof(Bytes));

extern "C" __global__ void encode(const unsigned short* work_mm, int rows, int columns,
                                  const unsigned char* __restrict__ step_codes, const uchar2* __restrict__ range_codes,
                                  uint4* encoded, int apart_bytes) {
    move_to_own_image(apart_bytes, work_mm, encoded);
    int cell = blockIdx.x * blockDim.x + threadIdx.x, row = cell / columns, column = cell % columns;
    if (row < rows) encoded[cell] = encode_cell({work_mm, rows, columns}, row, column, step_codes, range_codes).vector;
}

extern "C" __global__ void add_upsampled(const uint4* __restrict__ fine, const uint4* __restrict__ coarse, int rows,
                                         int columns, int vectors_a_cell, uint4* sums, int apart_bytes) {
    move_to_own_image(apart_bytes, fine, coarse, sums);
    int at = blockIdx.x * blockDim.x + threadIdx.x, cell = at / vectors_a_cell;
    int row = cell / columns, column = cell % columns;
    if (row >= rows) return;
    Bytes sum = {fine[at]};
    Bytes other = {coarse[(row / 2 * ((columns + 1) / 2) + column / 2) * vectors_a_cell + at % vectors_a_cell]};
#pragma unroll
    for (int i = 0; i < CHANNEL_MULTIPLE; i++) sum.at[i] = min(sum.at[i] + other.at[i], 255);
    sums[at] = sum.vector;
}
