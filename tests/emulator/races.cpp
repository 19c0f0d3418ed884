// Finds data races and reads of memory that nothing wrote. In the race mode the kernels are compiled with
// -fsanitize=thread, but the hooks that this inserts are the ones below, not libtsan's.
//
// Two accesses are ordered if they are in different launches, in one thread, or in one block with a
// barrier between them. Nothing else orders them: not a warp operation, and not an atomic.

#include <map>
#include <vector>

#include "runtime.h"

namespace emulator {

bool in_atomic;

namespace {

// The smallest element of any array.
constexpr size_t CELL_BYTES = 2;

struct Access {
    uint32_t time;  // 0 for never
    uint16_t thread;
    bool atomic;
};

struct Cell {
    Access write;
    Access read;
    // An earlier read by someone else, which a write by the latest reader would race with.
    Access foreign_read;
};

std::map<uintptr_t, std::vector<Cell>> global_cells;
std::vector<Cell> shared_cells;

// The clock ticks at each of the three events, so an access's time tells which of them it came after.
uint32_t now = 1, grid_start, block_start;

bool in_other_block(Access access) { return access.time >= grid_start && access.time < block_start; }

bool unordered(Access access) {
    return in_other_block(access) || (access.time == now && access.thread != here->thread.x);
}

// Null for what is not device memory: a thread's stack, or the emulator's own state.
Cell* global_cell(uintptr_t address) {
    auto after = global_cells.upper_bound(address);
    if (after == global_cells.begin()) return nullptr;
    auto& [base, cells] = *--after;
    const size_t index = (address - base) / CELL_BYTES;
    return index < cells.size() ? &cells[index] : nullptr;
}

void check(Cell& cell, bool writes) {
    const Access access = {now, uint16_t(here->thread.x), in_atomic};
    auto conflicts = [&](Access other) { return unordered(other) && !(other.atomic && access.atomic); };
    if (conflicts(cell.write)) fail(writes ? "race: write after write" : "race: read after write");
    if (writes) {
        if (conflicts(cell.read) || conflicts(cell.foreign_read)) fail("race: write after read");
        cell.write = access;
    } else {
        if (cell.write.time == 0) fail("read of memory that nothing wrote");
        if (unordered(cell.read) && !in_other_block(cell.foreign_read)) cell.foreign_read = cell.read;
        cell.read = access;
    }
}

void touch(const void* memory, size_t bytes, bool writes) {
    if (!here) return;
    const size_t offset = static_cast<const char*>(memory) - here->shared;
    const bool shared = offset < here->shared_bytes;
    if (shared && shared_cells.size() * CELL_BYTES < here->shared_bytes) {
        shared_cells.resize(here->shared_bytes / CELL_BYTES);
    }
    Cell* cells = shared ? &shared_cells[offset / CELL_BYTES] : global_cell(uintptr_t(memory));
    for (size_t i = 0; cells && i < bytes / CELL_BYTES; i++) {
        // Each block has fresh shared memory.
        if (shared && cells[i].write.time < block_start) cells[i] = {};
        check(cells[i], writes);
    }
}

}  // namespace

namespace races {

void allocated(const void* memory, size_t bytes) {
    if (RACE_MODE) global_cells[uintptr_t(memory)].resize(bytes / CELL_BYTES);
}

void freed(const void* memory) { global_cells.erase(uintptr_t(memory)); }

void host_wrote(const void* memory, size_t bytes) {
    Cell* cells = global_cell(uintptr_t(memory));
    for (size_t i = 0; cells && i < bytes / CELL_BYTES; i++) cells[i].write = {now, 0, false};
}

void grid_started() { grid_start = ++now; }
void block_started() { block_start = ++now; }
void barrier_passed() { ++now; }

}  // namespace races
}  // namespace emulator

#define HOOKS(BYTES)                                                                 \
    void __tsan_read##BYTES(void* memory) { emulator::touch(memory, BYTES, false); } \
    void __tsan_write##BYTES(void* memory) { emulator::touch(memory, BYTES, true); }

extern "C" {
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
void __tsan_read_range(void* memory, size_t bytes) { emulator::touch(memory, bytes, false); }
void __tsan_write_range(void* memory, size_t bytes) { emulator::touch(memory, bytes, true); }
void __tsan_init() {}
}
