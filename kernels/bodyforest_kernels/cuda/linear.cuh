// Splits on the backbone's channels. A cell's channels and a split's weights are each CHANNELS bytes in a row.
#ifndef LINEAR_CUH
#define LINEAR_CUH
#include "intrinsics.cuh"

__device__ inline int linear_sum(const uint4* channels, int cell, const uint4* weights, const int* bias, int split) {
    int sum = __ldg(bias + split);
#pragma unroll
    for (int i = 0; i < CHANNELS / 16; i++) {
        uint4 x = __ldg(channels + cell * (CHANNELS / 16) + i), w = __ldg(weights + split * (CHANNELS / 16) + i);
        sum = dot_bytes(x.x, w.x, dot_bytes(x.y, w.y, dot_bytes(x.z, w.z, dot_bytes(x.w, w.w, sum))));
    }
    return sum;
}

#endif
