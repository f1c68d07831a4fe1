// As much of CUDA C++ as the kernels use, for g++. See cuda_emulator.py.
#include <math.h>
#include <string.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static thread_local
#define threadIdx emulator::position.thread
#define blockIdx emulator::position.block
#define blockDim emulator::position.block_size
#define gridDim emulator::position.grid_size

struct dim3 { unsigned x, y, z; };

#define VECTORS(name, T)                                   \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };     \
    struct name##3 { T x, y, z; };                         \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char, signed char)
VECTORS(uchar, unsigned char)
VECTORS(short, short)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(float, float)

template <class A, class B> std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }
template <class A, class B> std::common_type_t<A, B> max(A a, B b) { return a < b ? b : a; }

namespace emulator {

constexpr unsigned SHARED_LIMIT = 48 * 1024;
using Entry = void (*)(void**);
struct Position { dim3 thread, block, block_size, grid_size; };
struct Exchange {
    char lanes[32][24];
    unsigned present;

    template <class T> T of(int lane) const {
        T value;
        memcpy(&value, lanes[lane], sizeof value);
        return value;
    }
};

extern Position position;
extern char dynamic_shared[SHARED_LIMIT];
[[noreturn]] void fail(const char* why);
int lane();
// Waits for the warp, and gives what each lane brought.
const Exchange& exchange(unsigned mask, const void* data, size_t size, int line);
// Waits for the block, and counts its votes.
int barrier(bool vote, int line);

template <class T> T shuffle(unsigned mask, T value, int from, int width, int line) {
    int first = lane() / width * width;
    const Exchange& all = exchange(mask, &value, sizeof value, line);
    return from < 0 || from >= width ? value : all.of<T>(first + from);
}

template <class... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), void** values, std::index_sequence<I...>) {
    kernel(*(Parameters*)values[I]...);
}

template <class... Parameters> void call(void (*kernel)(Parameters...), void** values) {
    call(kernel, values, std::index_sequence_for<Parameters...>());
}

// A letter for each parameter: p for a pointer, or by size i and l for integers and f and d for floats.
template <class... P> const char* signature(void (*)(P...)) {
    static const char letters[] = {
        (std::is_pointer_v<P> ? 'p' : (std::is_floating_point_v<P> ? "????f???d" : "?bh?i???l")[sizeof(P)])..., 0};
    return letters;
}

}  // namespace emulator

#define LINE int line = __builtin_LINE()
inline void __syncthreads(LINE) { emulator::barrier(false, line); }
inline int __syncthreads_count(int vote, LINE) { return emulator::barrier(vote, line); }
inline int __syncthreads_or(int vote, LINE) { return emulator::barrier(vote, line) > 0; }
inline void __syncwarp(unsigned mask = ~0u, LINE) { emulator::exchange(mask, "", 0, line); }
inline void __threadfence() {}

template <class T> T __shfl_sync(unsigned mask, T value, int from, int width = 32, LINE) {
    return emulator::shuffle(mask, value, from & (width - 1), width, line);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32, LINE) {
    return emulator::shuffle(mask, value, emulator::lane() % width ^ bits, width, line);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int delta, int width = 32, LINE) {
    return emulator::shuffle(mask, value, emulator::lane() % width - delta, width, line);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int delta, int width = 32, LINE) {
    return emulator::shuffle(mask, value, emulator::lane() % width + delta, width, line);
}
template <class T> unsigned __match_any_sync(unsigned mask, T value, LINE) {
    const auto& all = emulator::exchange(mask, &value, sizeof value, line);
    unsigned same = 0;
    for (int lane = 0; lane < 32; lane++) same |= unsigned(all.template of<T>(lane) == value) << lane;
    return same & all.present;
}
inline unsigned __ballot_sync(unsigned mask, int vote, LINE) {
    const auto& all = emulator::exchange(mask, &vote, sizeof vote, line);
    unsigned votes = 0;
    for (int lane = 0; lane < 32; lane++) votes |= unsigned(all.of<int>(lane) != 0) << lane;
    return votes & all.present;
}
inline int __any_sync(unsigned mask, int vote, LINE) { return __ballot_sync(mask, vote, line) != 0; }
inline int __all_sync(unsigned mask, int vote, LINE) { return __ballot_sync(mask, !vote, line) == 0; }

template <class T, class V> T atomicExch(T* at, V value) { return std::exchange(*at, value); }
template <class T, class V> T atomicAdd(T* at, V value) { return atomicExch(at, *at + value); }
template <class T, class V> T atomicOr(T* at, V value) { return atomicExch(at, *at | value); }
template <class T, class V> T atomicMin(T* at, V value) { return atomicExch(at, min(*at, T(value))); }
template <class T, class V> T atomicMax(T* at, V value) { return atomicExch(at, max(*at, T(value))); }

template <class T> T __ldg(const T* at) { return *at; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __float2int_rn(float value) { return (int)fmaxf(fminf(rintf(value), 2147483520.f), -2147483648.f); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

// In place of intrinsics.cuh, from the PTX manual.
#define INTRINSICS_CUH

inline int dot_bytes(unsigned values, unsigned weights, int sum) {
    for (int shift = 0; shift < 32; shift += 8)
        sum += (unsigned char)(values >> shift) * (signed char)(weights >> shift);
    return sum;
}

inline float2 unpack_halves(unsigned pair) {
    auto widen = [](unsigned half) {
        return __uint_as_float((half & 0x8000) << 16 | (half & 0x7FFF) << 13) * 0x1p112f;
    };
    return {widen(pair), widen(pair >> 16)};
}

inline void multiply_tile(int (&sums)[4], uint2 upper, uint2 lower, uint2 column, LINE) {
    struct Fragments { uint2 rows[2], column; } mine = {{upper, lower}, column};
    const auto& all = emulator::exchange(~0u, &mine, sizeof mine, line);
    if (all.present != ~0u) emulator::fail("mma needs every lane");
    int group = emulator::lane() / 4, member = emulator::lane() % 4;
    for (int i = 0; i < 4; i++) {
        for (int k = 0; k < 4; k++) {
            uint2 a = all.of<Fragments>(4 * group + k).rows[i / 2];
            uint2 b = all.of<Fragments>(4 * (2 * member + i % 2) + k).column;
            sums[i] = dot_bytes(a.y, b.y, dot_bytes(a.x, b.x, sums[i]));
        }
    }
}
#undef LINE
#undef VECTORS
