//! Translation with synchronous context-free grammars.

mod config;
mod derivation;
mod extract;
mod folder;
mod grammar;
mod lexicon;
mod lm;
mod model;
mod moses;
mod options;
mod search;
mod source;
mod svg;
mod translator;
mod tune;
mod weights;

pub use self::config::Config;
pub use self::derivation::{Derivation, Part, Step};
pub use self::extract::{Extracted, Extraction, Heads, RuleSettings, Scoring, SpanLabels, Touching, XSpans};
pub use self::model::Model;
pub use self::options::{Options, Pruning};
pub use self::source::{InputFormat, Labelled, Labelling, Labels, Patterns, Source};
pub use self::translator::{Translation, Translator};
pub use self::tune::{Round, Tuning};
pub use self::weights::Weights;
