// The instructions that plain CUDA C++ has no name for without the toolkit's headers.
#ifndef INTRINSICS_CUH
#define INTRINSICS_CUH

// sum + the dot product of four unsigned bytes with four signed ones.
__device__ inline int dot_bytes(unsigned values, unsigned weights, int sum) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(values), "r"(weights));
    return sum;
}

__device__ inline float2 unpack_halves(unsigned pair) {
    float2 result;
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(result.x), "=f"(result.y)
        : "r"(pair));
    return result;
}

// The whole warp adds a (16 x 32 unsigned bytes) by (32 x 8 signed bytes) product to `sums` on the tensor cores.
// Lane 4g + t gives eight bytes of rows g (`upper`) and g + 8 (`lower`) and the matching bytes of column g.
// It gets columns 2t and 2t + 1 of row g, then of row g + 8.
__device__ inline void multiply_tile(int (&sums)[4], uint2 upper, uint2 lower, uint2 column) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                 : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y));
#else
    auto quarter = [](int& left, int& right, unsigned row_bytes, unsigned column_bytes) {
        asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                     : "+r"(left), "+r"(right)
                     : "r"(row_bytes), "r"(column_bytes));
    };
    quarter(sums[0], sums[1], upper.x, column.x);
    quarter(sums[2], sums[3], lower.x, column.x);
    quarter(sums[0], sums[1], upper.y, column.y);
    quarter(sums[2], sums[3], lower.y, column.y);
#endif
}

#endif
