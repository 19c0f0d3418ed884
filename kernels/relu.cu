// max(x, 0) in place. One block a row.

#include "common.cuh"

KERNEL(Relu) {
    f32* row = args.x + u64(blockIdx.x) * args.columns;
    for (u32 column = threadIdx.x; column < args.columns; column += THREADS) {
        row[column] = fmaxf(row[column], 0.0f);
    }
}
