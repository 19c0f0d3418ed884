//! Lines, words, vocabularies and trees. Inside the engine a word is its plain text.

pub(crate) mod brackets;
mod interner;
mod lines;
mod tokens;
mod tree;
mod vocabulary;

pub(crate) use self::interner::Interner;
pub(crate) use self::lines::is_gzipped;
pub use self::lines::{LineError, Lines, MAX_LINE_BYTES};
pub use self::tokens::Spacing;
pub(crate) use self::tree::{Tree, read_trees};
pub(crate) use self::vocabulary::{Vocabulary, WordCounts};
