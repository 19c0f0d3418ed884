//! Exact screening: a cheap upper bound on every word's logit, so that few need their fp16 row read.
//!
//! With `t = T·h + c` for an invertible `T`, and `m` the mean output row, a word's logit is
//!
//! ```text
//! b + w·h = m·h + b' + u·t        where u = T⁻ᵀ(w − m) and b' = b − u·c.
//! ```
//!
//! `T` puts most of `u·t` into its first terms. A word keeps its first `depth` terms as small integers,
//! `u[..depth] = s·q + e`, and the state is quantised too, `t = σ·p + ε`. By Cauchy-Schwarz,
//!
//! ```text
//! u·t ≤ s·σ·(q·p) + ‖e‖·‖t‖ + s·‖q‖·‖ε‖ + ‖u[depth..]‖·‖t[depth..]‖,
//! ```
//!
//! to which a margin for f32 rounding is added. This holds for any `T` and any depths; they are fitted
//! to typical states only to make the bound tight. Rare words get by on a few terms.

mod build;
mod scan;

use std::sync::OnceLock;

use half::f16;

pub(super) use self::scan::{Judge, Scan};
use super::matrix::Matrix;
use super::weight::Weight;
use crate::backend::Affine;
use crate::store::{FormatError, Tensor, TensorFile, TensorWriter};

/// Words in a panel, which is a run of rows of one 32-bit cell a word.
pub(super) const PANEL: usize = 16;
/// Words that share a depth.
const TIER: usize = 4 * PANEL;
/// Depths are multiples of this.
const DEPTH_STEP: usize = 16;
/// A panel's first rows: `s`, `‖u[depth..]‖`, `b'`, and the two half sums of `q`. Then come the quads of `q`.
const HEADER_ROWS: usize = 4;
/// The most that either half of `q` and of `p` may measure. Their product must fit in an `i16`.
const WORD_NORM: f32 = 150.0;
const STATE_NORM: f32 = 218.0;

const CHECKSUM_KEY: &str = "screen_checksum";

/// The tables that bound the logits of one output layer.
pub struct Screen {
    /// `T`, with rows of zeros up to a multiple of [`DEPTH_STEP`].
    transform: Weight,
    /// `c`.
    offset: Weight,
    /// `m`.
    mean: Tensor<f16>,
    depths: Tensor<u32>,
    /// For each tier, the largest `‖e‖ / s` and `‖q‖` among its words.
    slack: Tensor<f32>,
    /// The rounding margin is these times `‖h‖`, `‖t‖` and 1.
    margin: Tensor<f32>,
    panels: Tensor<u32>,
    /// A copy of `panels` on cache-line boundaries, which a file does not promise.
    aligned: OnceLock<Matrix>,
}

/// The weight and the bias that a screen stands for.
type OutputLayer<'a> = Affine<'a, Tensor<f16>>;

fn panel_rows(depth: usize) -> usize {
    HEADER_ROWS + depth / 4
}

impl Screen {
    pub fn read(file: &TensorFile, output: OutputLayer<'_>) -> Result<Self, FormatError> {
        let (tiers, hidden) = (output.weight.rows().div_ceil(TIER), output.weight.columns());
        let padded = hidden.next_multiple_of(DEPTH_STEP);
        let depths: Tensor<u32> = file.tensor("screen.depths", [tiers, 1])?;
        if depths.iter().any(|&depth| depth as usize > padded || !(depth as usize).is_multiple_of(DEPTH_STEP))
        {
            return Err(FormatError::Screen);
        }
        let rows = depths.iter().map(|&depth| TIER / PANEL * panel_rows(depth as usize)).sum();
        let screen = Self {
            transform: Weight::half(file.tensor("screen.transform", [padded, hidden])?),
            offset: Weight::half(file.tensor("screen.offset", [1, padded])?),
            mean: file.tensor("screen.mean", [1, hidden])?,
            depths,
            slack: file.tensor("screen.slack", [tiers, 2])?,
            margin: file.tensor("screen.margin", [1, 3])?,
            panels: file.tensor("screen.panels", [rows, PANEL])?,
            aligned: OnceLock::new(),
        };
        if file.json::<u32>(CHECKSUM_KEY)? == screen.checksum(output) {
            Ok(screen)
        } else {
            Err(FormatError::Screen)
        }
    }

    pub fn write<'a>(&'a self, file: &mut TensorWriter<'a>, output: OutputLayer<'_>) {
        file.tensor("screen.transform", &self.transform.stored().values, self.mean.len());
        file.tensor("screen.offset", &self.offset.stored().values, self.offset.columns());
        file.tensor("screen.mean", &self.mean, self.mean.len());
        file.tensor("screen.depths", &self.depths, 1);
        file.tensor("screen.slack", &self.slack, 2);
        file.tensor("screen.margin", &self.margin, 3);
        file.tensor("screen.panels", &self.panels, PANEL);
        file.json(CHECKSUM_KEY, &self.checksum(output));
    }

    /// Ties the tables to their layer: beside any other, they would give wrong words without a sign.
    fn checksum(&self, Affine { weight, bias }: OutputLayer<'_>) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for halves in
            [weight, bias, &self.transform.stored().values, &self.offset.stored().values, &self.mean]
        {
            hasher.update(bytemuck::cast_slice(halves));
        }
        for cells in [
            &self.depths[..],
            &self.panels,
            bytemuck::cast_slice(&self.slack),
            bytemuck::cast_slice(&self.margin),
        ] {
            hasher.update(bytemuck::cast_slice(cells));
        }
        hasher.finalize()
    }
}
