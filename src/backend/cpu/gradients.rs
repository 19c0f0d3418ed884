//! The CPU's side of training.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::cross_entropy::Backward;
use super::gemm::{self, Left, Onto};
use super::isa::{Kernels, dispatch};
use super::matrix::Matrix;
use super::vector::{self, for_lanes, splat};
use super::weight::Weight;
use super::workers::MOVE_COST;
use super::{Cpu, gru};
use crate::backend::noise::{NoiseKey, unit};
use crate::backend::{AdamStep, AffineGradient, CrossEntropy, Gradients, Gru};
use crate::error::Result;

/// Values that are summed in f32 before the sum joins an f64; fixed, so that threads do not matter.
const NORM_BLOCK: usize = 1 << 12;

#[inline(always)]
fn adam<S: Kernels>(simd: S, [weight, gradient, first, second]: [&mut [f32]; 4], step: AdamStep) {
    // The moments of a rare word decay for thousands of steps, and subnormals are slow.
    let (zero, tiny) = (splat(simd, 0.0), splat(simd, 1e-30));
    for_lanes!(simd, weight.len(), |at| {
        let g = at.load(gradient) * step.gradient_scale;
        let mean = at.load(first) * step.beta1 + g * (1.0 - step.beta1);
        let square = (at.load(second) * step.beta2 + g * g * (1.0 - step.beta2)).max(tiny);
        let next = at.load(weight) * step.retain - mean * step.rate / (square.sqrt() + step.epsilon);
        at.store(weight, next);
        at.store(first, mean.abs().simd_lt(tiny).select(zero, mean));
        at.store(second, square);
        at.store(gradient, zero)
    });
}

impl Gradients for Cpu {
    type GruRecord = gru::Record;

    fn master(&self, values: Matrix) -> Result<Weight> {
        Ok(Weight::master(values))
    }

    fn master_values(&self, weight: &Weight) -> Result<Vec<f32>> {
        Ok(weight.floats().to_vec())
    }

    fn add_columns(
        &self,
        into: &mut Matrix,
        at: usize,
        x: &Matrix,
        columns: Range<usize>,
        scale: f32,
    ) -> Result<()> {
        dispatch!(self.isa, simd => for row in 0..x.rows() {
            let into = &mut into.row_mut(row)[at..at + columns.len()];
            vector::add_scaled(simd, into, &x.row(row)[columns.clone()], scale);
        });
        Ok(())
    }

    fn dropout(&self, x: &mut Matrix, rate: f32, key: NoiseKey) -> Result<()> {
        let (columns, gain) = (x.columns(), 1.0 / (1.0 - rate));
        self.workers.rows(x, columns, 8 * MOVE_COST, |first, rows| {
            for (row, values) in (first..).zip(rows.chunks_mut(columns)) {
                for (position, four) in (row * columns.div_ceil(4)..).zip(values.chunks_mut(4)) {
                    for (value, bits) in four.iter_mut().zip(key.block(position as u32)) {
                        *value *= f32::from(unit(bits) >= rate) * gain;
                    }
                }
            }
        });
        Ok(())
    }

    fn linear_backward(
        &self,
        x: &Matrix,
        weight: &Weight,
        d_y: &Matrix,
        gradient: AffineGradient<'_, Matrix>,
    ) -> Result<Matrix> {
        let mut d_x = self.pool.scratch(x.rows(), x.columns());
        let (weight, outputs) = (weight.backward(self), d_y.columns());
        self.workers.rows(&mut d_x, x.columns(), outputs, |first, d_x| {
            gemm::multiply(self.isa, Left::plain(&d_y[first * outputs..], outputs), weight, Onto::Zero, d_x);
        });
        self.add_affine_gradient(x, d_y, gradient);
        Ok(d_x)
    }

    fn relu_backward(&self, y: &Matrix, d_y: &mut Matrix) -> Result<()> {
        d_y.iter_mut().zip(y.iter()).for_each(|(d_y, &y)| *d_y = if y > 0.0 { *d_y } else { 0.0 });
        Ok(())
    }

    fn gru_recorded(&self, gru: &Gru<'_, Self>, gates: &Matrix) -> Result<(Matrix, gru::Record)> {
        let mut record = self.gru_record(gates.rows(), gru.start.columns());
        Ok((self.gru_forward(gru, gates, Some(&mut record)), record))
    }

    fn gru_backward(
        &self,
        gru: &Gru<'_, Self>,
        record: &gru::Record,
        d_states: &Matrix,
        gradient: AffineGradient<'_, Matrix>,
    ) -> Result<(Matrix, Matrix)> {
        Ok(self.gru_through_time(gru, record, d_states, gradient))
    }

    fn kl(&self, posterior: &Matrix) -> Result<f64> {
        let pairs =
            posterior.chunks(posterior.columns()).flat_map(|row| row.iter().zip(&row[row.len() / 2..]));
        Ok(pairs
            .map(|(mean, log_variance)| {
                f64::from(mean * mean + log_variance.exp() - 1.0 - log_variance) / 2.0
            })
            .sum())
    }

    fn reparameterize_backward(
        &self,
        posterior: &Matrix,
        z: &Matrix,
        d_z: &Matrix,
        kl_scale: f32,
    ) -> Result<Matrix> {
        let latent = z.columns();
        let mut d_posterior = self.pool.scratch(z.rows(), 2 * latent);
        dispatch!(self.isa, simd => for row in 0..z.rows() {
            let (mean, log_variance) = posterior.row(row).split_at(latent);
            let (d_mean, d_log_variance) = d_posterior.row_mut(row).split_at_mut(latent);
            for_lanes!(simd, latent, |at| {
                let (mean, d_z) = (at.load(mean), at.load(d_z.row(row)));
                let variance = vector::exp(simd, at.load(log_variance));
                at.store(d_mean, d_z + mean * kl_scale);
                at.store(d_log_variance, (d_z * (at.load(z.row(row)) - mean) + (variance - 1.0) * kl_scale) * 0.5)
            });
        });
        Ok(d_posterior)
    }

    fn cross_entropy(&self, x: &Matrix, layer: &CrossEntropy<'_, Weight>) -> Result<f64> {
        Ok(self.softmax_cross_entropy(x, layer, None))
    }

    fn cross_entropy_backward(
        &self,
        x: &Matrix,
        layer: &CrossEntropy<'_, Weight>,
        scale: f32,
        gradient: AffineGradient<'_, Matrix>,
    ) -> Result<(f64, Matrix)> {
        let mut d_x = self.pool.scratch(x.rows(), x.columns());
        let loss = self.softmax_cross_entropy(x, layer, Some(Backward { scale, gradient, d_x: &mut d_x }));
        Ok((loss, d_x))
    }

    fn squared_norm(&self, x: &Matrix) -> Result<f64> {
        let mut sums = vec![0.0; x.len().div_ceil(NORM_BLOCK)];
        self.workers.rows(&mut sums, 1, NORM_BLOCK * MOVE_COST, |first, sums| {
            for (sum, block) in sums.iter_mut().zip(x[first * NORM_BLOCK..].chunks(NORM_BLOCK)) {
                *sum = f64::from(dispatch!(self.isa, simd => vector::dot(simd, block, block)));
            }
        });
        Ok(sums.iter().sum())
    }

    fn adam(
        &self,
        weight: &mut Weight,
        gradient: &mut Matrix,
        [first, second]: &mut [Matrix; 2],
        step: AdamStep,
    ) -> Result<()> {
        let share = gradient.len().div_ceil(self.workers.parts(gradient.len() * 4 * MOVE_COST));
        let moments = first.chunks_mut(share).zip(second.chunks_mut(share));
        let shares = weight.update().chunks_mut(share).zip(gradient.chunks_mut(share)).zip(moments);
        self.workers.map(shares.collect(), |((weight, gradient), (first, second))| {
            dispatch!(self.isa, simd => adam(simd, [weight, gradient, first, second], step))
        });
        Ok(())
    }
}
