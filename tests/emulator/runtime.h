// What the emulator's own parts ask of each other.
#pragma once

#include "emulator.h"

namespace emulator {

// Set by the build. The race mode also runs blocks and threads in reverse, so that the two modes give
// atomics opposite orders.
constexpr bool RACE_MODE = CHECK_RACES;

struct Kernel {
    const char* name;
    Body body;
    // What a kernel may use without asking for more.
    size_t max_shared_bytes = 48 << 10;
};

// Runs a whole grid, one block after another.
void run_grid(const Kernel& kernel, const void* arguments, Dim grid, unsigned threads, size_t shared_bytes);

// The events that the race checker follows.
namespace races {
void allocated(const void* memory, size_t bytes);
void freed(const void* memory);
void host_wrote(const void* memory, size_t bytes);
void grid_started();
void block_started();
void barrier_passed();
}  // namespace races

}  // namespace emulator
