// Ends a step of top-k or top-p sampling: Gumbel-max over the words above the cut. One block a slot.

#include "gumbel.cuh"
#include "select.cuh"
#include "softmax.cuh"
#include "step.cuh"

struct SampleMemory {
    Histogram histogram;
    u64 warp_winners[WARPS];
};

KERNEL(SampleTop) {
    const u32 slot = blockIdx.x;
    if (slot >= live_count(args.step)) return;
    SampleMemory& memory = shared_memory<SampleMemory, SELECT_SHARED_BYTES>();
    const Summary all = summarize(args.scores, slot);
    const f32 temperature = args.sampling.temperature;

    u64 bound = 0;
    auto for_each_kept = [&](auto visit) {
        for_each_word(args.scores, slot, [&](u64 key) {
            if (key >= bound) visit(key);
        });
    };
    if (args.top_k) bound = cut_by_count(memory.histogram, for_each_kept, args.top_k);
    if (args.top_p < 1.0f) {
        const f32 coldness = 1.0f / temperature;
        auto mass = [&](u64 key) { return __expf((score_of(key) - all.logit) * coldness); };
        auto share = [&](f32 total) { return args.top_p * total; };
        bound = max(bound, cut_by_weight(memory.histogram, for_each_kept, mass, share));
    }

    const u32 row = args.step.live[slot].row;
    const NoiseKey noise = args.sampling.keys[row];
    u64 winner = 0;
    for_each_kept([&](u64 key) {
        const u32 word = index_of(key);
        const Four<u32> bits = word_noise(noise, args.step.number, word);
        // Indexing by a variable would move the bits out of registers.
        const u32 own =
            word & 2 ? (word & 1 ? bits.at[3] : bits.at[2]) : (word & 1 ? bits.at[1] : bits.at[0]);
        winner = max(winner, make_key(perturb(score_of(key), own, temperature), word));
    });
    winner = warp_best(winner);
    if (lane() == 0) memory.warp_winners[warp()] = winner;
    __syncthreads();

    if (threadIdx.x != 0) return;
    for (u32 other = 1; other < WARPS; other++) winner = max(winner, memory.warp_winners[other]);
    const u32* logits = args.scores.logits + u64(slot) * args.scores.tiles * TILE_COLUMNS;
    append(args.step, row, winner, winner ? from_ordered(logits[index_of(winner)]) - all.log_sum : 0.0f);
}
