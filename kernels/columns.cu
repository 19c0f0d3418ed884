// Copies a range of columns, as they are or split for a product. One block a row.

#include "operand.cuh"

DEVICE f32 column_of_block_row(const Columns& from, u32 column) {
    return from.first[u64(blockIdx.x) * from.stride + column];
}

KERNEL(CopyColumns) {
    for (u32 column = threadIdx.x; column < args.from.count; column += THREADS) {
        args.into[u64(blockIdx.x) * args.stride + column] = column_of_block_row(args.from, column);
    }
}

KERNEL(Split) {
    for (u32 column = threadIdx.x; column < args.into.pitch; column += THREADS) {
        const f32 value = column < args.from.count ? column_of_block_row(args.from, column) : 0.0f;
        store_split(args.into, blockIdx.x, column, value);
    }
}
