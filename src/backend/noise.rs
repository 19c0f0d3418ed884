//! Counter-based noise (Philox4x32-10; Salmon et al., 2011). A value depends on its key and its
//! position alone, so no generator state is carried between items, threads or training steps.

use std::f32::consts::TAU;
use std::ops::{BitAnd, BitXor, Mul, Shr};

/// What a stream of noise is for; streams of one item never overlap.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum Stream {
    Meaning = 0,
    Syntax = 1,
    Words = 2,
    Weights = 3,
    Shuffle = 4,
    Corruption = 5,
    Dropout = 6,
    Resampling = 7,
    Tuning = 8,
}

/// Names a stream of random blocks. Its layout is shared with the CUDA kernels.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct NoiseKey {
    /// Philox's key.
    pub seed: [u32; 2],
    /// The last three words of Philox's counter; the first is the block's position.
    pub counter: [u32; 3],
}

impl NoiseKey {
    /// `variant` is under 2²⁴.
    pub fn new(seed: u64, stream: Stream, item: u64, variant: u32) -> Self {
        let halves = |x: u64| [x as u32, (x >> 32) as u32];
        let [low, high] = halves(item);
        Self { seed: halves(seed), counter: [(stream as u32) << 24 | variant, low, high] }
    }

    /// The 128 random bits at `position`.
    #[inline(always)]
    pub fn block(&self, position: u32) -> [u32; 4] {
        let [a, b, c, d] = self.blocks(u64::from(position), 0);
        [a as u32, b as u32, c as u32, d as u32]
    }

    /// The four words of the block at each position, for a `u64` or a vector of them. Only the low
    /// half of a lane counts; leaving the high half as it falls spares vector code all shuffles.
    #[inline(always)]
    pub fn blocks<T>(&self, positions: T, zero: T) -> [T; 4]
    where
        T: Copy + BitAnd<u64, Output = T> + Mul<u64, Output = T> + Shr<u32, Output = T>,
        T: BitXor<u64, Output = T> + BitXor<T, Output = T>,
    {
        const LOW: u64 = u32::MAX as u64;
        let [mut k0, mut k1] = self.seed;
        let [c1, c2, c3] = self.counter;
        let mut c = [positions, zero ^ u64::from(c1), zero ^ u64::from(c2), zero ^ u64::from(c3)];
        for _ in 0..10 {
            let (a, b) = ((c[0] & LOW) * 0xD251_1F53, (c[2] & LOW) * 0xCD9E_8D57);
            c = [(b >> 32) ^ (c[1] ^ u64::from(k0)), b, (a >> 32) ^ (c[3] ^ u64::from(k1)), a];
            k0 = k0.wrapping_add(0x9E37_79B9);
            k1 = k1.wrapping_add(0xBB67_AE85);
        }
        c
    }

    /// Fills `out` with standard normals: block `i` gives values `4i..4i + 4`, by two Box-Muller pairs.
    pub fn normals(&self, out: &mut [f32]) {
        for (position, four) in out.chunks_mut(4).enumerate() {
            let bits = self.block(position as u32);
            for (pair, bits) in four.chunks_mut(2).zip(bits.chunks(2)) {
                let radius = (-2.0 * unit(bits[0]).ln()).sqrt();
                let (sin, cos) = (TAU * unit(bits[1])).sin_cos();
                pair.copy_from_slice(&[radius * cos, radius * sin][..pair.len()]);
            }
        }
    }

    /// The stream's words in order, for work on the host.
    pub fn draws(self) -> Draws {
        Draws { key: self, drawn: 0, block: [0; 4] }
    }
}

/// Maps random bits to the open interval (0, 1), in steps of 2⁻²³.
#[inline(always)]
pub fn unit(bits: u32) -> f32 {
    ((bits >> 9) as f32 + 0.5) / (1 << 23) as f32
}

/// A cursor over one stream.
pub struct Draws {
    key: NoiseKey,
    drawn: u64,
    block: [u32; 4],
}

impl Draws {
    fn bits(&mut self) -> u32 {
        let lane = (self.drawn % 4) as usize;
        if lane == 0 {
            self.block = self.key.block((self.drawn / 4) as u32);
        }
        self.drawn += 1;
        self.block[lane]
    }

    /// Uniform in `-limit..limit`.
    pub fn symmetric(&mut self, limit: f32) -> f32 {
        (2.0 * unit(self.bits()) - 1.0) * limit
    }

    pub fn chance(&mut self, probability: f32) -> bool {
        unit(self.bits()) < probability
    }

    pub fn below(&mut self, limit: usize) -> usize {
        ((u64::from(self.bits()) * limit as u64) >> 32) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_matches_the_published_vectors() {
        let zero = NoiseKey { seed: [0; 2], counter: [0; 3] };
        assert_eq!(zero.block(0), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        let pi = NoiseKey { seed: [0xa4093822, 0x299f31d0], counter: [0x85a308d3, 0x13198a2e, 0x03707344] };
        assert_eq!(pi.block(0x243f6a88), [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]);
    }

    #[test]
    fn normals_have_the_moments_of_a_standard_normal() {
        let mut values = vec![0.0; 200_001];
        NoiseKey::new(1, Stream::Meaning, 2, 3).normals(&mut values);
        for (power, expected) in [(1, 0.0), (2, 1.0), (3, 0.0), (4, 3.0)] {
            let moment = values.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / values.len() as f64;
            assert!(
                (moment - expected).abs() < 0.01 * f64::from(power * power),
                "moment {power} is {moment}"
            );
        }
    }
}
