//! Fitting a screen to an output layer and to states that it typically sees. All of it is in f64.

use std::sync::OnceLock;

use half::f16;
use nalgebra::{DMatrix, DVector};

use super::{DEPTH_STEP, HEADER_ROWS, OutputLayer, PANEL, Screen, TIER, WORD_NORM, panel_rows};
use crate::backend::Affine;
use crate::backend::cpu::weight::Weight;
use crate::store::Tensor;

/// What rescoring one word costs, in units of one more term for a whole tier.
const RESCORE_COST: f64 = 100.0;
/// Sampling must look at words this many nats under the best, so depths are fitted to that.
const SAMPLING_REACH: f64 = 1.0;
const REHEARSED_STATES: usize = 1024;
/// The share of the mean variance added to every direction, which keeps `T` well conditioned.
const RIDGE: f64 = 0.01;
/// The largest weight for which two products with unsigned bytes cannot saturate an `i16`.
const MAX_QUANTUM: f64 = 64.0;

/// Rows of `width` values, as the columns of a matrix.
fn columns<T: Copy + Into<f64>>(values: &[T], width: usize) -> DMatrix<f64> {
    DMatrix::from_iterator(width, values.len() / width, values.iter().map(|&value| value.into()))
}

/// The mean of rows of `width` values, and their covariance with a ridge, scaled to a trace near `width`.
fn moments<T: Copy + Into<f64>>(values: &[T], width: usize) -> (DVector<f64>, DMatrix<f64>) {
    let count = (values.len() / width) as f64;
    let (mut mean, mut second) = (DVector::zeros(width), DMatrix::zeros(width, width));
    for chunk in values.chunks(1024 * width).map(|chunk| columns(chunk, width)) {
        mean += chunk.column_sum() / count;
        second.gemm(1.0 / count, &chunk, &chunk.transpose(), 1.0);
    }
    let floor = 1e-6 * second.trace() + 1e-12;
    let covariance = second - &mean * mean.transpose();
    let scale = width as f64 / covariance.trace().max(floor);
    (mean, covariance * scale + DMatrix::identity(width, width) * RIDGE)
}

/// The `T` that makes the covariances of `t` and of `u` one diagonal matrix, largest entry first.
/// Cauchy-Schwarz is tightest when its two vectors have the same shape.
fn balancing(states: DMatrix<f64>, words: &DMatrix<f64>) -> DMatrix<f64> {
    let root = states.cholesky().expect("the ridge makes it positive definite").unpack();
    let eigen = (root.transpose() * words * &root).symmetric_eigen();
    let mut order: Vec<usize> = (0..root.nrows()).collect();
    order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    let scaled: Vec<_> =
        order.iter().map(|&k| eigen.eigenvectors.column(k) * eigen.eigenvalues[k].powf(0.25)).collect();
    root.tr_solve_lower_triangular(&DMatrix::from_columns(&scaled))
        .expect("the diagonal is positive")
        .transpose()
}

/// Rounds to fp16 in place, so that all that follows is derived from what is stored.
fn round<'a>(values: impl Iterator<Item = &'a mut f64>) {
    values.for_each(|value| *value = f16::from_f64(value.clamp(f16::MIN.into(), f16::MAX.into())).into());
}

fn halves(values: &[f64], width: usize) -> Tensor<f16> {
    Tensor::from_values(&values.iter().map(|&value| f16::from_f64(value)).collect::<Vec<_>>(), width)
}

/// Follows the scan over typical states, to choose each tier's depth.
struct Rehearsal {
    /// `t`, one state a row.
    states: DMatrix<f64>,
    /// `‖t[depth..]‖` of each state, for each depth.
    tails: Vec<DVector<f64>>,
    /// Each state's best logit among the tiers so far.
    best: DVector<f64>,
}

impl Rehearsal {
    fn new(states: DMatrix<f64>) -> Self {
        let tail =
            |depth| states.columns_range(depth..).map(|value| value * value).column_sum().map(f64::sqrt);
        let tails = (0..=states.ncols()).step_by(DEPTH_STEP).map(tail).collect();
        Self { best: DVector::from_element(states.nrows(), f64::NEG_INFINITY), states, tails }
    }

    /// The depth at which terms and rescoring together cost least. `words` has `u` in its columns.
    fn depth(&mut self, words: &DMatrix<f64>, biases: &[f64]) -> usize {
        let mut partial = DMatrix::from_fn(self.states.nrows(), biases.len(), |_, word| biases[word]);
        for logits in (&partial + &self.states * words).column_iter() {
            self.best.zip_apply(&logits, |best, logit| *best = best.max(logit));
        }
        let mut cheapest = (f64::INFINITY, 0);
        for (level, tails) in self.tails.iter().enumerate().skip(1) {
            let depth = level * DEPTH_STEP;
            if depth as f64 >= cheapest.0 {
                break;
            }
            let terms = depth - DEPTH_STEP..depth;
            partial.gemm(1.0, &self.states.columns_range(terms.clone()), &words.rows_range(terms), 1.0);
            let survivors = partial.column_iter().zip(words.column_iter()).map(|(partial, word)| {
                let tail = word.rows_range(depth..).norm();
                let bounds =
                    partial.iter().zip(tails).map(|(partial, state_tail)| partial + tail * state_tail);
                bounds.zip(&self.best).filter(|&(bound, best)| bound + SAMPLING_REACH >= *best).count()
            });
            let cost = depth as f64 + RESCORE_COST * survivors.sum::<usize>() as f64 / tails.len() as f64;
            if cost < cheapest.0 {
                cheapest = (cost, depth);
            }
        }
        cheapest.1
    }
}

/// Sums `value` over the first two and over the last two of every four entries.
fn by_half<T: Copy>(entries: &[T], value: impl Fn(T) -> f64) -> [f64; 2] {
    [0, 2].map(|half| entries.chunks(4).map(|quad| value(quad[half]) + value(quad[half + 1])).sum())
}

/// The finest scale `s`, with its `q`, that keeps within [`MAX_QUANTUM`] and [`WORD_NORM`].
fn quantize(terms: &[f64]) -> (f32, Vec<i8>) {
    let limit = f64::from(WORD_NORM);
    let longer_half = |squares: [f64; 2]| squares[0].max(squares[1]).sqrt();
    let largest = terms.iter().fold(1e-20, |largest: f64, term| largest.max(term.abs()));
    let mut scale =
        (largest / MAX_QUANTUM).max(longer_half(by_half(terms, |term| term * term)) / limit) as f32;
    loop {
        let quanta: Vec<i8> = terms.iter().map(|term| (term / f64::from(scale)).round() as i8).collect();
        if longer_half(by_half(&quanta, |quantum| f64::from(quantum).powi(2))) <= limit {
            return (scale, quanta);
        }
        scale *= 1.01;
    }
}

/// Appends one tier's panels, and returns its slack.
fn write_tier(panels: &mut Vec<u32>, words: &DMatrix<f64>, biases: &[f64], depth: usize) -> [f32; 2] {
    let mut slack = [0f32; 2];
    for first in (0..TIER).step_by(PANEL) {
        let mut rows = vec![[0; PANEL]; panel_rows(depth)];
        // Lanes past the vocabulary's end never reach a real word's score.
        rows[2].fill((-1e30f32).to_bits());
        for (lane, (word, &bias)) in words.column_iter().zip(biases).skip(first).take(PANEL).enumerate() {
            let terms = &word.as_slice()[..depth];
            let (scale, quanta) = quantize(terms);
            let quantized = DVector::from_iterator(depth, quanta.iter().map(|&quantum| f64::from(quantum)));
            let error = (word.rows(0, depth) / f64::from(scale) - &quantized).norm();
            slack = [slack[0].max(error as f32), slack[1].max(quantized.norm() as f32)];
            let sums = by_half(&quanta, f64::from).map(|sum| sum as i16);
            let tail = word.rows_range(depth..).norm() as f32;
            let header: [u32; HEADER_ROWS] =
                [scale.to_bits(), tail.to_bits(), (bias as f32).to_bits(), bytemuck::cast(sums)];
            let quads = quanta.as_chunks::<4>().0.iter().map(|&quad| bytemuck::cast(quad));
            rows.iter_mut().zip(header.into_iter().chain(quads)).for_each(|(row, cell)| row[lane] = cell);
        }
        panels.extend(rows.as_flattened());
    }
    slack
}

impl Screen {
    /// `states` holds rows like those that the layer will be given.
    pub fn build(Affine { weight, bias }: OutputLayer<'_>, states: &[f32]) -> Self {
        let hidden = weight.columns();
        let padded = hidden.next_multiple_of(DEPTH_STEP);
        let ((center, state_covariance), (mut mean, word_covariance)) =
            (moments(states, hidden), moments(weight, hidden));
        let mut transform = balancing(state_covariance, &word_covariance);
        round(transform.iter_mut().chain(mean.iter_mut()));
        let dual = transform
            .transpose()
            .try_inverse()
            .expect("the ridge keeps it invertible")
            .resize_vertically(padded, 0.0);
        let transform = transform.resize_vertically(padded, 0.0);
        let mut offset = -&transform * center;
        round(offset.iter_mut());

        let mut transformed =
            &transform * columns(&states[..states.len().min(REHEARSED_STATES * hidden)], hidden);
        transformed.column_iter_mut().for_each(|mut state| state += &offset);
        let mut rehearsal = Rehearsal::new(transformed.transpose());
        let (mut depths, mut slack, mut panels) = (Vec::new(), Vec::new(), Vec::new());
        let (mut longest_w, mut longest_u, mut largest_bias) = (0f64, 0f64, 0f64);
        for (rows, biases) in weight.chunks(TIER * hidden).zip(bias.chunks(TIER)) {
            let mut rows = columns(rows, hidden);
            longest_w = rows.column_iter().fold(longest_w, |longest, row| longest.max(row.norm()));
            rows.column_iter_mut().for_each(|mut row| row -= &mean);
            let words = &dual * rows;
            longest_u = words.column_iter().fold(longest_u, |longest, word| longest.max(word.norm()));
            largest_bias =
                biases.iter().fold(largest_bias, |largest, &bias| largest.max(f64::from(bias).abs()));
            let biases: Vec<f64> = biases
                .iter()
                .zip(words.column_iter())
                .map(|(&bias, word)| f64::from(bias) - word.dot(&offset))
                .collect();
            let depth = rehearsal.depth(&words, &biases);
            depths.push(depth as u32);
            slack.extend(write_tier(&mut panels, &words, &biases, depth));
        }

        // An f32 sum of n products is off by at most n * 2^-24 times the product of the two norms. That
        // covers `w·h`, `m·h` and `t`; the norms and the few operations of the bound itself are off by
        // the same share of terms that are at most twice `‖u‖·‖t‖`. The 32 pays for the rest.
        let rounding = (padded + 32) as f64 / f64::from(1 << 24);
        let margin = [
            2.0 * longest_w + longest_u * transform.norm(),
            4.0 * longest_u,
            2.0 * longest_u * offset.norm() + largest_bias,
        ];
        Self {
            transform: Weight::half(halves(transform.transpose().as_slice(), hidden)),
            offset: Weight::half(halves(offset.as_slice(), padded)),
            mean: halves(mean.as_slice(), hidden),
            depths: Tensor::from_values(&depths, 1),
            slack: Tensor::from_values(&slack, 2),
            margin: Tensor::from_values(&margin.map(|size| (rounding * size) as f32), 3),
            panels: Tensor::from_values(&panels, PANEL),
            aligned: OnceLock::new(),
        }
    }
}
