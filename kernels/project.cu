// The output layer, fused with bans, Gumbel noise, argmax and the softmax's normaliser. A tile's logits
// stay in shared memory unless the search needs them. The grid is runs of slots by tiles of words.

#include "bans.cuh"
#include "gumbel.cuh"
#include "product.cuh"
#include "softmax.cuh"

static_assert(TILE_COLUMNS == 4 * WARP, "a warp takes a row of the tile, four words to a lane");

// Reduces one slot's logits over the tile.
DEVICE void score_slot(const Project& args, u32 slot, const Four<f32>& logits, u32 forbidden) {
    const u32 row = args.step.live[slot].row, first_word = first_own_word();
    forbidden |= now_forbidden(args.bans, args.step, row);

    Four<f32> scores = logits;
    if (args.sampling.keys) {
        const Four<u32> bits = word_noise(args.sampling.keys[row], args.step.number, first_word);
#pragma unroll
        for (u32 i = 0; i < 4; i++)
            scores.at[i] = perturb(logits.at[i], bits.at[i], args.sampling.temperature);
    }

    Summary own = {};
    Four<u32> ordered;
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
        ordered.at[i] = forbidden >> i & 1 ? 0u : to_ordered(scores.at[i]);
        const u64 key = ordered_key(ordered.at[i], first_word + i);
        if (ordered.at[i] && key > own.best) own = {key, logits.at[i], 0.0f};
    }
    if (args.normalize) {
        own.log_sum = warp_log_sum_exp([&](auto visit) {
#pragma unroll
            for (u32 i = 0; i < 4; i++) visit(logits.at[i]);
        });
    }

    const u64 place = u64(slot) * args.scores.tiles + blockIdx.y;
    // The winner's lane writes. If all are forbidden, key 0 names the last lane, whose summary is as good.
    if (index_of(warp_best(own.best)) / 4 % WARP == lane()) args.scores.summaries[place] = own;
    if (args.scores.logits) reinterpret_cast<Four<u32>*>(args.scores.logits)[place * WARP + lane()] = ordered;
}

KERNEL(Project) {
    const u32 first = blockIdx.x * TILE_ROWS, count = live_count(args.step);
    if (first >= count) return;
    const u32 slots = min(TILE_ROWS, count - first), forbidden = always_forbidden(args.bans);
    // LOWEST keeps the columns past the vocabulary's end out of the normaliser.
    Four<f32> bias;
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
        const u32 word = first_own_word() + i;
        bias.at[i] = word < args.output.outputs ? widen(args.output.bias[word]) : LOWEST;
    }

    auto state_row = [&](u32 slot) { return args.step.live[first + slot].row; };
    const WideTile& tile = multiply_outputs(slots, args.states, state_row, args.output);
#pragma unroll 1
    for (u32 slot = warp(); slot < slots; slot += WARPS) {
        Four<f32> logits = reinterpret_cast<const Four<f32>*>(tile.sums[slot])[lane()];
#pragma unroll
        for (u32 i = 0; i < 4; i++) logits.at[i] += bias.at[i];
        score_slot(args, first + slot, logits, forbidden);
    }
}
