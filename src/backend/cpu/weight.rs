//! Parameters, and the layouts that are derived from them on first use.

use std::sync::OnceLock;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::Cpu;
use super::gemm::{self, Left, Onto, Packed};
use super::isa::Isa;
use super::matrix::Matrix;
use crate::store::Tensor;

/// A parameter matrix of `[outputs, inputs]`.
pub enum Weight {
    /// Viewed in a model file.
    Half(Half),
    /// Being trained.
    Master(Master),
}

pub type WordProduct = OnceLock<Box<[f32]>>;

pub struct Half {
    pub values: Tensor<f16>,
    forward: OnceLock<Packed<f16>>,
    floats: OnceLock<Vec<f32>>,
    /// For a decoder's lowest input layer: its product with each frequent word that has been met.
    pub word_products: OnceLock<Box<[WordProduct]>>,
}

pub struct Master {
    values: Matrix,
    forward: OnceLock<Packed<f32>>,
    backward: OnceLock<Packed<f32>>,
}

/// A weight that is ready for products.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Half(&'a Packed<f16>),
    Master(&'a Packed<f32>),
}

impl Weight {
    pub fn half(values: Tensor<f16>) -> Self {
        Self::Half(Half {
            values,
            forward: OnceLock::new(),
            floats: OnceLock::new(),
            word_products: OnceLock::new(),
        })
    }

    pub fn master(values: Matrix) -> Self {
        Self::Master(Master { values, forward: OnceLock::new(), backward: OnceLock::new() })
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Half(half) => half.values.rows(),
            Self::Master(master) => master.values.rows(),
        }
    }

    pub fn columns(&self) -> usize {
        match self {
            Self::Half(half) => half.values.columns(),
            Self::Master(master) => master.values.columns(),
        }
    }

    pub fn floats(&self) -> &[f32] {
        match self {
            Self::Half(half) => half.floats.get_or_init(|| half.values.to_f32_vec()),
            Self::Master(master) => &master.values,
        }
    }

    /// The operand of `x · weightᵀ`. Packing may use the threads, so ask for it before sharing out work.
    pub fn forward(&self, cpu: &Cpu) -> Operand<'_> {
        let depth = self.columns();
        match self {
            Self::Half(half) => {
                Operand::Half(half.forward.get_or_init(|| Packed::transposed(cpu, &half.values, depth)))
            }
            Self::Master(master) => {
                Operand::Master(master.forward.get_or_init(|| Packed::transposed(cpu, &master.values, depth)))
            }
        }
    }

    /// The operand of `d_y · weight`.
    pub fn backward(&self, cpu: &Cpu) -> &Packed<f32> {
        let Self::Master(master) = self else { unreachable!("stored weights are not trained") };
        master.backward.get_or_init(|| Packed::plain(cpu, &master.values, self.columns()))
    }

    /// The master values. What was derived from them is dropped.
    pub fn update(&mut self) -> &mut [f32] {
        let Self::Master(master) = self else { unreachable!("stored weights are not trained") };
        master.forward.take();
        master.backward.take();
        &mut master.values
    }

    pub fn stored(&self) -> &Half {
        let Self::Half(half) = self else { unreachable!("only stored weights decode") };
        half
    }
}

/// A linear layer that is ready to run on any thread.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    isa: Isa,
    weight: Operand<'a>,
    bias: &'a [f32],
    pub inputs: usize,
    pub outputs: usize,
}

impl<'a> Layer<'a> {
    pub fn new(cpu: &Cpu, layer: &crate::backend::Affine<'a, Weight>) -> Self {
        let (inputs, outputs) = (layer.weight.columns(), layer.weight.rows());
        Self { isa: cpu.isa, weight: layer.weight.forward(cpu), bias: layer.bias.floats(), inputs, outputs }
    }

    /// Fills the rows of `out` from the first rows of `x`, on this thread.
    pub fn apply(&self, x: &[f32], out: &mut [f32]) {
        let (left, onto) = (Left::plain(x, self.inputs), Onto::Bias(self.bias));
        match self.weight {
            Operand::Half(weight) => gemm::multiply(self.isa, left, weight, onto, out),
            Operand::Master(weight) => gemm::multiply(self.isa, left, weight, onto, out),
        }
    }
}
