// Request::allows, for a warp whose lanes hold four consecutive words each of tile blockIdx.y.
#pragma once

#include "step.cuh"

DEVICE u32 first_own_word() { return blockIdx.y * TILE_COLUMNS + 4 * lane(); }

// The bit that stands for `word` among the lane's four, or 0.
DEVICE u32 own_bit(u32 word) { return word / 4 == first_own_word() / 4 ? 1u << word % 4 : 0u; }

// The lane's words that no sentence may use.
DEVICE u32 always_forbidden(const Bans& bans) {
    return bans.words[first_own_word() / 32] >> first_own_word() % 32 & 0xFu;
}

// Whether the `length` words before `position` are also the row's last.
DEVICE bool follows_the_last_words(const Step& step, u32 row, u32 position, u32 length) {
    for (u32 back = 1; back <= length; back++) {
        const u32 then = choice_at(step, row, position - back).word;
        if (then != choice_at(step, row, step.number - back).word) return false;
    }
    return true;
}

// The lane's words that would repeat a run of n. Lanes search apart, then share their few finds.
DEVICE u32 repeating_words(const Step& step, u32 row, u32 n) {
    u32 forbidden = 0;
    for (u32 first = n - 1; first < step.number; first += WARP) {
        const u32 position = first + lane();
        const u32 word = position < step.number ? choice_at(step, row, position).word : ~0u;
        const bool found =
            word / TILE_COLUMNS == blockIdx.y && follows_the_last_words(step, row, position, n - 1);
        for (u32 finders = __ballot_sync(ALL_LANES, found); finders; finders &= finders - 1) {
            forbidden |= own_bit(__shfl_sync(ALL_LANES, word, __ffs(finders) - 1));
        }
    }
    return forbidden;
}

DEVICE u32 unknowns_used(const Step& step, u32 row) {
    u32 used = 0;
    for (u32 position = lane(); position < step.number; position += WARP) {
        used += choice_at(step, row, position).word == UNKNOWN;
    }
    return __reduce_add_sync(ALL_LANES, used);
}

// The lane's words that the row's history forbids.
DEVICE u32 now_forbidden(const Bans& bans, const Step& step, u32 row) {
    u32 forbidden = bans.no_repeat_ngram ? repeating_words(step, row, bans.no_repeat_ngram) : 0u;
    if (blockIdx.y == 0) {
        if (step.number == 0) forbidden |= own_bit(END);
        if (unknowns_used(step, row) >= bans.unknown_budgets[row / step.width]) forbidden |= own_bit(UNKNOWN);
    }
    return forbidden;
}
