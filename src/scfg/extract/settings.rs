//! Which rules are made, and how they are scored.

use clap::ValueEnum;

use crate::error::{Result, require};
use crate::scfg::grammar::MAX_SYMBOLS;

/// The most gaps that a rule may be given.
pub const MAX_GAPS: usize = 7;

/// When two gaps may stand side by side on the source side.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Touching {
    /// A word must come between them
    Never,
    /// Unless both are X
    OneLabelled,
    /// If neither is X
    BothLabelled,
    /// Whatever their labels
    Always,
}

/// Which source spans have the label X. The numbers are Moses's `MixedSyntaxType`.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum XSpans {
    /// None, so only labelled spans make rules (0)
    #[value(alias = "0")]
    None,
    /// Those with no other label (1)
    #[value(alias = "1")]
    Unlabelled,
    /// Every span (2)
    #[value(alias = "2")]
    All,
}

/// Which of a span's labels are used.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum SpanLabels {
    /// Every one
    All,
    /// The highest in the tree
    Top,
    /// The lowest in the tree
    Bottom,
    /// None, as in a hierarchical grammar
    None,
}

/// Which of its span's labels a rule takes as its left-hand side.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Heads {
    /// Each in turn
    All,
    /// Each in turn, but a rule with no gaps only the lowest, as in Moses's extract-rules
    LowestIfGapless,
    /// Always X
    X,
}

/// Which rules are made from a sentence pair, and what each counts. Start from one of the constants.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RuleSettings {
    /// The most words on either side of a phrase pair.
    pub max_span: usize,
    /// The most gaps in a rule.
    pub max_gaps: usize,
    /// The most gaps in a rule that also has words.
    pub max_gaps_with_words: usize,
    /// The most gaps that are X.
    pub max_x_gaps: usize,
    /// The most words and gaps on the source side.
    pub max_source_symbols: usize,
    /// The fewest source words under an X gap.
    pub min_x_gap: usize,
    /// The fewest source words under a labelled gap.
    pub min_labelled_gap: usize,
    /// The fewest words on each side of a rule with gaps. One must be aligned, unless neither side has any.
    pub min_words: usize,
    /// When gaps may touch on the source side.
    pub touching: Touching,
    /// Which spans have the label X.
    pub x_spans: XSpans,
    /// Which of a span's other labels are used.
    pub span_labels: SpanLabels,
    /// The left-hand labels.
    pub heads: Heads,
    /// Gives each rule the usual four scores of its unlabelled shape, and three more for what its labels add.
    /// Labels that add nothing get no rule.
    pub smooth_labels: bool,
    /// The least count of a rule with a labelled gap.
    pub min_labelled_count: f64,
    /// Counts as Moses's extract-mixed-syntax does: a gap that sticks out of its rule over unaligned target
    /// words is cut to fit and counted again, and the whole sentence has one more X.
    pub moses_quirks: bool,
}

impl RuleSettings {
    /// A hierarchical grammar, with the defaults of Moses's extract-rules.
    pub const HIERO: Self = Self {
        max_span: 10,
        max_gaps: 2,
        max_gaps_with_words: MAX_GAPS,
        max_x_gaps: MAX_GAPS,
        max_source_symbols: 5,
        min_x_gap: 2,
        min_labelled_gap: 1,
        min_words: 1,
        touching: Touching::Never,
        x_spans: XSpans::All,
        span_labels: SpanLabels::None,
        heads: Heads::All,
        smooth_labels: false,
        min_labelled_count: 0.0,
        moses_quirks: false,
    };
    /// A tree-to-string grammar: every gap and left-hand side is a labelled span.
    pub const TREE_TO_STRING: Self = Self {
        max_span: 20,
        max_gaps: 3,
        min_words: 0,
        touching: Touching::Always,
        x_spans: XSpans::None,
        span_labels: SpanLabels::All,
        heads: Heads::LowestIfGapless,
        ..Self::HIERO
    };
    /// Mixed syntax as Hoang and Koehn present it: three gaps that may touch, and rules with no words.
    pub const MIXED: Self = Self {
        max_gaps: 3,
        min_words: 0,
        touching: Touching::OneLabelled,
        span_labels: SpanLabels::All,
        ..Self::HIERO
    };
    /// Mixed syntax as Moses's extract-mixed-syntax makes it with `--MixedSyntaxType 2`.
    pub const MIXED_MOSES: Self = Self { max_gaps: 2, min_words: 1, moses_quirks: true, ..Self::MIXED };
    /// A mixed-syntax grammar that keeps only the labels that tell something: far smaller, and better.
    pub const MIXED_TIGHT: Self =
        Self { max_gaps_with_words: 2, smooth_labels: true, min_labelled_count: 0.3, ..Self::MIXED };

    pub(super) fn check(&self) -> Result<()> {
        for (name, value, least, most) in [
            ("max-span", self.max_span, 1, MAX_SYMBOLS),
            ("max-gaps", self.max_gaps, 0, MAX_GAPS),
            ("max-gaps-with-words", self.max_gaps_with_words, 0, MAX_GAPS),
            ("max-x-gaps", self.max_x_gaps, 0, MAX_GAPS),
            ("max-source-symbols", self.max_source_symbols, 1, MAX_SYMBOLS),
            ("min-x-gap", self.min_x_gap, 1, MAX_SYMBOLS),
            ("min-labelled-gap", self.min_labelled_gap, 1, MAX_SYMBOLS),
            ("min-words", self.min_words, 0, MAX_SYMBOLS),
        ] {
            require!((least..=most).contains(&value), "{name} must be from {least} to {most}, not {value}");
        }
        let least = self.min_labelled_count;
        require!((0.0..f64::INFINITY).contains(&least), "min-labelled-count must be 0 or more");
        require!(
            self.span_labels != SpanLabels::None || self.x_spans != XSpans::None,
            "with neither labels nor X on any span, there can be no rules"
        );
        Ok(())
    }
}

/// How counts become scores, and which rules are then dropped. Dropping a rule changes no other's scores.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scoring {
    /// Whether small counts are discounted.
    pub good_turing: bool,
    /// The least p(e|f), after discounting.
    pub min_probability: f64,
    /// The least count, before discounting.
    pub min_count: f64,
    /// The most target sides of one source side, by p(e|f).
    pub best: Option<usize>,
}

impl Default for Scoring {
    fn default() -> Self {
        Self { good_turing: true, min_probability: 0.0, min_count: 0.0, best: None }
    }
}

impl Scoring {
    pub(super) fn check(&self) -> Result<()> {
        require!((0.0..=1.0).contains(&self.min_probability), "min-probability must be from 0 to 1");
        require!((0.0..f64::INFINITY).contains(&self.min_count), "min-count must be 0 or more");
        require!(self.best != Some(0), "best must be 1 or more");
        Ok(())
    }
}
