// Evidence from leaves that list their likeliest parts.
#include "sparse_votes.cuh"

// A part's slot is (part, share).
extern "C" __global__ void __launch_bounds__(THREADS, 4)
    sparse_leaves(int cells, const unsigned char* __restrict__ alive, const int* reached,
                  const int2* __restrict__ vote_slots, const uchar2* __restrict__ part_slots, float* parts,
                  float4* votes) {
    int cell = blockIdx.x * (THREADS / WARP) + warp_index(), lane = lane_index();
    if (cell >= cells || !alive[cell]) return;
    float4 vote = merge_votes(reached, cells, cell, vote_slots);
#pragma unroll
    for (int part = lane; part < PART_COUNT; part += WARP) {
        int share = 0, background = 255 * TREES;
#pragma unroll 4
        for (int tree = 0; tree < TREES; tree++) {
            const uchar2* leaf = part_slots + __ldg(reached + tree * cells + cell) * PART_SLOTS;
#pragma unroll
            for (int slot = 0; slot < PART_SLOTS; slot++) {
                uchar2 entry = leaf[slot];
                if (entry.x == part) share += entry.y;
                if (entry.x != 0) background -= entry.y;
            }
        }
        parts[cell * PART_COUNT + part] = (float)(part ? share : background) / (255 * TREES);
    }
    if (lane < JOINT_COUNT) votes[cell * JOINT_COUNT + lane] = vote;
}
