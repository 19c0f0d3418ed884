//! Telling whether a source side can match any of some sentences. Labels and span limits are not looked at.

use hashbrown::HashMap;

use super::record::{as_word, word_cell};

/// The longest run of words that is indexed.
const INDEXED: usize = 4;
/// Fills the key of a shorter run. It is no word's cell.
const NO_WORD: u32 = 0;

#[derive(Default)]
pub struct Filter {
    sentences: Vec<Vec<u32>>,
    /// The sentences that hold each short run.
    holders: HashMap<[u32; INDEXED], Vec<u32>>,
    words: usize,
}

fn key(run: &[u32]) -> [u32; INDEXED] {
    std::array::from_fn(|place| run.get(place).copied().unwrap_or(NO_WORD))
}

fn is_gap(cell: &u32) -> bool {
    as_word(*cell).is_none()
}

impl Filter {
    pub fn add(&mut self, words: impl Iterator<Item = u32>) {
        let (number, sentence) = (self.sentences.len() as u32, words.map(word_cell).collect::<Vec<_>>());
        for run in (1..=INDEXED).flat_map(|len| sentence.windows(len)) {
            let holders = self.holders.entry(key(run)).or_default();
            if holders.last() != Some(&number) {
                holders.push(number);
            }
        }
        self.words += sentence.len();
        self.sentences.push(sentence);
    }

    /// Roughly.
    pub fn bytes(&self) -> usize {
        2 * self.holders.allocation_size() + 32 * (self.holders.len() + self.words)
    }

    pub fn admits(&self, source: &[u32]) -> bool {
        let mut fewest: Option<&Vec<u32>> = None;
        for run in source.split(is_gap).filter(|run| !run.is_empty()) {
            let Some(holders) = self.holders.get(&key(run)) else { return false };
            fewest = fewest.filter(|fewest| fewest.len() < holders.len()).or(Some(holders));
        }
        match fewest {
            Some(holders) => holders.iter().any(|&number| matches(source, &self.sentences[number as usize])),
            None => self.sentences.iter().any(|sentence| matches(source, sentence)),
        }
    }
}

/// Whether the runs of words come in order, with a word or more for each gap. The earliest place is never worse.
fn matches(source: &[u32], mut sentence: &[u32]) -> bool {
    source.chunk_by(|a, b| !is_gap(a) && !is_gap(b)).all(|run| {
        let fits = |words: &[u32]| is_gap(&run[0]) || words[0] == run[0] && words == run;
        let place = sentence.windows(run.len()).position(fits);
        place.inspect(|place| sentence = &sentence[place + run.len()..]).is_some()
    })
}
