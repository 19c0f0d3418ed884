//! The CUDA backend: generation on our own kernels (`kernels/`), through the driver alone.

mod arguments;
mod decode;
mod device;
mod matrix;
mod memory;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use half::f16;

use self::arguments::{
    AddRows, CopyColumns, GRU_ROWS, GRU_UNITS, Linear, Lookup, Recurrence, Relu, Reparameterize,
    SequenceStep, Slot, Split, TILE_COLUMNS, TILE_ROWS,
};
use self::decode::Scratch;
use self::device::Device;
pub use self::device::device_names;
use self::matrix::{DeviceGroups, SplitMatrices, check_shapes, layer};
pub use self::matrix::{Matrix, Weight};
use self::memory::Buffer;
use super::noise::NoiseKey;
use super::{Affine, Backend, Decoded, Decoder, Groups, Gru, Request, Sequences, Start};
use crate::error::Result;
use crate::store::Tensor;

/// One GPU. Operations are enqueued on one stream; only `download` and `decode` wait for it. Weights
/// and matrices belong to the `Cuda` that made them.
pub struct Cuda {
    device: Device,
    scratch: Mutex<Scratch>,
}

impl Cuda {
    /// Opens a GPU, or says why it cannot be used.
    pub fn new(ordinal: usize) -> Result<Self> {
        let device = Device::open(ordinal)?;
        Ok(Self { scratch: Mutex::new(Scratch::new(&device)?), device })
    }

    /// `count` split matrices of the shape of `x`, of which the first holds `x`.
    fn split(&self, x: &Matrix, count: usize) -> Result<SplitMatrices> {
        let split = SplitMatrices::new(&self.device, count, x.rows, x.columns)?;
        // SAFETY: both sides have a row of `x.columns` for each block.
        unsafe {
            self.device.launch([x.rows, 1], Split { from: x.view(0, 0..x.columns), into: split.operand(0) })
        }?;
        Ok(split)
    }
}

/// The blocks of a product of `rows` rows with a layer.
fn tile_grid(rows: usize, outputs: usize) -> [usize; 2] {
    [rows.div_ceil(TILE_ROWS as usize), outputs.div_ceil(TILE_COLUMNS as usize)]
}

/// The blocks of a GRU step.
fn gru_grid(slots: usize, hidden: usize) -> [usize; 2] {
    [slots.div_ceil(GRU_ROWS as usize), hidden.div_ceil(GRU_UNITS as usize)]
}

/// For each step, a slot for every sequence that is that long.
fn schedule(sequences: &Sequences, reverse: bool) -> Vec<Vec<Slot>> {
    let mut steps = vec![Vec::new(); sequences.spans().map(|span| span.len()).max().unwrap_or(0)];
    for (row, span) in (0..).zip(sequences.spans()) {
        for (step, slots) in steps[..span.len()].iter_mut().enumerate() {
            let token = if reverse { span.end - 1 - step } else { span.start + step };
            slots.push(Slot { row, source: row, input: token as u32 });
        }
    }
    steps
}

impl Backend for Cuda {
    type Matrix = Matrix;
    type Weight = Weight;

    fn load(&self, tensor: &Tensor<f16>) -> Result<Weight> {
        Weight::load(&self.device, tensor)
    }

    fn zeros(&self, rows: usize, columns: usize) -> Result<Matrix> {
        let mut matrix = Matrix::new(&self.device, rows, columns)?;
        matrix.values.set_zeros(rows * columns)?;
        Ok(matrix)
    }

    fn upload(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        let rows = values.len() / columns;
        Ok(Matrix { values: Buffer::from_values(&self.device.stream, values)?, rows, columns })
    }

    fn download(&self, matrix: &Matrix) -> Result<Vec<f32>> {
        matrix.values.download(matrix.rows * matrix.columns)
    }

    fn lookup(&self, table: &Weight, groups: &Groups) -> Result<Matrix> {
        let sums = self.zeros(groups.len(), table.columns)?;
        let groups = DeviceGroups::upload(&self.device, groups, table.rows)?;
        let (into, columns) = (sums.values.output(0), sums.columns as u32);
        let lookup = Lookup { table: table.operand(), groups: groups.view(), into, columns };
        // SAFETY: each block has a group and a row of `sums`, and every member is a row of the table.
        unsafe { self.device.launch([sums.rows, 1], lookup) }?;
        Ok(sums)
    }

    fn add_rows(&self, into: &mut Matrix, x: &Matrix, groups: &Groups) -> Result<()> {
        check_shapes("sum of rows", into.shape() == [groups.len(), x.columns])?;
        let groups = DeviceGroups::upload(&self.device, groups, x.rows)?;
        let (x, columns) = (x.values.input(0), x.columns as u32);
        let add = AddRows { x, groups: groups.view(), into: into.values.output(0), columns };
        // SAFETY: each block has a group and a row of `into`, and every member is a row of `x`.
        unsafe { self.device.launch([into.rows, 1], add) }
    }

    fn sum_rows(&self, x: &Matrix, groups: &Groups) -> Result<Matrix> {
        let mut sums = self.zeros(groups.len(), x.columns)?;
        self.add_rows(&mut sums, x, groups)?;
        Ok(sums)
    }

    fn join(&self, parts: &[(&Matrix, Range<usize>)]) -> Result<Matrix> {
        let rows = parts.first().map_or(0, |(part, _)| part.rows);
        let joined = Matrix::new(&self.device, rows, parts.iter().map(|(_, columns)| columns.len()).sum())?;
        let mut at = 0;
        for (part, columns) in parts {
            check_shapes("join", part.rows == rows && columns.end <= part.columns)?;
            let (from, into) = (part.view(0, columns.clone()), joined.values.output(at));
            // SAFETY: both sides have a row for each block, and the columns lie within both.
            unsafe {
                self.device.launch([rows, 1], CopyColumns { from, into, stride: joined.columns as u32 })
            }?;
            at += columns.len();
        }
        Ok(joined)
    }

    fn linear(&self, x: &Matrix, affine: Affine<'_, Weight>) -> Result<Matrix> {
        let y = Matrix::new(&self.device, x.rows, affine.weight.rows)?;
        let layer = layer(&affine, y.columns, x.columns)?;
        let split = self.split(x, 1)?;
        let linear = Linear { x: split.operand(0), layer, y: y.values.output(0), rows: y.rows as u32 };
        // SAFETY: the layer leads from the columns of `x` to those of `y`, which have the same rows.
        unsafe { self.device.launch(tile_grid(y.rows, y.columns), linear) }?;
        Ok(y)
    }

    fn relu(&self, x: &mut Matrix) -> Result<()> {
        // SAFETY: `x` has a row for each block.
        unsafe { self.device.launch([x.rows, 1], Relu { x: x.values.output(0), columns: x.columns as u32 }) }
    }

    fn gru(&self, gru: &Gru<'_, Self>, gates: &Matrix) -> Result<Matrix> {
        let (tokens, hidden) = (gru.sequences.tokens(), gru.start.columns);
        check_shapes("GRU", gru.start.rows == gru.sequences.len() && gates.shape() == [tokens, 3 * hidden])?;
        let layer = layer(&gru.recurrent, 3 * hidden, hidden)?;
        let steps = schedule(gru.sequences, gru.reverse);
        let slots = Buffer::from_values(&self.device.stream, &steps.concat())?;
        let split = self.split(gru.start, 2)?;
        let states = Matrix::new(&self.device, tokens, hidden)?;
        let mut first = 0;
        for (step, count) in steps.iter().map(Vec::len).enumerate() {
            let (before, after) = (split.operand(step % 2), split.operand(1 - step % 2));
            let arguments = SequenceStep {
                recurrence: Recurrence { layer, before, after },
                slots: slots.input(first),
                gates: gates.values.input(0),
                states: states.values.output(0),
                count: count as u32,
            };
            // SAFETY: a slot names a sequence, which has a row in each split matrix, and a token, which
            // has one in `gates` and in `states`.
            unsafe { self.device.launch(gru_grid(count, hidden), arguments) }?;
            first += count;
        }
        Ok(states)
    }

    fn reparameterize(&self, posterior: &Matrix, keys: &[NoiseKey], spread: f32) -> Result<Matrix> {
        let z = Matrix::new(&self.device, keys.len(), posterior.columns / 2)?;
        check_shapes("reparameterisation", posterior.shape() == [z.rows, 2 * z.columns])?;
        let keys = Buffer::from_values(&self.device.stream, keys)?;
        let arguments = Reparameterize {
            posterior: posterior.values.input(0),
            keys: keys.input(0),
            z: z.values.output(0),
            latent: z.columns as u32,
            spread,
        };
        // SAFETY: each block has a key, a row of `z` and a row twice as long in the posterior.
        unsafe { self.device.launch([z.rows, 1], arguments) }?;
        Ok(z)
    }

    fn decode(
        &self,
        decoder: &Decoder<'_, Weight>,
        start: &Start<Matrix>,
        request: &Request<'_>,
    ) -> Result<Vec<Decoded>> {
        // Scratch carries nothing from call to call, so a panic elsewhere cannot have spoilt it.
        let mut scratch = self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        decode::run(&self.device, &mut scratch, decoder, start, request)
    }
}
