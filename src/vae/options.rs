//! What the tasks take and return.

use serde::{Deserialize, Serialize};

use crate::backend::Search;
use crate::error::{Error, Result, require};
use crate::text::Spacing;

/// The most words in an input sentence.
pub const MAX_INPUT_WORDS: usize = 512;
/// The highest [`Options::max_words`].
pub const MAX_OUTPUT_WORDS: usize = 1024;
/// The widest [`Search::Beam`].
pub const MAX_BEAM: usize = 64;
/// The most paraphrases of one sentence, and the most points on one path.
pub const MAX_VARIANTS: usize = 10_000;
const MAX_WORD_BYTES: usize = 2048;
/// Latents are a few units in size; far past that, a decoder's states would overflow fp16.
const MAX_LATENT: f32 = 100.0;

/// How sentences are read, decoded and written.
#[derive(Clone, Debug)]
pub struct Options {
    /// How each word is chosen. Greedy by default.
    pub search: Search,
    /// The length limit, 100 by default. A sentence that is cut at it says so in [`Sentence::finished`].
    pub max_words: usize,
    /// Words that never appear, in any case.
    pub banned: Vec<String>,
    /// Forbids any run of this many words from appearing twice in a sentence. Words outside the
    /// vocabulary count as one and the same.
    pub no_repeat_ngram: Option<usize>,
    /// Whether to fill [`Sentence::tokens`]. That needs every word's logit, so it is slower.
    pub log_probs: bool,
    /// How words are told apart, in and out.
    pub spacing: Spacing,
    /// With an item's index, this fixes all of its noise.
    pub seed: u64,
    /// The index of a call's first item. Calls that number their items on from one another give the
    /// results of one large call.
    pub first_index: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            search: Search::Greedy,
            max_words: 100,
            banned: Vec::new(),
            no_repeat_ngram: None,
            log_probs: false,
            spacing: Spacing::Natural,
            seed: 0,
            first_index: 0,
        }
    }
}

impl Options {
    pub(super) fn check(&self) -> Result<()> {
        require!(
            (1..=MAX_OUTPUT_WORDS).contains(&self.max_words),
            "the length limit must be from 1 to {MAX_OUTPUT_WORDS} words"
        );
        require!(self.no_repeat_ngram != Some(0), "an n-gram has at least one word");
        match self.search {
            Search::Greedy => {}
            Search::Beam { width } => {
                require!((1..=MAX_BEAM).contains(&width), "the beam's width must be from 1 to {MAX_BEAM}");
            }
            Search::Sample { temperature, top_k, top_p } => {
                require!((1e-3..=1e3).contains(&temperature), "the temperature must be from 0.001 to 1000");
                require!(top_k != Some(0), "top-k must be at least 1");
                require!(
                    top_p.is_none_or(|share| share > 0.0 && share <= 1.0),
                    "top-p must be above 0 and at most 1"
                );
            }
        }
        Ok(())
    }
}

/// A generated sentence. An empty input gives one with no words.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sentence {
    /// The sentence, on one line.
    pub text: String,
    /// How many words it has, punctuation included.
    pub words: usize,
    /// False if it was cut at [`Options::max_words`].
    pub finished: bool,
    /// With [`Options::log_probs`]: each word, then `</s>` if the sentence finished.
    pub tokens: Vec<Token>,
}

impl Default for Sentence {
    fn default() -> Self {
        Self { text: String::new(), words: 0, finished: true, tokens: Vec::new() }
    }
}

/// One step of a [`Sentence`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Token {
    /// The word.
    pub word: String,
    /// Its natural log-probability under the model, at temperature 1 and before any ban.
    pub log_prob: f32,
}

/// A sentence as the decoder takes it. An empty sentence has empty latents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latents {
    /// What it says.
    pub meaning: Vec<f32>,
    /// How it is put together.
    pub syntax: Vec<f32>,
    /// Its words that are outside the vocabulary. Decoding may use each once, in this order.
    #[serde(default)]
    pub unknown: Vec<String>,
}

impl Latents {
    /// Whether these stand for an empty sentence.
    pub fn is_empty(&self) -> bool {
        self.meaning.is_empty() && self.syntax.is_empty()
    }

    pub(super) fn check(&self, size: usize) -> Result<()> {
        for (name, values) in [("meaning", &self.meaning), ("syntax", &self.syntax)] {
            if values.len() != size && !self.is_empty() {
                return Err(Error::Input(format!(
                    "`{name}` has {} numbers, but this model's has {size}",
                    values.len()
                )));
            }
            if let Some(value) = values.iter().find(|value| !(-MAX_LATENT..=MAX_LATENT).contains(*value)) {
                return Err(Error::Input(format!(
                    "`{name}` holds {value}, which is not within ±{MAX_LATENT}"
                )));
            }
        }
        check_unknown(&self.unknown)
    }
}

/// Checks words that will be copied into sentences.
pub(super) fn check_unknown(words: &[String]) -> Result<()> {
    for word in words {
        if word.len() > MAX_WORD_BYTES {
            return Err(Error::Input(format!(
                "a word has {} bytes, and the limit is {MAX_WORD_BYTES}",
                word.len()
            )));
        }
        if word.is_empty() || word.contains(char::is_whitespace) {
            return Err(Error::Input(format!("`unknown` holds {word:?}, which is not one word")));
        }
    }
    Ok(())
}
