// A convolution as an implicit matrix product on the tensor cores, in bytes with exact 32-bit sums.
//
// A cell's window is a list of chunks, each 16 channels of one tap. A warp makes 16 cells by 8 TILES outputs. In each
// step, lane 4g + t loads chunk 4 step + t of cells g and g + 8 straight into the registers that the tensor cores read.
// The weights are stored in the order (group of outputs, step, tile, lane), so each load of them is 512 bytes in a row.
//
// The layers are so small that their time is the latency of memory. So SHARES warps (threadIdx.y) divide the steps, and
// each asks for all of its operands before it uses any: a layer waits for memory once.
#include "batch.cuh"
#include "intrinsics.cuh"

constexpr int CHUNKS_A_TAP = INPUTS / 16, CHUNKS = SIDE * SIDE * CHUNKS_A_TAP;
constexpr int LANE_OUTPUTS = 2 * TILES;  // in a row in memory, by the order in which the weights are stored

// Asking for room for just one block lets the assembler spend registers on loads in flight.
extern "C" __global__ void __launch_bounds__(32 * SHARES * STRIPS, 1)
    convolve(const uint4* __restrict__ source, int source_rows, int source_columns, int stride,
             const uint4* __restrict__ weights, const int* __restrict__ bias, const float* __restrict__ scales,
             int rows, int columns, int outputs, unsigned char* __restrict__ target, int apart_bytes) {
    move_to_own_image(apart_bytes, source, target);
    int lane = threadIdx.x, share = SHARES > 1 ? threadIdx.y : 0, strip = threadIdx.z;
    int first_cell = (blockIdx.x * STRIPS + strip) * 16 + lane / 4;
    int first_output = (blockIdx.y * 4 + lane % 4) * LANE_OUTPUTS;

    uint4 filters[STEPS][TILES], windows[STEPS][2];
    weights += (blockIdx.y * SHARES + share) * STEPS * TILES * 32 + lane;
#pragma unroll
    for (int i = 0; i < STEPS * TILES; i++) filters[i / TILES][i % TILES] = weights[32 * i];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        // Cells past the end read what lies there, or zeros, and are not stored.
        unsigned cell = first_cell + 8 * half;
        int top = cell / columns * stride - SIDE / 2, left = cell % columns * stride - SIDE / 2;
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            unsigned chunk = (share * STEPS + step) * 4 + lane % 4, tap = chunk / CHUNKS_A_TAP;
            unsigned y = top + tap / SIDE, x = left + tap % SIDE;
            bool inside = chunk < CHUNKS && y < source_rows && x < source_columns;
            windows[step][half] = make_uint4(0, 0, 0, 0);
            if (inside) windows[step][half] = source[(y * source_columns + x) * CHUNKS_A_TAP + chunk % CHUNKS_A_TAP];
        }
    }
    int2 offsets[TILES];
    float2 gains[TILES];
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
        offsets[tile] = ((const int2*)(bias + first_output))[tile];
        gains[tile] = ((const float2*)(scales + first_output))[tile];
    }

    int sums[TILES][4] = {};
#pragma unroll
    for (int i = 0; i < STEPS * TILES; i++) {
        uint4 upper = windows[i / TILES][0], lower = windows[i / TILES][1], filter = filters[i / TILES][i % TILES];
        multiply_tile(sums[i % TILES], {upper.x, upper.y}, {lower.x, lower.y}, {filter.x, filter.y});
        multiply_tile(sums[i % TILES], {upper.z, upper.w}, {lower.z, lower.w}, {filter.z, filter.w});
    }

#if SHARES > 1
    __shared__ int4 partial[STRIPS][SHARES - 1][TILES][32];
    if (share > 0) {
#pragma unroll
        for (int tile = 0; tile < TILES; tile++)
            partial[strip][share - 1][tile][lane] = {sums[tile][0], sums[tile][1], sums[tile][2], sums[tile][3]};
    }
    __syncthreads();
    if (share > 0) return;
#pragma unroll
    for (int i = 0; i < (SHARES - 1) * TILES; i++) {
        int4 other = partial[strip][i / TILES][i % TILES][lane];
        int(&sum)[4] = sums[i % TILES];
        sum[0] += other.x, sum[1] += other.y, sum[2] += other.z, sum[3] += other.w;
    }
#endif

#pragma unroll
    for (int half = 0; half < 2; half++) {
        struct __align__(LANE_OUTPUTS) Codes {
            unsigned words[LANE_OUTPUTS / 4];
        } codes = {};
#pragma unroll
        for (int i = 0; i < LANE_OUTPUTS; i++) {
            int sum = sums[i / 2][2 * half + i % 2] + (i % 2 ? offsets[i / 2].y : offsets[i / 2].x);
            float scaled = (float)sum * (i % 2 ? gains[i / 2].y : gains[i / 2].x);
            codes.words[i / 4] |= (unsigned)min(max(__float2int_rn(scaled), 0), 255) << 8 * (i % 4);
        }
        int cell = first_cell + 8 * half;
        if (cell < rows * columns) *(Codes*)(target + cell * outputs + first_output) = codes;
    }
}
