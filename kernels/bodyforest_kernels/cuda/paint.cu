// Painting a list of sightings into a frame's maps, each unless it is a copy of another. See reference/window.py.
//
// Whether a sighting would paint a pixel does not depend on the others. So that is worked out for all at once, and the
// serial part that remains is a count for each sighting. The list and the maps are in the host's pinned memory.
#include "collectives.cuh"
#include "sighted.cuh"

// A bit for each sighting in the list.
typedef unsigned long long Set;
static_assert(MAX_LISTED == 8 * sizeof(Set) && MAX_LISTED <= THREADS);

struct Listing {
    unsigned char* maps;  // the part map, then the person map; 0 wherever nothing is to be painted
    Set painted;  // the answer
    const Sighted* sighted[MAX_LISTED];
};

struct Chosen {
    unsigned char* maps;
    long long count;
    const Sighted* sighted[MAX_CANDIDATES];
};

// A pixel's line of sight and its reading. `slopes` is shaped (2, pixels).
__device__ inline float3 pixel_at(int pixel, const unsigned short* frame_mm, const float* slopes, int pixels) {
    return make_float3(__ldg(slopes + pixel), __ldg(slopes + pixels + pixel), __ldg(frame_mm + pixel));
}

// That of the cheapest of the four cells round the pixel, or 0.
__device__ inline int part_at(const Sighted* sighted, float3 pixel) {
    float4 to_x = __ldg(sighted->to_pixels), to_y = __ldg(sighted->to_pixels + 1), to_z = __ldg(sighted->to_pixels + 2);
    float ratio = to_z.x * pixel.x + to_z.y * pixel.y + to_z.z, scale = 1 / (CELL_PX * ratio);
    float x = (to_x.x * pixel.x + to_x.y * pixel.y + to_x.z) * scale;
    float y = (to_y.x * pixel.x + to_y.y * pixel.y + to_y.z) * scale;
    if (!(pixel.z > 0 && ratio > (float)MIN_RAY_Z && x > -1 && x < COLUMNS && y > -1 && y < ROWS)) return 0;
    float depth_mm = pixel.z * ratio / to_z.w, least_cost = 1e30f;
    int part = 0;
#pragma unroll
    for (int corner = 0; corner < 4; corner++) {
        int row = (int)floorf(y) + corner / 2, column = (int)floorf(x) + corner % 2;
        unsigned cell = __ldg(sighted->cells + min(max(row, 0), ROWS - 1) * COLUMNS + min(max(column, 0), COLUMNS - 1));
        float gap_mm = fabsf((cell >> 16) - depth_mm);
        float cost = gap_mm + CELL_COST_MM * (fabsf(row - y) + fabsf(column - x));
        if (cost < least_cost) least_cost = cost, part = gap_mm <= GAP_MM ? cell & 255 : 0;
    }
    return part;
}

// A thread for each cell of each sighting (blockIdx.y). A labelled cell gets its own sighting, and the earlier ones
// that would paint its pixel. `overlaps` is shaped (sightings, CELLS).
extern "C" __global__ void __launch_bounds__(THREADS)
    find_overlaps(const Listing* listing, const unsigned short* frame_mm, const float* slopes, int pixels,
                  Set* overlaps) {
    __shared__ const Sighted* sighted[MAX_LISTED];
    int own = blockIdx.y, cell = blockIdx.x * THREADS + threadIdx.x;
    if (threadIdx.x <= own) sighted[threadIdx.x] = listing->sighted[threadIdx.x];
    __syncthreads();
    if (cell >= CELLS) return;
    Set painters = 0;
    if (sighted[own]->cells[cell] & 255) {
        float3 pixel = pixel_at(sighted[own]->sources[cell], frame_mm, slopes, pixels);
        painters = Set(1) << own;
        for (int other = 0; other < own; other++) painters |= Set(part_at(sighted[other], pixel) > 0) << other;
    }
    overlaps[own * CELLS + cell] = painters;
}

// One block.
extern "C" __global__ void __launch_bounds__(CHOOSING_THREADS)
    choose(Listing* listing, int listed, const Set* __restrict__ overlaps, Chosen* chosen) {
    const Sighted* sighted = threadIdx.x < listed ? listing->sighted[threadIdx.x] : nullptr;
    unsigned char* maps = threadIdx.x == 0 ? listing->maps : nullptr;
    Set painted = 0;
    int count = 0;
    for (int own = 0; own < listed && count < MAX_CANDIDATES; own++) {
        Set tally = 0;  // labelled cells << 32 | those that are taken
#pragma unroll 4
        for (int cell = threadIdx.x; cell < CELLS; cell += CHOOSING_THREADS) {
            Set painters = overlaps[own * CELLS + cell];
            tally += Set(painters != 0) << 32 | ((painters & painted) != 0);
        }
        tally = block_sum<CHOOSING_THREADS>(tally);
        if ((unsigned)tally > TAKEN_SIGHTING * (unsigned)(tally >> 32)) continue;
        if (threadIdx.x == own) chosen->sighted[count] = sighted;
        painted |= Set(1) << own, count++;
    }
    if (threadIdx.x == 0) chosen->maps = maps, chosen->count = count, listing->painted = painted;
}

// A thread for each pixel of the frame. Only people's pixels are written, so little crosses to the host.
extern "C" __global__ void __launch_bounds__(THREADS)
    paint(const Chosen* __restrict__ chosen, const unsigned short* frame_mm, const float* slopes, int pixels) {
    int at = blockIdx.x * THREADS + threadIdx.x, count = chosen->count, part = 0, person = 0;
    if (at >= pixels) return;
    float3 pixel = pixel_at(at, frame_mm, slopes, pixels);
    while (person < count && !part) part = part_at(chosen->sighted[person++], pixel);
    if (part) chosen->maps[at] = part, chosen->maps[pixels + at] = person;
}
