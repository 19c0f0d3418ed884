//! Exact screening: a cheap upper bound on every word's logit, so that few need their fp16 row read.
//!
//! With `t = T·h + c` for an invertible `T`, and `m` the mean output row, a word's logit is
//!
//! ```text
//! b + w·h = m·h + b' + u·t        where u = T⁻ᵀ(w − m) and b' = b − u·c.
//! ```
//!
//! `T` puts most of `u·t` into its first terms. A word keeps its first `d` terms as small integers,
//! `u[..d] = s·q + e`, and the state is quantised too, `t = σ·p + ε`. By Cauchy-Schwarz,
//!
//! ```text
//! u·t ≤ s·σ·(q·p[..d]) + ‖e‖·‖t[..d]‖ + s·‖q‖·‖ε[..d]‖ + ‖u[d..]‖·‖t[d..]‖,
//! ```
//!
//! to which a margin for f32 rounding is added. This holds for any `T` and any depths `d`; they are
//! fitted to typical states only to make the bound tight. Rare words get by on few terms. So do all
//! words once a frequent one is far ahead, so past the first few hundred there are three sets of
//! tables, and a state takes the one that suits its lead.

mod build;
mod fit;
mod scan;

use std::ops::Range;

use half::f16;

pub(super) use self::scan::{Bounds, Scan, TILE_ROWS};
use super::weight::Weight;
use crate::backend::Affine;
use crate::store::{FormatError, Tensor, TensorFile, TensorWriter};

/// Words in a panel, which is a run of rows of one 32-bit cell a word.
pub(super) const PANEL: usize = 16;
/// A panel's first rows: `s`, `‖u[d..]‖`, `b'`, and the two half sums of `q`. Then come the quads of `q`.
const HEADER_ROWS: usize = 4;
/// Bands are padded to a multiple of this many words.
const BAND_STEP: usize = 4 * PANEL;
/// Bands double in size up to this, so that the best score is brought up to date often at first.
pub(super) const MAX_BAND: usize = 512;
/// Bands that every state scans, before its lead is known.
const OPENING_BANDS: usize = 3;
/// Sets of tables for the other bands, from the deepest to the shallowest.
const PROFILES: usize = 3;
/// Depths are multiples of this.
const DEPTH_STEP: usize = 8;
/// The most that either half of `q` and of `p` may measure. Their product must fit in an `i16`.
const WORD_NORM: f32 = 150.0;
const STATE_NORM: f32 = 218.0;

const CHECKSUM_KEY: &str = "screen_checksum";

/// The words of each band: a run of words that share a depth.
fn band_words(vocab: usize) -> impl Iterator<Item = Range<usize>> {
    let starts =
        std::iter::successors(Some(0), |&start: &usize| Some(start + start.clamp(BAND_STEP, MAX_BAND)));
    starts
        .take_while(move |&start| start < vocab)
        .map(move |start| start..vocab.min(start + start.clamp(BAND_STEP, MAX_BAND)))
}

/// The words of each table, in the file's order: the opening bands, then the others for each profile.
fn table_words(vocab: usize) -> impl Iterator<Item = Range<usize>> {
    band_words(vocab)
        .take(OPENING_BANDS)
        .chain((0..PROFILES).flat_map(move |_| band_words(vocab).skip(OPENING_BANDS)))
}

fn panel_rows(depth: usize) -> usize {
    HEADER_ROWS + depth / 4
}

/// One band at one depth.
pub(super) struct Table {
    pub words: Range<usize>,
    depth: usize,
    /// The largest `‖e‖ / s` and `‖q‖` among its words.
    slack: [f32; 2],
    /// Its rows of [`Screen::panels`].
    rows: Range<usize>,
}

impl Table {
    fn list(vocab: usize, depths: &[u32], slack: &[f32]) -> Vec<Self> {
        let mut next = 0;
        let tables =
            table_words(vocab).zip(depths).zip(slack.as_chunks().0).map(|((words, &depth), &slack)| {
                let (depth, first) = (depth as usize, next);
                next += words.len().next_multiple_of(BAND_STEP) / PANEL * panel_rows(depth);
                Self { words, depth, slack, rows: first..next }
            });
        tables.collect()
    }
}

/// What bounds the logits of one output layer.
pub struct Screen {
    /// `T`, with rows of zeros up to a multiple of [`DEPTH_STEP`].
    transform: Weight,
    /// `c`.
    offset: Weight,
    /// `m`.
    mean: Tensor<f16>,
    /// The rounding margin is these times `‖h‖`, `‖t‖` and 1.
    margin: Tensor<f32>,
    /// A state's lead is its best score, less `m·h` and the first of these times `‖t‖`. The others are
    /// the leads from which each profile after the first is used.
    leads: Tensor<f32>,
    depths: Tensor<u32>,
    slack: Tensor<f32>,
    /// Pairs of cells. The widest type comes first in a file, where its rows lie on cache lines.
    panels: Tensor<u64>,
    tables: Vec<Table>,
}

/// The weight and the bias that a screen stands for.
type OutputLayer<'a> = Affine<'a, Tensor<f16>>;

impl Screen {
    pub fn read(file: &TensorFile, output: OutputLayer<'_>) -> Result<Self, FormatError> {
        let (vocab, hidden) = (output.weight.rows(), output.weight.columns());
        let (count, padded) = (table_words(vocab).count(), hidden.next_multiple_of(DEPTH_STEP));
        let (depths, slack) =
            (file.tensor("screen.depths", [count, 1])?, file.tensor("screen.slack", [count, 2])?);
        let tables = Table::list(vocab, &depths, &slack);
        if tables.iter().any(|table| table.depth > padded || !table.depth.is_multiple_of(DEPTH_STEP)) {
            return Err(FormatError::Screen);
        }
        let screen = Self {
            transform: Weight::half(file.tensor("screen.transform", [padded, hidden])?),
            offset: Weight::half(file.tensor("screen.offset", [1, padded])?),
            mean: file.tensor("screen.mean", [1, hidden])?,
            margin: file.tensor("screen.margin", [1, 3])?,
            leads: file.tensor("screen.leads", [1, PROFILES])?,
            depths,
            slack,
            panels: file.tensor("screen.panels", [tables[count - 1].rows.end, PANEL / 2])?,
            tables,
        };
        if file.json::<u32>(CHECKSUM_KEY)? == screen.checksum(output) {
            Ok(screen)
        } else {
            Err(FormatError::Screen)
        }
    }

    pub fn write<'a>(&'a self, file: &mut TensorWriter<'a>, output: OutputLayer<'_>) {
        file.stored("screen.transform", &self.transform.stored().values);
        file.stored("screen.offset", &self.offset.stored().values);
        file.stored("screen.mean", &self.mean);
        file.stored("screen.margin", &self.margin);
        file.stored("screen.leads", &self.leads);
        file.stored("screen.depths", &self.depths);
        file.stored("screen.slack", &self.slack);
        file.stored("screen.panels", &self.panels);
        file.json(CHECKSUM_KEY, &self.checksum(output));
    }

    /// Ties the tables to their layer: beside any other, they would give wrong words without a sign.
    fn checksum(&self, output: OutputLayer<'_>) -> u32 {
        let halves = [
            output.weight,
            output.bias,
            &self.transform.stored().values,
            &self.offset.stored().values,
            &self.mean,
        ];
        let others = [self.margin.bytes(), self.depths.bytes(), self.slack.bytes(), self.panels.bytes()];
        let mut hasher = crc32fast::Hasher::new();
        halves.map(Tensor::bytes).into_iter().chain(others).for_each(|bytes| hasher.update(bytes));
        hasher.finalize()
    }

    /// The tables that every state scans first.
    pub(super) fn opening(&self) -> &[Table] {
        &self.tables[..self.tables.len().min(OPENING_BANDS)]
    }

    /// The rest of the vocabulary, once for each profile.
    pub(super) fn profiles(&self) -> impl Iterator<Item = &[Table]> {
        let rest = &self.tables[self.opening().len()..];
        rest.chunks((rest.len() / PROFILES).max(1))
    }
}
