//! Every kernel, on every instruction set that this processor has, against plain f64 references.

mod decoding;
mod forward;
mod gradients;

use half::f16;

use super::{Cpu, Isa};
use crate::backend::noise::{NoiseKey, Stream};
use crate::store::Tensor;

fn every_cpu() -> impl Iterator<Item = Cpu> {
    Isa::supported().into_iter().map(|isa| Cpu::with_isa(isa, super::Workers::new(3).unwrap()))
}

fn random(seed: u64, len: usize, limit: f32) -> Vec<f32> {
    let mut draws = NoiseKey::new(seed, Stream::Weights, len as u64, 0).draws();
    (0..len).map(|_| draws.symmetric(limit)).collect()
}

fn halves(values: &[f32], columns: usize) -> Tensor<f16> {
    Tensor::from_values(&values.iter().map(|&value| f16::from_f32(value)).collect::<Vec<_>>(), columns)
}

fn wide<T: Copy + Into<f64>>(values: &[T]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

/// A NaN on either side fails.
#[track_caller]
fn assert_close(found: &[f32], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (&found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (f64::from(found) - expected).abs() <= tolerance * (1.0 + expected.abs());
        assert!(close, "value {index} is {found}, not {expected}");
    }
}

fn plain_affine(x: &[f64], weight: &[f64], bias: &[f64]) -> Vec<f64> {
    weight
        .chunks(x.len())
        .zip(bias)
        .map(|(row, bias)| bias + row.iter().zip(x).map(|(w, x)| w * x).sum::<f64>())
        .collect()
}

fn plain_cell(input: &[f64], recurrent: &[f64], state: &[f64]) -> Vec<f64> {
    let (hidden, sigmoid) = (state.len(), |x: f64| 1.0 / (1.0 + (-x).exp()));
    let unit = |j: usize| {
        let (r, z) = (sigmoid(input[j] + recurrent[j]), sigmoid(input[hidden + j] + recurrent[hidden + j]));
        (1.0 - z) * (input[2 * hidden + j] + r * recurrent[2 * hidden + j]).tanh() + z * state[j]
    };
    (0..hidden).map(unit).collect()
}

fn plain_log_softmax(logits: &[f64]) -> Vec<f64> {
    let normaliser = logits.iter().map(|logit| logit.exp()).sum::<f64>().ln();
    logits.iter().map(|logit| logit - normaliser).collect()
}
