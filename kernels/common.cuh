// What every kernel uses: its arguments, its place in the block, and sums over a warp.
#pragma once

#include "primitives.cuh"

// As in src/backend/noise.rs.
struct NoiseKey {
    u32 seed[2];
    u32 counter[3];
};

#include "arguments.cuh"

constexpr u32 WARPS = THREADS / WARP;
constexpr u32 ALL_LANES = ~0u;

// Moves in one 16-byte access.
template <class T>
struct alignas(16) Four {
    T at[4];
};

DEVICE u32 lane() { return threadIdx.x % WARP; }
DEVICE u32 warp() { return threadIdx.x / WARP; }

// The block's shared memory, of which the host provides BYTES.
template <class T, u32 BYTES>
DEVICE T& shared_memory() {
    static_assert(sizeof(T) <= BYTES, "the host provides too little shared memory");
    return *static_cast<T*>(shared_base());
}

// The sum over each run of LANES lanes, with the same bits in all of them.
template <u32 LANES = WARP, class T>
DEVICE T lane_sum(T x) {
#pragma unroll
    for (u32 distance = LANES / 2; distance > 0; distance /= 2) x += __shfl_xor_sync(ALL_LANES, x, distance);
    return x;
}
