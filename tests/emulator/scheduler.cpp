// Runs a block's threads as fibers. Each warp gets as far ahead of the others as barriers allow, which
// is the order most likely to expose a missing one.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime.h"

// Saves the callee-saved registers of x86-64 on this stack, and resumes another. swapcontext would make
// two system calls for each of many millions of switches.
extern "C" void switch_stacks(void** save, void* resume);
constexpr unsigned SAVED_REGISTERS = 6;
asm(R"(
    .pushsection .text
switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
    .popsection
)");

namespace emulator {

const Place* here;

namespace {

// Not a power of two, so that the stacks' tops fall in different cache sets.
constexpr size_t STACK_WORDS = (8 << 10) + 40;

// Why a thread stopped.
struct Stop {
    enum { AT_COLLECTIVE, AT_BARRIER, AT_EXIT } kind;
    int line;
    WarpOperation operation;
    bool operator==(const Stop&) const = default;
};

struct Thread {
    Place place;
    std::unique_ptr<void*[]> stack{new void*[STACK_WORDS]};
    void* stack_pointer;
    Stop stop;
    void* operands;
    // Each copy in flight, with the number of its group.
    std::deque<std::pair<Copy, unsigned>> copies;
    unsigned committed_groups;
};

const Kernel* kernel;
const void* kernel_arguments;
Thread* running;
void* scheduler_stack;

size_t in_order(size_t i, size_t count) { return RACE_MODE ? count - 1 - i : i; }

void select(Thread& thread) {
    running = &thread;
    here = &thread.place;
}

void yield(Stop stop) {
    running->stop = stop;
    switch_stacks(&running->stack_pointer, scheduler_stack);
}

void thread_main() {
    kernel->body(kernel_arguments);
    if (!running->copies.empty()) fail("a thread exits with copies in flight");
    yield({Stop::AT_EXIT, 0, nullptr});
}

void reset(Thread& thread, Place place) {
    thread.place = place;
    thread.committed_groups = 0;
    // As if thread_main had been called, from a null return address.
    void** top = thread.stack.get() + STACK_WORDS;
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(thread_main);
    thread.stack_pointer = top - 2 - SAVED_REGISTERS;
}

// Stricter than hardware, which forgives a barrier that some threads skip by exiting.
Stop common_stop(std::span<Thread> threads) {
    for (Thread& thread : threads) {
        if (thread.stop == threads[0].stop) continue;
        select(thread);
        fail("threads diverge at a barrier or a warp operation");
    }
    return threads[0].stop;
}

void run_warp_to_barrier(std::span<Thread> warp) {
    while (true) {
        void* operands[LANES];
        for (unsigned i = 0; i < LANES; i++) {
            const size_t lane = in_order(i, LANES);
            select(warp[lane]);
            switch_stacks(&scheduler_stack, running->stack_pointer);
            operands[lane] = running->operands;
        }
        const Stop stop = common_stop(warp);
        if (stop.kind != Stop::AT_COLLECTIVE) return;
        stop.operation(operands);
    }
}

void run_block(std::span<Thread> block) {
    const size_t warps = block.size() / LANES;
    races::block_started();
    while (true) {
        for (size_t i = 0; i < warps; i++)
            run_warp_to_barrier(block.subspan(in_order(i, warps) * LANES, LANES));
        if (common_stop(block).kind == Stop::AT_EXIT) return;
        races::barrier_passed();
    }
}

}  // namespace

void run_grid(const Kernel& launched, const void* arguments, Dim grid, unsigned threads,
              size_t shared_bytes) {
    static std::vector<Thread> block;
    block.resize(threads);
    kernel = &launched;
    kernel_arguments = arguments;
    char* shared = static_cast<char*>(malloc(shared_bytes));
    races::grid_started();
    const size_t blocks = size_t(grid.x) * grid.y;
    for (size_t i = 0; i < blocks; i++) {
        const size_t number = in_order(i, blocks);
        const Dim index = {unsigned(number % grid.x), unsigned(number / grid.x)};
        memset(shared, 0xFF, shared_bytes);
        for (unsigned t = 0; t < threads; t++) reset(block[t], {{t, 0}, index, shared, shared_bytes});
        run_block(block);
    }
    here = nullptr;
    free(shared);
}

void fail(const char* fault) {
    fprintf(stderr, "emulator: %s (%s, block %u,%u, thread %u, last stopped on line %d)\n", fault,
            kernel->name, here->block.x, here->block.y, here->thread.x, running->stop.line);
    abort();
}

void block_barrier(int line) { yield({Stop::AT_BARRIER, line, nullptr}); }

void warp_collective(WarpOperation operation, void* operands, int line) {
    running->operands = operands;
    yield({Stop::AT_COLLECTIVE, line, operation});
}

void start_copy(Copy copy) { running->copies.emplace_back(copy, running->committed_groups); }

void commit_copies() { running->committed_groups++; }

Copy take_due_copy(unsigned pending) {
    if (running->copies.empty()) return {};
    const auto [copy, group] = running->copies.front();
    if (group + pending >= running->committed_groups) return {};
    running->copies.pop_front();
    return copy;
}

}  // namespace emulator
