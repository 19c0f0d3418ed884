// The softmax's normaliser. The projection takes it over each tile's logits, and whoever chooses the
// word takes it again over the tiles, so log-probabilities need no stored logits.
#pragma once

#include "ranking.cuh"

// Its exponential is 0. Unlike an infinity, it can be subtracted from itself.
constexpr f32 LOWEST = -3.0e38f;

// log(sum(exp(x))) over a warp. for_each(visit) gives the lane's values, and is called twice.
template <class ForEach>
DEVICE f32 warp_log_sum_exp(ForEach for_each) {
    f32 peak = LOWEST, sum = 0.0f;
    for_each([&](f32 x) { peak = fmaxf(peak, x); });
    peak = from_ordered(__reduce_max_sync(ALL_LANES, to_ordered(peak)));
    for_each([&](f32 x) { sum += __expf(x - peak); });
    return peak + logf(lane_sum(sum));
}

// A slot's summary over the whole vocabulary, for every lane of the calling warp.
DEVICE Summary summarize(const Scores& scores, u32 slot) {
    const Summary* tiles = scores.summaries + u64(slot) * scores.tiles;
    u64 best = 0;
    for (u32 tile = lane(); tile < scores.tiles; tile += WARP) best = max(best, tiles[tile].best);
    best = warp_best(best);
    const f32 log_sum = warp_log_sum_exp([&](auto visit) {
        for (u32 tile = lane(); tile < scores.tiles; tile += WARP) visit(tiles[tile].log_sum);
    });
    return {best, best ? tiles[index_of(best) / TILE_COLUMNS].logit : 0.0f, log_sum};
}
