// The bookkeeping of a decoding step.
#pragma once

#include "ranking.cuh"

// As in src/backend/decode.rs.
constexpr u32 END = 0;
constexpr u32 UNKNOWN = 1;

DEVICE u32 live_count(const Step& step) { return step.counts[step.number]; }

DEVICE Choice& choice_at(const Step& step, u32 row, u32 position) {
    return step.history[u64(position) * step.rows + row];
}

// Enters a row for the next step. Which slot it gets varies from run to run, and changes no result.
DEVICE void keep_alive(const Step& step, const Slot& slot) {
    step.next[atomicAdd(&step.counts[step.number + 1], 1u)] = slot;
}

// Extends a sentence that has one row by the word of `key`.
DEVICE void append(const Step& step, u32 row, u64 key, f32 log_prob) {
    // Were every word forbidden, ending keeps the next look-up within the embedding.
    const u32 word = key ? index_of(key) : END;
    choice_at(step, row, step.number) = {word, log_prob};
    if (word != END) keep_alive(step, {row, row, word});
}
