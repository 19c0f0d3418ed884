//! Collecting n-grams, shorter ones first, and writing them as a model.

use std::io::{self, Seek, Write};

use hashbrown::HashMap;

use super::{EXTENDS_LEFT, EXTENDS_RIGHT, FORMAT, Hashing, NONE, Ngram};
use crate::scfg::grammar::{END, MARKERS, UNKNOWN};
use crate::scfg::lexicon::Lexicon;
use crate::store::TensorStream;
use crate::text::Interner;

/// What Moses gives a word outside a model that has no `<unk>`.
const UNLISTED: f32 = -100.0;
/// The most n-grams that a file may list. Each can bring in missing shorter ones, which need numbers too.
pub const MAX_NGRAMS: usize = 1_000_000_000;

pub struct Builder {
    pub words: Interner,
    ngrams: Vec<Ngram>,
    numbers: HashMap<(u32, u32), u32>,
}

fn unigram(word: u32, probability: f32, backoff: f32) -> Ngram {
    Ngram { context: NONE, word, suffix_and_flags: NONE, probability, backoff }
}

impl Builder {
    pub fn new() -> Self {
        let ngrams = (0..MARKERS.len() as u32).map(|word| unigram(word, UNLISTED, 0.0)).collect();
        Self { words: Interner::new(&MARKERS), ngrams, numbers: HashMap::new() }
    }

    pub fn len(&self) -> usize {
        self.ngrams.len()
    }

    /// Of two spellings of one word, the likelier stands.
    pub fn add_word(&mut self, plain: &str, probability: f32, backoff: f32) {
        let new = unigram(self.words.number(plain), probability, backoff);
        match self.ngrams.get_mut(new.word as usize) {
            Some(old) if old.probability == UNLISTED || old.probability < probability => *old = new,
            Some(_) => {}
            None => self.ngrams.push(new),
        }
    }

    /// Adds an n-gram of two or more known words, unless a likelier spelling is there.
    pub fn add(&mut self, words: &[u32], probability: f32, backoff: f32) {
        let (&last, start) = words.split_last().expect("an n-gram has words");
        let context = start[1..].iter().fold(start[0], |context, &word| self.number(context, word));
        let count = self.ngrams.len();
        let number = self.number(context, last) as usize;
        if number >= count || self.ngrams[number].probability < probability {
            (self.ngrams[number].probability, self.ngrams[number].backoff) = (probability, backoff);
        }
    }

    /// Finds an n-gram, or adds it with the probability that backing off gives. Pruned models leave such holes.
    fn number(&mut self, context: u32, word: u32) -> u32 {
        if let Some(&number) = self.numbers.get(&(context, word)) {
            return number;
        }
        let suffix = match self.ngrams[context as usize].suffix() {
            NONE => word,
            shorter => self.number(shorter, word),
        };
        self.ngrams[context as usize].suffix_and_flags |= EXTENDS_RIGHT;
        self.ngrams[suffix as usize].suffix_and_flags |= EXTENDS_LEFT;
        let probability = self.ngrams[context as usize].backoff + self.ngrams[suffix as usize].probability;
        let number = self.ngrams.len() as u32;
        self.ngrams.push(Ngram { context, word, suffix_and_flags: suffix, probability, backoff: 0.0 });
        self.numbers.insert((context, word), number);
        number
    }

    pub fn write<W: Write + Seek>(self, out: W) -> io::Result<W> {
        let Self { words, mut ngrams, .. } = self;
        if ngrams[END as usize].probability == UNLISTED {
            ngrams[END as usize].probability = ngrams[UNKNOWN as usize].probability;
        }
        // A back-off matters to later words, and then so do the words that lead to it.
        for number in (0..ngrams.len()).rev() {
            let ngram = ngrams[number];
            if ngram.backoff != 0.0 || ngram.has(EXTENDS_RIGHT) {
                ngrams[number].suffix_and_flags |= EXTENDS_RIGHT;
                if let Some(suffix) = ngrams.get_mut(ngram.suffix() as usize) {
                    suffix.suffix_and_flags |= EXTENDS_RIGHT;
                }
            }
        }
        let hashing = Hashing::new(ngrams.len());
        let mut slots = vec![0; hashing.homes as usize];
        for (number, ngram) in ngrams.iter().enumerate().skip(words.strings().len()) {
            let (home, tag) = hashing.locate(ngram.context, ngram.word);
            match slots[home..].iter_mut().find(|slot| **slot == 0) {
                Some(slot) => *slot = tag | number as u32,
                None => slots.push(tag | number as u32),
            }
        }
        let mut stream = TensorStream::new(out, FORMAT)?;
        stream.append::<u32>("ngrams", bytemuck::cast_slice(&ngrams))?;
        stream.append("slots", &slots)?;
        Lexicon::write(&mut stream, "words", words.strings())?;
        stream.finish()
    }
}
