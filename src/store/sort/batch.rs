//! Sorting as many records as one thread may hold.

use std::hint::black_box;

use super::Sorter;
use super::code::{self, PADDING};
use super::run::RunWriter;
use crate::error::{Error, Result};

/// The longest record.
const MAX_CELLS: usize = 6000;
/// How many records are fetched from memory at once.
const FETCHED: usize = 32;

/// A byte of part, [`KEY_BYTES`] of a record, and the record's place in the batch.
type Key = u128;
const KEY_BYTES: usize = 11;
const PART_SHIFT: u32 = Key::BITS - 8;

/// Records on their way into a [`Sorter`].
pub struct Batch<'a> {
    sorter: &'a Sorter<'a>,
    /// Coded records, each after two bytes of length.
    bytes: Vec<u8>,
    keys: Vec<Key>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(sorter: &'a Sorter<'a>) -> Self {
        let eighth = sorter.scratch.share() / 8;
        let keys = Vec::with_capacity(3 * eighth / size_of::<Key>());
        Self { sorter, bytes: Vec::with_capacity(5 * eighth), keys }
    }

    pub fn push(&mut self, part: usize, record: &[u32]) -> Result<()> {
        if record.len() > MAX_CELLS {
            return Err(Error::Input(format!("a rule has over {MAX_CELLS} symbols, scores and links")));
        }
        let room = 2 + code::MAX_BYTES * record.len() + PADDING;
        if self.keys.len() == self.keys.capacity() || self.bytes.len() + room > self.bytes.capacity() {
            self.flush()?;
        }
        self.bytes.extend([0; 2]);
        let start = self.bytes.len();
        let end = code::encode(record, &mut self.bytes);
        self.bytes[start - 2..start].copy_from_slice(&((end - start) as u16).to_le_bytes());
        self.keys.push((part as Key) << PART_SHIFT | key(code::prefix(&self.bytes[start..]), start));
        self.bytes.truncate(end);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        self.bytes.extend([0; PADDING]);
        self.keys.sort_unstable();
        for keys in self.keys.chunk_by_mut(|a, b| a >> PART_SHIFT == b >> PART_SHIFT) {
            let part = (keys[0] >> PART_SHIFT) as usize;
            break_ties(keys, &self.bytes, KEY_BYTES);
            let mut writer = RunWriter::new(self.sorter.scratch);
            for keys in keys.chunks(FETCHED) {
                // The records lie far apart. Touching several first lets their cache misses overlap.
                black_box(
                    keys.iter().fold(0, |all, &key| all ^ record(&self.bytes, key).last().unwrap_or(&0)),
                );
                keys.iter().try_for_each(|&key| writer.add(record(&self.bytes, key)))?;
            }
            let run = writer.finish()?;
            self.sorter.runs(part).push(run);
        }
        self.keys.clear();
        self.bytes.clear();
        Ok(())
    }
}

fn key(prefix: u128, place: usize) -> Key {
    prefix >> (8 + u32::BITS) << u32::BITS | place as Key
}

fn place(key: Key) -> usize {
    key as u32 as usize
}

fn record(bytes: &[u8], key: Key) -> &[u8] {
    let (before, rest) = bytes.split_at(place(key));
    &rest[..u16::from_le_bytes(*before.last_chunk().expect("its length comes first")).into()]
}

/// Finishes sorting keys whose records are in order by their first `sorted` bytes.
fn break_ties(keys: &mut [Key], bytes: &[u8], sorted: usize) {
    for tied in keys.chunk_by_mut(|a, b| a >> u32::BITS == b >> u32::BITS).filter(|tied| tied.len() > 1) {
        let mut longest = 0;
        for old in tied.iter_mut() {
            let len = record(bytes, *old).len();
            let past_the_end = u128::MAX >> (8 * len.saturating_sub(sorted).min(KEY_BYTES));
            *old = key(code::prefix(&bytes[place(*old) + sorted.min(len)..]) & !past_the_end, place(*old));
            longest = longest.max(len);
        }
        tied.sort_unstable();
        if longest > sorted + KEY_BYTES {
            break_ties(tied, bytes, sorted + KEY_BYTES);
        }
    }
}
