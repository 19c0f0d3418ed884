// Activations as pairs of halves. Tensor cores multiply fp16, whose 11 bits would let results stray
// from the CPU's; a high and a low part together carry 22.
#pragma once

#include "common.cuh"

DEVICE f16* row_of(const Operand& x, u32 row) { return x.values + u64(row) * x.planes * x.pitch; }

DEVICE f32 load_split(const Operand& x, u32 row, u32 column) {
    const f16* high = row_of(x, row) + column;
    return widen(high[0]) + widen(high[x.pitch]);
}

DEVICE void store_split(const Operand& x, u32 row, u32 column, f32 value) {
    // An infinite high part would make the low part, and then the whole row's product, NaN.
    constexpr f32 LARGEST_HALF = 65504.0f;
    if (fabsf(value) > LARGEST_HALF) value = copysignf(LARGEST_HALF, value);
    f16* high = row_of(x, row) + column;
    const f16 rounded = narrow(value);
    high[0] = rounded;
    high[x.pitch] = narrow(value - widen(rounded));
}
