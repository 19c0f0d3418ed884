//! A back-off n-gram model, used where it is mapped.
//!
//! Every n-gram has a number, and a word's number is that of its unigram. With an n-gram, the model always holds
//! the two that lack its first and its last word.

mod arpa;
mod build;
mod join;
#[cfg(test)]
pub mod plain;
#[cfg(test)]
mod tests;

pub use self::arpa::compile_arpa;
pub use self::join::{Fragment, Joiner, Junctions};
use super::grammar::{MARKERS, UNKNOWN};
use super::lexicon::Lexicon;
use crate::store::{Bytes, Format, FormatError, Tensor, TensorFile};

const FORMAT: Format = Format { name: "syngraft-ngram", version: 1 };

/// No n-gram. Numbers are below it, which leaves two bits for flags.
const NONE: u32 = (1 << 30) - 1;
/// Some longer n-gram ends with this one, so an earlier word can change its probability.
const EXTENDS_LEFT: u32 = 1 << 30;
/// This n-gram can change the probability of a later word.
const EXTENDS_RIGHT: u32 = 1 << 31;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Ngram {
    /// Without the last word.
    context: u32,
    word: u32,
    /// Without the first word, and the two flags.
    suffix_and_flags: u32,
    /// Base-10 logarithms, as in the ARPA file.
    probability: f32,
    backoff: f32,
}

impl Ngram {
    fn suffix(&self) -> u32 {
        self.suffix_and_flags & NONE
    }

    fn has(&self, flag: u32) -> bool {
        self.suffix_and_flags & flag != 0
    }
}

/// Where n-grams are looked up. A slot holds a number, and in the bits that it leaves, part of the hash, so that
/// a miss seldom reads an n-gram. Probing is linear and does not wrap; 0 is an empty slot.
#[derive(Clone, Copy)]
struct Hashing {
    homes: u64,
    number_mask: u32,
}

impl Hashing {
    fn new(ngrams: usize) -> Self {
        Self { homes: 2 * ngrams as u64, number_mask: ngrams.next_power_of_two() as u32 - 1 }
    }

    /// The first slot to try, and the bits to expect there.
    fn locate(self, context: u32, word: u32) -> (usize, u32) {
        let product = u128::from(u64::from(context) << 32 | u64::from(word)) * 0x9e37_79b9_7f4a_7c15;
        let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93);
        ((((hash >> 32) * self.homes) >> 32) as usize, hash as u32 & !self.number_mask)
    }
}

pub struct LanguageModel {
    ngrams: Tensor<u32>,
    slots: Tensor<u32>,
    words: Lexicon,
}

impl LanguageModel {
    /// The n-grams are too many to check now; [`Joiner`] checks those that are used.
    pub fn new(bytes: Bytes) -> Result<Self, FormatError> {
        let file = TensorFile::new(bytes, FORMAT)?;
        let model = Self {
            ngrams: file.column("ngrams")?,
            slots: file.column("slots")?,
            words: Lexicon::read(&file, "words")?,
        };
        let count = bytemuck::try_cast_slice::<_, Ngram>(&model.ngrams).map_or(0, <[_]>::len);
        let sound = (MARKERS.len()..=count).contains(&model.words.len()) && count < NONE as usize;
        if sound { Ok(model) } else { Err(FormatError::Damaged) }
    }

    /// The number of a word, or that of the unknown word.
    pub fn word(&self, plain: &str) -> u32 {
        self.words.number(plain).unwrap_or(UNKNOWN)
    }

    fn view(&self) -> View<'_> {
        let ngrams: &[Ngram] = bytemuck::cast_slice(&self.ngrams);
        View { ngrams, slots: &self.slots, hashing: Hashing::new(ngrams.len()) }
    }
}

#[derive(Clone, Copy)]
struct View<'a> {
    ngrams: &'a [Ngram],
    slots: &'a [u32],
    hashing: Hashing,
}

impl<'a> View<'a> {
    fn get(self, number: u32) -> Option<(u32, &'a Ngram)> {
        self.ngrams.get(number as usize).map(|ngram| (number, ngram))
    }

    fn find(self, context: u32, word: u32) -> Option<(u32, &'a Ngram)> {
        let ((home, tag), mask) = (self.hashing.locate(context, word), self.hashing.number_mask);
        let run = self.slots.get(home..)?.iter().take_while(|&&slot| slot != 0);
        run.filter(|&slot| slot & !mask == tag)
            .filter_map(|slot| self.get(slot & mask))
            .find(|(_, ngram)| (ngram.context, ngram.word) == (context, word))
    }
}
