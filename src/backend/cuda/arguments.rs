//! Everything that the host and the kernels must agree on. `kernels/build.py` translates the constants
//! and structures below into C++, so neither side can drift from the other.
//!
//! A kernel takes one structure by value and is named after it.

use bytemuck::{Pod, Zeroable};
use half::f16;

use super::memory::{In, Out};
use crate::backend::noise::NoiseKey;

/// Threads in a block of any kernel.
pub const THREADS: u32 = 128;
pub const WARP: u32 = 32;
/// A product advances by this many inputs at a time. Its operands are zero-padded to a multiple.
pub const DEPTH: u32 = 32;
/// The part of a product that one block computes.
pub const TILE_ROWS: u32 = 64;
pub const TILE_COLUMNS: u32 = 128;
/// The part of a GRU step that one block computes.
pub const GRU_ROWS: u32 = 32;
pub const GRU_UNITS: u32 = 32;
/// Shared memory of the kernels that multiply a tile, advance a GRU, and select from a row.
pub const TILE_SHARED_BYTES: u32 = 65536;
pub const GRU_SHARED_BYTES: u32 = 40960;
pub const SELECT_SHARED_BYTES: u32 = 20480;
/// Every word's number fits in this many bits.
pub const WORD_BITS: u32 = 20;
pub const MAX_BEAM: u32 = 64;

/// Rows of `planes * pitch` halves. With two planes, a value is the sum of its high and low parts.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Operand {
    pub values: Out<f16>,
    pub pitch: u32,
    pub planes: u32,
}

/// A weight of `outputs` padded rows, and its bias.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Layer {
    pub weight: In<f16>,
    pub bias: In<f16>,
    pub outputs: u32,
}

/// One row's part in a GRU step.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Slot {
    /// Where its new state goes.
    pub row: u32,
    /// Where its old state is.
    pub source: u32,
    /// The token or the word that it reads.
    pub input: u32,
}

/// A GRU layer, with its states before and after a step.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Recurrence {
    pub layer: Layer,
    pub before: Operand,
    pub after: Operand,
}

/// A word that decoding chose.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Choice {
    pub word: u32,
    pub log_prob: f32,
}

/// Where decoding stands. Rows that have ended hold no slot, so they cost nothing.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Step {
    /// The slots of this step, in no particular order.
    pub live: In<Slot>,
    pub next: Out<Slot>,
    /// The number of slots at each step; zero for the steps to come.
    pub counts: Out<u32>,
    /// `[steps, rows]`.
    pub history: Out<Choice>,
    pub rows: u32,
    /// Rows for each sentence: the beam's width, or 1.
    pub width: u32,
    pub number: u32,
}

/// What is kept of one row's logits over one tile of words.
#[repr(C, align(16))]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Summary {
    /// The ranking key of the best allowed word, or 0.
    pub best: u64,
    /// That word's logit.
    pub logit: f32,
    /// The log of the sum of the exponentials of all the logits, if it was asked for.
    pub log_sum: f32,
}

/// What the projection leaves for each slot.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Scores {
    /// `[slots, tiles]`.
    pub summaries: Out<Summary>,
    /// Null, or `[slots, tiles * TILE_COLUMNS]` logits as ordered integers, with 0 for a forbidden word.
    pub logits: Out<u32>,
    pub tiles: u32,
}

/// The rules of `Request::allows`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bans {
    /// One bit for each word of each tile; set for banned words and past the vocabulary's end.
    pub words: In<u32>,
    pub unknown_budgets: In<u32>,
    /// 0 lets runs of any length repeat.
    pub no_repeat_ngram: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Sampling {
    /// One for each sentence, or null for no noise.
    pub keys: In<NoiseKey>,
    pub temperature: f32,
}

/// A prefix of a beam, extended by one word.
#[repr(C, align(16))]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Candidate {
    /// Ranks it by score, prefix and word; 0 marks an empty place.
    pub key: u64,
    pub score: f32,
    pub log_prob: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Beams {
    /// `[rows, width]`: the best extensions of each prefix.
    pub candidates: Out<Candidate>,
    /// Each prefix's summed log-probability.
    pub totals: Out<f32>,
}

/// `Groups` on the device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RowGroups {
    pub offsets: In<u32>,
    pub members: In<u32>,
}

/// A range of columns of an f32 matrix.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Columns {
    pub first: In<f32>,
    pub stride: u32,
    pub count: u32,
}

#[repr(C)]
pub struct Lookup {
    pub table: Operand,
    pub groups: RowGroups,
    pub into: Out<f32>,
    pub columns: u32,
}

#[repr(C)]
pub struct AddRows {
    pub x: In<f32>,
    pub groups: RowGroups,
    pub into: Out<f32>,
    pub columns: u32,
}

#[repr(C)]
pub struct CopyColumns {
    pub from: Columns,
    pub into: Out<f32>,
    pub stride: u32,
}

#[repr(C)]
pub struct Split {
    pub from: Columns,
    pub into: Operand,
}

#[repr(C)]
pub struct Relu {
    pub x: Out<f32>,
    pub columns: u32,
}

#[repr(C)]
pub struct Reparameterize {
    pub posterior: In<f32>,
    pub keys: In<NoiseKey>,
    pub z: Out<f32>,
    pub latent: u32,
    pub spread: f32,
}

#[repr(C)]
pub struct Linear {
    pub x: Operand,
    pub layer: Layer,
    pub y: Out<f32>,
    pub rows: u32,
}

#[repr(C)]
pub struct SequenceStep {
    pub recurrence: Recurrence,
    pub slots: In<Slot>,
    /// `[tokens, 3 * hidden]`.
    pub gates: In<f32>,
    /// `[tokens, hidden]`.
    pub states: Out<f32>,
    pub count: u32,
}

#[repr(C)]
pub struct DecoderStep {
    pub step: Step,
    pub recurrence: Recurrence,
    /// The embedding for the lowest layer, and the new states of the layer below for the others.
    pub x: Operand,
    pub input: Layer,
    /// Null, or `[sentences, 3 * hidden]`.
    pub conditioning: In<f32>,
    pub lowest: bool,
}

#[repr(C)]
pub struct Project {
    pub step: Step,
    pub states: Operand,
    pub output: Layer,
    pub bans: Bans,
    pub sampling: Sampling,
    pub scores: Scores,
    pub normalize: bool,
}

#[repr(C)]
pub struct ChooseBest {
    pub step: Step,
    pub scores: Scores,
}

#[repr(C)]
pub struct SampleTop {
    pub step: Step,
    pub scores: Scores,
    pub sampling: Sampling,
    /// 0 keeps every word.
    pub top_k: u32,
    /// 1 keeps every word.
    pub top_p: f32,
}

#[repr(C)]
pub struct ExtendPrefixes {
    pub step: Step,
    pub scores: Scores,
    pub beams: Beams,
}

#[repr(C)]
pub struct AdvanceBeams {
    pub step: Step,
    pub beams: Beams,
}
