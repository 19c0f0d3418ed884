// One block's tile of x * weight^T on the tensor cores, left in shared memory for its caller.
//
// The weight is the instruction's 16-row operand and x its 8-column one, so a small batch wastes
// little. Each sum runs over the inputs in one order, whatever the tile's shape and its other rows.
#pragma once

#include "operand.cuh"

constexpr u32 STAGES = 4;
constexpr u32 CHUNK = 8;  // halves in a 16-byte copy
constexpr u32 CHUNKS = DEPTH / CHUNK;
constexpr u32 ROWS_PER_COPY = THREADS / CHUNKS;
constexpr u32 WARP_COLUMNS = 32;

// DEPTH inputs of some rows.
template <u32 ROWS>
struct Panel {
    Four<u32> chunks[ROWS][CHUNKS];
};

// Permutes a row's chunks, so that the eight rows of a matrix lie in different banks.
template <u32 ROWS>
DEVICE void* chunk_of(Panel<ROWS>& panel, u32 row, u32 chunk) {
    return &panel.chunks[row][chunk ^ (row / 2 % CHUNKS)];
}

template <u32 ROWS, u32 COLUMNS>
union Tile {
    struct Stage {
        Panel<COLUMNS> weight;
        Panel<ROWS> x[2];
    } stages[STAGES];
    // The padding spreads a warp's results over the banks.
    f32 sums[ROWS][COLUMNS + 4];
};

// Adds one stage to a warp's sums: two runs of 16 columns by GROUPS runs of 8 rows.
template <u32 GROUPS, class Stage>
DEVICE void accumulate(f32 (&sums)[2][GROUPS][4], Stage& stage, u32 planes) {
    u32 weight[2][2][4];
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
        const u32 k = i / 2, run = i % 2, column = warp() * WARP_COLUMNS + run * 16 + lane() % 16;
        load_matrices(weight[k][run], chunk_of(stage.weight, column, 2 * k + lane() / 16));
    }
#pragma unroll 1
    for (u32 plane = 0; plane < planes; plane++) {
        u32 x[GROUPS][4];
#pragma unroll
        for (u32 group = 0; group < GROUPS; group++) {
            load_matrices(x[group], chunk_of(stage.x[plane], group * 8 + lane() % 8, lane() / 8));
        }
#pragma unroll
        for (u32 i = 0; i < 4 * GROUPS; i++) {
            const u32 k = i / (2 * GROUPS), group = i / 2 % GROUPS, run = i % 2;
            multiply_add(sums[run][group], weight[k][run], x[group][2 * k], x[group][2 * k + 1]);
        }
    }
}

// Computes the tile's first HEIGHT rows, with STAGES - 1 stages of copies in flight.
template <u32 HEIGHT, u32 ROWS, u32 COLUMNS, class XRow, class WeightRow>
DEVICE void multiply_rows(Tile<ROWS, COLUMNS>& tile, const Operand& x, XRow x_row, const f16* weight,
                          WeightRow weight_row) {
    constexpr u32 X_COPIES = (HEIGHT + ROWS_PER_COPY - 1) / ROWS_PER_COPY;
    constexpr u32 WEIGHT_COPIES = COLUMNS / ROWS_PER_COPY;
    const u32 copy_row = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS, depths = x.pitch / DEPTH;
    const f16* x_from[X_COPIES];
    const f16* weight_from[WEIGHT_COPIES];
#pragma unroll
    for (u32 i = 0; i < X_COPIES; i++) x_from[i] = row_of(x, x_row(copy_row + i * ROWS_PER_COPY));
#pragma unroll
    for (u32 i = 0; i < WEIGHT_COPIES; i++) {
        weight_from[i] = weight + u64(weight_row(copy_row + i * ROWS_PER_COPY)) * x.pitch;
    }

    auto fetch = [&](u32 depth) {
        auto& stage = tile.stages[depth % STAGES];
        const u32 at = depth * DEPTH + chunk * CHUNK;
        if (depth < depths) {
#pragma unroll
            for (u32 i = 0; i < WEIGHT_COPIES; i++) {
                copy_async(chunk_of(stage.weight, copy_row + i * ROWS_PER_COPY, chunk), weight_from[i] + at);
            }
#pragma unroll
            for (u32 i = 0; i < 2 * X_COPIES; i++) {
                const u32 plane = i % 2, row = copy_row + i / 2 * ROWS_PER_COPY;
                if (row >= HEIGHT || plane >= x.planes) continue;
                copy_async(chunk_of(stage.x[plane], row, chunk), x_from[i / 2] + plane * x.pitch + at);
            }
        }
        // Empty groups at the end keep the count that await_copies relies on.
        commit_copies();
    };

    const bool has_columns = warp() * WARP_COLUMNS < COLUMNS;
    f32 sums[2][HEIGHT / 8][4] = {};
#pragma unroll 1
    for (u32 depth = 0; depth < STAGES - 1; depth++) fetch(depth);
#pragma unroll 1
    for (u32 depth = 0; depth < depths; depth++) {
        await_copies<STAGES - 2>();
        // Publishes this stage, and frees the previous one for the fetch.
        __syncthreads();
        fetch(depth + STAGES - 1);
        if (has_columns) accumulate(sums, tile.stages[depth % STAGES], x.planes);
    }

    // The sums overwrite the stages.
    __syncthreads();
    if (has_columns) {
#pragma unroll
        for (u32 i = 0; i < HEIGHT; i++) {
            const u32 group = i / 8, run = i / 4 % 2, part = i % 4;
            const u32 row = group * 8 + lane() % 4 * 2 + part % 2;
            const u32 column = warp() * WARP_COLUMNS + run * 16 + part / 2 * 8 + lane() / 4;
            tile.sums[row][column] = sums[run][group][part];
        }
    }
    __syncthreads();
}

// Sets tile.sums[r][c], for r < rows, to row x_row(r) of x times row weight_row(c) of the weight.
// Spare rows repeat the last one, and weight_row must name a real row for every column.
template <u32 ROWS, u32 COLUMNS, class XRow, class WeightRow>
DEVICE void multiply(Tile<ROWS, COLUMNS>& tile, u32 rows, const Operand& x, XRow x_row, const f16* weight,
                     WeightRow weight_row) {
    auto real_row = [&](u32 row) { return x_row(min(row, rows - 1)); };
    if (rows <= 8) {
        multiply_rows<8>(tile, x, real_row, weight, weight_row);
    } else if (ROWS > 32 && rows <= 32) {
        multiply_rows<32>(tile, x, real_row, weight, weight_row);
    } else {
        multiply_rows<ROWS>(tile, x, real_row, weight, weight_row);
    }
}

using WideTile = Tile<TILE_ROWS, TILE_COLUMNS>;

// The products of `rows` rows with run number blockIdx.y of the layer's outputs, without the bias.
template <class XRow>
DEVICE const WideTile& multiply_outputs(u32 rows, const Operand& x, XRow x_row, const Layer& layer) {
    WideTile& tile = shared_memory<WideTile, TILE_SHARED_BYTES>();
    auto output = [&](u32 column) { return min(blockIdx.y * TILE_COLUMNS + column, layer.outputs - 1); };
    multiply(tile, rows, x, x_row, layer.weight, output);
    return tile;
}
