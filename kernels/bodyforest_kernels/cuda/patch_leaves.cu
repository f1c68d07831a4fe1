// Evidence from leaves that hold a patch of labels. Each cell gathers from its neighbours' patches, a lane for each
// place in the patch, so counting needs only the warp's own shared memory.
#include "sparse_votes.cuh"
#include "work.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    patch_leaves(const unsigned short* work_mm, int rows, int columns, const unsigned char* __restrict__ alive,
                 const int* reached, const int2* __restrict__ vote_slots, const unsigned char* __restrict__ patches,
                 int step_cells_mm, float* parts, float4* votes) {
    constexpr int AREA = PATCH_SIDE * PATCH_SIDE;
    __shared__ int all_counts[THREADS / WARP][PART_COUNT];
    int cells = rows * columns, cell = blockIdx.x * (THREADS / WARP) + warp_index(), lane = lane_index();
    if (cell >= cells || !alive[cell]) return;
    Work work = {work_mm, rows, columns};
    int own_mm = work.cell_mm(cell / columns, cell % columns), step = max((step_cells_mm + own_mm / 2) / own_mm, 1);
    int* counts = all_counts[warp_index()];
    for (int part = lane; part < PART_COUNT; part += WARP) counts[part] = 0;
    __syncwarp();
    for (int place = lane; place < AREA; place += WARP) {
        int row = cell / columns - (place / PATCH_SIDE - PATCH_SIDE / 2) * step;
        int column = cell % columns - (place % PATCH_SIDE - PATCH_SIDE / 2) * step;
        if (row < 0 || row >= rows || column < 0 || column >= columns) continue;
        int source = row * columns + column;
        if (!alive[source] || abs(work.cell_mm(row, column) - own_mm) > PATCH_GAP_MM) continue;
#pragma unroll 4
        for (int tree = 0; tree < TREES; tree++)
            atomicAdd(counts + patches[__ldg(reached + tree * cells + source) * AREA + place], 1);
    }
    __syncwarp();
    int total = 0;
    for (int part = lane; part < PART_COUNT; part += WARP) total += counts[part];
    total = warp_sum(total);
    for (int part = lane; part < PART_COUNT; part += WARP) parts[cell * PART_COUNT + part] = (float)counts[part] / total;
    float4 vote = merge_votes(reached, cells, cell, vote_slots);
    if (lane < JOINT_COUNT) votes[cell * JOINT_COUNT + lane] = vote;
}
