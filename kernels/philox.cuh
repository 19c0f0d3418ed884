// Philox4x32-10, bit for bit as NoiseKey::block in src/backend/noise.rs.
#pragma once

#include "common.cuh"

DEVICE Four<u32> random_block(const NoiseKey& key, u32 position) {
    u32 k0 = key.seed[0], k1 = key.seed[1];
    Four<u32> c = {{position, key.counter[0], key.counter[1], key.counter[2]}};
#pragma unroll
    for (u32 round = 0; round < 10; round++) {
        const u64 a = u64(c.at[0]) * 0xD2511F53u, b = u64(c.at[2]) * 0xCD9E8D57u;
        c = {{u32(b >> 32) ^ c.at[1] ^ k0, u32(b), u32(a >> 32) ^ c.at[3] ^ k1, u32(a)}};
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    return c;
}
