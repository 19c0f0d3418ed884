//! What a translator is asked to do, and how hard it looks.

use super::{InputFormat, Labelling, Weights};
use crate::error::{Result, require};

/// The most hypotheses tried for one span and label, exhaustive search included.
pub const MAX_POPS: usize = 10_000_000;
/// The longest n-best list.
pub const MAX_N_BEST: usize = 1_000_000;

/// The limits of the search. The defaults are Moses's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pruning {
    /// The hypotheses tried for a span and target label. Under a margin, the most promising spans get up to three
    /// times as many, and the others far fewer.
    pub pop_limit: usize,
    /// The most that are kept of those; 0 keeps all.
    pub stack: usize,
    /// The most matches of a source side tried there; 0 tries all.
    pub rule_limit: usize,
    /// Drops what is less likely than this share of the span's best; 0 also turns [`Pruning::margin`] off.
    pub beam_threshold: f32,
    /// How far, in nats of the language model, a rule's best sentence may be behind the best of all before that
    /// model has joined the pieces. `None` is 17 at a pop limit of 100, and 22 at 1,000, or up to 30% more where
    /// rules cover few spans. Infinity turns it off.
    pub margin: Option<f32>,
    /// Tries everything, and ignores the other fields. It is for short sentences, and for tests.
    pub exhaustive: bool,
}

impl Default for Pruning {
    fn default() -> Self {
        Self {
            pop_limit: 1000,
            stack: 200,
            rule_limit: 5000,
            beam_threshold: 1e-5,
            margin: None,
            exhaustive: false,
        }
    }
}

/// The settings of a [`Translator`](super::Translator). Start from [`Model::options`](super::Model::options).
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The model's weights.
    pub weights: Weights,
    /// The limits of the search.
    pub pruning: Pruning,
    /// How a line carries its words and labels.
    pub input_format: InputFormat,
    /// Which labels the source gets.
    pub labelling: Labelling,
    /// Leaves out unknown words, unless they hold a digit, instead of copying them.
    pub drop_unknown: bool,
    /// Spells the output as the rule table does, with Moses's escapes, instead of as plain text.
    pub escaped: bool,
    /// Escaped output has the input's words as they were typed, as Moses's has.
    pub(super) copies_as_typed: bool,
    /// The most translations of each sentence.
    pub n_best: usize,
    /// Keeps only the best derivation of each string.
    pub distinct: bool,
    /// Gives each translation its [`Derivation`](super::Derivation).
    pub derivations: bool,
    /// CPU threads; 0 uses every core.
    pub threads: usize,
}

impl Options {
    pub(super) fn new(weights: Weights) -> Self {
        Self {
            weights,
            pruning: Pruning::default(),
            input_format: InputFormat::Text,
            labelling: Labelling::default(),
            drop_unknown: false,
            escaped: false,
            copies_as_typed: false,
            n_best: 1,
            distinct: false,
            derivations: false,
            threads: 0,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Pruning { pop_limit, beam_threshold, margin, .. } = self.pruning;
        require!((1..=MAX_POPS).contains(&pop_limit), "the pop limit must be from 1 to {MAX_POPS}");
        require!((0.0..=1.0).contains(&beam_threshold), "the beam threshold must be from 0 to 1");
        require!(margin.is_none_or(|margin| margin >= 0.0), "the margin must not be negative");
        require!(
            (1..=MAX_N_BEST).contains(&self.n_best),
            "an n-best list holds from 1 to {MAX_N_BEST} entries"
        );
        Ok(())
    }
}
