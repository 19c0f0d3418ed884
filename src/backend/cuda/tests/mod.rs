//! The CUDA backend against the CPU's. `cargo test --lib cuda -- --ignored` runs these on a GPU, and
//! `.ci/cuda` on the emulator.

mod full_size;
mod model;
mod operations;
mod sampling;
mod search;

use half::f16;

use super::Cuda;
use crate::backend::cpu::Cpu;
use crate::backend::noise::{NoiseKey, Stream};
use crate::backend::{Affine, Backend};
use crate::store::Tensor;

fn devices() -> (Cpu, Cuda) {
    (Cpu::new(1).unwrap(), Cuda::new(0).unwrap())
}

/// Uniform in `-limit..limit`.
fn random(seed: u64, len: usize, limit: f32) -> Vec<f32> {
    let mut draws = NoiseKey::new(seed, Stream::Weights, 0, 0).draws();
    (0..len).map(|_| draws.symmetric(limit)).collect()
}

fn load<B: Backend>(backend: &B, values: &[f32], columns: usize) -> B::Weight {
    let halves: Vec<f16> = values.iter().copied().map(f16::from_f32).collect();
    backend.load(&Tensor::from_values(&halves, columns)).unwrap()
}

struct Dense<B: Backend> {
    weight: B::Weight,
    bias: B::Weight,
}

impl<B: Backend> Dense<B> {
    /// A layer whose outputs are about `gain` times as large as its inputs.
    fn random(backend: &B, seed: u64, [outputs, inputs]: [usize; 2], gain: f32) -> Self {
        let weight = random(seed, outputs * inputs, gain * (3.0 / inputs as f32).sqrt());
        Self {
            weight: load(backend, &weight, inputs),
            bias: load(backend, &random(!seed, outputs, 0.5), outputs),
        }
    }

    fn affine(&self) -> Affine<'_, B::Weight> {
        Affine { weight: &self.weight, bias: &self.bias }
    }
}

/// It asks whether each error is small, not whether it is large, so that NaN fails.
#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close, "value {i} is {found}, not {expected}");
    }
}

#[test]
#[should_panic(expected = "value 1 is NaN")]
fn nan_fails_a_comparison() {
    assert_close(&[1.0, f32::NAN], &[1.0, 1.0], f32::MAX);
}
