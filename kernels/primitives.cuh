// The only inline PTX. The emulator has a stand-in for each definition here.
#pragma once

using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
struct f16 {
    unsigned short bits;
};

#ifdef __CUDACC__

#define DEVICE static __device__ __forceinline__
// Shared memory lets three tiles run on a multiprocessor, so a block may take a third of the registers.
#define KERNEL(Arguments) \
    extern "C" __global__ void __launch_bounds__(THREADS, 3) run##Arguments(const Arguments args)

DEVICE void* shared_base() {
    extern __shared__ __align__(128) char bytes[];
    return bytes;
}

DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

DEVICE f32 widen(f16 x) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

DEVICE f16 narrow(f32 x) {
    f16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
    return half;
}

// Starts copying 16 bytes from global to shared memory.
DEVICE void copy_async(void* to, const void* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from))
                 : "memory");
}

// Closes a group of this thread's copies.
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but this thread's latest PENDING groups.
template <int PENDING>
DEVICE void await_copies() {
    asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}

// Loads four 8x8 matrices of halves. Lane l points at row l % 8 of matrix l / 8, and receives from
// each matrix the pair l % 4 of row l / 4.
DEVICE void load_matrices(u32 (&pairs)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// c (16x8) += a (16x16) * b (16x8) on the tensor cores.
DEVICE void multiply_add(f32 (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
