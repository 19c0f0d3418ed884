//! Matrix products. Every output is one chain of multiply-adds in rising order of the inner index,
//! whatever tile computes it, so tiling, batching and threading never change a bit.

use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::Cpu;
use super::isa::{Isa, Kernels, dispatch};
use super::matrix::Matrix;
use super::vector::{At, MAX_LANES, Stored, for_lanes, splat};
use super::workers::MOVE_COST;
use crate::backend::AffineGradient;

/// Columns in a panel of the right operand: whole vectors on every instruction set.
const PANEL: usize = MAX_LANES;
/// With two vectors of columns, six rows fill 12 of AVX2's 16 registers with sums.
const TILE_ROWS: usize = 6;
/// A tile's rows of the left operand stay in L1 over this many inner steps...
const BLOCK_DEPTH: usize = 320;
/// ...while this many bytes of the right operand stay in L2.
const BLOCK_BYTES: usize = 256 << 10;

/// How far ahead the right operand is fetched.
const PREFETCH_STEPS: usize = 32;
/// Columns of a gradient that are copied together to be a left operand. In place, their long stride would
/// fall into few cache sets and many pages.
const GATHERED: usize = 8 * TILE_ROWS;

/// A right operand of `depth` by `columns`, as panels of `[depth][PANEL]` padded with zeros.
pub struct Packed<T> {
    panels: Matrix,
    depth: usize,
    columns: usize,
    element: PhantomData<T>,
}

impl<T: Stored> Packed<T> {
    fn new(cpu: &Cpu, depth: usize, columns: usize, fill: impl Fn(Range<usize>, &mut [T]) + Sync) -> Self {
        let floats = depth * PANEL * size_of::<T>() / size_of::<f32>();
        let mut panels = cpu.pool.scratch(columns.div_ceil(PANEL), floats);
        cpu.workers.rows(&mut panels, floats, MOVE_COST, |first, panels| {
            for (index, panel) in (first..).zip(panels.chunks_exact_mut(floats)) {
                let range = index * PANEL..columns.min((index + 1) * PANEL);
                if range.len() < PANEL {
                    panel.fill(0.0);
                }
                fill(range, bytemuck::cast_slice_mut(panel));
            }
        });
        Self { panels, depth, columns, element: PhantomData }
    }

    /// Packs row-major `[depth, columns]`.
    pub fn plain(cpu: &Cpu, values: &[T], columns: usize) -> Self {
        Self::new(cpu, values.len() / columns, columns, |range, panel| {
            for (to, row) in panel.as_chunks_mut::<PANEL>().0.iter_mut().zip(values.chunks_exact(columns)) {
                match row[range.clone()].try_into() {
                    Ok(whole) => *to = whole,
                    Err(_) => to[..range.len()].copy_from_slice(&row[range.clone()]),
                }
            }
        })
    }

    /// Packs the transpose of row-major `[columns, depth]`.
    pub fn transposed(cpu: &Cpu, values: &[T], depth: usize) -> Self {
        Self::new(cpu, depth, values.len() / depth, |range, panel| {
            for (lane, row) in values[range.start * depth..range.end * depth].chunks_exact(depth).enumerate()
            {
                for (to, &value) in panel.as_chunks_mut::<PANEL>().0.iter_mut().zip(row) {
                    to[lane % PANEL] = value;
                }
            }
        })
    }
}

/// A left operand, whose element `(row, step)` is `values[row * row_stride + step * step_stride]`.
#[derive(Clone, Copy)]
pub struct Left<'a> {
    values: &'a [f32],
    row_stride: usize,
    step_stride: usize,
}

impl<'a> Left<'a> {
    pub fn plain(values: &'a [f32], columns: usize) -> Self {
        Self { values, row_stride: columns, step_stride: 1 }
    }

    fn transposed(values: &'a [f32], columns: usize) -> Self {
        Self { values, row_stride: 1, step_stride: columns }
    }

    fn skip(self, rows: usize, steps: usize) -> Self {
        Self { values: &self.values[rows * self.row_stride + steps * self.step_stride..], ..self }
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Onto<'a> {
    Zero,
    /// The same row under every row of the output.
    Bias(&'a [f32]),
    Output,
}

/// `out = onto + left · right`, on this thread.
pub fn multiply<T: Stored>(isa: Isa, left: Left<'_>, right: &Packed<T>, onto: Onto<'_>, out: &mut [f32]) {
    let rows = out.len() / right.columns;
    let block_depth = right.depth.div_ceil(right.depth.div_ceil(BLOCK_DEPTH));
    let block_columns = (BLOCK_BYTES / (block_depth * size_of::<T>())).next_multiple_of(4 * PANEL);
    let tiles = rows.div_ceil(TILE_ROWS);
    for first_step in (0..right.depth).step_by(block_depth) {
        let steps = first_step..right.depth.min(first_step + block_depth);
        let onto = if first_step == 0 { onto } else { Onto::Output };
        for first_column in (0..right.columns).step_by(block_columns) {
            let columns = first_column..right.columns.min(first_column + block_columns);
            for tile in 0..tiles {
                // Tiles of nearly equal height, since a tile of one or two rows is slow.
                let rows = tile * rows / tiles..(tile + 1) * rows / tiles;
                let left = left.skip(rows.start, steps.start);
                let out = &mut out[rows.start * right.columns..rows.end * right.columns];
                Strip { left, right, steps: steps.clone(), onto, out }.run(isa, columns.clone());
            }
        }
    }
}

impl Cpu {
    /// Adds `d_yᵀ · x` to the weight's gradient, and the rows of `d_y` to the bias's.
    pub(super) fn add_affine_gradient(&self, x: &[f32], d_y: &[f32], gradient: AffineGradient<'_, Matrix>) {
        let (outputs, inputs) = (gradient.weight.rows(), gradient.weight.columns());
        let share = outputs.div_ceil(self.workers.parts(d_y.len() * inputs)).next_multiple_of(GATHERED);
        let blocks: Vec<_> = x.chunks(BLOCK_DEPTH * inputs).map(|x| Packed::plain(self, x, inputs)).collect();
        let shares =
            gradient.weight.chunks_mut(share * inputs).zip(gradient.bias.chunks_mut(share)).enumerate();
        self.workers.map(shares.collect(), |(part, (weight, bias))| {
            let mut gathered = self.pool.scratch(BLOCK_DEPTH, GATHERED);
            for (x, d_y) in blocks.iter().zip(d_y.chunks(BLOCK_DEPTH * outputs)) {
                let runs = weight.chunks_mut(GATHERED * inputs).zip(bias.chunks_mut(GATHERED));
                for (first, (weight, bias)) in (part * share..).step_by(GATHERED).zip(runs) {
                    dispatch!(self.isa, simd => for (to, row) in gathered.chunks_mut(GATHERED).zip(d_y.chunks(outputs)) {
                        let from = &row[first..][..bias.len()];
                        for_lanes!(simd, bias.len(), |at| {
                            simd.prefetch(from.as_ptr().wrapping_add(at.offset + GATHERED));
                            let sum = at.load(bias) + at.load(from);
                            at.store(bias, sum);
                            at.store(to, at.load(from))
                        });
                    });
                    multiply(self.isa, Left::transposed(&gathered, GATHERED), x, Onto::Output, weight);
                }
            }
        });
    }
}

/// At most [`TILE_ROWS`] rows of a product, over one block of the inner index.
struct Strip<'a, T> {
    left: Left<'a>,
    right: &'a Packed<T>,
    steps: Range<usize>,
    onto: Onto<'a>,
    out: &'a mut [f32],
}

impl<T: Stored> Strip<'_, T> {
    /// Fewer rows take more columns, to keep enough independent sums in flight.
    fn run(&mut self, isa: Isa, columns: Range<usize>) {
        let rows = self.out.len() / self.right.columns;
        dispatch!(isa, simd => match (rows, super::vector::lanes(simd) == 16) {
            (1, _) => self.tiles::<_, 1, 8>(simd, columns),
            (2, _) => self.tiles::<_, 2, 4>(simd, columns),
            (3, true) => self.tiles::<_, 3, 4>(simd, columns),
            (4, true) => self.tiles::<_, 4, 4>(simd, columns),
            (5, true) => self.tiles::<_, 5, 4>(simd, columns),
            (_, true) => self.tiles::<_, 6, 4>(simd, columns),
            (3, false) => self.tiles::<_, 3, 3>(simd, columns),
            (4, false) => self.tiles::<_, 4, 2>(simd, columns),
            (5, false) => self.tiles::<_, 5, 2>(simd, columns),
            (_, false) => self.tiles::<_, 6, 2>(simd, columns),
        })
    }

    #[inline(always)]
    fn tiles<S: Kernels, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, columns: Range<usize>) {
        let lanes = S::f32s::LEN;
        let mut column = columns.start;
        while column + VECTORS * lanes <= columns.end {
            self.tile::<S, ROWS, VECTORS>(simd, column, lanes);
            column += VECTORS * lanes;
        }
        while column < columns.end {
            self.tile::<S, ROWS, 1>(simd, column, lanes.min(columns.end - column));
            column += lanes;
        }
    }

    /// The micro-kernel: `ROWS` by `VECTORS` vectors of `count` live lanes, from `column` on.
    #[inline(always)]
    fn tile<S: Kernels, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        column: usize,
        count: usize,
    ) {
        let (lanes, width, steps) = (S::f32s::LEN, self.right.columns, self.steps.len());
        let at = |vector: usize| At { simd, offset: column + vector * lanes, count };
        let mut sums = [[splat(simd, 0.0); VECTORS]; ROWS];
        for (row, sums) in sums.iter_mut().enumerate() {
            let first = match self.onto {
                Onto::Zero => break,
                Onto::Bias(bias) => bias,
                Onto::Output => &self.out[row * width..],
            };
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = at(vector).load(first);
            }
        }

        let Left { values, row_stride, step_stride } = self.left;
        let left = &values[..=(ROWS - 1) * row_stride + (steps - 1) * step_stride];
        let panels: &[T] = bytemuck::cast_slice(&self.right.panels);
        let mut right = [panels; VECTORS];
        for (vector, right) in right.iter_mut().enumerate() {
            let (panel, lane) = (at(vector).offset / PANEL, at(vector).offset % PANEL);
            let start = (panel * self.right.depth + self.steps.start) * PANEL + lane;
            *right = &panels[start..][..(steps - 1) * PANEL + lanes];
        }
        for step in 0..steps {
            // A tile of few rows has no spare loads for this.
            for right in right.iter().step_by(PANEL / lanes).filter(|_| ROWS >= 4) {
                simd.prefetch(right.as_ptr().wrapping_add((step + PREFETCH_STEPS) * PANEL));
            }
            let mut weights = [splat(simd, 0.0); VECTORS];
            for (weights, right) in weights.iter_mut().zip(right) {
                // SAFETY: `right` was cut above to end with the last step's vector.
                *weights = T::load(simd, unsafe { right.get_unchecked(step * PANEL..step * PANEL + lanes) });
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `left` was cut above to end with the last row's last step.
                let value =
                    splat(simd, unsafe { *left.get_unchecked(row * row_stride + step * step_stride) });
                for (sum, weights) in sums.iter_mut().zip(weights) {
                    *sum = value.mul_add(weights, *sum);
                }
            }
        }

        for (row, sums) in sums.iter().enumerate() {
            for (vector, &sum) in sums.iter().enumerate() {
                at(vector).store(&mut self.out[row * width..], sum);
            }
        }
    }
}
