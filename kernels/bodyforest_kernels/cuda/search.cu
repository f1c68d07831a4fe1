// The split search. A thread owns one candidate feature of one node, with GROUP of its thresholds.
//
// Every thread of a block steps through the same samples, so a sample is one broadcast load and the block's probes fall
// in one patch of one image, sharing cache lines. Samples come in runs of equal label, so the histogram is a counter
// for each threshold, in registers, which is turned into entropy when the label changes. There is no shared memory and
// no barrier. All arithmetic is in integers, so the choice is exactly the CPU's.

// Samples whose reads are issued together, to overlap their waits for memory.
#define AHEAD 4

struct __align__(16) Sample {
    int image, scale;  // a negative scale mirrors the image
    unsigned short row, column, depth_mm, label;
};

__device__ inline int read_probe(const unsigned short* __restrict__ image, int width, int height, const Sample& sample,
                                 int x, int y, int reach_mm) {
    const int half = 1 << (PROBE_BITS - 1), own_mm = sample.depth_mm;
    const unsigned column = sample.column + ((x * sample.scale + half) >> PROBE_BITS);
    const unsigned row = sample.row + ((y * max(sample.scale, -sample.scale) + half) >> PROBE_BITS);
    const int other_mm = column < (unsigned)width && row < (unsigned)height ? image[row * width + column] : FAR_MM;
    return min(max(other_mm, own_mm - reach_mm), own_mm + reach_mm);
}

// `best` starts at zero. Each node's becomes (gain + 2^31) << 32 | ~winner, so the largest is the first of the best.
extern "C" __global__ void __launch_bounds__(MAX_THREADS)
search(const unsigned short* __restrict__ images, int width, int height, const Sample* __restrict__ samples,
       const int* __restrict__ starts, const signed char* __restrict__ probes, const short* __restrict__ thresholds_mm,
       const int* __restrict__ sets, const short* __restrict__ centres, int features, int thresholds, int reach_mm,
       int blocks_per_node, const int* __restrict__ n_log_n, unsigned long long* best) {
    const int node = blockIdx.x / blocks_per_node, task = blockIdx.x % blocks_per_node * blockDim.x + threadIdx.x;
    const int feature = task % features, first_threshold = task / features * GROUP, set = sets[node];
    if (first_threshold >= thresholds) return;

    int offsets[4], limits_mm[GROUP], rights[GROUP], all_rights[GROUP], purities[GROUP];
#pragma unroll
    for (int k = 0; k < 4; ++k)
        offsets[k] = min(max(probes[(set * 4 + k) * features + feature] + centres[node * 5 + k], -MAX_STEPS), MAX_STEPS);
#pragma unroll
    for (int t = 0; t < GROUP; ++t) {
        const int threshold = min(first_threshold + t, thresholds - 1);
        limits_mm[t] = thresholds_mm[(set * thresholds + threshold) * features + feature] + centres[node * 5 + 4];
        rights[t] = all_rights[t] = purities[t] = 0;
    }

    const int start = starts[node], stop = starts[node + 1];
    int run_start = start;
    for (int first = start; first < stop; first += AHEAD) {
        int values[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            const Sample sample = samples[min(first + k, stop - 1)];
            const unsigned short* image = images + (long long)sample.image * (width * height);
            values[k] = read_probe(image, width, height, sample, offsets[0], offsets[1], reach_mm) -
                        read_probe(image, width, height, sample, offsets[2], offsets[3], reach_mm);
        }
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            const int next = first + k + 1;
            if (next > stop) break;
#pragma unroll
            for (int t = 0; t < GROUP; ++t) rights[t] += values[k] > limits_mm[t];
            if (next == stop || samples[next].label != samples[next - 1].label) {
                const int size = next - run_start;
#pragma unroll
                for (int t = 0; t < GROUP; ++t) {
                    purities[t] += n_log_n[rights[t]] + n_log_n[size - rights[t]] - n_log_n[size];
                    all_rights[t] += rights[t];
                    rights[t] = 0;
                }
                run_start = next;
            }
        }
    }

    const int size = stop - start;
    unsigned long long mine = 0;
#pragma unroll
    for (int t = 0; t < GROUP; ++t) {
        const int gain = purities[t] + (n_log_n[size] - n_log_n[all_rights[t]] - n_log_n[size - all_rights[t]]);
        const unsigned winner = feature * thresholds + min(first_threshold + t, thresholds - 1);
        const unsigned long long key = (unsigned long long)((unsigned)gain ^ 0x80000000u) << 32 | ~winner;
        mine = key > mine ? key : mine;
    }
    atomicMax(best + node, mine);
}
