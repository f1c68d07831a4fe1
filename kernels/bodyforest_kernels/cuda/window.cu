// From a frame to windows and the network's input, and from labelled cells to sightings. See reference/window.py.
//
// blockIdx.z is the window. What the host asks and is told lies in its own pinned memory, which these kernels read and
// write directly: it is a few hundred bytes, and a copy would take longer to start than they take to cross.
#include "batch.cuh"
#include "encoding.cuh"
#include "sighted.cuh"

constexpr int HEIGHT = ROWS * CELL_PX, WIDTH = COLUMNS * CELL_PX;
constexpr double CENTRE_X = (WIDTH - 1) / 2.0, CENTRE_Y = HEIGHT * ANCHOR_HEIGHT;

struct Vector {
    double x, y, z;
};

// As in window.py.
struct Window {
    Vector anchor_m, axis_m;
};

struct WindowCamera {
    Vector right, down, forward, axis;
    double focal_px, size, distance_m;
};

__device__ inline double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

__device__ inline Vector cross(Vector a, Vector b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

__device__ inline Vector unit(Vector vector, Vector otherwise) {
    double length = sqrt(dot(vector, vector));
    if (!(length > 1e-6)) return otherwise;
    double inverse = 1 / length;
    return {vector.x * inverse, vector.y * inverse, vector.z * inverse};
}

__device__ inline WindowCamera camera_of(Window window) {
    Vector forward = unit(window.anchor_m, {0, 0, 1}), up = unit(window.axis_m, {0, -1, 0});
    Vector right = unit(cross(forward, up), unit({forward.z, 0, -forward.x}, {1, 0, 0})), down = cross(forward, right);
    double size = exp(SIZE_POWER * log(sqrt(dot(window.axis_m, window.axis_m)) / AXIS_M));
    size = fmin(fmax(size, MIN_SIZE), MAX_SIZE);
    double distance_m = sqrt(dot(window.anchor_m, window.anchor_m)) / size;
    Vector axis = {dot(right, up), dot(down, up), dot(forward, up)};
    return {right, down, forward, axis, PIXELS_A_METRE * fmax(distance_m, AXIS_M), size, distance_m};
}

// From the window's space, before its size is put back, to the camera's frame.
__device__ inline Vector turned_back(const WindowCamera& view, Vector point) {
    return {dot({view.right.x, view.down.x, view.forward.x}, point),
            dot({view.right.y, view.down.y, view.forward.y}, point),
            dot({view.right.z, view.down.z, view.forward.z}, point)};
}

// A thread for each pixel of a window. `table` leads from the pinhole camera's pixels to the frame's, or is null if
// they are the same. Every block aims for itself, which is quicker than another launch.
extern "C" __global__ void __launch_bounds__(THREADS)
    cut(const Window* windows, const unsigned short* __restrict__ frame_mm, const int* __restrict__ table, int width,
        int height, double fx, double fy, double cx, double cy, WindowCamera* own_view, unsigned short* work_mm,
        int* sources, int apart_bytes) {
    __shared__ WindowCamera view;
    __shared__ double numbers[6];
    move_to_own_image(apart_bytes, own_view, work_mm, sources);
    if (threadIdx.x < 6) numbers[threadIdx.x] = ((const double*)(windows + blockIdx.z))[threadIdx.x];  // in one read
    __syncthreads();
    if (threadIdx.x == 0)
        view = camera_of({{numbers[0], numbers[1], numbers[2]}, {numbers[3], numbers[4], numbers[5]}});
    __syncthreads();
    int pixel = blockIdx.x * THREADS + threadIdx.x, row = pixel / WIDTH, column = pixel % WIDTH, source = -1;
    if (row >= HEIGHT) return;
    if (pixel == 0) *own_view = view;
    double step = 1 / view.focal_px;
    Vector ray = turned_back(view, {(column - CENTRE_X) * step, (row - CENTRE_Y) * step, 1});
    double inverse = 1 / fmax(ray.z, MIN_RAY_Z);
    double u = floor(ray.x * inverse * fx + cx + 0.5), v = floor(ray.y * inverse * fy + cy + 0.5);
    if (ray.z > MIN_RAY_Z && u >= 0 && u < width && v >= 0 && v < height) source = (int)v * width + (int)u;
    if (table && source >= 0) source = table[source];
    int reading_mm = source >= 0 ? frame_mm[source] : 0;
    work_mm[pixel] = reading_mm ? (int)fmin(reading_mm * inverse / view.size + 0.5, (double)FAR_MM) : FAR_MM;
    if (row % CELL_PX == 0 && column % CELL_PX == 0) sources[row / CELL_PX * COLUMNS + column / CELL_PX] = source;
}

__device__ inline int code_of(float value, int own_mm) {
    return own_mm < FAR_MM ? (int)(fminf(fmaxf(value, 1), 255) + 0.5f) : 0;
}

// A thread for each cell. It also leaves which cells are in range, and the `Optics` of people.py.
extern "C" __global__ void __launch_bounds__(THREADS)
    encode_window(const WindowCamera* __restrict__ view, const unsigned short* work_mm,
                  const unsigned char* __restrict__ step_codes, const uchar2* __restrict__ range_codes, uint4* encoded,
                  unsigned char* alive, float* y_slopes, float* x_slopes, float* cell_area, int apart_bytes) {
    move_to_own_image(apart_bytes, view, work_mm, encoded, alive, y_slopes, x_slopes, cell_area);
    int cell = blockIdx.x * THREADS + threadIdx.x, row = cell / COLUMNS, column = cell % COLUMNS;
    if (cell >= CELLS) return;
    Work work = {work_mm, ROWS, COLUMNS};
    Bytes codes = encode_cell(work, row, column, step_codes, range_codes);
    int own_mm = work.cell_mm(row, column);
    float x_slope = (column * CELL_PX - (float)CENTRE_X) / (float)view->focal_px;
    float y_slope = (row * CELL_PX - (float)CENTRE_Y) / (float)view->focal_px;
    float depth = own_mm * (float)(0.001 / AXIS_M), reach = AXIS_REACH;
    float x = x_slope * depth, y = y_slope * depth, z = depth - (float)(view->distance_m * (1 / AXIS_M));
    float3 up = make_float3(view->axis.x, view->axis.y, view->axis.z);
    float along = x * up.x + y * up.y + z * up.z, foot = fminf(fmaxf(along, -reach), reach);
    float3 off = {x - foot * up.x, y - foot * up.y, z - foot * up.z};
    float away = sqrtf(off.x * off.x + off.y * off.y + off.z * off.z);
    codes.at[ALONG_CHANNEL] = code_of(128 + (float)ALONG_CODES * along, own_mm);
    codes.at[NEARNESS_CHANNEL] = code_of(255 - (float)NEARNESS_CODES * away, own_mm);
    codes.at[DEPTH_CHANNEL] = code_of(128 + (float)DEPTH_CODES * z, own_mm);
    codes.at[SIZE_CHANNEL] = __float2int_rn(128 + (float)SIZE_CODES * logf((float)view->size));
    encoded[cell] = codes.vector;
    alive[cell] = own_mm >= fmax(rint(1000 * (view->distance_m - RADIUS_M)), 1.0) &&
                  own_mm <= fmin(rint(1000 * (view->distance_m + RADIUS_M)), FAR_MM - 1.0);
    if (row == 0) x_slopes[column] = x_slope;
    if (column == 0) y_slopes[row] = y_slope;
    if (cell == 0) *cell_area = CELL_PX * CELL_PX / (view->focal_px * view->focal_px);
}

__constant__ int parents[] = PARENT_JOINTS;

__device__ inline float4 row_of(Vector along, double focal_px, Vector forward, double centre_px, double size) {
    return make_float4(focal_px * along.x + centre_px * forward.x, focal_px * along.y + centre_px * forward.y,
                       focal_px * along.z + centre_px * forward.z, size);
}

// A thread for each cell: it drops a label that is far from every bone. `*shelf` is where the first window's cells are
// kept. A row of `reports` is the ratings, the joints in the camera's frame and the traits, or for nobody just a 0.
extern "C" __global__ void __launch_bounds__(THREADS)
    report(const WindowCamera* __restrict__ view, const unsigned short* work_mm, const int* __restrict__ sources,
           const float* __restrict__ y_slopes, const float* __restrict__ x_slopes, const float* __restrict__ ratings,
           const float3* __restrict__ positions_m, const unsigned short* __restrict__ labels,
           const float* __restrict__ traits, Sighted* const* shelf, float* reports, int apart_bytes) {
    constexpr int RATINGS = 1 + JOINT_COUNT;
    __shared__ float4 starts[JOINT_COUNT], bones[JOINT_COUNT];  // a bone's w is 1 / its square
    __shared__ Sighted* sighted;
    move_to_own_image(apart_bytes, view, work_mm, sources, y_slopes, x_slopes, ratings, positions_m, labels, traits);
    reports += blockIdx.z * (RATINGS + 3 * JOINT_COUNT + TRAIT_COUNT);
    int cell = blockIdx.x * THREADS + threadIdx.x, row = cell / COLUMNS, column = cell % COLUMNS;
    if (ratings[0] == 0) {
        if (cell == 0) reports[0] = 0;
        return;
    }
    if (threadIdx.x == THREADS - 1) sighted = *shelf + blockIdx.z;
    if (threadIdx.x < JOINT_COUNT) {
        float3 start = positions_m[max(parents[threadIdx.x], 0)], end = positions_m[threadIdx.x];
        float x = end.x - start.x, y = end.y - start.y, z = end.z - start.z;
        starts[threadIdx.x] = make_float4(start.x, start.y, start.z, 0);
        bones[threadIdx.x] = make_float4(x, y, z, 1 / (x * x + y * y + z * z + 1e-9f));
        if (blockIdx.x == 0) {
            double size = view->size;
            Vector joint = turned_back(*view, {end.x * size, end.y * size, end.z * size});
            ((float3*)(reports + RATINGS))[threadIdx.x] = make_float3(joint.x, joint.y, joint.z);
        }
    }
    if (cell < RATINGS) reports[cell] = ratings[cell];
    for (int i = cell; i < TRAIT_COUNT; i += gridDim.x * THREADS) reports[RATINGS + 3 * JOINT_COUNT + i] = traits[i];
    __syncthreads();
    if (cell >= CELLS) return;
    if (cell == 0) {
        sighted->to_pixels[0] = row_of(view->right, view->focal_px, view->forward, CENTRE_X, view->size);
        sighted->to_pixels[1] = row_of(view->down, view->focal_px, view->forward, CENTRE_Y, view->size);
        sighted->to_pixels[2] = row_of({}, 0, view->forward, 1, view->size);
    }
    unsigned own_mm = Work{work_mm, ROWS, COLUMNS}.cell_mm(row, column), part = labels[cell] & 255;
    float depth_m = own_mm / 1000.0f, x_m = x_slopes[column] * depth_m, y_m = y_slopes[row] * depth_m;
    bool is_near = false;
    for (int joint = 0; part && joint < JOINT_COUNT; joint++) {
        float4 start = starts[joint], bone = bones[joint];
        float x = x_m - start.x, y = y_m - start.y, z = depth_m - start.z;
        float along = fminf(fmaxf((x * bone.x + y * bone.y + z * bone.z) * bone.w, 0), 1);
        x -= along * bone.x, y -= along * bone.y, z -= along * bone.z;
        is_near |= x * x + y * y + z * z <= (float)(STRAY_M * STRAY_M);
    }
    sighted->cells[cell] = own_mm << 16 | (is_near ? part : 0);
    sighted->sources[cell] = sources[cell];
}
