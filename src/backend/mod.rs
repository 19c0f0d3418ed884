//! The operations that models are written over, and the devices that run them.
//!
//! Every operation gives a row the same bits whatever rows stand beside it and however many threads
//! run, which is what makes a sentence's result independent of its batch.

pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod decode;
mod groups;
pub mod noise;

use std::ops::Range;

use half::f16;

pub use self::decode::{Decoded, Decoder, DecoderLayer, END, Request, Search, Start, UNKNOWN};
pub use self::groups::{Groups, Sequences};
use self::noise::NoiseKey;
use crate::error::Result;
use crate::store::Tensor;

/// `y = x · weightᵀ + bias`, with `weight` of shape `[outputs, inputs]` and `bias` of `[1, outputs]`.
pub struct Affine<'a, W> {
    pub weight: &'a W,
    pub bias: &'a W,
}

/// One direction of one GRU layer over a batch of sequences, with PyTorch's equations:
///
/// ```text
/// [hr, hz, hn] = recurrent(h)        [xr, xz, xn] = the token's row of `gates`
/// r = sigmoid(xr + hr)    z = sigmoid(xz + hz)    n = tanh(xn + r * hn)    h' = n + z * (h - n)
/// ```
pub struct Gru<'a, B: Backend> {
    /// Of shape `[3 * hidden, hidden]`.
    pub recurrent: Affine<'a, B::Weight>,
    /// The state before each sequence's first step: `[sequences, hidden]`.
    pub start: &'a B::Matrix,
    /// No sequence is empty.
    pub sequences: &'a Sequences,
    /// Whether each sequence is read from its last token to its first.
    pub reverse: bool,
}

/// What generation needs of a device.
pub trait Backend: Sized {
    /// Row-major f32 activations on the device. No operation is given an empty one.
    type Matrix;
    /// A parameter matrix, in whatever layouts the device's kernels want.
    type Weight;

    /// Makes a stored matrix usable on the device.
    fn load(&self, tensor: &Tensor<f16>) -> Result<Self::Weight>;

    fn zeros(&self, rows: usize, columns: usize) -> Result<Self::Matrix>;

    /// A matrix of `values.len() / columns` rows.
    fn upload(&self, values: &[f32], columns: usize) -> Result<Self::Matrix>;

    fn download(&self, matrix: &Self::Matrix) -> Result<Vec<f32>>;

    /// Row `i` is the sum of the table's rows in group `i`, in the group's order.
    fn lookup(&self, table: &Self::Weight, groups: &Groups) -> Result<Self::Matrix>;

    /// Adds to row `i` of `into` the rows of `x` in group `i`, in the group's order.
    fn add_rows(&self, into: &mut Self::Matrix, x: &Self::Matrix, groups: &Groups) -> Result<()>;

    /// Row `i` is the sum of the rows of `x` in group `i`, in the group's order.
    fn sum_rows(&self, x: &Self::Matrix, groups: &Groups) -> Result<Self::Matrix>;

    /// The given column ranges of matrices of equal height, side by side.
    fn join(&self, parts: &[(&Self::Matrix, Range<usize>)]) -> Result<Self::Matrix>;

    fn linear(&self, x: &Self::Matrix, layer: Affine<'_, Self::Weight>) -> Result<Self::Matrix>;

    fn relu(&self, x: &mut Self::Matrix) -> Result<()>;

    /// The state after each token, `[tokens, hidden]`, from its input product, `[tokens, 3 * hidden]`.
    fn gru(&self, gru: &Gru<'_, Self>, gates: &Self::Matrix) -> Result<Self::Matrix>;

    /// `mean + spread * exp(log_variance / 2) * noise` for rows of `[mean | log_variance]`, where row
    /// `i`'s noise is [`NoiseKey::normals`] of `keys[i]`.
    fn reparameterize(
        &self,
        posterior: &Self::Matrix,
        keys: &[NoiseKey],
        spread: f32,
    ) -> Result<Self::Matrix>;

    /// Runs the whole decoding loop, and returns one sentence for each row of `start`.
    fn decode(
        &self,
        decoder: &Decoder<'_, Self::Weight>,
        start: &Start<Self::Matrix>,
        request: &Request<'_>,
    ) -> Result<Vec<Decoded>>;
}

/// Where the gradients of an [`Affine`] are summed.
pub struct AffineGradient<'a, M> {
    pub weight: &'a mut M,
    pub bias: &'a mut M,
}

/// A softmax layer and the distributions that it should predict.
pub struct CrossEntropy<'a, W> {
    pub output: Affine<'a, W>,
    /// Row `i`'s target is uniform over the entries of group `i`.
    pub targets: &'a Groups,
    /// Estimates the normaliser from these `(word, log importance weight)` pairs, sorted by word,
    /// instead of the whole vocabulary. They include every target.
    pub sample: Option<&'a [(u32, f32)]>,
}

/// One step of Adam. The rate includes the bias correction.
#[derive(Clone, Copy)]
pub struct AdamStep {
    pub rate: f32,
    pub beta1: f32,
    pub beta2: f32,
    pub epsilon: f32,
    /// Multiplies the gradient first, for clipping.
    pub gradient_scale: f32,
    /// Multiplies the weight first, for decoupled weight decay.
    pub retain: f32,
}

/// What training needs of a device besides [`Backend`]. Parameter gradients are added to.
pub trait Gradients: Backend {
    /// What [`Gradients::gru_recorded`] keeps for the backward pass.
    type GruRecord;

    /// A parameter with f32 master values.
    fn master(&self, values: Self::Matrix) -> Result<Self::Weight>;

    fn master_values(&self, weight: &Self::Weight) -> Result<Vec<f32>>;

    /// `into[:, at..at + columns.len()] += scale * x[:, columns]`.
    fn add_columns(
        &self,
        into: &mut Self::Matrix,
        at: usize,
        x: &Self::Matrix,
        columns: Range<usize>,
        scale: f32,
    ) -> Result<()>;

    /// Zeroes each value with probability `rate` and rescales the rest. The same key gives the same
    /// mask, so this is also its own backward pass.
    fn dropout(&self, x: &mut Self::Matrix, rate: f32, key: NoiseKey) -> Result<()>;

    /// Returns the gradient of `x`.
    fn linear_backward(
        &self,
        x: &Self::Matrix,
        weight: &Self::Weight,
        d_y: &Self::Matrix,
        gradient: AffineGradient<'_, Self::Matrix>,
    ) -> Result<Self::Matrix>;

    fn relu_backward(&self, y: &Self::Matrix, d_y: &mut Self::Matrix) -> Result<()>;

    /// [`Backend::gru`], keeping what the backward pass needs.
    fn gru_recorded(
        &self,
        gru: &Gru<'_, Self>,
        gates: &Self::Matrix,
    ) -> Result<(Self::Matrix, Self::GruRecord)>;

    /// Returns the gradients of the gates and of the start states.
    fn gru_backward(
        &self,
        gru: &Gru<'_, Self>,
        record: &Self::GruRecord,
        d_states: &Self::Matrix,
        gradient: AffineGradient<'_, Self::Matrix>,
    ) -> Result<(Self::Matrix, Self::Matrix)>;

    /// The divergence of each row's Gaussian from the standard one, summed over rows.
    fn kl(&self, posterior: &Self::Matrix) -> Result<f64>;

    /// The gradient of the posterior, from that of its sample `z` and from `kl_scale` times its KL.
    fn reparameterize_backward(
        &self,
        posterior: &Self::Matrix,
        z: &Self::Matrix,
        d_z: &Self::Matrix,
        kl_scale: f32,
    ) -> Result<Self::Matrix>;

    /// The loss, summed over rows.
    fn cross_entropy(&self, x: &Self::Matrix, layer: &CrossEntropy<'_, Self::Weight>) -> Result<f64>;

    /// The loss summed over rows, and the gradient of `scale` times it with respect to `x`.
    fn cross_entropy_backward(
        &self,
        x: &Self::Matrix,
        layer: &CrossEntropy<'_, Self::Weight>,
        scale: f32,
        gradient: AffineGradient<'_, Self::Matrix>,
    ) -> Result<(f64, Self::Matrix)>;

    fn squared_norm(&self, x: &Self::Matrix) -> Result<f64>;

    /// Updates the weight and its two moments, and zeroes the gradient for the next step.
    fn adam(
        &self,
        weight: &mut Self::Weight,
        gradient: &mut Self::Matrix,
        moments: &mut [Self::Matrix; 2],
        step: AdamStep,
    ) -> Result<()>;
}
