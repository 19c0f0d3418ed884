//! Counting the n-grams that a sentence shares with its references.

use std::borrow::Cow;

use hashbrown::HashMap;

use super::bleu::ORDER;
use super::{BleuCounts, Tokenizer};
use crate::text::Interner;

/// The n-gram of no words.
const EMPTY: u32 = u32::MAX;

/// How n-grams are counted. The default is sacrebleu's.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct BleuOptions {
    /// How text is split into words.
    pub tokenizer: Tokenizer,
    /// Whether case is ignored.
    pub lowercase: bool,
    /// Whether a sentence of fewer than n words counts as one n-gram that does not match, as in NLTK.
    pub count_short_lines: bool,
}

impl BleuOptions {
    fn words<T>(self, text: &str, mut number: impl FnMut(&str) -> T) -> Vec<T> {
        let text = if self.lowercase { Cow::Owned(text.to_lowercase()) } else { Cow::Borrowed(text) };
        let mut words = Vec::with_capacity(text.len() / 4);
        self.tokenizer.split(&text, |word| words.push(number(word)));
        words
    }
}

/// The references of one sentence, ready for any number of hypotheses.
#[derive(Clone)]
pub struct BleuReferences {
    options: BleuOptions,
    words: Interner,
    /// Each n-gram's number, from the number of its prefix and its last word.
    ngrams: HashMap<(u32, u32), u32>,
    /// The most times that any one reference has each n-gram.
    limits: Vec<u32>,
    lengths: Vec<u32>,
}

impl BleuReferences {
    /// Counts the references' n-grams.
    pub fn new(references: impl IntoIterator<Item = impl AsRef<str>>, options: BleuOptions) -> Self {
        let (mut interner, mut ngrams) = (Interner::new(&[]), HashMap::new());
        let (mut limits, mut lengths) = (Vec::new(), Vec::new());
        for reference in references {
            let words = options.words(reference.as_ref(), |word| interner.number(word));
            lengths.push(words.len() as u32);
            ngrams.reserve(ORDER * words.len());
            let mut counts = vec![0; ngrams.len() + ORDER * words.len()];
            for start in 0..words.len() {
                let mut ngram = EMPTY;
                for &word in words[start..].iter().take(ORDER) {
                    let next = ngrams.len() as u32;
                    ngram = *ngrams.entry((ngram, word)).or_insert(next);
                    counts[ngram as usize] += 1;
                }
            }
            limits.resize(ngrams.len(), 0);
            limits.iter_mut().zip(counts).for_each(|(limit, count)| *limit = u32::max(*limit, count));
        }
        Self { options, words: interner, ngrams, limits, lengths }
    }

    /// Of two references equally close in length, the shorter counts.
    pub fn counts(&self, hypothesis: &str) -> BleuCounts {
        let words = self.options.words(hypothesis, |word| self.words.get(word));
        let (mut matches, mut unused) = ([0; ORDER], self.limits.clone());
        for start in 0..words.len() {
            let mut ngram = EMPTY;
            for (matches, word) in matches.iter_mut().zip(&words[start..]) {
                let Some(&longer) = word.and_then(|word| self.ngrams.get(&(ngram, word))) else { break };
                ngram = longer;
                if let Some(left) = unused[ngram as usize].checked_sub(1) {
                    unused[ngram as usize] = left;
                    *matches += 1;
                }
            }
        }
        let (length, least) = (words.len() as u32, u32::from(self.options.count_short_lines));
        let closest = self.lengths.iter().copied().min_by_key(|&other| (other.abs_diff(length), other));
        BleuCounts {
            matches,
            totals: std::array::from_fn(|order| length.saturating_sub(order as u32).max(least)),
            length,
            reference_length: closest.unwrap_or(0),
        }
    }
}
