// Gumbel-max sampling: the argmax of logit / temperature + noise is a draw from the softmax.
#pragma once

#include "philox.cuh"

// The bits of the four words around `word`, at one step of one sentence.
DEVICE Four<u32> word_noise(const NoiseKey& key, u32 step, u32 word) {
    return random_block(key, (step << WORD_BITS | word) / 4);
}

DEVICE f32 perturb(f32 logit, u32 bits, f32 temperature) {
    // A rare word wins on a tiny `uniform`, where a float keeps all 32 bits and log1p loses none.
    const f32 uniform = fminf((f32(bits) + 0.5f) * 0x1p-32f, 1.0f - 0x1p-24f);
    const f32 noise = -__logf(-log1pf(-uniform));
    // Shrinking one term, rather than growing the other, cannot overflow.
    return temperature < 1.0f ? fmaf(noise, temperature, logit) : fmaf(logit, 1.0f / temperature, noise);
}
