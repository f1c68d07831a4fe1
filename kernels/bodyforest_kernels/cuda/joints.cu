// Each candidate's joints, and the judge's view of them. Arrays of members are as `sort_members` leaves them.
#include "batch.cuh"
#include "modes.cuh"

__constant__ int parents[] = PARENT_JOINTS;

// A block for each candidate (blockIdx.y) and each joint, and then one for each part to add up its area.
// `sums` is shaped (candidates, joints + parts): each joint's total mass, then each part's area.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_joints(const int2* __restrict__ spans, const float4* __restrict__ anchors,
                const float4* __restrict__ joint_points, const float* __restrict__ part_areas, int cells,
                float sharpness, float4* joints, float* sums, int apart_bytes) {
    move_to_own_image(apart_bytes, spans, anchors, joint_points, part_areas, joints, sums);
    static_assert(JOINT_SAMPLES == WARP);
    __shared__ float4 drawn[JOINT_SAMPLES];
    int candidate = blockIdx.y, joint = blockIdx.x, first = spans[candidate].x, members = spans[candidate].y;
    if (members == 0) return;
    float sum = 0;
    if (joint < JOINT_COUNT) {
        const float4* points = joint_points + (joint * cells + first) * POINTS_A_CELL;
        // Each thread takes a run of points, so that one scan gives every running sum.
        int count = members * POINTS_A_CELL, run = (count + THREADS - 1) / THREADS;
        int begin = threadIdx.x * run, end = min(begin + run, count);
        Mass own = 0, total;
#pragma unroll 4
        for (int i = begin; i < end; i++) {
            float mass = points[i].w;
            sum += mass, own += fixed(mass);
        }
        Mass running = block_sum_before<THREADS>(own, total);
        float4 mode = anchors[candidate];
        mode.w = 0;
        if (total) {
            if (draws_up_to(running, total, JOINT_SAMPLES) < draws_up_to(running + own, total, JOINT_SAMPLES)) {
#pragma unroll 1
                for (int i = begin; i < end; i++) {
                    float4 point = points[i];
                    draw(point, running, total, JOINT_SAMPLES, drawn);
                    running += fixed(point.w);
                }
            }
            __syncthreads();
            int density = 0;
#pragma unroll 8
            for (int k = 0; k < JOINT_SAMPLES; k++)
                density += fixed_closeness(drawn[k], drawn[lane_index()], sharpness);
            float4 densest = drawn[warp_best({(float)density, lane_index()}).index];
            mode = mean_shift<THREADS>(densest, points, count, sharpness);
        }
        if (threadIdx.x == 0) joints[candidate * JOINT_COUNT + joint] = mode;
    } else {
        const float* areas = part_areas + (joint - JOINT_COUNT) * cells + first;
#pragma unroll 4
        for (int i = threadIdx.x; i < members; i += THREADS) sum += areas[i];
    }
    sum = block_sum<THREADS>(sum);
    if (threadIdx.x == 0) sums[candidate * (JOINT_COUNT + PART_COUNT) + joint] = sum;
}

// By a whole warp.
__device__ inline float dot(const float* weights, const float* values, int count) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < (TRAIT_COUNT + UNITS + WARP - 1) / WARP; i++) {
        int at = i * WARP + lane_index();
        if (at < count) sum += __ldg(weights + at) * values[at];
    }
    return warp_sum(sum);
}

// A block for each candidate, whose JUDGE_WARPS share the judge's outputs. A dropped one's first rating is 0.
extern "C" __global__ void __launch_bounds__(WARP * JUDGE_WARPS, 1)
    judge(const int2* __restrict__ spans, const float4* __restrict__ anchors, const float4* __restrict__ joints,
          const float* __restrict__ sums, const float* hidden, const float* __restrict__ hidden_bias,
          const float* output, const float* __restrict__ output_bias, float* ratings, float3* positions_m,
          float* seen_traits, int apart_bytes) {
    move_to_own_image(apart_bytes, spans, anchors, joints, sums, ratings, positions_m, seen_traits);
    __shared__ float traits[TRAIT_COUNT + UNITS];
    int candidate = blockIdx.x, lane = lane_index(), row = warp_index();
    ratings += candidate * (1 + JOINT_COUNT);
    joints += candidate * JOINT_COUNT;
    sums += candidate * (JOINT_COUNT + PART_COUNT);
    if (spans[candidate].y == 0) {
        if (threadIdx.x == 0) ratings[0] = 0;
        return;
    }
    if (row == 0) {
        float whole_area = 0, anchor_mass = anchors[candidate].w;
        for (int part = lane; part < LABEL_COUNT; part += WARP) {
            whole_area += sums[JOINT_COUNT + part];
            traits[3 * JOINT_COUNT + part] = 4 * sqrtf(sums[JOINT_COUNT + part]);
        }
        whole_area = warp_sum(whole_area);
        if (lane < JOINT_COUNT) {
            float4 joint = joints[lane];
            positions_m[candidate * JOINT_COUNT + lane] = make_float3(joint.x, joint.y, joint.z);
            traits[lane] = joint.w / (sums[lane] + 1e-9f);
            traits[JOINT_COUNT + lane] = logf(joint.w + 1e-6f) / 4;
            float bone_m = sqrtf(squared_distance(joint, joints[max(parents[lane], 0)]));
            traits[2 * JOINT_COUNT + lane] = lane == 0 ? anchor_mass / (whole_area + anchor_mass) : fminf(bone_m, 1);
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < TRAIT_COUNT; i += WARP * JUDGE_WARPS)
        seen_traits[candidate * TRAIT_COUNT + i] = traits[i];
#pragma unroll
    for (int first = 0; first < UNITS; first += JUDGE_WARPS) {
        int unit = min(first + row, UNITS - 1);
        float activation = hidden_bias[unit] + dot(hidden + unit * TRAIT_COUNT, traits, TRAIT_COUNT);
        if (lane == 0 && first + row < UNITS) traits[TRAIT_COUNT + unit] = fmaxf(activation, 0);
    }
    __syncthreads();
    for (; row <= JOINT_COUNT; row += JUDGE_WARPS) {
        constexpr int INPUTS = TRAIT_COUNT + UNITS;
        float rating = sigmoid(output_bias[row] + dot(output + row * INPUTS, traits, INPUTS));
        bool stands = row == 0 ? rating >= MIN_CONFIDENCE : joints[row - 1].w > 0;
        if (lane == 0) ratings[row] = stands ? rating : 0;
    }
}
