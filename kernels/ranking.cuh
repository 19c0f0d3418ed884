// Scores and their words as integer keys. The largest key is the highest score, with ties going to the
// lowest index, so a maximum does not depend on the order it is taken in. No real key is 0.
#pragma once

#include "common.cuh"

constexpr u32 SIGN = 1u << 31;

// An integer that sorts as x does. Adding zero makes -0 equal to 0.
DEVICE u32 to_ordered(f32 x) {
    const u32 bits = __float_as_uint(x + 0.0f);
    return bits & SIGN ? ~bits : bits | SIGN;
}

DEVICE f32 from_ordered(u32 ordered) { return __uint_as_float(ordered & SIGN ? ordered ^ SIGN : ~ordered); }

DEVICE u64 ordered_key(u32 ordered, u32 index) { return u64(ordered) << 32 | ~index; }
DEVICE u64 make_key(f32 score, u32 index) { return ordered_key(to_ordered(score), index); }
DEVICE f32 score_of(u64 key) { return from_ordered(u32(key >> 32)); }
DEVICE u32 index_of(u64 key) { return ~u32(key); }

DEVICE u64 warp_best(u64 key) {
    const u32 high = __reduce_max_sync(ALL_LANES, u32(key >> 32));
    return u64(high) << 32 | __reduce_max_sync(ALL_LANES, u32(key >> 32) == high ? u32(key) : 0u);
}
