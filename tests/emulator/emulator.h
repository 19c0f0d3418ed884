// The emulator's interface to kernels, which are compiled as ordinary C++.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

constexpr unsigned LANES = 32;

struct Dim {
    unsigned x, y;
};

// What a CUDA thread knows of itself.
struct Place {
    Dim thread, block;
    char* shared;
    size_t shared_bytes;
};

// The place of the thread that is running.
extern const Place* here;

// Reports a fault in the running thread, and aborts.
[[noreturn]] void fail(const char* fault);

using Body = void (*)(const void* arguments);
bool register_kernel(const char* name, Body body);

// `line` tells call sites apart, to catch threads that wait at different ones.
void block_barrier(int line);

// Waits for the whole warp, then has `operation` run once over every lane's `operands`.
using WarpOperation = void (*)(void* const (&lanes)[LANES]);
void warp_collective(WarpOperation operation, void* operands, int line);

// The operands of the warp's operations, each with the function that carries it out.
struct Shuffle {
    uint32_t value, source_lane, result;
    static void run(void* const (&lanes)[LANES]);
};

struct Reduce {
    uint32_t value;
    static void sum(void* const (&lanes)[LANES]);
    static void maximum(void* const (&lanes)[LANES]);
};

struct LoadMatrices {
    uint32_t row[4], result[4];
    static void run(void* const (&lanes)[LANES]);
};

struct MultiplyAdd {
    float* c;
    const uint32_t* a;
    uint32_t b[2];
    static void run(void* const (&lanes)[LANES]);
};

// The running thread's asynchronous copies.
struct Copy {
    void* to;
    const void* from;
};
void start_copy(Copy copy);
void commit_copies();
// Removes the oldest copy that is not in the latest `pending` groups. `to` is null if there is none.
Copy take_due_copy(unsigned pending);

// While set, the race checker counts accesses as atomic.
extern bool in_atomic;

}  // namespace emulator
