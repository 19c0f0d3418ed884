// Radix selection: finds where to cut a ranking without sorting it. Each thread fills bins of its own,
// so there are no atomics and the sums have one order.
#pragma once

#include "ranking.cuh"

constexpr u32 DIGIT_BITS = 4;
constexpr u32 DIGITS = 1 << DIGIT_BITS;

struct alignas(8) Bin {
    f32 weight;
    u32 count;
};

struct Histogram {
    Bin own[DIGITS][THREADS];
    Bin total[DIGITS];
};

// Visits the thread's share of the keys of a slot's allowed words.
template <class Visit>
DEVICE void for_each_word(const Scores& scores, u32 slot, Visit visit) {
    const u32 fours = scores.tiles * (TILE_COLUMNS / 4);
    const Four<u32>* row = reinterpret_cast<const Four<u32>*>(scores.logits) + u64(slot) * fours;
    // The next four load while these are visited.
    Four<u32> ahead = row[min(threadIdx.x, fours - 1)];
#pragma unroll 1
    for (u32 four = threadIdx.x; four < fours; four += THREADS) {
        const Four<u32> ordered = ahead;
        ahead = row[min(four + THREADS, fours - 1)];
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            if (ordered.at[i]) visit(ordered_key(ordered.at[i], 4 * four + i));
        }
    }
}

// Totals, by their digit at `shift`, the keys whose higher digits are those of `prefix`.
template <class ForEach, class Weight>
DEVICE void tally(Histogram& histogram, ForEach for_each_key, Weight weight, u64 prefix, u32 shift) {
    for (u32 digit = 0; digit < DIGITS; digit++) histogram.own[digit][threadIdx.x] = {};
    for_each_key([&](u64 key) {
        const u64 digit = (key ^ prefix) >> shift;
        if (digit >= DIGITS) return;
        Bin& bin = histogram.own[digit][threadIdx.x];
        bin = {bin.weight + weight(key), bin.count + 1};
    });
    __syncthreads();

    constexpr u32 TEAM = THREADS / DIGITS;
    const u32 digit = threadIdx.x / TEAM, member = threadIdx.x % TEAM;
    Bin sum = {};
#pragma unroll
    for (u32 i = 0; i < THREADS / TEAM; i++) {
        const Bin bin = histogram.own[digit][i * TEAM + member];
        sum = {sum.weight + bin.weight, sum.count + bin.count};
    }
    sum = {lane_sum<TEAM>(sum.weight), lane_sum<TEAM>(sum.count)};
    if (member == 0) histogram.total[digit] = sum;
    __syncthreads();
}

// A bound that is met by the fewest highest keys whose weights reach goal_for(the weight of all), or by
// all keys if they fall short. The whole block calls it; for_each_key(visit) gives a thread's share.
template <class ForEach, class Weight, class Goal>
DEVICE u64 cut_by_weight(Histogram& histogram, ForEach for_each_key, Weight weight, Goal goal_for) {
    u64 prefix = 0;
    f32 goal = 0.0f;
#pragma unroll 1
    for (u32 shift = 64 - DIGIT_BITS;; shift -= DIGIT_BITS) {
        tally(histogram, for_each_key, weight, prefix, shift);
        if (shift == 64 - DIGIT_BITS) {
            f32 all = 0.0f;
            for (u32 digit = 0; digit < DIGITS; digit++) all += histogram.total[digit].weight;
            goal = goal_for(all);
        }
        // Stops at the bin in which the goal is reached, or else at the last one that has keys.
        Bin last = {};
        u32 last_digit = 0;
#pragma unroll 1
        for (u32 digit = DIGITS; digit-- > 0;) {
            const Bin bin = histogram.total[digit];
            if (bin.count == 0) continue;
            goal -= last.weight;
            last = bin;
            last_digit = digit;
            if (bin.weight >= goal) break;
        }
        prefix |= u64(last_digit) << shift;
        // Keys differ, so the last digit at the latest leaves one.
        if (last.count <= 1 || last.weight <= goal || shift == 0) return prefix;
    }
}

// A bound that is met by the `count` highest keys. Floats count exactly up to 2^24.
template <class ForEach>
DEVICE u64 cut_by_count(Histogram& histogram, ForEach for_each_key, u32 count) {
    return cut_by_weight(histogram, for_each_key, [](u64) { return 1.0f; }, [&](f32) { return f32(count); });
}
