//! Translation with synchronous context-free grammars.
#![allow(dead_code)]

mod derivation;
mod extract;
mod grammar;
mod lexicon;
mod moses;
mod source;
mod svg;
mod tune;

pub use self::derivation::{Derivation, Part, Step};
pub use self::extract::{
    Extracted, Extraction, Heads, RuleSettings, Scoring, Sharing, SpanLabels, Touching, XSpans,
};
pub use self::source::{InputFormat, Labelled, Labelling, Labels, Patterns, Source};
