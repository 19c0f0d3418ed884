// What a warp's collective instructions compute. Fragment layouts are those of the PTX ISA manual.

#include <algorithm>
#include <bit>

#include "emulator.h"

namespace emulator {
namespace {

template <class Operands>
Operands& of(void* lane) {
    return *static_cast<Operands*>(lane);
}

template <class Combine>
void reduce(void* const (&lanes)[LANES], Combine combine) {
    uint32_t result = 0;
    for (void* lane : lanes) result = combine(result, of<Reduce>(lane).value);
    for (void* lane : lanes) of<Reduce>(lane).value = result;
}

// Element i of a fragment, whose registers hold two halves each, the first in the low bits.
float element(const uint32_t* fragment, unsigned i) {
    return float(std::bit_cast<_Float16>(uint16_t(fragment[i / 2] >> i % 2 * 16)));
}

}  // namespace

void Shuffle::run(void* const (&lanes)[LANES]) {
    for (void* lane : lanes) {
        Shuffle& own = of<Shuffle>(lane);
        own.result = of<Shuffle>(lanes[own.source_lane % LANES]).value;
    }
}

void Reduce::sum(void* const (&lanes)[LANES]) {
    reduce(lanes, [](uint32_t x, uint32_t y) { return x + y; });
}

void Reduce::maximum(void* const (&lanes)[LANES]) {
    reduce(lanes, [](uint32_t x, uint32_t y) { return std::max(x, y); });
}

void LoadMatrices::run(void* const (&lanes)[LANES]) {
    for (unsigned lane = 0; lane < LANES; lane++) {
        for (unsigned matrix = 0; matrix < 4; matrix++) {
            const LoadMatrices& row_owner = of<LoadMatrices>(lanes[8 * matrix + lane / 4]);
            of<LoadMatrices>(lanes[lane]).result[matrix] = row_owner.row[lane % 4];
        }
    }
}

// mma.m16n8k16. The manual calls lane / 4 the group, and lane % 4 the thread in the group.
void MultiplyAdd::run(void* const (&lanes)[LANES]) {
    float a[16][16], b[16][8], product[16][8] = {};
    for (unsigned lane = 0; lane < LANES; lane++) {
        const MultiplyAdd& own = of<MultiplyAdd>(lanes[lane]);
        const unsigned group = lane / 4, pair = lane % 4 * 2;
        for (unsigned i = 0; i < 8; i++)
            a[group + i / 2 % 2 * 8][pair + i % 2 + i / 4 * 8] = element(own.a, i);
        for (unsigned i = 0; i < 4; i++) b[pair + i % 2 + i / 2 * 8][group] = element(own.b, i);
    }
    for (unsigned row = 0; row < 16; row++) {
        for (unsigned k = 0; k < 16; k++) {
            for (unsigned column = 0; column < 8; column++) product[row][column] += a[row][k] * b[k][column];
        }
    }
    for (unsigned lane = 0; lane < LANES; lane++) {
        float* c = of<MultiplyAdd>(lanes[lane]).c;
        for (unsigned i = 0; i < 4; i++) c[i] += product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
    }
}

}  // namespace emulator
