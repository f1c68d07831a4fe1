// Grouping cells into people, by their votes for the anchor. Each kernel here runs in blocks of THREADS threads.
//
// The reference finds one anchor after another, each by four passes over all the votes. Here mean shift runs from every
// draw at once, a block each, and the serial part that remains is a choice among the draws.
#include "batch.cuh"
#include "modes.cuh"
#include "work.cuh"

struct Tally {
    Mass mass;
    int cells, unused;
};

// A thread for each cell of the grid. Background gets a vote of negative mass.
extern "C" __global__ void __launch_bounds__(THREADS)
    weigh_cells(const unsigned short* work_mm, int rows, int columns, const unsigned char* __restrict__ alive,
                const float* __restrict__ parts, const float4* __restrict__ votes, const float* __restrict__ y_slopes,
                const float* __restrict__ x_slopes, const float* __restrict__ cell_area, float max_background,
                float4* sights, float4* cell_votes, unsigned short* labels, Tally* block_tallies, int apart_bytes) {
    move_to_own_image(apart_bytes, work_mm, alive, parts, votes, y_slopes, x_slopes, cell_area, sights, cell_votes,
                      labels, block_tallies);
    int cell = blockIdx.x * THREADS + threadIdx.x, row = cell / columns, column = cell % columns;
    float4 point = {0, 0, 0, -1};
    if (row < rows) {
        if (alive[cell]) {
            float background = parts[cell * PART_COUNT];
            float depth_m = Work{work_mm, rows, columns}.cell_mm(row, column) / 1000.0f;
            float4 vote = votes[cell * JOINT_COUNT + ANCHOR];
            float presence = depth_m * depth_m * *cell_area * (1 - background);
            float4 sight = {x_slopes[column], y_slopes[row], depth_m, presence};
            sights[cell] = sight;
            if (background <= max_background) point = target(sight, vote, sight.w * sqrtf(vote.w));
        }
        cell_votes[cell] = point;
        labels[cell] = 0;
    }
    Tally tally = {block_sum<THREADS>(fixed(point.w)), __syncthreads_count(point.w >= 0), 0};
    if (threadIdx.x == 0) block_tallies[blockIdx.x] = tally;
}

// Lists the foreground cells and their votes in ascending order, and draws from the votes.
extern "C" __global__ void __launch_bounds__(THREADS)
    gather_cells(int cells, const float4* __restrict__ cell_votes, const Tally* __restrict__ block_tallies,
                 int* listed_cells, float4* listed_votes, float4* drawn, Tally* tally, int apart_bytes) {
    move_to_own_image(apart_bytes, cell_votes, block_tallies, listed_cells, listed_votes, drawn, tally);
    int cell = blockIdx.x * THREADS + threadIdx.x;
    float4 point = cell < cells ? cell_votes[cell] : make_float4(0, 0, 0, -1);
    Tally before = {}, own;
    Mass total = 0;
    for (int block = threadIdx.x; block < gridDim.x; block += THREADS) {
        Tally other = block_tallies[block];
        total += other.mass;
        if (block < blockIdx.x) before.mass += other.mass, before.cells += other.cells;
    }
    total = block_sum<THREADS>(total);
    before.mass = block_sum<THREADS>(before.mass);
    before.cells = block_sum<THREADS>(before.cells);
    int place = before.cells + block_sum_before<THREADS>((int)(point.w >= 0), own.cells);
    Mass running = before.mass + block_sum_before<THREADS>(fixed(point.w), own.mass);
    if (point.w >= 0) {
        listed_cells[place] = cell;
        listed_votes[place] = point;
        draw(point, running, total, ANCHOR_SAMPLES, drawn);
    }
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) *tally = {total, before.cells + own.cells, 0};
}

// A block for each draw: its density among the draws, and where mean shift from it ends.
extern "C" __global__ void __launch_bounds__(THREADS)
    shift_draws(const Tally* __restrict__ tally, const float4* __restrict__ listed_votes,
                const float4* __restrict__ drawn, float sharpness, float min_mass, float* densities, float4* ends,
                int apart_bytes) {
    move_to_own_image(apart_bytes, tally, listed_votes, drawn, densities, ends);
    float density = 0;
    if (tally->mass) {
        float4 start = drawn[blockIdx.x];
        int near = 0;
        for (int k = threadIdx.x; k < ANCHOR_SAMPLES; k += THREADS) near += fixed_closeness(drawn[k], start, sharpness);
        density = block_sum<THREADS>(near) / DENSITY_UNITS * (tally->mass / (MASS_UNITS * ANCHOR_SAMPLES));
        if (density > min_mass) {
            float4 end = mean_shift<THREADS>(start, listed_votes, tally->cells, sharpness);
            if (threadIdx.x == 0) ends[blockIdx.x] = end;
        }
    }
    if (threadIdx.x == 0) densities[blockIdx.x] = density > min_mass ? density : 0;
}

// By one warp, with the draws in its registers. Gives the number of anchors.
__device__ inline int choose_anchors(const float4* drawn, const float* densities, const float4* ends, float4* anchors) {
    static_assert(ANCHOR_SAMPLES % WARP == 0 && MAX_CANDIDATES <= WARP);
    constexpr int EACH = ANCHOR_SAMPLES / WARP;
    float density[EACH];
    float4 point[EACH], own = {};
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        density[i] = densities[i * WARP + lane_index()];
        point[i] = drawn[i * WARP + lane_index()];
    }
#pragma unroll 1
    for (int count = 0; count < MAX_CANDIDATES;) {
        Best best = {0, 0};
#pragma unroll
        for (int i = 0; i < EACH; i++)
            if (density[i] > best.value) best = {density[i], i * WARP + lane_index()};
        best = warp_best(best);
        if (best.value == 0) return count;
        float4 start = drawn[best.index], end = ends[best.index];
        // Lane n keeps anchor n, so one vote says whether this is a mode that was found before.
        bool repeats = lane_index() < count && squared_distance(own, end) < ANCHORS_APART_M * ANCHORS_APART_M;
        if (!__ballot_sync(ALL_LANES, repeats)) {
            if (lane_index() == count) anchors[count] = own = end;
            count++;
        }
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            float nearest = fminf(squared_distance(point[i], start), squared_distance(point[i], end));
            if (nearest < ANCHORS_APART_M * ANCHORS_APART_M) density[i] = 0;
        }
    }
    return MAX_CANDIDATES;
}

__device__ inline int likeliest_part(const float4* shares) {
    Best best = {-1, 0};
#pragma unroll
    for (int i = 0; i < PART_COUNT / 4; i++) {
        float4 four = __ldg(shares + i);
        float each[] = {i ? four.x : -1, four.y, four.z, four.w};
#pragma unroll
        for (int k = 0; k < 4; k++)
            if (each[k] > best.value) best = {each[k], 4 * i + k};
    }
    return best.index;
}

// A thread for each listed cell. Every block chooses the anchors for itself, which is quicker than another launch.
// A membership is (candidate or -1, how many of the block's earlier cells have that candidate).
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    assign_cells(const Tally* __restrict__ tally, const int* __restrict__ listed_cells,
                 const float4* __restrict__ listed_votes, const float4* __restrict__ sights, const float4* parts,
                 const float4* __restrict__ drawn, const float* __restrict__ densities, const float4* __restrict__ ends,
                 float member_radius_m, float4* all_anchors, unsigned short* labels, int2* memberships,
                 int* block_counts, int apart_bytes) {
    move_to_own_image(apart_bytes, tally, listed_cells, listed_votes, sights, parts, drawn, densities, ends,
                      all_anchors, labels, memberships, block_counts);
    __shared__ float4 anchors[MAX_CANDIDATES], near_ends[ANCHOR_SAMPLES];
    __shared__ int anchor_count, warp_counts[THREADS / WARP][MAX_CANDIDATES];
    int place = blockIdx.x * THREADS + threadIdx.x, listed = tally->cells;
    if (blockIdx.x * THREADS >= listed) return;
    for (int k = threadIdx.x; k < ANCHOR_SAMPLES; k += THREADS) near_ends[k] = ends[k];
    if (lane_index() < MAX_CANDIDATES) warp_counts[warp_index()][lane_index()] = 0;
    int cell = listed_cells[min(place, listed - 1)], part = likeliest_part(parts + cell * (PART_COUNT / 4));
    float4 vote = listed_votes[min(place, listed - 1)], surface = along(sights[cell], 0, 0);
    __syncthreads();
    if (warp_index() == 0) {
        int count = choose_anchors(drawn, densities, near_ends, anchors);
        if (lane_index() == 0) anchor_count = count;
    }
    __syncthreads();
    if (place < anchor_count) all_anchors[place] = anchors[place];

    Best best = {-1e30f, -1};
    for (int candidate = 0; candidate < anchor_count && place < listed; candidate++) {
        float4 anchor = anchors[candidate];
        float miss = squared_distance(vote, anchor);
        float score = logf(anchor.w) - miss * (1 / (2 * ANCHOR_SPREAD_M * ANCHOR_SPREAD_M));
        bool possible = miss <= member_radius_m * member_radius_m &&
                        squared_distance(surface, anchor) <= BODY_RADIUS_M * BODY_RADIUS_M;
        if (possible && score > best.value) best = {score, candidate};
    }
    int owner = best.index;
    unsigned peers = __match_any_sync(ALL_LANES, owner);
    int rank = __popc(peers & ((1u << lane_index()) - 1));
    if (owner >= 0 && rank == 0) warp_counts[warp_index()][owner] = __popc(peers);
    __syncthreads();
    if (owner >= 0) {
        for (int warp = 0; warp < warp_index(); warp++) rank += warp_counts[warp][owner];
        labels[cell] = (owner + 1) << 8 | part;
    }
    if (place < listed) memberships[place] = make_int2(owner, rank);
    if (threadIdx.x < MAX_CANDIDATES) {
        int count = 0;
        for (int warp = 0; warp < THREADS / WARP; warp++) count += warp_counts[warp][threadIdx.x];
        block_counts[blockIdx.x * MAX_CANDIDATES + threadIdx.x] = count;
    }
}

__constant__ int part_starts[] = JOINT_PART_STARTS, part_list[] = JOINT_PART_LIST;

// Puts each candidate's cells together, still ascending, and turns the Evidence on its side, so that a part's areas
// (parts, cells) and a joint's points (joints, POINTS_A_CELL cells) lie in a row. A candidate's points are its cells'
// votes and then, if parts have a share, their surfaces. A span is a candidate's (first place, count).
// A thread takes one listed cell, and by blockIdx.y four of its parts and every SLICES-th joint.
extern "C" __global__ void __launch_bounds__(THREADS)
    sort_members(const Tally* __restrict__ tally, const int* __restrict__ listed_cells,
                 const int2* __restrict__ memberships, const int* __restrict__ block_counts,
                 const float4* __restrict__ sights, const float4* __restrict__ parts, const float4* __restrict__ votes,
                 const float* __restrict__ vote_gains, float part_share, float part_floor, float part_pull,
                 const float* __restrict__ cell_area, int cells, int2* spans, float4* __restrict__ joint_points,
                 float* __restrict__ part_areas, int apart_bytes) {
    move_to_own_image(apart_bytes, tally, listed_cells, memberships, block_counts, sights, parts, votes, cell_area,
                      spans, joint_points, part_areas);
    constexpr int SLICES = PART_COUNT / 4;
    __shared__ int totals[MAX_CANDIDATES], earlier[MAX_CANDIDATES];
    int place = blockIdx.x * THREADS + threadIdx.x, listed = tally->cells, slice = blockIdx.y;
    if (blockIdx.x > 0 && blockIdx.x * THREADS >= listed) return;
    int2 membership = place < listed ? memberships[place] : make_int2(-1, 0);
    int cell = place < listed ? listed_cells[place] : 0;
    if (threadIdx.x < MAX_CANDIDATES) totals[threadIdx.x] = earlier[threadIdx.x] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < (listed + THREADS - 1) / THREADS * MAX_CANDIDATES; i += THREADS) {
        if (int count = block_counts[i]) {
            atomicAdd(totals + i % MAX_CANDIDATES, count);
            if (i / MAX_CANDIDATES < blockIdx.x) atomicAdd(earlier + i % MAX_CANDIDATES, count);
        }
    }
    __syncthreads();
    auto first_place = [&](int candidate) {
        int first = 0;
        for (int other = 0; other < candidate; other++) first += totals[other];
        return first;
    };
    if (slice == 0 && place < MAX_CANDIDATES) spans[place] = make_int2(first_place(place), totals[place]);
    if (membership.x < 0) return;

    int first = first_place(membership.x), rank = earlier[membership.x] + membership.y;
    float4 sight = sights[cell];
    float area = sight.z * sight.z * *cell_area;
    float4 areas = area * parts[cell * SLICES + slice];
#pragma unroll
    for (int i = 0; i < (JOINT_COUNT + SLICES - 1) / SLICES; i++) {
        int joint = slice + i * SLICES;
        if (joint >= JOINT_COUNT) break;
        float4 vote = votes[cell * JOINT_COUNT + joint];
        float4* points = joint_points + (joint * cells + first) * POINTS_A_CELL;
        points[rank] = target(sight, vote, sight.w * vote.w * vote_gains[joint]);
        if (POINTS_A_CELL == 1) continue;
        float on_joint = 0;
#pragma unroll 1
        for (int k = part_starts[joint]; k < part_starts[joint + 1]; k++)
            on_joint += ((const float*)parts)[cell * PART_COUNT + part_list[k]];
        on_joint = fmaxf(on_joint - part_floor, 0);
        float4 pulled = part_pull * vote;
        pulled.z += (1 - part_pull) * PART_PUSH_M;
        points[totals[membership.x] + rank] = target(sight, pulled, area * on_joint * part_share);
    }
    float* column = part_areas + 4 * slice * cells + first + rank;
    column[0] = areas.x, column[cells] = areas.y, column[2 * cells] = areas.z, column[3 * cells] = areas.w;
}
