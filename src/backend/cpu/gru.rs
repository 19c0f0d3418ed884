//! The GRU, forwards and backwards through time. Sequences are independent, so each thread takes
//! some and runs them to the end without waiting for the others.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Cpu;
use super::gemm::{self, Left, Onto};
use super::isa::{Kernels, dispatch};
use super::matrix::Matrix;
use super::vector::{for_lanes, sigmoid, splat, tanh};
use super::weight::Layer;
use crate::backend::{AffineGradient, Gru};

/// What the backward pass needs of each token: `[r, z, n, hn]`, and the state before it.
pub struct Record {
    gates: Matrix,
    previous: Matrix,
}

/// One step for one row: updates `state` from the input's and the state's gate products.
#[inline(always)]
pub fn cell<S: Kernels>(
    simd: S,
    input: &[f32],
    recurrent: &[f32],
    state: &mut [f32],
    mut record: Option<&mut [f32]>,
) {
    let hidden = state.len();
    let ([xr, xz, xn], [hr, hz, hn]) = (split(input, hidden), split(recurrent, hidden));
    for_lanes!(simd, hidden, |at| {
        let r = sigmoid(simd, at.load(xr) + at.load(hr));
        let z = sigmoid(simd, at.load(xz) + at.load(hz));
        let n = tanh(simd, r.mul_add(at.load(hn), at.load(xn)));
        let next = z.mul_add(at.load(state) - n, n);
        at.store(state, next);
        if let Some(record) = &mut record {
            for (index, value) in [r, z, n, at.load(hn)].into_iter().enumerate() {
                at.store(&mut record[index * hidden..], value);
            }
        }
    });
}

/// Turns the gradient of a step's output, in `d_state`, into those of its two gate products, and
/// leaves in `d_state` the part that flows straight to the previous state.
#[inline(always)]
fn cell_backward<S: Kernels>(
    simd: S,
    record: &[f32],
    previous: &[f32],
    d_state: &mut [f32],
    d_input: &mut [f32],
    d_recurrent: &mut [f32],
) {
    let hidden = previous.len();
    let [r, z, n, hn] = split(record, hidden);
    let one = splat(simd, 1.0);
    for_lanes!(simd, hidden, |at| {
        let (r, z, n, d_next) = (at.load(r), at.load(z), at.load(n), at.load(d_state));
        let d_n = d_next * (one - z) * (one - n * n);
        let d_z = d_next * (at.load(previous) - n) * z * (one - z);
        let d_r = d_n * at.load(hn) * r * (one - r);
        for (index, (input, recurrent)) in [(d_r, d_r), (d_z, d_z), (d_n, d_n * r)].into_iter().enumerate() {
            at.store(&mut d_input[index * hidden..], input);
            at.store(&mut d_recurrent[index * hidden..], recurrent);
        }
        at.store(d_state, d_next * z)
    });
}

#[inline(always)]
fn split<const N: usize>(row: &[f32], hidden: usize) -> [&[f32]; N] {
    std::array::from_fn(|index| &row[index * hidden..][..hidden])
}

/// One thread's run of neighbouring sequences.
struct Share {
    sequences: Range<usize>,
    tokens: Range<usize>,
    /// Each sequence's number and its tokens within the share, longest first, so that those still
    /// running at a step are always the first rows.
    rows: Vec<(usize, Range<usize>)>,
    reverse: bool,
}

impl Share {
    fn divide(cpu: &Cpu, gru: &Gru<'_, Cpu>) -> Vec<Self> {
        let (offsets, total) = (gru.sequences.offsets(), gru.sequences.tokens());
        let parts = cpu.workers.parts(total * 3 * gru.start.columns().pow(2));
        let boundary =
            |part: usize| offsets.partition_point(|&offset| (offset as usize) < part * total / parts);
        let runs = (0..parts).map(|part| boundary(part)..boundary(part + 1)).filter(|run| !run.is_empty());
        runs.map(|sequences| {
            let tokens = offsets[sequences.start] as usize..offsets[sequences.end] as usize;
            let local = |span: Range<usize>| span.start - tokens.start..span.end - tokens.start;
            let mut rows: Vec<_> =
                sequences.clone().map(|index| (index, local(gru.sequences.span(index)))).collect();
            rows.sort_by_key(|(_, span)| std::cmp::Reverse(span.len()));
            Self { sequences, tokens, rows, reverse: gru.reverse }
        })
        .collect()
    }

    fn steps(&self) -> Range<usize> {
        0..self.rows[0].1.len()
    }

    fn running(&self, step: usize) -> usize {
        self.rows.partition_point(|(_, span)| span.len() > step)
    }

    fn token(&self, row: usize, step: usize) -> usize {
        let span = &self.rows[row].1;
        if self.reverse { span.end - 1 - step } else { span.start + step }
    }
}

/// Splits off the first `len` values.
fn take<'a>(values: &mut &'a mut [f32], len: usize) -> &'a mut [f32] {
    values.split_off_mut(..len).expect("the shares cover the matrix")
}

impl Cpu {
    pub(super) fn gru_forward(
        &self,
        gru: &Gru<'_, Self>,
        gates: &Matrix,
        record: Option<&mut Record>,
    ) -> Matrix {
        let recurrent = Layer::new(self, &gru.recurrent);
        let hidden = recurrent.inputs;
        let mut states = self.pool.scratch(gates.rows(), hidden);
        let mut unshared = &mut states[..];
        let mut record = record.map(|record| (&mut record.gates[..], &mut record.previous[..]));
        let shares = Share::divide(self, gru).into_iter().map(|share| {
            let len = share.tokens.len() * hidden;
            let record = record.as_mut().map(|(gates, previous)| (take(gates, 4 * len), take(previous, len)));
            (share, take(&mut unshared, len), record)
        });
        self.workers.map(shares.collect(), |(share, states, mut record)| {
            let mut state = self.pool.scratch(share.rows.len(), hidden);
            let mut products = self.pool.scratch(share.rows.len(), 3 * hidden);
            for (row, (sequence, _)) in share.rows.iter().enumerate() {
                state.row_mut(row).copy_from_slice(gru.start.row(*sequence));
            }
            for step in share.steps() {
                let running = share.running(step);
                recurrent.apply(&state, products.top_mut(running));
                for row in 0..running {
                    let (token, state) = (share.token(row, step), state.row_mut(row));
                    let record = record.as_mut().map(|(gates, previous)| {
                        previous[token * hidden..][..hidden].copy_from_slice(state);
                        &mut gates[token * 4 * hidden..]
                    });
                    let input = gates.row(share.tokens.start + token);
                    dispatch!(self.isa, simd => cell(simd, input, products.row(row), state, record));
                    states[token * hidden..][..hidden].copy_from_slice(state);
                }
            }
        });
        states
    }

    pub(super) fn gru_record(&self, tokens: usize, hidden: usize) -> Record {
        Record { gates: self.pool.scratch(tokens, 4 * hidden), previous: self.pool.scratch(tokens, hidden) }
    }

    pub(super) fn gru_through_time(
        &self,
        gru: &Gru<'_, Self>,
        record: &Record,
        d_states: &Matrix,
        gradient: AffineGradient<'_, Matrix>,
    ) -> (Matrix, Matrix) {
        let (tokens, hidden) = (d_states.rows(), d_states.columns());
        let weight = gru.recurrent.weight.backward(self);
        let mut d_gates = self.pool.scratch(tokens, 3 * hidden);
        let mut d_products = self.pool.scratch(tokens, 3 * hidden);
        let mut d_start = self.pool.scratch(gru.sequences.len(), hidden);
        let mut unshared = (&mut d_gates[..], &mut d_products[..], &mut d_start[..]);
        let shares = Share::divide(self, gru).into_iter().map(|share| {
            let (gates, starts) = (share.tokens.len() * 3 * hidden, share.rows.len() * hidden);
            (share, take(&mut unshared.0, gates), take(&mut unshared.1, gates), take(&mut unshared.2, starts))
        });
        self.workers.map(shares.collect(), |(share, d_gates, d_products, d_start)| {
            let mut d_state = self.pool.zeros(share.rows.len(), hidden);
            let mut d_step = self.pool.scratch(share.rows.len(), 3 * hidden);
            for step in share.steps().rev() {
                let running = share.running(step);
                for row in 0..running {
                    let token = share.token(row, step);
                    let (global, gates) =
                        (share.tokens.start + token, token * 3 * hidden..(token + 1) * 3 * hidden);
                    let (d_state, d_step) = (d_state.row_mut(row), d_step.row_mut(row));
                    let (record, previous) = (record.gates.row(global), record.previous.row(global));
                    dispatch!(self.isa, simd => {
                        super::vector::add_scaled(simd, d_state, d_states.row(global), 1.0);
                        cell_backward(simd, record, previous, d_state, &mut d_gates[gates.clone()], d_step);
                    });
                    d_products[gates].copy_from_slice(d_step);
                }
                let left = Left::plain(&d_step, 3 * hidden);
                gemm::multiply(self.isa, left, weight, Onto::Output, d_state.top_mut(running));
            }
            for (row, (sequence, _)) in share.rows.iter().enumerate() {
                d_start[(sequence - share.sequences.start) * hidden..][..hidden]
                    .copy_from_slice(d_state.row(row));
            }
        });
        self.add_affine_gradient(&record.previous, &d_products, gradient);
        (d_gates, d_start)
    }
}
