//! The forms that matrices take on the device.

use std::ops::Range;

use half::f16;

use super::arguments::{Columns, DEPTH, Layer, Operand, RowGroups};
use super::device::Device;
use super::memory::Buffer;
use crate::backend::{Affine, Groups};
use crate::error::{Error, Result};
use crate::store::Tensor;

/// Kernels check no bounds, so every operation checks its shapes before it launches one.
pub fn check_shapes(operation: &str, fit: bool) -> Result<()> {
    fit.then_some(()).ok_or_else(|| Error::Device(format!("the CUDA {operation} got shapes that do not fit")))
}

/// The length of a row of `columns` once it is padded for products.
pub fn pitch(columns: usize) -> usize {
    columns.next_multiple_of(DEPTH as usize)
}

/// Row-major f32 activations.
pub struct Matrix {
    pub(super) values: Buffer<f32>,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Matrix {
    /// Holds arbitrary values until it is written.
    pub(super) fn new(device: &Device, rows: usize, columns: usize) -> Result<Self> {
        Ok(Self { values: Buffer::new(&device.stream, rows * columns)?, rows, columns })
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// Some columns of the rows from `first_row` on.
    pub(super) fn view(&self, first_row: usize, columns: Range<usize>) -> Columns {
        let first = self.values.input(first_row * self.columns + columns.start);
        Columns { first, stride: self.columns as u32, count: columns.len() as u32 }
    }
}

/// Row-major fp16 parameters, each row zero-padded to its [`pitch`]. Products and look-ups share them.
pub struct Weight {
    values: Buffer<f16>,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Weight {
    pub(super) fn load(device: &Device, tensor: &Tensor<f16>) -> Result<Self> {
        let (rows, columns) = (tensor.rows(), tensor.columns());
        let mut padded = vec![f16::ZERO; rows * pitch(columns)];
        for (to, from) in padded.chunks_mut(pitch(columns)).zip(tensor.chunks(columns)) {
            to[..columns].copy_from_slice(from);
        }
        Ok(Self { values: Buffer::from_values(&device.stream, &padded)?, rows, columns })
    }

    pub(super) fn operand(&self) -> Operand {
        Operand { values: self.values.output(0), pitch: pitch(self.columns) as u32, planes: 1 }
    }
}

/// Describes an affine layer, which must have this shape.
pub fn layer(affine: &Affine<'_, Weight>, outputs: usize, inputs: usize) -> Result<Layer> {
    let Affine { weight, bias } = affine;
    check_shapes("layer", [weight.rows, weight.columns, bias.columns] == [outputs, inputs, outputs])?;
    Ok(Layer { weight: weight.values.input(0), bias: bias.values.input(0), outputs: outputs as u32 })
}

/// Equal matrices of activations, each value split into a high and a low half.
pub struct SplitMatrices {
    halves: Buffer<f16>,
    rows: usize,
    pitch: usize,
}

impl SplitMatrices {
    const PLANES: usize = 2;

    pub fn new(device: &Device, count: usize, rows: usize, columns: usize) -> Result<Self> {
        let pitch = pitch(columns);
        Ok(Self { halves: Buffer::new(&device.stream, count * rows * Self::PLANES * pitch)?, rows, pitch })
    }

    pub fn row_bytes(columns: usize) -> usize {
        Self::PLANES * pitch(columns) * size_of::<f16>()
    }

    /// Forgets the values.
    pub fn resize(&mut self, count: usize, rows: usize, columns: usize) -> Result<()> {
        self.halves.resize(count * rows * Self::PLANES * pitch(columns))?;
        (self.rows, self.pitch) = (rows, pitch(columns));
        Ok(())
    }

    pub fn operand(&self, index: usize) -> Operand {
        let values = self.halves.output(index * self.rows * Self::PLANES * self.pitch);
        Operand { values, pitch: self.pitch as u32, planes: Self::PLANES as u32 }
    }
}

/// [`Groups`] on the device: their offsets and then their members, which one copy brings over.
pub struct DeviceGroups {
    numbers: Buffer<u32>,
    offsets: usize,
}

impl DeviceGroups {
    /// Every member must be under `rows`.
    pub fn upload(device: &Device, groups: &Groups, rows: usize) -> Result<Self> {
        check_shapes("look-up", groups.members().iter().all(|&member| (member as usize) < rows))?;
        let offsets = groups.bounds().offsets();
        let numbers = Buffer::from_values(&device.stream, &[offsets, groups.members()].concat())?;
        Ok(Self { numbers, offsets: offsets.len() })
    }

    pub fn view(&self) -> RowGroups {
        RowGroups { offsets: self.numbers.input(0), members: self.numbers.input(self.offsets) }
    }
}
