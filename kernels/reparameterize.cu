// z = mean + spread * exp(log_variance / 2) * noise, with the noise of NoiseKey::normals. One block a row.

#include "philox.cuh"

DEVICE f32 unit_interval(u32 bits) { return (f32(bits >> 9) + 0.5f) * 0x1p-23f; }

// Box-Muller: each block of bits gives two pairs of a cosine and a sine.
DEVICE f32 normal(const NoiseKey& key, u32 index) {
    const Four<u32> bits = random_block(key, index / 4);
    const bool second_pair = index / 2 % 2;
    const f32 radius = sqrtf(-2.0f * logf(unit_interval(second_pair ? bits.at[2] : bits.at[0])));
    const f32 half_turns = 2.0f * unit_interval(second_pair ? bits.at[3] : bits.at[1]);
    return radius * (index % 2 ? sinpif(half_turns) : cospif(half_turns));
}

KERNEL(Reparameterize) {
    const NoiseKey key = args.keys[blockIdx.x];
    const f32* mean = args.posterior + u64(blockIdx.x) * 2 * args.latent;
    const f32* log_variance = mean + args.latent;
    for (u32 i = threadIdx.x; i < args.latent; i += THREADS) {
        const f32 deviation = args.spread * expf(0.5f * log_variance[i]);
        args.z[u64(blockIdx.x) * args.latent + i] = mean[i] + deviation * normal(key, i);
    }
}
