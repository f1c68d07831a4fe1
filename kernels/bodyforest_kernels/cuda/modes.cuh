// What finding people and finding joints have in common: drawing points evenly by mass, and mean shift.
// A point is a float4: x, y and z in metres, and its mass.
#ifndef MODES_CUH
#define MODES_CUH
#include "collectives.cuh"

// Running sums of mass are in fixed point, so threads that add in different orders agree on where each draw falls.
// The widest view at the furthest range holds under 2^13 square metres.
typedef unsigned long long Mass;
constexpr float MASS_UNITS = 1ull << 48;

__device__ inline float counted(float mass) { return mass >= MIN_VOTE_MASS ? mass : 0; }
__device__ inline Mass fixed(float mass) { return (Mass)(counted(mass) * MASS_UNITS); }

// How many draws fall at or before this running sum. Draw k is at (k + 1/2) total / samples.
__device__ inline int draws_up_to(Mass running, Mass total, int samples) {
    return (int)((double)running * samples / (double)total + 0.5);
}

__device__ inline void draw(float4 point, Mass before, Mass total, int samples, float4* drawn) {
    Mass mass = fixed(point.w);
    if (mass == 0) return;
    int end = draws_up_to(before + mass, total, samples);
#pragma unroll 1
    for (int k = draws_up_to(before, total, samples); k < end; k++) drawn[k] = point;
}

__device__ inline float squared_distance(float4 a, float4 b) {
    float x = a.x - b.x, y = a.y - b.y, z = a.z - b.z;
    return x * x + y * y + z * z;
}

// `sharpness` is 1 / radius^2.
__device__ inline float closeness(float4 a, float4 b, float sharpness) {
    float root = fmaxf(1 - squared_distance(a, b) * sharpness, 0);
    return root * root;
}

// Draws' densities are summed in fixed point. Two draws that are near only each other tie exactly, and the first must
// win. In floating point, a fused multiply and add would decide between them by the order of the sum.
constexpr float DENSITY_UNITS = 1 << 22;
static_assert(ANCHOR_SAMPLES < 512 && JOINT_SAMPLES < 512);

__device__ inline int fixed_closeness(float4 a, float4 b, float sharpness) {
    return __float2int_rn(closeness(a, b, sharpness) * DENSITY_UNITS);
}

// A sight is a cell's line of sight (x / z, y / z), its depth in metres, and the square metres of person that it holds.
__device__ inline float4 along(float4 sight, float beyond_m, float mass) {
    float z = sight.z + beyond_m;
    return make_float4(sight.x * z, sight.y * z, z, mass);
}

__device__ inline float4 target(float4 sight, float4 vote, float mass) {
    float4 point = along(sight, vote.z, mass);
    return make_float4(point.x + vote.x, point.y + vote.y, point.z, mass);
}

// Where the block's mean shift ends, with the mass within the kernel.
template <int BLOCK>
__device__ inline float4 mean_shift(float4 centre, const float4* __restrict__ points, int count, float sharpness) {
#pragma unroll 1
    for (int step = 0; step < SHIFT_STEPS; step++) {
        float4 pull = {};
#pragma unroll 4
        for (int i = threadIdx.x; i < count; i += BLOCK) {
            float4 point = points[i];
            float weight = counted(point.w) * closeness(point, centre, sharpness);
            pull = pull + weight * make_float4(point.x - centre.x, point.y - centre.y, point.z - centre.z, 1);
        }
        pull = block_sum<BLOCK>(pull);
        if (pull.w > 0) centre = centre + 1 / pull.w * pull;
        centre.w = pull.w;
    }
    return centre;
}

#endif
