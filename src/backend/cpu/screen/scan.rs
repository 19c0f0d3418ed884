//! Bounding the logits of a table's words for a batch of states, and marking those that could win.

use fearless_simd::prelude::*;

use super::{DEPTH_STEP, HEADER_ROWS, MAX_BAND, PANEL, STATE_NORM, Screen, Table, panel_rows};
use crate::backend::Affine;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::isa::{Isa, Kernels, dispatch};
use crate::backend::cpu::matrix::Matrix;
use crate::backend::cpu::vector::{self, ROUNDER, for_lanes, splat};
use crate::backend::cpu::weight::Layer;

/// Rows in a tile. With two vectors of words that is eight sums, as many as VNNI needs in flight.
pub const TILE_ROWS: usize = 4;

/// How far ahead of its reads the kernel fetches; the tables are too large for L2.
const PREFETCH_ROWS: usize = 64;

/// What a sweep of one table found for one state.
#[repr(C, align(64))]
pub struct Bounds {
    /// Each word's logit is at most its entry here plus `common`. Some lie past the vocabulary's end.
    pub panels: [[f32; PANEL]; MAX_BAND / PANEL],
    pub common: f32,
    /// A bit for each panel that has a word that could win.
    pub hits: u32,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { panels: [[0.0; PANEL]; MAX_BAND / PANEL], common: 0.0, hits: 0 }
    }
}

/// One state's part in the bound, at any depth.
#[derive(Clone, Copy, Default)]
struct Terms {
    /// `σ`.
    scale: f32,
    /// `m·h` and the rounding margin.
    common: f32,
}

/// One state's part in the bound at one depth.
#[derive(Clone, Copy, Default)]
struct Norms {
    /// `‖t[..d]‖`.
    head: f32,
    /// `‖ε[..d]‖`.
    error: f32,
    /// `‖t[d..]‖`.
    tail: f32,
}

/// One thread's scratch for scanning up to a fixed number of rows.
pub struct Scan<'a> {
    isa: Isa,
    pub screen: &'a Screen,
    transform: Layer<'a>,
    panels: &'a [[i32; PANEL]],
    transformed: Matrix,
    /// `p + 128`, four to a cell.
    quads: Matrix,
    terms: Vec<Terms>,
    /// For each row, each depth from 0.
    norms: Vec<Norms>,
    levels: usize,
}

impl<'a> Scan<'a> {
    pub fn new(cpu: &Cpu, screen: &'a Screen, rows: usize) -> Self {
        let transform = Layer::new(cpu, &Affine { weight: &screen.transform, bias: &screen.offset });
        let levels = transform.outputs / DEPTH_STEP + 1;
        Self {
            isa: cpu.isa,
            screen,
            transform,
            panels: bytemuck::cast_slice(&screen.panels),
            transformed: cpu.pool.scratch(rows, transform.outputs),
            quads: cpu.pool.scratch(rows, transform.outputs / 4),
            terms: vec![Terms::default(); rows],
            norms: vec![Norms::default(); rows * levels],
            levels,
        }
    }

    /// Takes the states that the next sweeps are for.
    pub fn load(&mut self, states: &[f32]) {
        self.transform.apply(states, self.transformed.top_mut(states.len() / self.transform.inputs));
        for (row, state) in states.chunks_exact(self.transform.inputs).enumerate() {
            dispatch!(self.isa, simd => self.quantize(simd, row, state));
        }
    }

    /// The profile that suits `row`, if a word must score `best` to win it.
    pub fn profile(&self, row: usize, best: f32) -> usize {
        let (norm_weight, thresholds) = self.screen.leads.split_first().expect("there is a profile");
        let lead = best - self.terms[row].common - norm_weight * self.norms[row * self.levels].tail;
        thresholds.iter().filter(|&&threshold| lead >= threshold).count()
    }

    /// Bounds the words of `table` for up to [`TILE_ROWS`] rows. A word could win if its bound, plus
    /// its panel's boost in that row, reaches the row's `best`.
    pub fn sweep(
        &self,
        table: &Table,
        rows: &[usize],
        best: &[f32],
        boosts: Option<&Matrix>,
        out: &mut [Bounds; TILE_ROWS],
    ) {
        match rows.len() {
            1 => dispatch!(self.isa, simd => self.tile::<_, 1>(simd, table, rows, best, boosts, out)),
            2 => dispatch!(self.isa, simd => self.tile::<_, 2>(simd, table, rows, best, boosts, out)),
            3 => dispatch!(self.isa, simd => self.tile::<_, 3>(simd, table, rows, best, boosts, out)),
            _ => dispatch!(self.isa, simd => self.tile::<_, TILE_ROWS>(simd, table, rows, best, boosts, out)),
        }
    }

    /// The micro-kernel: `ROWS` states against two vectors of words at a time, with no branch on the data.
    #[inline(always)]
    fn tile<S: Kernels, const ROWS: usize>(
        &self,
        simd: S,
        table: &Table,
        rows: &[usize],
        best: &[f32],
        boosts: Option<&Matrix>,
        out: &mut [Bounds; TILE_ROWS],
    ) {
        let (lanes, quads, height) = (S::f32s::LEN, table.depth / 4, panel_rows(table.depth));
        let panels = &self.panels[table.rows.clone()];
        let count = (panels.len() / height).min(MAX_BAND / PANEL);
        let mut states: [&[i32]; ROWS] = [&[]; ROWS];
        let mut factors = [[splat(simd, 0.0); 3]; ROWS];
        let mut bars = [[0.0; MAX_BAND / PANEL]; ROWS];
        for (index, &row) in rows[..ROWS].iter().enumerate() {
            let (terms, norms) = (self.terms[row], self.norms[row * self.levels + table.depth / DEPTH_STEP]);
            let slack = table.slack[0] * norms.head + table.slack[1] * norms.error;
            states[index] = &bytemuck::cast_slice(self.quads.row(row))[..quads];
            factors[index] = [splat(simd, terms.scale), splat(simd, slack), splat(simd, norms.tail)];
            bars[index] = [best[row] - terms.common; MAX_BAND / PANEL];
            if let Some(boosts) = boosts {
                let boosts = &boosts.row(row)[table.words.start / PANEL..][..MAX_BAND / PANEL];
                bars[index].iter_mut().zip(boosts).for_each(|(bar, boost)| *bar -= boost);
            }
            out[index].common = terms.common;
        }

        let mut hits = [S::u32s::splat(simd, 0); ROWS];
        for pair in 0..count * PANEL / (2 * lanes) {
            let words = [2 * pair * lanes, (2 * pair + 1) * lanes];
            let (panel, lane) = ([words[0] / PANEL, words[1] / PANEL], [words[0] % PANEL, words[1] % PANEL]);
            let cells = inlined(
                #[inline(always)]
                |vector: usize, row: usize| {
                    // SAFETY: `panel` is under `count`, and `row` is a header row or one of the `quads` after them.
                    let cells = unsafe { panels.get_unchecked(panel[vector] * height + row) };
                    S::i32s::from_slice(simd, &cells[lane[vector]..][..lanes])
                },
            );
            let mut sums = [[simd.quads_start(cells(0, 3)), simd.quads_start(cells(1, 3))]; ROWS];
            for quad in 0..quads {
                for panel in &panel[..(2 * lanes).div_ceil(PANEL)] {
                    simd.prefetch(panels.as_ptr().wrapping_add(panel * height + quad + PREFETCH_ROWS));
                }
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
            for (index, [state_scale, slack, state_tail]) in factors.iter().enumerate() {
                let mut bounds = [splat(simd, 0.0); 2];
                for (vector, bound) in bounds.iter_mut().enumerate() {
                    let [scale, tail, bias]: [S::f32s; 3] =
                        [cells(vector, 0).bitcast(), cells(vector, 1).bitcast(), cells(vector, 2).bitcast()];
                    let product: S::f32s = simd.quads_total(sums[index][vector]).to_float();
                    *bound =
                        product.mul_add(*state_scale, *slack).mul_add(scale, tail.mul_add(*state_tail, bias));
                    bound.store_slice(&mut out[index].panels[panel[vector]][lane[vector]..][..lanes]);
                }
                let mut mark = inlined(
                    #[inline(always)]
                    |bound: S::f32s, panel: usize| {
                        let passed: S::u32s =
                            bound.simd_ge(splat(simd, bars[index][panel])).to_vector().bitcast();
                        hits[index] |= passed & (1 << panel);
                    },
                );
                if lanes < PANEL {
                    mark(bounds[0].max(bounds[1]), panel[0]);
                } else {
                    mark(bounds[0], panel[0]);
                    mark(bounds[1], panel[1]);
                }
            }
        }
        for (out, hits) in out.iter_mut().zip(hits) {
            out.hits = hits.as_slice().iter().fold(0, |all, lane| all | lane);
        }
    }

    #[inline(always)]
    fn quantize<S: Kernels>(&mut self, simd: S, row: usize, state: &[f32]) {
        let (t, norms) = (self.transformed.row_mut(row), &mut self.norms[row * self.levels..][..self.levels]);
        let (mut squares, mut largest) = (splat(simd, 0.0), splat(simd, 1e-20));
        for (terms, norms) in t.chunks_exact(DEPTH_STEP).zip(norms.iter_mut()).rev() {
            for_lanes!(simd, DEPTH_STEP, |at| {
                squares = at.load(terms).mul_add(at.load(terms), squares);
                largest = largest.max(at.load(terms).abs());
            });
            norms.tail = squares.reduce_sum().sqrt();
        }
        let half = |first: usize| {
            squares.as_slice().chunks(4).map(|quad| quad[first] + quad[first + 1]).sum::<f32>()
        };
        // Rounding adds at most a half to each of a half's entries; the 1 covers f32's own.
        let room = STATE_NORM - 1.0 - 0.5 * (t.len() as f32 / 2.0).sqrt();
        let scale = (largest.reduce_max() / 127.0).max(half(0).max(half(2)).sqrt() / room);

        let (mut squares, mut errors) = (splat(simd, 0.0), splat(simd, 0.0));
        for (terms, norms) in t.chunks_exact_mut(DEPTH_STEP).zip(&mut norms[1..]) {
            for_lanes!(simd, DEPTH_STEP, |at| {
                let term = at.load(terms);
                let shifted = term * scale.recip() + (ROUNDER + 128.0);
                let error = term - (shifted - (ROUNDER + 128.0)) * scale;
                (squares, errors) = (term.mul_add(term, squares), error.mul_add(error, errors));
                at.store(terms, shifted)
            });
            (norms.head, norms.error) = (squares.reduce_sum().sqrt(), errors.reduce_sum().sqrt());
        }
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(self.quads.row_mut(row));
        bytes.iter_mut().zip(t.iter()).for_each(|(byte, shifted)| *byte = shifted.to_bits() as u8);

        let margin = &self.screen.margin[..];
        let margin =
            margin[0] * vector::dot(simd, state, state).sqrt() + margin[1] * norms[0].tail + margin[2];
        self.terms[row] = Terms { scale, common: vector::dot(simd, state, &self.screen.mean) + margin };
    }
}

/// Lets a closure carry `#[inline(always)]`, which Rust allows only on an argument.
fn inlined<F>(closure: F) -> F {
    closure
}
