//! Sentences to translate or to learn from: words, and labels on spans of them.

mod options;
mod patterns;
mod tags;
#[cfg(test)]
mod tests;
mod tree;
mod xml;

use std::borrow::Cow;
use std::cmp::Reverse;

use hashbrown::HashSet;

pub use self::options::{InputFormat, Labelling, Labels};
pub use self::patterns::Patterns;
use super::grammar::ANY_LABEL;
use super::moses::escapes::unescape;
use crate::text::brackets::is_root;

/// A label on the words `start..end`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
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

impl Source {
    /// The most words that [`Source::parse`] accepts.
    pub const MAX_WORDS: usize = 500;

    /// Reads one line. Its labels come in the order in which a tree's brackets close.
    pub fn parse(line: &str, format: InputFormat, labelling: &Labelling) -> Result<Self, String> {
        let mut source = Self::default();
        match format {
            InputFormat::Text => source.add_words(line),
            InputFormat::Tree => tree::read(line, &mut source)?,
            InputFormat::Xml => xml::read(line, &mut source)?,
            InputFormat::Tags => tags::read(line, &mut source)?,
        }
        source.check()?;
        source.sort_labels();
        let matches = labelling.patterns.as_ref().map(|patterns| patterns.labels(&source));
        source.keep(labelling.labels);
        source.labels.extend(matches.into_iter().flatten());
        source.sort_labels();
        source.drop_redundant_labels();
        Ok(source)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let (len, limit) = (self.words.len(), Self::MAX_WORDS);
        if len > limit {
            return Err(format!("the sentence has {len} words, and the limit is {limit}; split it"));
        }
        if let Some(word) = self.words.iter().find(|word| word.split_ascii_whitespace().next() != Some(word))
        {
            return Err(format!("the word {word:?} is empty or holds a space"));
        }
        match self.labels.iter().find(|span| span.start >= span.end || span.end > len) {
            Some(Labelled { start, end, label }) => {
                Err(format!("{label} is on words {start}..{end} of {len}"))
            }
            None => Ok(()),
        }
    }

    fn add_words(&mut self, text: &str) {
        self.words.extend(text.split_ascii_whitespace().map(str::to_owned));
    }

    /// Labels the words from `start` to the last so far, if there are any.
    fn label_since(&mut self, start: usize, label: &str) {
        let end = self.words.len();
        if start < end {
            self.labels.push(Labelled { start, end, label: label.to_owned() });
        }
    }

    fn add_tagged(&mut self, word: String, tag: &str) {
        self.words.push(word);
        self.label_since(self.words.len() - 1, tag);
    }

    fn plain_words(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.words.iter().map(|word| unescape(word))
    }

    /// Each word's lowest label.
    fn tags(&self) -> Vec<Option<&str>> {
        let (mut tags, mut is_tag) = (vec![None; self.words.len()], tag_finder());
        self.labels.iter().filter(|span| is_tag(span)).for_each(|tag| tags[tag.start] = Some(&*tag.label));
        tags
    }

    /// Afterwards each span comes after all that it holds.
    fn sort_labels(&mut self) {
        self.labels.sort_by_key(|span| (span.end, Reverse(span.start)));
    }

    fn keep(&mut self, labels: Labels) {
        let mut is_tag = tag_finder();
        match labels {
            Labels::Given => {}
            Labels::Tags => self.labels.retain(is_tag),
            Labels::Chunks => {
                let mut latest_start = None;
                let mut is_lowest = |start| {
                    let lowest = Some(start) > latest_start;
                    latest_start = latest_start.max(Some(start));
                    lowest
                };
                self.labels.retain(|span| is_tag(span) || (!is_root(&span.label) && is_lowest(span.start)));
            }
            Labels::FirstLetter => {
                let letters = self.plain_words().map(|word| word.chars().take(1).collect());
                let label = |(start, label)| Labelled { start, end: start + 1, label };
                self.labels = letters.enumerate().map(label).collect();
            }
            Labels::None => self.labels.clear(),
        }
    }

    fn drop_redundant_labels(&mut self) {
        let mut seen = HashSet::with_capacity(self.labels.len());
        let needed: Vec<bool> =
            self.labels.iter().map(|span| span.label != ANY_LABEL && seen.insert(span)).collect();
        drop(seen);
        let mut needed = needed.into_iter();
        self.labels.retain(|_| needed.next() == Some(true));
    }
}

/// Shown sorted labels in turn, says which are the lowest on a single word.
fn tag_finder() -> impl FnMut(&Labelled) -> bool {
    let mut last_tagged = None;
    move |span| span.end == span.start + 1 && last_tagged.replace(span.start) != Some(span.start)
}
