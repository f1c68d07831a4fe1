// What is kept of a look until the frame's maps are painted. A window has ROWS by COLUMNS cells.
#ifndef SIGHTED_CUH
#define SIGHTED_CUH

constexpr int CELLS = ROWS * COLUMNS;

// As `LabelledCells` in window.py.
struct Sighted {
    float4 to_pixels[3];  // with the size as each row's w
    unsigned cells[CELLS];  // depth in millimetres << 16 | part
    int sources[CELLS];
};
static_assert(sizeof(Sighted) == SIGHTED_BYTES);

#endif
