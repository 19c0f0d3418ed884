//! Bounding every word's logit for a batch of states, and passing on the words that could win.

use fearless_simd::prelude::*;

use super::{DEPTH_STEP, HEADER_ROWS, PANEL, STATE_NORM, Screen, TIER, panel_rows};
use crate::backend::Affine;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::isa::{Isa, Kernels, dispatch};
use crate::backend::cpu::matrix::Matrix;
use crate::backend::cpu::vector::{self, ROUNDER, for_lanes, splat};
use crate::backend::cpu::weight::Layer;

/// Rows and vectors of words in a tile: eight sums, as many as VNNI needs in flight.
const TILE_ROWS: usize = 4;
const TILE_VECTORS: usize = 2;

/// Keeps each row's best word, as a scan shows it the candidates.
pub trait Judge {
    /// A word of `panel` whose logit is under this cannot win `row`.
    fn bar(&self, row: usize, panel: usize) -> f32;

    /// Looks at a word whose logit is at most `bound`. It may lie past the vocabulary's end.
    fn consider<S: Kernels>(&mut self, simd: S, row: usize, word: usize, bound: f32);
}

/// Lets a closure carry `#[inline(always)]`, which Rust allows only on an argument.
fn inlined<F>(closure: F) -> F {
    closure
}

/// One state's part in the bound.
#[derive(Clone, Copy, Default)]
struct Terms {
    /// `σ`.
    scale: f32,
    /// `‖t‖`.
    norm: f32,
    /// `‖ε‖`.
    error: f32,
    /// `m·h` and the rounding margin.
    common: f32,
}

/// One thread's scratch for scanning up to a fixed number of rows.
pub struct Scan<'a> {
    isa: Isa,
    screen: &'a Screen,
    transform: Layer<'a>,
    panels: &'a [[i32; PANEL]],
    transformed: Matrix,
    /// `p + 128`, four to a cell.
    quads: Matrix,
    /// `‖t[depth..]‖` for each depth from 0.
    tails: Matrix,
    terms: Vec<Terms>,
}

/// The part of the tables that one tier's tiles read.
#[derive(Clone, Copy)]
struct Tier<'a> {
    first_word: usize,
    depth: usize,
    slack: [f32; 2],
    panels: &'a [[i32; PANEL]],
}

impl<'a> Scan<'a> {
    pub fn new(cpu: &Cpu, screen: &'a Screen, rows: usize) -> Self {
        let transform = Layer::new(cpu, &Affine { weight: &screen.transform, bias: &screen.offset });
        let aligned = screen.aligned.get_or_init(|| {
            let mut aligned = cpu.pool.scratch(screen.panels.rows(), PANEL);
            aligned.copy_from_slice(bytemuck::cast_slice(&screen.panels));
            aligned
        });
        Self {
            isa: cpu.isa,
            screen,
            transform,
            panels: bytemuck::cast_slice(aligned),
            transformed: cpu.pool.scratch(rows, transform.outputs),
            quads: cpu.pool.scratch(rows, transform.outputs / 4),
            tails: cpu.pool.scratch(rows, transform.outputs / DEPTH_STEP + 1),
            terms: vec![Terms::default(); rows],
        }
    }

    /// Shows `judge` every word that could win for each row of `states`, in rising order of words.
    pub fn run(&mut self, states: &[f32], judge: &mut impl Judge) {
        let rows = states.len() / self.transform.inputs;
        self.transform.apply(states, self.transformed.top_mut(rows));
        for (row, state) in states.chunks_exact(self.transform.inputs).enumerate() {
            dispatch!(self.isa, simd => self.quantize(simd, row, state));
        }
        let mut panels = self.panels;
        let slacks = self.screen.slack.as_chunks::<2>().0;
        let tiers = self.screen.depths.iter().zip(slacks).enumerate().map(|(index, (&depth, &slack))| {
            let depth = depth as usize;
            let panels = panels
                .split_off(..TIER / PANEL * panel_rows(depth))
                .expect("the depths gave the table's shape");
            Tier { first_word: index * TIER, depth, slack, panels }
        });
        dispatch!(self.isa, simd => for tier in tiers {
            for first in (0..rows).step_by(TILE_ROWS) {
                match rows - first {
                    1 => self.tiles::<_, 1>(simd, tier, first, judge),
                    2 => self.tiles::<_, 2>(simd, tier, first, judge),
                    3 => self.tiles::<_, 3>(simd, tier, first, judge),
                    _ => self.tiles::<_, TILE_ROWS>(simd, tier, first, judge),
                }
            }
        });
    }

    #[inline(always)]
    fn quantize<S: Kernels>(&mut self, simd: S, row: usize, state: &[f32]) {
        let (t, tails) = (self.transformed.row_mut(row), self.tails.row_mut(row));
        let (mut squares, mut largest) = (splat(simd, 0.0), splat(simd, 1e-20));
        tails[t.len() / DEPTH_STEP] = 0.0;
        for (terms, tail) in t.chunks_exact(DEPTH_STEP).zip(tails.iter_mut()).rev() {
            for_lanes!(simd, DEPTH_STEP, |at| {
                squares = at.load(terms).mul_add(at.load(terms), squares);
                largest = largest.max(at.load(terms).abs());
            });
            *tail = squares.reduce_sum().sqrt();
        }
        let [first, second] = [0, 2]
            .map(|half| squares.as_slice().chunks(4).map(|quad| quad[half] + quad[half + 1]).sum::<f32>());
        // Rounding adds at most a half to each of a half's entries; the 1 covers f32's own.
        let room = STATE_NORM - 1.0 - 0.5 * (t.len() as f32 / 2.0).sqrt();
        let scale = (largest.reduce_max() / 127.0).max(first.max(second).sqrt() / room);

        let mut errors = splat(simd, 0.0);
        for_lanes!(simd, t.len(), |at| {
            let shifted = at.load(t) * scale.recip() + (ROUNDER + 128.0);
            let error = at.load(t) - (shifted - (ROUNDER + 128.0)) * scale;
            errors = error.mul_add(error, errors);
            at.store(t, shifted)
        });
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(self.quads.row_mut(row));
        bytes.iter_mut().zip(t.iter()).for_each(|(byte, shifted)| *byte = shifted.to_bits() as u8);

        let (norm, margin) = (tails[0], &self.screen.margin[..]);
        let margin = margin[0] * vector::dot(simd, state, state).sqrt() + margin[1] * norm + margin[2];
        let common = vector::dot(simd, state, &self.screen.mean) + margin;
        self.terms[row] = Terms { scale, norm, error: errors.reduce_sum().sqrt(), common };
    }

    /// The micro-kernel: one tier's words against `ROWS` states from `first` on.
    #[inline(always)]
    fn tiles<S: Kernels, const ROWS: usize>(
        &self,
        simd: S,
        tier: Tier<'_>,
        first: usize,
        judge: &mut impl Judge,
    ) {
        let (lanes, quads) = (S::f32s::LEN, tier.depth / 4);
        let terms: &[Terms; ROWS] =
            self.terms[first..].first_chunk().expect("the rows are within the scan's size");
        let mut states: [&[i32]; ROWS] = [&[]; ROWS];
        let (mut slacks, mut tails) = ([0.0; ROWS], [0.0; ROWS]);
        for row in 0..ROWS {
            states[row] = &bytemuck::cast_slice(self.quads.row(first + row))[..quads];
            slacks[row] = tier.slack[0] * terms[row].norm + tier.slack[1] * terms[row].error;
            tails[row] = self.tails.row(first + row)[tier.depth / DEPTH_STEP];
        }
        for tile in 0..TIER / (TILE_VECTORS * lanes) {
            let word = |vector: usize| (tile * TILE_VECTORS + vector) * lanes;
            let panel = |vector: usize| {
                &tier.panels[word(vector) / PANEL * panel_rows(tier.depth)..][..HEADER_ROWS + quads]
            };
            let panels = [panel(0), panel(1)];
            let cells = inlined(
                #[inline(always)]
                |vector: usize, row: usize| {
                    // SAFETY: `row` is a header row or one of `quads` after them, as the panel was cut above.
                    let cells = unsafe { panels[vector].get_unchecked(row) };
                    S::i32s::from_slice(simd, &cells[word(vector) % PANEL..][..lanes])
                },
            );
            let mut sums = [[simd.quads_start(cells(0, 3)), simd.quads_start(cells(1, 3))]; ROWS];
            for step in 0..quads / 4 {
                for quad in 4 * step..4 * step + 4 {
                    let weights = [cells(0, HEADER_ROWS + quad), cells(1, HEADER_ROWS + quad)];
                    for (sums, state) in sums.iter_mut().zip(states) {
                        // SAFETY: each state was cut above to `quads` cells.
                        let state = S::i32s::splat(simd, unsafe { *state.get_unchecked(quad) });
                        *sums = [
                            simd.quads_add(sums[0], state, weights[0]),
                            simd.quads_add(sums[1], state, weights[1]),
                        ];
                    }
                }
            }

            let mut bounds = [[splat(simd, 0.0); TILE_VECTORS]; ROWS];
            let mut passed = [0; ROWS];
            for row in 0..ROWS {
                for vector in 0..TILE_VECTORS {
                    let [scale, tail, bias]: [S::f32s; 3] =
                        [cells(vector, 0).bitcast(), cells(vector, 1).bitcast(), cells(vector, 2).bitcast()];
                    let product: S::f32s = simd.quads_total(sums[row][vector]).to_float();
                    let head = product.mul_add(splat(simd, terms[row].scale), splat(simd, slacks[row]));
                    bounds[row][vector] = head.mul_add(scale, tail.mul_add(splat(simd, tails[row]), bias));
                    let bar =
                        judge.bar(first + row, (tier.first_word + word(vector)) / PANEL) - terms[row].common;
                    passed[row] |=
                        bounds[row][vector].simd_ge(splat(simd, bar)).to_bitmask() << (vector * lanes);
                }
            }
            if passed.iter().fold(0, |any, passed| any | passed) == 0 {
                continue;
            }
            let mut values = [[0.0; TILE_VECTORS * vector::MAX_LANES]; ROWS];
            for (values, bounds) in values.iter_mut().zip(bounds) {
                bounds[0].store_slice(&mut values[..lanes]);
                bounds[1].store_slice(&mut values[lanes..2 * lanes]);
            }
            for (row, mut passed) in passed.into_iter().enumerate() {
                while passed != 0 {
                    let lane = passed.trailing_zeros() as usize;
                    passed &= passed - 1;
                    judge.consider(
                        simd,
                        first + row,
                        tier.first_word + word(0) + lane,
                        values[row][lane] + terms[row].common,
                    );
                }
            }
        }
    }
}
