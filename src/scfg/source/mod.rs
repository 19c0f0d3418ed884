//! Sentences to translate or to learn from: words, and labels on spans of them.

/// A label on the words `start..end`.
#[derive(Clone, Debug, PartialEq)]
pub struct Labelled {
    /// The first word, from 0.
    pub start: usize,
    /// One past the last word.
    pub end: usize,
    /// The label, as plain text.
    pub label: String,
}

/// A source sentence. Every span also has the label `X`, which is not listed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    /// The words as they were typed, with or without Moses's escapes.
    pub words: Vec<String>,
    /// Spans may overlap. Of one span's labels, the lowest in the tree comes first.
    pub labels: Vec<Labelled>,
}
