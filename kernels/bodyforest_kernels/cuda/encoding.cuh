// The backbone's input: 16 bytes for a cell, from the depths round it.
#ifndef ENCODING_CUH
#define ENCODING_CUH
#include "work.cuh"

union Bytes {
    uint4 vector;
    unsigned char at[16];
};
static_assert(INPUT_CHANNELS == sizeof(Bytes));

__device__ inline Bytes encode_cell(Work work, int row, int column, const unsigned char* __restrict__ step_codes,
                                    const uchar2* __restrict__ range_codes) {
    constexpr int neighbours[][2] = NEIGHBOURS;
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
    return codes;
}

#endif
