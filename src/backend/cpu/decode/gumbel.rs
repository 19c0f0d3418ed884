//! Gumbel noise for every word, of which only a little is ever computed.
//!
//! A word's noise is `-temperature * ln(E)` for an exponential `E`. It is made from the top down:
//! first each panel's smallest `E` and the word that has it, which bounds the whole panel, and only for
//! words that pass the screen their own excess over it. By the exponential's lack of memory, the
//! words' noises are independent all the same.

use std::f32::consts::LN_2;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, u64x8};

use crate::backend::cpu::Cpu;
use crate::backend::cpu::isa::Kernels;
use crate::backend::cpu::matrix::Matrix;
use crate::backend::cpu::screen::{MAX_BAND, PANEL};
use crate::backend::cpu::vector::set_bits;
use crate::backend::noise::{NoiseKey, unit};

/// A step's noise starts at this shift of its number. It has three parts, from these offsets: 32 bits
/// for each panel, the first byte of each word's uniform number, and the rest of that number.
const STEP_SHIFT: u32 = 21;
const FIRST_BYTES: u32 = 1 << 19;
const OTHER_BITS: u32 = 1 << 20;
const BELOW_ONE: f32 = 1.0 - f32::EPSILON / 2.0;

/// Maps a panel's high 28 bits to (0, 1], finely near 0, where rare words win. The low 4 name its
/// luckiest word.
#[inline(always)]
fn uniform(bits: u32) -> f32 {
    ((bits >> 4) as i32 as f32 + 0.5) / (1 << 28) as f32
}

/// One step's noise for each row.
pub struct Gumbel {
    pub temperature: f32,
    /// Each row's key, and its step's first position.
    streams: Vec<(NoiseKey, u32)>,
    /// Philox blocks that cover the panels.
    blocks: usize,
    bits: Matrix,
    boosts: Matrix,
}

impl Gumbel {
    pub fn new(cpu: &Cpu, rows: usize, vocab: usize, temperature: f32) -> Self {
        let blocks = vocab.div_ceil(4 * PANEL).next_multiple_of(8);
        // A sweep reads a whole band's boosts, even of the last.
        let zeros = || cpu.pool.zeros(rows, 4 * blocks + MAX_BAND / PANEL);
        Self {
            temperature,
            streams: vec![bytemuck::Zeroable::zeroed(); rows],
            blocks,
            bits: zeros(),
            boosts: zeros(),
        }
    }

    /// For each row and panel, the most that the noise adds to any of its words.
    pub fn boosts(&self) -> &Matrix {
        &self.boosts
    }

    #[inline(always)]
    pub fn start<S: Kernels>(&mut self, simd: S, row: usize, key: NoiseKey, step: usize) {
        let (first, blocks) = ((step as u32) << STEP_SHIFT, self.blocks);
        self.streams[row] = (key, first);
        // Each word of a block goes to its own quarter, so that the loop vectorises.
        let bits: &mut [u32] = bytemuck::cast_slice_mut(self.bits.row_mut(row));
        let [a, b, c, d] = bits
            .get_disjoint_mut([0, 1, 2, 3].map(|quarter| quarter * blocks..(quarter + 1) * blocks))
            .expect("four quarters");
        for (position, (((a, b), c), d)) in a.iter_mut().zip(b).zip(c).zip(d).enumerate() {
            [*a, *b, *c, *d] = key.block(first + position as u32);
        }
        for (boosts, bits) in
            self.boosts.row_mut(row).as_chunks_mut().0.iter_mut().zip(bits.as_chunks::<PANEL>().0)
        {
            let smallest = f32x16::from_fn(
                simd,
                #[inline(always)]
                |lane| uniform(bits[lane]) / PANEL as f32,
            );
            at_most(smallest, self.temperature).store_array(boosts);
        }
    }

    /// Writes the most that the noise adds to each word of the panels that `hits` marks, counting from
    /// `first_panel`.
    #[inline(always)]
    pub fn bound_words<S: Kernels>(
        &self,
        simd: S,
        row: usize,
        first_panel: usize,
        hits: u32,
        boosts: &mut [[f32; PANEL]],
    ) {
        const AT_ONCE: usize = 8;
        let ((key, first), bits) = (self.streams[row], &self.bits.row(row)[first_panel..]);
        let mut left = hits;
        while left != 0 {
            let (these, mut positions) = (left, u64x8::splat(simd, 0));
            for position in positions.as_mut_slice() {
                *position = left.trailing_zeros().into();
                left &= left.wrapping_sub(1);
            }
            let [a, b, c, d] = key.blocks(
                positions + u64::from(first + FIRST_BYTES + first_panel as u32),
                u64x8::splat(simd, 0),
            );
            let (a, b, c, d) = (a.to_array(), b.to_array(), c.to_array(), d.to_array());
            for (index, panel) in set_bits(these.into()).enumerate().take(AT_ONCE) {
                let (block, bits) = (
                    [a[index] as i32, b[index] as i32, c[index] as i32, d[index] as i32],
                    bits[panel].to_bits(),
                );
                let lanes = i32x16::from_fn(
                    simd,
                    #[inline(always)]
                    |lane| lane as i32,
                );
                let bytes = i32x16::from_fn(
                    simd,
                    #[inline(always)]
                    |lane| block[lane % 4],
                ) >> (lanes >> 2 << 3)
                    & 0xff;
                let own: f32x16<S> =
                    lanes.simd_eq(bits as i32 & 15).select(i32x16::splat(simd, 0), bytes).to_float();
                let under = own.mul_add(1.0 / 256.0, uniform(bits) / PANEL as f32);
                at_most(under, self.temperature).store_array(&mut boosts[panel]);
            }
        }
    }

    pub fn exactly(&self, row: usize, word: usize) -> f32 {
        let exponential = |uniform: f32| -(-uniform.min(BELOW_ONE)).ln_1p();
        let ((key, first), bits) = (self.streams[row], self.bits.row(row)[word / PANEL].to_bits());
        let mut sum = exponential(uniform(bits)) / PANEL as f32;
        if bits as usize % PANEL != word % PANEL {
            let rest = unit(key.block(first | OTHER_BITS | word as u32)[0]);
            let byte = key.block(first | FIRST_BYTES | (word / PANEL) as u32)[word % 4].to_le_bytes()
                [word % PANEL / 4];
            sum += exponential((f32::from(byte) + rest) / 256.0);
        }
        -self.temperature * sum.ln()
    }
}

/// A bound on the noise from one under `E`, such as the uniform numbers that `E` is made from. It needs
/// no logarithm, since a float's bits are a chord under its own.
#[inline(always)]
fn at_most<S: Kernels>(under: f32x16<S>, temperature: f32) -> f32x16<S> {
    let bits: f32x16<S> = under.bitcast::<i32x16<S>>().to_float();
    bits.mul_add(-LN_2 / (1 << 23) as f32 * temperature, 127.001 * LN_2 * temperature)
}
