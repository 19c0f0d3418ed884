// y = x * weight^T + bias. The grid is row tiles by column tiles.

#include "product.cuh"

KERNEL(Linear) {
    static_assert(TILE_COLUMNS == THREADS, "each thread writes one column");
    const u32 first = blockIdx.x * TILE_ROWS, rows = min(TILE_ROWS, args.rows - first);
    const WideTile& tile = multiply_outputs(rows, args.x, [&](u32 row) { return first + row; }, args.layer);

    const u32 output = blockIdx.y * TILE_COLUMNS + threadIdx.x;
    if (output >= args.layer.outputs) return;
    const f32 bias = widen(args.layer.bias[output]);
    for (u32 row = 0; row < rows; row++) {
        args.y[u64(first + row) * args.layer.outputs + output] = tile.sums[row][threadIdx.x] + bias;
    }
}
