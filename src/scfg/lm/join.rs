//! Scoring text that is put together from the inside out.
//!
//! A stretch of text is scored as if nothing came before it, and keeps only the words at its ends that can still
//! change a score (Heafield et al., 2011). Each end is an n-gram of the model, so the state is two numbers, and what
//! happens where two stretches meet depends on one number from each. A search meets the same junctions again and
//! again, so they are remembered.

use super::{EXTENDS_LEFT, EXTENDS_RIGHT, LanguageModel, NONE, Ngram, View};
use crate::scfg::grammar::BEGIN;

/// Set in `left` while both ends are the whole text, so that earlier words can reach past it.
const OPEN: u32 = 1 << 31;
const REMEMBERED_BITS: u32 = 15;

/// All that the model needs to know of a stretch of text.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Fragment {
    /// The first words, while an earlier word could change their probability.
    left: u32,
    /// The last words, while they could change the probability of a later one.
    right: u32,
}

impl Fragment {
    pub const EMPTY: Self = Self { left: NONE | OPEN, right: NONE };
    /// Text that neither affects nor is affected by its neighbours.
    const INERT: Self = Self { left: NONE, right: NONE };
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Junction {
    key: u64,
    correction: f32,
    /// The new left end, if the first stretch was open, and the new right end, if the second was.
    ends: Fragment,
}

/// One thread's memory of the junctions of one model.
pub struct Junctions {
    slots: Box<[Junction; 1 << REMEMBERED_BITS]>,
    /// Whether the model's file has proved to be damaged, which makes the scores meaningless.
    pub damaged: bool,
}

impl Default for Junctions {
    fn default() -> Self {
        let unused = Junction { key: u64::MAX, correction: 0.0, ends: Fragment::INERT };
        let slots = vec![unused; 1 << REMEMBERED_BITS].try_into().ok().expect("it has that length");
        Self { slots, damaged: false }
    }
}

/// Scores are base-10 logarithms. With no model, they are 0.
pub struct Joiner<'a> {
    model: Option<View<'a>>,
    junctions: &'a mut Junctions,
    /// The n-grams that cross the junction and end at the last word scored, shortest first.
    contexts: Vec<(u32, &'a Ngram)>,
    /// The n-grams that start the second stretch, shortest first.
    starts: Vec<(u32, &'a Ngram)>,
}

/// The n-grams that `link` leads to from `number`, the last first. Links lead to lower numbers.
fn chain<'a>(
    model: View<'a>,
    mut number: u32,
    link: fn(&Ngram) -> u32,
    out: &mut Vec<(u32, &'a Ngram)>,
) -> Option<()> {
    out.clear();
    while number != NONE {
        let entry = model.get(number).filter(|_| out.last().is_none_or(|&(longer, _)| number < longer))?;
        out.push(entry);
        number = link(entry.1);
    }
    out.reverse();
    Some(())
}

fn backoffs(contexts: &[(u32, &Ngram)]) -> f32 {
    contexts.iter().map(|(_, context)| context.backoff).sum()
}

impl<'a> Joiner<'a> {
    pub fn new(model: Option<&'a LanguageModel>, junctions: &'a mut Junctions) -> Self {
        let model = model.map(LanguageModel::view);
        Self { model, junctions, contexts: Vec::new(), starts: Vec::new() }
    }

    /// Adds a word of the model to `text`, and returns its log-probability there.
    #[inline]
    pub fn append_word(&mut self, text: &mut Fragment, word: u32) -> f32 {
        let Some(model) = self.model else {
            *text = Fragment::INERT;
            return 0.0;
        };
        let unigram = &model.ngrams[word as usize];
        // The start of the sentence is context only.
        let (left, probability) =
            if word == BEGIN { (false, 0.0) } else { (unigram.has(EXTENDS_LEFT), unigram.probability) };
        let right = unigram.has(EXTENDS_RIGHT);
        let end = |matters| if matters { word } else { NONE };
        let alone = Fragment { left: end(left) | if left && right { OPEN } else { 0 }, right: end(right) };
        probability + self.append(text, alone)
    }

    /// Adds `next` to `text`, and returns what that adds to the sum of their log-probabilities.
    #[inline]
    pub fn append(&mut self, text: &mut Fragment, next: Fragment) -> f32 {
        if next == Fragment::EMPTY {
            return 0.0;
        }
        if text.right == NONE {
            *text =
                if text.left & OPEN == 0 { Fragment { left: text.left, right: next.right } } else { next };
            return 0.0;
        }
        let key = u64::from(text.right | text.left & OPEN) << 32 | u64::from(next.left);
        let slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - REMEMBERED_BITS)) as usize;
        let mut junction = self.junctions.slots[slot];
        if junction.key != key {
            let Some((correction, ends)) = self.cross(*text, next) else {
                self.junctions.damaged = true;
                return 0.0;
            };
            junction = Junction { key, correction, ends };
            self.junctions.slots[slot] = junction;
        }
        let Fragment { left, right } = junction.ends;
        text.left = if text.left & OPEN == 0 { text.left } else { left };
        text.right = if next.left & OPEN == 0 { next.right } else { right };
        junction.correction
    }

    /// Scores the first words of `next` again, now that `text` comes before them.
    #[inline(never)]
    fn cross(&mut self, text: Fragment, next: Fragment) -> Option<(f32, Fragment)> {
        let Self { model, contexts, starts, .. } = self;
        let model = (*model)?;
        chain(model, text.right, Ngram::suffix, contexts)?;
        chain(model, next.left & NONE, |ngram| ngram.context, starts)?;
        let (mut correction, mut left, mut open) = (0.0, text.right, text.left & OPEN != 0);
        for &(_, alone) in &*starts {
            let (mut longest, mut matched) = (alone, 0);
            while matched < contexts.len() && longest.has(EXTENDS_LEFT) {
                let Some(longer) = model.find(contexts[matched].0, alone.word) else { break };
                (contexts[matched], longest) = (longer, longer.1);
                matched += 1;
            }
            correction += longest.probability - alone.probability + backoffs(&contexts[matched..]);
            open &= matched == contexts.len() && longest.has(EXTENDS_LEFT);
            if open {
                left = contexts[matched - 1].0;
                open = longest.has(EXTENDS_RIGHT);
            }
            contexts.truncate(contexts[..matched].partition_point(|(_, context)| context.has(EXTENDS_RIGHT)));
            if contexts.is_empty() {
                break;
            }
        }
        // No n-gram reaches from `text` to the word after a closed left end, so that word backs off.
        if next.left & OPEN == 0 {
            (correction, open) = (correction + backoffs(contexts), false);
        }
        let right = contexts.last().map_or(next.right, |&(number, _)| number);
        correction
            .is_finite()
            .then_some((correction, Fragment { left: left | if open { OPEN } else { 0 }, right }))
    }
}
