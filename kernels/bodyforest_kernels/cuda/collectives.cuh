// Sums and maxima over a warp or a one-dimensional block. Every thread must call, and every thread gets the result.
// The order of each sum is fixed, so a frame always gives the same bits.
#ifndef COLLECTIVES_CUH
#define COLLECTIVES_CUH

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFFu;

__device__ inline int lane_index() { return threadIdx.x % WARP; }
__device__ inline int warp_index() { return threadIdx.x / WARP; }
__device__ inline float sigmoid(float logit) { return 1 / (1 + expf(-logit)); }

__device__ inline float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ inline float4 operator*(float a, float4 b) { return {a * b.x, a * b.y, a * b.z, a * b.w}; }

template <class T> __device__ inline T warp_sum(T value) {
#pragma unroll
    for (int bit = WARP / 2; bit; bit /= 2) value += __shfl_xor_sync(ALL_LANES, value, bit);
    return value;
}

struct Best {
    float value;
    int index;
};

// The greatest value, and the lowest index that has it.
__device__ inline Best warp_best(Best best) {
#pragma unroll
    for (int bit = WARP / 2; bit; bit /= 2) {
        Best other = {__shfl_xor_sync(ALL_LANES, best.value, bit), __shfl_xor_sync(ALL_LANES, best.index, bit)};
        if (other.value > best.value || (other.value == best.value && other.index < best.index)) best = other;
    }
    return best;
}

template <int BLOCK, class T> __device__ inline T block_sum(T value) {
    __shared__ T sums[BLOCK / WARP];
    value = warp_sum(value);
    __syncthreads();  // The last call's sums may still be in use.
    if (lane_index() == 0) sums[warp_index()] = value;
    __syncthreads();
    T total = sums[0];
#pragma unroll
    for (int warp = 1; warp < BLOCK / WARP; warp++) total += sums[warp];
    return total;
}

// Four sums in six shuffles: lanes first trade components, until each eight of them add up just one.
template <int BLOCK> __device__ inline float4 block_sum(float4 value) {
    __shared__ float4 sums[BLOCK / WARP];
    auto trade = [](float low, float high, int bit) {
        bool keeps_high = lane_index() & bit;
        return (keeps_high ? high : low) + __shfl_xor_sync(ALL_LANES, keeps_high ? low : high, bit);
    };
    float even = trade(value.x, value.z, 16), odd = trade(value.y, value.w, 16), one = trade(even, odd, 8);
#pragma unroll
    for (int bit = 4; bit; bit /= 2) one += __shfl_xor_sync(ALL_LANES, one, bit);
    __syncthreads();
    if (lane_index() % 8 == 0) ((float*)sums)[threadIdx.x / 8] = one;
    __syncthreads();
    float4 total = sums[0];
#pragma unroll
    for (int warp = 1; warp < BLOCK / WARP; warp++) total = total + sums[warp];
    return total;
}

// The sum over the threads before this one.
template <int BLOCK, class T> __device__ inline T block_sum_before(T value, T& total) {
    __shared__ T sums[BLOCK / WARP];
    T running = value;
#pragma unroll
    for (int gap = 1; gap < WARP; gap *= 2) {
        T earlier = __shfl_up_sync(ALL_LANES, running, gap);
        if (lane_index() >= gap) running += earlier;
    }
    __syncthreads();
    if (lane_index() == WARP - 1) sums[warp_index()] = running;
    __syncthreads();
    total = 0;
#pragma unroll
    for (int warp = 0; warp < BLOCK / WARP; warp++) {
        if (warp == warp_index()) running += total;
        total += sums[warp];
    }
    return running - value;
}

#endif
