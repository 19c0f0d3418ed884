//! Projection, softmax and loss in one pass over a few rows at a time. Their logits stay in the cache
//! and turn into their own gradient, so no matrix of all the logits is ever held.

use fearless_simd::prelude::*;

use super::Cpu;
use super::gemm::{self, Left, Onto};
use super::isa::{Kernels, dispatch};
use super::matrix::Matrix;
use super::vector::{self, for_lanes};
use super::weight::{Layer, Weight};
use crate::backend::{Affine, AffineGradient, CrossEntropy, Groups};

/// Rows at a time: enough that the weights and their gradient are used many times for each visit.
const ROWS_PER_THREAD: usize = 96;
const MIN_ROWS: usize = 288;

/// Returns one row's loss, and turns its logits into the gradient of `scale` times the loss.
#[inline(always)]
fn softmax_loss<S: Kernels>(simd: S, logits: &mut [f32], targets: &[u32], scale: f32) -> f32 {
    let share = 1.0 / targets.len() as f32;
    let expected: f32 = targets.iter().map(|&word| logits[word as usize] * share).sum();
    let max = vector::max(simd, logits);
    let mut sums = vector::splat(simd, 0.0);
    for_lanes!(simd, logits.len(), |at| {
        let weight = vector::exp(simd, at.load_or(logits, f32::NEG_INFINITY) - max);
        sums += weight;
        at.store(logits, weight)
    });
    let sum = sums.reduce_sum();
    for_lanes!(simd, logits.len(), |at| {
        let probability = at.load(logits) * (scale / sum);
        at.store(logits, probability)
    });
    for &word in targets {
        logits[word as usize] -= scale * share;
    }
    sum.ln() + (max - expected)
}

/// The backward half of a cross-entropy call.
pub struct Backward<'a> {
    pub scale: f32,
    pub gradient: AffineGradient<'a, Matrix>,
    pub d_x: &'a mut Matrix,
}

impl Cpu {
    pub(super) fn softmax_cross_entropy(
        &self,
        x: &Matrix,
        layer: &CrossEntropy<'_, Weight>,
        backward: Option<Backward<'_>>,
    ) -> f64 {
        match layer.sample {
            None => self.full_softmax(x, &layer.output, layer.targets, backward),
            Some(sample) => self.sampled_softmax(x, layer, sample, backward),
        }
    }

    fn full_softmax(
        &self,
        x: &Matrix,
        output: &Affine<'_, Weight>,
        targets: &Groups,
        mut backward: Option<Backward<'_>>,
    ) -> f64 {
        let layer = Layer::new(self, output);
        let (inputs, words) = (layer.inputs, layer.outputs);
        let scale = backward.as_ref().map_or(0.0, |backward| backward.scale);
        let transposed = backward.is_some().then(|| output.weight.backward(self));
        let most = (ROWS_PER_THREAD * self.workers.threads()).max(MIN_ROWS);
        let chunk = x.rows().div_ceil(x.rows().div_ceil(most));
        let mut logits = self.pool.scratch(chunk, words);
        let mut loss = 0.0;
        for (first, x) in (0..).step_by(chunk).zip(x.chunks(chunk * inputs)) {
            let rows = x.len() / inputs;
            let share = rows.div_ceil(self.workers.parts(rows * inputs * words));
            let mut d_x = backward
                .as_mut()
                .map(|back| back.d_x[first * inputs..][..x.len()].chunks_mut(share * inputs));
            let shares = logits.top_mut(rows).chunks_mut(share * words).enumerate();
            let shares =
                shares.map(|(part, logits)| (part * share, logits, d_x.as_mut().and_then(Iterator::next)));
            let losses = self.workers.map(shares.collect(), |(row, logits, d_x)| {
                layer.apply(&x[row * inputs..], logits);
                let losses = (first + row..).zip(logits.chunks_mut(words)).map(|(row, logits)| {
                    dispatch!(self.isa, simd => softmax_loss(simd, logits, targets.group(row), scale))
                });
                let losses: Vec<f32> = losses.collect();
                if let Some((weight, d_x)) = transposed.zip(d_x) {
                    gemm::multiply(self.isa, Left::plain(logits, words), weight, Onto::Zero, d_x);
                }
                losses
            });
            loss = losses.iter().flatten().fold(loss, |sum, &row| sum + f64::from(row));
            if let Some(Backward { gradient: AffineGradient { weight, bias }, .. }) = &mut backward {
                self.add_affine_gradient(x, logits.top(rows), AffineGradient { weight, bias });
            }
        }
        loss
    }

    /// A full softmax over a copy of the sampled words' rows.
    fn sampled_softmax(
        &self,
        x: &Matrix,
        layer: &CrossEntropy<'_, Weight>,
        sample: &[(u32, f32)],
        backward: Option<Backward<'_>>,
    ) -> f64 {
        let words = Groups::singles(sample.iter().map(|&(word, _)| word));
        let weight = self.sum_groups(layer.output.weight.floats(), x.columns(), &words);
        let mut bias = self.pool.scratch(1, sample.len());
        for (bias, &(word, log_weight)) in bias.iter_mut().zip(sample) {
            *bias = layer.output.bias.floats()[word as usize] + log_weight;
        }
        let place = |word: &u32| words.members().binary_search(word).expect("every target is sampled") as u32;
        let targets = layer.targets.iter().map(|group| group.iter().map(place)).collect();
        let output = Affine { weight: &Weight::master(weight), bias: &Weight::master(bias) };
        let Some(Backward { scale, gradient, d_x }) = backward else {
            return self.full_softmax(x, &output, &targets, None);
        };
        let (mut d_weight, mut d_bias) =
            (self.pool.zeros(sample.len(), x.columns()), self.pool.zeros(1, sample.len()));
        let sampled = AffineGradient { weight: &mut d_weight, bias: &mut d_bias };
        let loss = self.full_softmax(x, &output, &targets, Some(Backward { scale, gradient: sampled, d_x }));
        self.add_groups(gradient.weight, &d_weight[..], &words.transposed(layer.output.weight.rows()), false);
        for (&word, d_bias) in words.members().iter().zip(d_bias.iter()) {
            gradient.bias[word as usize] += d_bias;
        }
        loss
    }
}
