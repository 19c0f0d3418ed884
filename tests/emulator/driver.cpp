// The part of libcuda that the backend calls. Work runs as it is enqueued, under one lock.
//
// EMULATED_DRIVER_VERSION (such as 11080) and EMULATED_CAPABILITY (such as 75) imitate older systems.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "runtime.h"

using namespace emulator;

namespace {

enum Status { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
enum Attribute { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, MEMORY_POOLS_SUPPORTED = 115 };
constexpr int MAX_DYNAMIC_SHARED_SIZE = 8;
// The least that any supported GPU offers a block.
constexpr int SHARED_LIMIT = 99 << 10;

std::mutex lock;
thread_local void* current_context;
// Stands for every context, module and stream.
char handle;

std::map<std::string, Kernel>& kernels() {
    static std::map<std::string, Kernel> all;
    return all;
}

// Each pinned allocation, with the bytes of a copy that the host has not yet waited for.
std::map<void*, std::vector<char>> pinned;

int setting(const char* name, int otherwise) {
    const char* text = getenv(name);
    return text ? atoi(text) : otherwise;
}

template <class T>
Status answer(T* result, T value) {
    *result = value;
    return SUCCESS;
}

// Does work that needs a context.
template <class Work>
Status submit(Work work) {
    if (!current_context) return INVALID_CONTEXT;
    const std::lock_guard guard(lock);
    work();
    return SUCCESS;
}

Status deliver_copies() {
    return submit([] {
        for (auto& [memory, arriving] : pinned) {
            std::copy(arriving.begin(), arriving.end(), static_cast<char*>(memory));
            arriving.clear();
        }
    });
}

}  // namespace

bool emulator::register_kernel(const char* name, Body body) {
    return kernels().emplace(name, Kernel{name, body}).second;
}

#define API extern "C" __attribute__((visibility("default"))) Status

// Devices.

API cuInit(unsigned) { return SUCCESS; }
API cuDriverGetVersion(int* version) { return answer(version, setting("EMULATED_DRIVER_VERSION", 12000)); }
API cuGetErrorString(int, const char** text) { return answer(text, "the emulator refused a call"); }
API cuDeviceGetCount(int* count) { return answer(count, 1); }
API cuDeviceGet(int* device, int ordinal) { return ordinal == 0 ? answer(device, 0) : INVALID_VALUE; }

API cuDeviceGetName(char* name, int capacity, int) {
    snprintf(name, capacity, "Emulated GPU");
    return SUCCESS;
}

API cuDeviceGetAttribute(int* value, int attribute, int) {
    const int capability = setting("EMULATED_CAPABILITY", 80);
    if (attribute == CAPABILITY_MAJOR) return answer(value, capability / 10);
    if (attribute == CAPABILITY_MINOR) return answer(value, capability % 10);
    return attribute == MEMORY_POOLS_SUPPORTED ? answer(value, 1) : INVALID_VALUE;
}

// Contexts, streams and events.

API cuDevicePrimaryCtxRetain(char** context, int) { return answer(context, &handle); }
API cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
API cuCtxGetCurrent(void** context) { return answer(context, current_context); }
API cuCtxSetCurrent(void* context) { return answer(&current_context, context); }
API cuStreamCreate(char** stream, unsigned) { return answer(stream, &handle); }
API cuStreamDestroy_v2(void*) { return SUCCESS; }
API cuStreamSynchronize(void*) { return deliver_copies(); }
API cuStreamWaitEvent(void*, void*, unsigned) { return SUCCESS; }
API cuEventCreate(bool** recorded, unsigned) { return answer(recorded, new bool(false)); }
API cuEventRecord(bool* recorded, void*) { return answer(recorded, true); }
API cuEventSynchronize(bool* recorded) { return *recorded ? deliver_copies() : SUCCESS; }

API cuEventDestroy_v2(bool* recorded) {
    delete recorded;
    return SUCCESS;
}

// Memory. Each allocation is a heap block of its exact size, which AddressSanitizer guards.

API cuMemAllocAsync(void** memory, size_t bytes, void*) {
    if (bytes == 0) return INVALID_VALUE;
    if (posix_memalign(memory, 256, bytes) != 0) return OUT_OF_MEMORY;
    // NaN in every floating-point format, and an index far out of range.
    memset(*memory, 0xFF, bytes);
    return submit([&] { races::allocated(*memory, bytes); });
}

API cuMemFreeAsync(void* memory, void*) {
    return submit([&] {
        races::freed(memory);
        free(memory);
    });
}

API cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
    return submit([&] { pinned[*memory = malloc(bytes)] = {}; });
}

API cuMemFreeHost(void* memory) {
    return submit([&] {
        pinned.erase(memory);
        free(memory);
    });
}

API cuMemsetD8Async(void* memory, unsigned char value, size_t bytes, void*) {
    return submit([&] { races::host_wrote(memset(memory, value, bytes), bytes); });
}

API cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void*) {
    return submit([&] { races::host_wrote(memcpy(to, from, bytes), bytes); });
}

// A copy to pinned memory arrives only when the host waits for it, and reads as zeros until then.
API cuMemcpyDtoHAsync_v2(void* to, const char* from, size_t bytes, void*) {
    return submit([&] {
        if (!pinned.contains(to)) return void(memcpy(to, from, bytes));
        pinned[to].assign(from, from + bytes);
        memset(to, 0, bytes);
    });
}

// Kernels. The PTX is ignored: the same source is compiled into this library.

API cuModuleLoadData(char** module, const void*) { return answer(module, &handle); }
API cuModuleUnload(void*) { return SUCCESS; }

API cuModuleGetFunction(Kernel** kernel, void*, const char* name) {
    return kernels().contains(name) ? answer(kernel, &kernels().at(name)) : NOT_FOUND;
}

API cuFuncSetAttribute(Kernel* kernel, int attribute, int value) {
    if (attribute != MAX_DYNAMIC_SHARED_SIZE || value > SHARED_LIMIT) return INVALID_VALUE;
    return submit([&] { kernel->max_shared_bytes = value; });
}

API cuLaunchKernel(Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void*, void** arguments,
                   void**) {
    const bool grid_fits =
        grid_x >= 1 && grid_x < 1u << 31 && grid_y >= 1 && grid_y < 1u << 16 && grid_z == 1;
    const bool block_fits = block_x >= 1 && block_x <= 1024 && block_x % LANES == 0 && block_y * block_z == 1;
    if (!grid_fits || !block_fits || shared_bytes > kernel->max_shared_bytes) return INVALID_VALUE;
    return submit([&] { run_grid(*kernel, arguments[0], {grid_x, grid_y}, block_x, shared_bytes); });
}
