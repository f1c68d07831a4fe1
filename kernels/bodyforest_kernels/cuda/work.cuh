// The work image: uint16 millimetres in rows, CELL_PX pixels to a cell's side. It is small enough to stay in cache.
#ifndef WORK_CUH
#define WORK_CUH

struct Work {
    const unsigned short* depth_mm;
    int rows, columns;  // of cells

    __device__ int cell_mm(int row, int column) const {
        return __ldg(depth_mm + (row * columns * CELL_PX + column) * CELL_PX);
    }

    __device__ int pixel_mm(unsigned y, unsigned x) const {
        unsigned height = rows * CELL_PX, width = columns * CELL_PX;  // Negative coordinates wrap beyond these.
        return y < height && x < width ? __ldg(depth_mm + (y * width + x)) : FAR_MM;
    }
};

#endif
