// The backbone's steps other than convolution. Tensors are bytes in (row, column, channel) order, moved 16 at a time.
#include "work.cuh"

union Bytes {
    uint4 vector;
    unsigned char at[16];
};
static_assert(INPUT_CHANNELS == sizeof(Bytes) && CHANNEL_MULTIPLE == sizeof(Bytes));

extern "C" __global__ void encode(const unsigned short* work_mm, int rows, int columns,
                                  const unsigned char* __restrict__ step_codes, const uchar2* __restrict__ range_codes,
                                  uint4* encoded) {
    constexpr int neighbours[][2] = NEIGHBOURS;
    int cell = blockIdx.x * blockDim.x + threadIdx.x, row = cell / columns, column = cell % columns;
    if (row >= rows) return;
    Work work = {work_mm, rows, columns};
    int own_mm = work.cell_mm(row, column);
    Bytes codes;
#pragma unroll
    for (int i = 0; i < INPUT_CHANNELS - 2; i++) {
        int other_mm = work.pixel_mm(row * CELL_PX + neighbours[i][1], column * CELL_PX + neighbours[i][0]);
        int code = step_codes[min(max(other_mm - own_mm, -STEP_LIMIT_MM), STEP_LIMIT_MM) + STEP_LIMIT_MM];
        codes.at[i] = other_mm == FAR_MM ? MISSING_CODE : code;
    }
    uchar2 range = range_codes[own_mm >> RANGE_SHIFT];
    codes.at[INPUT_CHANNELS - 2] = range.x;
    codes.at[INPUT_CHANNELS - 1] = range.y;
    encoded[cell] = codes.vector;
}

extern "C" __global__ void add_upsampled(const uint4* __restrict__ fine, const uint4* __restrict__ coarse, int rows,
                                         int columns, int vectors_a_cell, uint4* sums) {
    int at = blockIdx.x * blockDim.x + threadIdx.x, cell = at / vectors_a_cell;
    int row = cell / columns, column = cell % columns;
    if (row >= rows) return;
    Bytes sum = {fine[at]};
    Bytes other = {coarse[(row / 2 * ((columns + 1) / 2) + column / 2) * vectors_a_cell + at % vectors_a_cell]};
#pragma unroll
    for (int i = 0; i < CHANNEL_MULTIPLE; i++) sum.at[i] = min(sum.at[i] + other.at[i], 255);
    sums[at] = sum.vector;
}
