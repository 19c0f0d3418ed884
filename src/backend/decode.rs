//! What a backend's decoding loop is given, and what it returns.

use super::Affine;
use super::cpu::Screen;
use super::noise::NoiseKey;

/// The word that ends a sentence. It is also the input of the first step.
pub const END: u32 = 0;
/// The word that stands for any word outside the vocabulary.
pub const UNKNOWN: u32 = 1;

/// One GRU layer of a [`Decoder`].
pub struct DecoderLayer<'a, W> {
    /// From the previous word's embedding, or the state of the layer below, to the gates.
    pub input: Affine<'a, W>,
    pub recurrent: Affine<'a, W>,
}

/// A stack of GRUs of one size that reads its own last word and scores the next.
pub struct Decoder<'a, W> {
    /// `[vocabulary, embed]`. It may be the very weight that `output` holds.
    pub embedding: &'a W,
    pub layers: Vec<DecoderLayer<'a, W>>,
    /// From the top layer's state to the logits.
    pub output: Affine<'a, W>,
    /// Lets the CPU skip words that cannot be chosen. It never changes a result.
    pub screen: Option<&'a Screen>,
}

/// What distinguishes the sentences of a batch, one row each.
pub struct Start<M> {
    /// The first state of every layer, lowest first: `[sentences, layers * hidden]`.
    pub states: M,
    /// Added to the lowest layer's input product at every step: `[sentences, 3 * hidden]`.
    pub conditioning: Option<M>,
}

/// How the next word is chosen among the allowed ones. Equal scores go to the lower word.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Search {
    /// The most probable word.
    #[default]
    Greedy,
    /// A draw from `softmax(logits / temperature)`, cut first to `top_k` and then to `top_p`.
    Sample {
        /// Above 0. Under 1 sharpens the distribution.
        temperature: f32,
        /// Keeps this many of the most probable words.
        top_k: Option<usize>,
        /// Keeps the fewest most probable words that hold this share of what `top_k` left.
        top_p: Option<f32>,
    },
    /// Keeps the `width` most probable prefixes, ended or not, until the best of them has ended.
    /// Scores are sums of log-probabilities, with no length penalty.
    Beam {
        /// The number of prefixes.
        width: usize,
    },
}

/// The rules of one decoding run.
pub struct Request<'a> {
    pub search: Search,
    /// A sentence has at most this many words. One more step sees whether it would end there.
    pub max_words: usize,
    /// Words that are never chosen, sorted. [`END`] and [`UNKNOWN`] are not among them.
    pub banned: &'a [u32],
    /// Forbids a word that would complete a run of this many words that the sentence already has.
    pub no_repeat_ngram: Option<usize>,
    /// How often each sentence may use [`UNKNOWN`].
    pub unknown_budgets: &'a [u32],
    /// Each sentence's noise for sampling. A backend picks the positions that it reads at each step.
    pub keys: &'a [NoiseKey],
    pub log_probs: bool,
}

impl Request<'_> {
    /// Whether `word` may follow `history` in sentence number `sentence`. No sentence is empty, so
    /// [`END`] is forbidden first, and only then.
    pub fn allows(&self, sentence: usize, history: &[u32], word: u32) -> bool {
        if word == END {
            return !history.is_empty();
        }
        let spent = || history.iter().filter(|&&used| used == UNKNOWN).count();
        if word == UNKNOWN && spent() >= self.unknown_budgets[sentence] as usize {
            return false;
        }
        let repeats =
            |n: usize| history.windows(n).any(|run| run[n - 1] == word && history.ends_with(&run[..n - 1]));
        self.banned.binary_search(&word).is_err() && !self.no_repeat_ngram.is_some_and(repeats)
    }
}

/// One decoded sentence.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decoded {
    /// Without [`END`].
    pub words: Vec<u32>,
    /// False if the word chosen after `max_words` words was not [`END`]; that word is dropped.
    pub finished: bool,
    /// If requested: the log-softmax over the whole vocabulary, at temperature 1 and before any ban,
    /// of each word and then of [`END`] if the sentence finished.
    pub log_probs: Vec<f32>,
}
