//! The CPU backend: AVX-512, AVX2 and portable kernels, chosen at run time.

mod cross_entropy;
mod decode;
mod gemm;
mod gradients;
mod gru;
mod isa;
mod matrix;
mod screen;
#[cfg(test)]
mod tests;
mod vector;
mod weight;
mod workers;

use std::ops::Range;

use half::f16;

use self::isa::{Isa, dispatch};
use self::matrix::{Matrix, Pool};
pub use self::screen::Screen;
use self::vector::Stored;
use self::weight::{Layer, Weight};
use self::workers::MOVE_COST;
pub use self::workers::Workers;
use super::noise::NoiseKey;
use super::{Affine, Backend, Decoded, Decoder, Groups, Gru, Request, Start};
use crate::error::Result;
use crate::store::Tensor;

/// An instruction set, threads and scratch memory.
pub struct Cpu {
    isa: Isa,
    workers: Workers,
    pool: Pool,
}

impl Cpu {
    /// With `threads` 0, uses every core. No thread starts until there is work for it.
    pub fn new(threads: usize) -> Result<Self> {
        Ok(Self::with_isa(Isa::choose()?, Workers::new(threads)?))
    }

    fn with_isa(isa: Isa, workers: Workers) -> Self {
        Self { isa, workers, pool: Pool::default() }
    }

    pub fn isa_name(&self) -> &'static str {
        self.isa.name()
    }

    pub fn workers(&self) -> &Workers {
        &self.workers
    }

    /// Adds each group's rows of `table` to a row of `into`, which with `clear` is zeroed while in the cache.
    fn add_groups<T: Stored>(&self, into: &mut Matrix, table: &[T], groups: &Groups, clear: bool) {
        let columns = into.columns();
        let work = (groups.members().len() * MOVE_COST).div_ceil(groups.len());
        self.workers.rows(into, columns, work, |first, rows| {
            dispatch!(self.isa, simd => for (group, row) in (first..).zip(rows.chunks_exact_mut(columns)) {
                if clear {
                    row.fill(0.0);
                }
                for &member in groups.group(group) {
                    vector::add_scaled(simd, row, &table[member as usize * columns..][..columns], 1.0);
                }
            })
        });
    }

    fn sum_groups<T: Stored>(&self, table: &[T], columns: usize, groups: &Groups) -> Matrix {
        let mut sums = self.pool.scratch(groups.len(), columns);
        self.add_groups(&mut sums, table, groups, true);
        sums
    }
}

impl Backend for Cpu {
    type Matrix = Matrix;
    type Weight = Weight;

    fn load(&self, tensor: &Tensor<f16>) -> Result<Weight> {
        Ok(Weight::half(tensor.clone()))
    }

    fn zeros(&self, rows: usize, columns: usize) -> Result<Matrix> {
        Ok(self.pool.zeros(rows, columns))
    }

    fn upload(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        let mut matrix = self.pool.scratch(values.len() / columns, columns);
        matrix.copy_from_slice(values);
        Ok(matrix)
    }

    fn download(&self, matrix: &Matrix) -> Result<Vec<f32>> {
        Ok(matrix.to_vec())
    }

    fn lookup(&self, table: &Weight, groups: &Groups) -> Result<Matrix> {
        Ok(match table {
            Weight::Half(half) => self.sum_groups(&half.values, table.columns(), groups),
            Weight::Master(_) => self.sum_groups(table.floats(), table.columns(), groups),
        })
    }

    fn add_rows(&self, into: &mut Matrix, x: &Matrix, groups: &Groups) -> Result<()> {
        self.add_groups(into, x, groups, false);
        Ok(())
    }

    fn sum_rows(&self, x: &Matrix, groups: &Groups) -> Result<Matrix> {
        Ok(self.sum_groups(x, x.columns(), groups))
    }

    fn join(&self, parts: &[(&Matrix, Range<usize>)]) -> Result<Matrix> {
        let mut joined =
            self.pool.scratch(parts[0].0.rows(), parts.iter().map(|(_, columns)| columns.len()).sum());
        for row in 0..joined.rows() {
            let mut at = 0;
            for (part, columns) in parts {
                joined.row_mut(row)[at..at + columns.len()].copy_from_slice(&part.row(row)[columns.clone()]);
                at += columns.len();
            }
        }
        Ok(joined)
    }

    fn linear(&self, x: &Matrix, layer: Affine<'_, Weight>) -> Result<Matrix> {
        let layer = Layer::new(self, &layer);
        let mut y = self.pool.scratch(x.rows(), layer.outputs);
        self.workers
            .rows(&mut y, layer.outputs, layer.inputs, |first, y| layer.apply(&x[first * layer.inputs..], y));
        Ok(y)
    }

    fn relu(&self, x: &mut Matrix) -> Result<()> {
        x.iter_mut().for_each(|value| *value = if *value < 0.0 { 0.0 } else { *value });
        Ok(())
    }

    fn gru(&self, gru: &Gru<'_, Self>, gates: &Matrix) -> Result<Matrix> {
        Ok(self.gru_forward(gru, gates, None))
    }

    fn reparameterize(&self, posterior: &Matrix, keys: &[NoiseKey], spread: f32) -> Result<Matrix> {
        let latent = posterior.columns() / 2;
        let mut z = self.pool.scratch(keys.len(), latent);
        self.workers.rows(&mut z, latent, 40 * MOVE_COST, |first, rows| {
            for (row, z) in (first..).zip(rows.chunks_mut(latent)) {
                let (mean, log_variance) = posterior.row(row).split_at(latent);
                keys[row].normals(z);
                dispatch!(self.isa, simd => vector::for_lanes!(simd, latent, |at| {
                    let deviation = vector::exp(simd, at.load(log_variance) * 0.5) * spread;
                    let value = at.load(mean) + deviation * at.load(z);
                    at.store(z, value)
                }));
            }
        });
        Ok(z)
    }

    fn decode(
        &self,
        decoder: &Decoder<'_, Weight>,
        start: &Start<Matrix>,
        request: &Request<'_>,
    ) -> Result<Vec<Decoded>> {
        Ok(self.decode_all(decoder, start, request))
    }
}
