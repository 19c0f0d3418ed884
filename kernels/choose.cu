// Ends a step of greedy search or temperature sampling: the best of the tiles' winners. One warp a slot.

#include "softmax.cuh"
#include "step.cuh"

KERNEL(ChooseBest) {
    const u32 slot = blockIdx.x * WARPS + warp();
    if (slot >= live_count(args.step)) return;
    const Summary all = summarize(args.scores, slot);
    if (lane() == 0) append(args.step, args.step.live[slot].row, all.best, all.logit - all.log_sum);
}
