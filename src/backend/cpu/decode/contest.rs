//! Finding the allowed word with the best score, through the screen.
//!
//! A greedy score is the logit. A sampling score adds `temperature` times Gumbel noise, `-ln(E)` for
//! an exponential `E`, and the best such score is a draw from the softmax. The noise is made from the
//! top down: first each panel's smallest `E` and the word that has it, which bounds the whole panel,
//! and only for words that are still in the running their own excess over it. By the exponential's
//! lack of memory, the words' noises are independent all the same.

use std::f32::consts::LN_2;

use half::f16;

use super::Slot;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::isa::{Isa, Kernels, dispatch};
use crate::backend::cpu::matrix::Matrix;
use crate::backend::cpu::screen::{Judge, PANEL, Scan};
use crate::backend::cpu::vector::dot;
use crate::backend::cpu::weight::Weight;
use crate::backend::{Decoder, END, Request};

/// A step's noise starts at this shift of its number, with the panels' and then the words'.
const STEP_SHIFT: u32 = 21;
const WORD_NOISE: u32 = 1 << 20;

/// Maps the high 28 bits to (0, 1), finely near 0, where rare words win.
#[inline(always)]
fn uniform(bits: u32) -> f32 {
    (((bits >> 4) as i32 as f32 + 0.5) / (1 << 28) as f32).min(1.0 - f32::EPSILON / 2.0)
}

/// A cheap number above `-ln(x)`: a float's bits are a chord under its logarithm.
#[inline(always)]
fn above_negative_log(x: f32) -> f32 {
    (127.001 - x.to_bits() as i32 as f32 / (1 << 23) as f32) * LN_2
}

/// One step's noise for every panel of every row.
struct Noise {
    temperature: f32,
    bits: Matrix,
    /// The most that the noise adds to any word of the panel.
    boosts: Matrix,
}

impl Noise {
    #[inline(always)]
    fn fill(&mut self, row: usize, (sentence, decoded): &Slot, request: &Request<'_>) {
        let (key, first) = (request.keys[*sentence], (decoded.words.len() as u32) << STEP_SHIFT);
        let bits: &mut [u32] = bytemuck::cast_slice_mut(self.bits.row_mut(row));
        for (position, block) in bits.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            *block = key.block(first + position as u32);
        }
        for (boost, &bits) in self.boosts.row_mut(row).iter_mut().zip(&*bits) {
            // `-ln(1 - u)` is at least `u`.
            *boost = self.temperature * above_negative_log(uniform(bits) / PANEL as f32);
        }
    }

    /// What the noise adds to `word`, unless a glance shows that it is under `needed`.
    #[inline(always)]
    fn of_word(
        &self,
        row: usize,
        (sentence, decoded): &Slot,
        request: &Request<'_>,
        word: usize,
        needed: f32,
    ) -> Option<f32> {
        let panel = self.bits.row(row)[word / PANEL].to_bits();
        let position = (decoded.words.len() as u32) << STEP_SHIFT | WORD_NOISE | (word / 4) as u32;
        let is_smallest = panel as usize % PANEL == word % PANEL;
        let own = if is_smallest { 0.0 } else { uniform(request.keys[*sentence].block(position)[word % 4]) };
        let shared = uniform(panel);
        if self.temperature * above_negative_log(shared / PANEL as f32 + own) < needed {
            return None;
        }
        let exponential = |uniform: f32| -(-uniform).ln_1p();
        Some(-self.temperature * (exponential(shared) / PANEL as f32 + exponential(own)).ln())
    }
}

/// One thread's scratch for choosing words.
pub struct Contest<'a> {
    isa: Isa,
    weight: &'a [f16],
    bias: &'a [f32],
    scan: Option<Scan<'a>>,
    noise: Option<Noise>,
    /// Each row's best score and word so far.
    leaders: Vec<(f32, u32)>,
}

/// One step of a [`Contest`].
struct Round<'a, const NOISY: bool> {
    weight: &'a [f16],
    bias: &'a [f32],
    noise: Option<&'a Noise>,
    boosts: (&'a [f32], usize),
    states: &'a [f32],
    hidden: usize,
    slots: &'a [Slot],
    request: &'a Request<'a>,
    leaders: &'a mut [(f32, u32)],
}

impl<const NOISY: bool> Judge for Round<'_, NOISY> {
    #[inline(always)]
    fn bar(&self, row: usize, panel: usize) -> f32 {
        let (boosts, panels) = self.boosts;
        if NOISY { self.leaders[row].0 - boosts[row * panels + panel] } else { self.leaders[row].0 }
    }

    #[inline(always)]
    fn consider<S: Kernels>(&mut self, simd: S, row: usize, word: usize, bound: f32) {
        if word >= self.bias.len() || bound < self.bar(row, word / PANEL) {
            return;
        }
        let (slot, best) = (&self.slots[row], self.leaders[row].0);
        let noise = match self.noise {
            Some(noise) if NOISY => noise.of_word(row, slot, self.request, word, best - bound),
            _ => Some(0.0),
        };
        let Some(noise) = noise else { return };
        let (state, weights) = (
            &self.states[row * self.hidden..][..self.hidden],
            &self.weight[word * self.hidden..][..self.hidden],
        );
        let score = dot(simd, state, weights) + self.bias[word] + noise;
        if score > best && self.request.allows(slot.0, &slot.1.words, word as u32) {
            self.leaders[row] = (score, word as u32);
        }
    }
}

impl<'a> Contest<'a> {
    pub fn new(cpu: &Cpu, decoder: &Decoder<'a, Weight>, rows: usize, temperature: Option<f32>) -> Self {
        let panels = decoder.output.weight.rows().div_ceil(PANEL).next_multiple_of(4);
        let scratch = || cpu.pool.scratch(rows, panels);
        Self {
            isa: cpu.isa,
            weight: &decoder.output.weight.stored().values,
            bias: decoder.output.bias.floats(),
            scan: decoder.screen.map(|screen| Scan::new(cpu, screen, rows)),
            noise: temperature.map(|temperature| Noise { temperature, bits: scratch(), boosts: scratch() }),
            leaders: Vec::with_capacity(rows),
        }
    }

    /// The next word of each slot.
    pub fn run(
        &mut self,
        states: &[f32],
        slots: &[Slot],
        request: &Request<'_>,
    ) -> impl Iterator<Item = u32> {
        self.leaders.clear();
        self.leaders.resize(slots.len(), (f32::NEG_INFINITY, END));
        if let Some(noise) = &mut self.noise {
            dispatch!(self.isa, _simd => for (row, slot) in slots.iter().enumerate() {
                noise.fill(row, slot, request);
            });
            self.round::<true>(states, slots, request);
        } else {
            self.round::<false>(states, slots, request);
        }
        self.leaders.iter().map(|&(_, word)| word)
    }

    fn round<const NOISY: bool>(&mut self, states: &[f32], slots: &[Slot], request: &Request<'_>) {
        let (weight, bias, noise) = (self.weight, self.bias, self.noise.as_ref());
        let boosts = noise.map_or((&[][..], 0), |noise| (&noise.boosts[..], noise.boosts.columns()));
        let hidden = states.len() / slots.len();
        let mut round = Round::<NOISY> {
            weight,
            bias,
            noise,
            boosts,
            states,
            hidden,
            slots,
            request,
            leaders: &mut self.leaders,
        };
        match &mut self.scan {
            Some(scan) => scan.run(states, &mut round),
            None => dispatch!(self.isa, simd => for word in 0..bias.len() {
                for row in 0..slots.len() {
                    round.consider(simd, row, word, f32::INFINITY);
                }
            }),
        }
    }
}
