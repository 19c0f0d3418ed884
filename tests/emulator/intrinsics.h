// Stand-ins for CUDA's built-ins and for kernels/primitives.cuh. They are compiled with the kernels, so
// the sanitizers see every access that they make to device memory.
#pragma once

#include <math.h>

#include <bit>

#include "emulator.h"
#include "primitives.cuh"

#define DEVICE static inline
#define KERNEL(Arguments)                                                                                  \
    static void run##Arguments(const Arguments args);                                                      \
    static const bool registered##Arguments = emulator::register_kernel(                                   \
        "run" #Arguments, [](const void* args) { run##Arguments(*static_cast<const Arguments*>(args)); }); \
    static void run##Arguments(const Arguments args)

#define threadIdx (emulator::here->thread)
#define blockIdx (emulator::here->block)
#define CALL_SITE int line = __builtin_LINE()

// Arithmetic. The fast approximations are exact here.

#define __expf expf
#define __logf logf
DEVICE f32 __fdividef(f32 x, f32 y) { return x / y; }
DEVICE f32 sinpif(f32 x) { return f32(sin(M_PI * x)); }
DEVICE f32 cospif(f32 x) { return f32(cos(M_PI * x)); }
DEVICE u32 min(u32 x, u32 y) { return x < y ? x : y; }
DEVICE u64 max(u64 x, u64 y) { return x > y ? x : y; }
DEVICE int __ffs(u32 x) { return __builtin_ffs(x); }
DEVICE u32 __float_as_uint(f32 x) { return std::bit_cast<u32>(x); }
DEVICE f32 __uint_as_float(u32 x) { return std::bit_cast<f32>(x); }
DEVICE f32 widen(f16 x) { return f32(std::bit_cast<_Float16>(x.bits)); }
DEVICE f16 narrow(f32 x) { return {std::bit_cast<unsigned short>(_Float16(x))}; }

// Cooperation.

DEVICE void __syncthreads(CALL_SITE) { emulator::block_barrier(line); }

DEVICE u32 atomicAdd(u32* counter, u32 amount) {
    // Volatile keeps the accesses between the two changes of the flag.
    volatile bool& in_atomic = emulator::in_atomic;
    volatile u32& value = *counter;
    in_atomic = true;
    const u32 old = value;
    value = old + amount;
    in_atomic = false;
    return old;
}

DEVICE void whole_warp(u32 mask, emulator::WarpOperation operation, void* operands, int line) {
    if (mask != ~0u) emulator::fail("only whole warps are emulated");
    emulator::warp_collective(operation, operands, line);
}

template <class T>
DEVICE T __shfl_sync(u32 mask, T value, u32 source_lane, CALL_SITE) {
    emulator::Shuffle shuffle = {std::bit_cast<u32>(value), source_lane, 0};
    whole_warp(mask, emulator::Shuffle::run, &shuffle, line);
    return std::bit_cast<T>(shuffle.result);
}

template <class T>
DEVICE T __shfl_xor_sync(u32 mask, T value, u32 distance, CALL_SITE) {
    return __shfl_sync(mask, value, threadIdx.x ^ distance, line);
}

DEVICE u32 __reduce_add_sync(u32 mask, u32 value, CALL_SITE) {
    emulator::Reduce reduce = {value};
    whole_warp(mask, emulator::Reduce::sum, &reduce, line);
    return reduce.value;
}

DEVICE u32 __reduce_max_sync(u32 mask, u32 value, CALL_SITE) {
    emulator::Reduce reduce = {value};
    whole_warp(mask, emulator::Reduce::maximum, &reduce, line);
    return reduce.value;
}

DEVICE u32 __ballot_sync(u32 mask, bool vote, CALL_SITE) {
    return __reduce_add_sync(mask, u32(vote) << threadIdx.x % emulator::LANES, line);
}

// Shared memory and the tensor cores.

DEVICE void* shared_base() { return emulator::here->shared; }

// Sixteen bytes that move together.
struct Chunk {
    u32 words[4];
};

DEVICE void check_shared_chunk(const void* chunk) {
    const size_t offset = static_cast<const char*>(chunk) - emulator::here->shared;
    if (offset >= emulator::here->shared_bytes) emulator::fail("an address is outside shared memory");
    if (offset % sizeof(Chunk) != 0) emulator::fail("a shared address is not aligned to 16 bytes");
}

// The target turns to NaN at once and is filled only by the wait: the two extremes that hardware allows.
DEVICE void copy_async(void* to, const void* from) {
    check_shared_chunk(to);
    if (uintptr_t(from) % sizeof(Chunk) != 0) emulator::fail("a copy's source is not aligned to 16 bytes");
    *static_cast<Chunk*>(to) = {{~0u, ~0u, ~0u, ~0u}};
    emulator::start_copy({to, from});
}

using emulator::commit_copies;

template <int PENDING>
DEVICE void await_copies() {
    for (emulator::Copy copy; (copy = emulator::take_due_copy(PENDING)).to;) {
        *static_cast<Chunk*>(copy.to) = *static_cast<const Chunk*>(copy.from);
    }
}

DEVICE void load_matrices(u32 (&pairs)[4], const void* row, CALL_SITE) {
    check_shared_chunk(row);
    const auto [a, b, c, d] = static_cast<const Chunk*>(row)->words;
    emulator::LoadMatrices load = {{a, b, c, d}, {}};
    emulator::warp_collective(emulator::LoadMatrices::run, &load, line);
    for (u32 matrix = 0; matrix < 4; matrix++) pairs[matrix] = load.result[matrix];
}

DEVICE void multiply_add(f32 (&c)[4], const u32 (&a)[4], u32 b0, u32 b1, CALL_SITE) {
    emulator::MultiplyAdd operands = {c, a, {b0, b1}};
    emulator::warp_collective(emulator::MultiplyAdd::run, &operands, line);
}
