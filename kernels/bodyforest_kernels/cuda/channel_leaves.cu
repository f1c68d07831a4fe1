// Evidence from leaves that are linear in the channels, reached crisply or softly.
//
// A warp makes one cell, and lane i owns joint i, and parts i and i + 32.
// The half-precision weights are stored so that a lane's 16-byte load is all its own and the warp's loads lie in a row:
// (leaf, 8 channels, part) and (leaf, 2 channels, joint).
#include "batch.cuh"
#include "collectives.cuh"
#include "linear.cuh"

static_assert(PART_COUNT % WARP == 0 && JOINT_COUNT <= WARP);
constexpr int LANE_PARTS = PART_COUNT / WARP;

#define LEAF_PARAMETERS \
    const float *part_logits, const uint4 *part_weights, const float4 *vote_bias, const uint4 *vote_weights
#define LEAF_ARGUMENTS part_logits, part_weights, vote_bias, vote_weights

struct Blend {
    float parts[LANE_PARTS], reach;
    float4 vote;
};

__device__ inline float4 unpack_halves(unsigned low, unsigned high) {
    float2 a = unpack_halves(low), b = unpack_halves(high);
    return make_float4(a.x, a.y, b.x, b.y);
}

__device__ inline float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// The cell's channels from 0 to 1, in shared memory.
__device__ inline const float4* load_channels(const uint4* channels, int cell) {
    __shared__ float4 all[THREADS / WARP][CHANNELS / 4];
    float4* x = all[warp_index()];
    for (int i = lane_index(); i < CHANNELS / 4; i += WARP) {
        uchar4 codes = __ldg((const uchar4*)channels + cell * (CHANNELS / 4) + i);
        x[i] = 1.0f / 255 * make_float4(codes.x, codes.y, codes.z, codes.w);
    }
    __syncwarp();
    return x;
}

__device__ inline void add_leaf(Blend& blend, float reach, int leaf, const float4* x, LEAF_PARAMETERS) {
    int lane = lane_index(), joint = min(lane, JOINT_COUNT - 1);
    float logits[LANE_PARTS], top = -3e38f, total = 0;
    float4 vote = __ldg(vote_bias + leaf * JOINT_COUNT + joint);
    part_weights += (size_t)leaf * (PART_ROWS / 8) * PART_COUNT + lane;
    vote_weights += (size_t)leaf * (CHANNELS / 2) * JOINT_COUNT + joint;
#pragma unroll
    for (int k = 0; k < LANE_PARTS; k++) {
        logits[k] = __ldg(part_logits + leaf * PART_COUNT + k * WARP + lane);
#pragma unroll 8
        for (int i = 0; i < PART_ROWS / 8; i++) {
            uint4 w = __ldg(part_weights + i * PART_COUNT + k * WARP);
            logits[k] += dot(x[2 * i], unpack_halves(w.x, w.y)) + dot(x[2 * i + 1], unpack_halves(w.z, w.w));
        }
        top = fmaxf(top, logits[k]);
    }
#pragma unroll 8
    for (int i = 0; i < CHANNELS / 2; i++) {
        uint4 w = __ldg(vote_weights + i * JOINT_COUNT);
        float2 pair = ((const float2*)x)[i];
        vote = vote + pair.x * unpack_halves(w.x, w.y) + pair.y * unpack_halves(w.z, w.w);
    }
    top = warp_best({top, 0}).value;
#pragma unroll
    for (int k = 0; k < LANE_PARTS; k++) total += expf(logits[k] - top);
    total = warp_sum(total);
#pragma unroll
    for (int k = 0; k < LANE_PARTS; k++) blend.parts[k] += reach * expf(logits[k] - top) / total;
    blend.vote = blend.vote + reach * vote;
    blend.reach += reach;
}

__device__ inline void store(Blend blend, int cell, float* parts, float4* votes) {
    float4 vote = 1 / blend.reach * blend.vote;
    vote.w = sigmoid(vote.w);
#pragma unroll
    for (int k = 0; k < LANE_PARTS; k++)
        parts[cell * PART_COUNT + k * WARP + lane_index()] = blend.parts[k] / blend.reach;
    if (lane_index() < JOINT_COUNT) votes[cell * JOINT_COUNT + lane_index()] = vote;
}

extern "C" __global__ void __launch_bounds__(THREADS, 3)
    crisp_leaves(int cells, const unsigned char* alive, const uint4* channels, int trees, LEAF_PARAMETERS,
                 const int* reached, float* parts, float4* votes, int apart_bytes) {
    move_to_own_image(apart_bytes, alive, channels, reached, parts, votes);
    int cell = blockIdx.x * (THREADS / WARP) + warp_index();
    if (cell >= cells || !alive[cell]) return;
    int leaf_of_tree = lane_index() < trees ? reached[lane_index() * cells + cell] : 0;
    const float4* x = load_channels(channels, cell);
    Blend blend = {};
    for (int tree = 0; tree < trees; tree++)
        add_leaf(blend, 1, __shfl_sync(ALL_LANES, leaf_of_tree, tree), x, LEAF_ARGUMENTS);
    store(blend, cell, parts, votes);
}

// Depth first, all lanes in step. Reach only falls on the way down, so a branch below `min_reach` is never entered.
extern "C" __global__ void __launch_bounds__(THREADS, 3)
    soft_leaves(int cells, const unsigned char* alive, const uint4* channels, int trees, LEAF_PARAMETERS,
                const int* __restrict__ links, const uint4* weights, const int* bias, const float* __restrict__ scales,
                float min_reach, float* parts, float4* votes, int apart_bytes) {
    move_to_own_image(apart_bytes, alive, channels, parts, votes);
    static_assert(MAX_SOFT_DEPTH < WARP);
    int cell = blockIdx.x * (THREADS / WARP) + warp_index();
    if (cell >= cells || !alive[cell]) return;
    const float4* x = load_channels(channels, cell);
    Blend forest = {};
    for (int tree = 0; tree < trees; tree++) {
        Blend blend = {};
        int waiting_link = links[tree];  // Lane i holds entry i of the stack.
        float waiting_reach = 1;
        for (int waiting = 1; waiting > 0;) {
            waiting--;
            int link = __shfl_sync(ALL_LANES, waiting_link, waiting);
            float reach = __shfl_sync(ALL_LANES, waiting_reach, waiting);
            if (link < 0) {
                add_leaf(blend, reach, ~link, x, LEAF_ARGUMENTS);
                continue;
            }
            int children[] = {links[trees + 2 * link], links[trees + 2 * link + 1]};
            float logit = linear_sum(channels, cell, weights, bias, link) * scales[link];
#pragma unroll
            for (int right = 0; right < 2; right++) {
                float onward = reach * sigmoid(right ? logit : -logit);
                if (onward < min_reach) continue;
                if (lane_index() == waiting) waiting_link = children[right], waiting_reach = onward;
                waiting++;
            }
        }
#pragma unroll
        for (int k = 0; k < LANE_PARTS; k++) forest.parts[k] += blend.parts[k] / blend.reach;
        forest.vote = forest.vote + 1 / blend.reach * blend.vote;
        forest.reach += 1;
    }
    store(forest, cell, parts, votes);
}
