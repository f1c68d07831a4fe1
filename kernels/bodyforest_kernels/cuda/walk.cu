// Routing cells through trees. A thread walks one cell down one tree (threadIdx.y).
//
// A warp takes a small rectangle of cells. Neighbours mostly share a path, so their node loads merge and their probes
// fall in a few cache lines. Nothing is compacted between stages: a warp over background ends at once.
// Each step fetches both children while it waits for its probes, so it costs one trip to memory and not two.
#include "batch.cuh"
#include "work.cuh"

constexpr int TILE_ROWS = 32 / TILE_COLUMNS;

struct Prober {
    Work work;
    int own_mm, nearest_mm, furthest_mm, scale, x, y;  // x and y in fixed point, with the half that rounds

    __device__ Prober(Work work, int row, int column, int scale_mm, int reach_mm)
        : work(work), own_mm(work.cell_mm(row, column)), nearest_mm(own_mm - reach_mm), furthest_mm(own_mm + reach_mm),
          scale(scale_mm / own_mm), x((2 * column * CELL_PX + 1) << (PROBE_BITS - 1)),
          y((2 * row * CELL_PX + 1) << (PROBE_BITS - 1)) {}

    // The low two bytes of `offset` are its signed x and y.
    __device__ int read(int offset) const {
        int other_mm = work.pixel_mm((y + (signed char)(offset >> 8) * scale) >> PROBE_BITS,
                                     (x + (signed char)offset * scale) >> PROBE_BITS);
        return min(max(other_mm, nearest_mm), furthest_mm) - own_mm;
    }
};

// Each kind of split declares the parameters that it needs, those that are an image's, and how to find a leaf.
#if defined(CHANNELS)
#include "linear.cuh"

#define SPLIT_PARAMETERS const int *links, const uint4 *weights, const int *bias, const uint4 *channels
#define SPLIT_ARGUMENTS links, weights, bias, channels
#define SPLIT_IMAGES , channels

__device__ inline int find_leaf(Work work, int row, int column, int tree, int trees, SPLIT_PARAMETERS) {
    int link = __ldg(links + tree);
    while (link >= 0) {
        int left = __ldg(links + trees + 2 * link), right = __ldg(links + trees + 2 * link + 1);
        link = linear_sum(channels, row * work.columns + column, weights, bias, link) > 0 ? right : left;
    }
    return ~link;
}

#elif defined(MLP_INPUTS)

// 64 bytes, with zeros for the inputs and units that a model does not use.
struct __align__(16) MlpSplit {
    short probes[MAX_MLP_INPUTS];
    signed char hidden[MAX_MLP_HIDDEN][MAX_MLP_INPUTS];
    short hidden_bias[MAX_MLP_HIDDEN];
    signed char output[MAX_MLP_HIDDEN];
    int output_bias;
};

#define SPLIT_PARAMETERS const int *links, const MlpSplit *__restrict__ splits, int scale_mm, int reach_mm
#define SPLIT_ARGUMENTS links, splits, scale_mm, reach_mm
#define SPLIT_IMAGES

__device__ inline int find_leaf(Work work, int row, int column, int tree, int trees, SPLIT_PARAMETERS) {
    Prober prober(work, row, column, scale_mm, reach_mm);
    int link = __ldg(links + tree);
    while (link >= 0) {
        int left = __ldg(links + trees + 2 * link), right = __ldg(links + trees + 2 * link + 1);
        MlpSplit split = splits[link];
        int readings[MLP_INPUTS], sum = split.output_bias;
#pragma unroll
        for (int input = 0; input < MLP_INPUTS; input++) readings[input] = prober.read(split.probes[input]);
#pragma unroll
        for (int unit = 0; unit < MLP_UNITS; unit++) {
            int activation = split.hidden_bias[unit] * MLP_BIAS_UNIT;
#pragma unroll
            for (int input = 0; input < MLP_INPUTS; input++) activation += split.hidden[unit][input] * readings[input];
            sum += split.output[unit] * max(activation, 0);
        }
        link = sum > 0 ? right : left;
    }
    return ~link;
}

#else

// Nodes are as `pack_nodes` makes them, after one of padding where the trees are odd in number, so that each pair of
// children is one aligned 16-byte load.
#define SPLIT_PARAMETERS const int2 *nodes, int scale_mm, int reach_mm
#define SPLIT_ARGUMENTS nodes, scale_mm, reach_mm
#define SPLIT_IMAGES

__device__ inline int find_leaf(Work work, int row, int column, int tree, int trees, SPLIT_PARAMETERS) {
    Prober prober(work, row, column, scale_mm, reach_mm);
    int at = tree + trees % 2;
    int2 node = __ldg(nodes + at);
    while (int distance = node.y & ((1 << CHILD_BITS) - 1)) {
        at += distance;
        int4 children = __ldg((const int4*)(nodes + at));
        bool right = prober.read(node.x) - prober.read(node.x >> 16) > node.y >> CHILD_BITS;
        at += right;
        node = right ? make_int2(children.z, children.w) : make_int2(children.x, children.y);
    }
    return node.x;
}

#endif

// This thread's leaf, or -1 where it has no living cell.
__device__ inline int walk_own_cell(Work work, const unsigned char* alive, int& cell, SPLIT_PARAMETERS) {
    int row = blockIdx.y * TILE_ROWS + threadIdx.x / TILE_COLUMNS;
    int column = blockIdx.x * TILE_COLUMNS + threadIdx.x % TILE_COLUMNS;
    cell = row * work.columns + column;
    if (row >= work.rows || column >= work.columns || !alive[cell]) return -1;
    return find_leaf(work, row, column, threadIdx.y, blockDim.y, SPLIT_ARGUMENTS);
}

// `reached` is shaped (trees, cells).
extern "C" __global__ void __launch_bounds__(32 * MAX_TREES)
    walk(const unsigned short* work_mm, int rows, int columns, const unsigned char* alive, SPLIT_PARAMETERS,
         int* reached, int apart_bytes) {
    move_to_own_image(apart_bytes, work_mm, alive, reached SPLIT_IMAGES);
    int cell, leaf = walk_own_cell({work_mm, rows, columns}, alive, cell, SPLIT_ARGUMENTS);
    if (leaf >= 0) reached[threadIdx.y * rows * columns + cell] = leaf;
}

extern "C" __global__ void __launch_bounds__(32 * MAX_TREES)
    gate(const unsigned short* work_mm, int rows, int columns, unsigned char* alive, SPLIT_PARAMETERS,
         const unsigned char* __restrict__ presence, int keep_from, int apart_bytes) {
    move_to_own_image(apart_bytes, work_mm, alive SPLIT_IMAGES);
    __shared__ int presences[MAX_TREES][32];
    int cell, leaf = walk_own_cell({work_mm, rows, columns}, alive, cell, SPLIT_ARGUMENTS);
    if (leaf >= 0) presences[threadIdx.y][threadIdx.x] = presence[leaf];
    __syncthreads();
    if (leaf < 0 || threadIdx.y > 0) return;
    int sum = 0;
    for (int tree = 0; tree < blockDim.y; tree++) sum += presences[tree][threadIdx.x];
    alive[cell] = sum >= keep_from;
}
