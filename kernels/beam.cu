// Ends a step of beam search. A sentence has `width` rows, which hold its prefixes from best to worst.

#include "select.cuh"
#include "softmax.cuh"
#include "step.cuh"

struct BeamMemory {
    Histogram histogram;
    Candidate kept[MAX_BEAM];
    Candidate ranked[MAX_BEAM];
    u32 count;
};

DEVICE BeamMemory& beam_memory() { return shared_memory<BeamMemory, SELECT_SHARED_BYTES>(); }

DEVICE Candidate extension(u32 prefix, u32 word, f32 total, f32 log_prob) {
    const f32 score = total + log_prob;
    return {make_key(score, prefix << WORD_BITS | word), score, log_prob};
}

DEVICE u32 prefix_of(const Candidate& candidate) { return index_of(candidate.key) >> WORD_BITS; }
DEVICE u32 word_of(const Candidate& candidate) { return index_of(candidate.key) % (1u << WORD_BITS); }

// Leaves the best `width` candidates in `ranked`, best first, and returns how many there are.
template <class ForEach>
DEVICE u32 rank_best(ForEach for_each_candidate, u32 width) {
    BeamMemory& memory = beam_memory();
    if (threadIdx.x == 0) memory.count = 0;
    auto for_each_key = [&](auto visit) {
        for_each_candidate([&](const Candidate& candidate) { visit(candidate.key); });
    };
    const u64 bound = cut_by_count(memory.histogram, for_each_key, width);
    for_each_candidate([&](const Candidate& candidate) {
        if (candidate.key >= bound) memory.kept[atomicAdd(&memory.count, 1u)] = candidate;
    });
    __syncthreads();

    const u32 count = memory.count;
    if (threadIdx.x < count) {
        const Candidate own = memory.kept[threadIdx.x];
        u32 rank = 0;
        for (u32 other = 0; other < count; other++) rank += memory.kept[other].key > own.key;
        memory.ranked[rank] = own;
    }
    __syncthreads();
    return count;
}

// Finds each live prefix's best extensions. One block a slot.
KERNEL(ExtendPrefixes) {
    const u32 slot = blockIdx.x, width = args.step.width;
    if (slot >= live_count(args.step)) return;
    const u32 row = args.step.live[slot].row, prefix = row % width;
    const f32 total = args.beams.totals[row], log_sum = summarize(args.scores, slot).log_sum;
    auto for_each_extension = [&](auto visit) {
        for_each_word(args.scores, slot, [&](u64 key) {
            visit(extension(prefix, index_of(key), total, score_of(key) - log_sum));
        });
    };
    if (threadIdx.x < rank_best(for_each_extension, width)) {
        args.beams.candidates[u64(row) * width + threadIdx.x] = beam_memory().ranked[threadIdx.x];
    }
}

// Gives each of the sentence's first `count` rows the history of the prefix that it extends.
DEVICE void inherit_histories(const Step& step, u32 first_row, const Candidate* ranked, u32 count) {
    const u32 positions = THREADS / step.width, rank = threadIdx.x % step.width,
              offset = threadIdx.x / step.width;
    for (u32 first = 0; first < step.number; first += positions) {
        const u32 position = first + offset;
        const bool copies = rank < count && offset < positions && position < step.number;
        Choice choice = {};
        if (copies) choice = choice_at(step, first_row + prefix_of(ranked[rank]), position);
        // The rows are permuted in place, so all are read before any is written.
        __syncthreads();
        if (copies) choice_at(step, first_row + rank, position) = choice;
    }
}

// Makes the best candidates the new prefixes. One block a sentence.
KERNEL(AdvanceBeams) {
    const u32 width = args.step.width, first_row = blockIdx.x * width;
    Candidate* candidates = args.beams.candidates + u64(first_row) * width;
    // The best prefix has an extension until the search is over.
    if (candidates[0].key == 0) return;
    auto for_each_candidate = [&](auto visit) {
        for (u32 i = threadIdx.x; i < width * width; i += THREADS) {
            const Candidate candidate = candidates[i];
            if (candidate.key) visit(candidate);
        }
    };
    const u32 count = rank_best(for_each_candidate, width);
    const Candidate* ranked = beam_memory().ranked;
    const bool over = word_of(ranked[0]) == END;
    inherit_histories(args.step, first_row, ranked, count);

    // Empties the candidates for the next step, except that an ended prefix stands again at its score.
    for (u32 i = threadIdx.x; i < width * width; i += THREADS) {
        const u32 rank = i / width;
        const bool stands = !over && i % width == 0 && rank < count && word_of(ranked[rank]) == END;
        candidates[i] = stands ? extension(rank, END, ranked[rank].score, 0.0f) : Candidate{};
    }

    if (threadIdx.x >= count) return;
    const Candidate own = ranked[threadIdx.x];
    const u32 row = first_row + threadIdx.x, word = word_of(own);
    choice_at(args.step, row, args.step.number) = {word, own.log_prob};
    args.beams.totals[row] = own.score;
    if (!over && word != END) keep_alive(args.step, {row, first_row + prefix_of(own), word});
}
