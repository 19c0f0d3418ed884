//! Sorting more records than fit in memory.
//!
//! A record is a list of `u32`; small numbers take less room. Only numbers under 128 sort in their own
//! order, but the order depends on nothing except the records, and those that start alike come together.

mod batch;
mod code;
mod run;

use std::sync::{Mutex, MutexGuard};

pub use self::batch::Batch;
use self::code::PADDING;
use self::run::{Merge, Run, RunWriter};
use super::scratch::{BLOCK_BYTES, Scratch};
use crate::error::Result;

/// Records, in parts that are sorted apart, so that each thread can read its own.
pub struct Sorter<'a> {
    scratch: &'a Scratch,
    parts: Vec<Mutex<Vec<Run>>>,
}

impl<'a> Sorter<'a> {
    pub const MAX_PARTS: usize = 256;

    pub fn new(scratch: &'a Scratch, parts: usize) -> Self {
        assert!(parts <= Self::MAX_PARTS);
        Self { scratch, parts: (0..parts).map(|_| Mutex::default()).collect() }
    }

    /// One thread's way in.
    pub fn batch(&self) -> Batch<'_> {
        Batch::new(self)
    }

    /// Takes the records of a part out, in order. Every batch must have been finished.
    pub fn drain(&self, part: usize, mut visit: impl FnMut(&[u32]) -> Result<()>) -> Result<()> {
        let mut runs = std::mem::take(&mut *self.runs(part));
        let widest = (self.scratch.share() / 2 / BLOCK_BYTES).max(2);
        while runs.len() > widest {
            let count = widest.min(runs.len() - widest + 1);
            let mut writer = RunWriter::new(self.scratch);
            let merge = Merge::new(self.scratch, runs.drain(..count))?;
            merge.for_each(|record| writer.add(&record[..record.len() - PADDING]))?;
            runs.push(writer.finish()?);
        }
        let mut cells = Vec::new();
        Merge::new(self.scratch, runs)?.for_each(|record| {
            let mut place = 0;
            cells.clear();
            while place + PADDING < record.len() {
                cells.push(code::decode(record, &mut place));
            }
            visit(&cells)
        })
    }

    fn runs(&self, part: usize) -> MutexGuard<'_, Vec<Run>> {
        self.parts[part].lock().expect("nothing panics under this lock")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// The records of each of two parts, and whether any went to disk.
    fn sorted(records: &[Vec<u32>], memory: usize) -> ([Vec<Vec<u32>>; 2], bool) {
        let scratch = Scratch::new(&std::env::temp_dir(), memory, 1);
        let sorter = Sorter::new(&scratch, 2);
        let mut batch = sorter.batch();
        records.iter().for_each(|record| batch.push(record.len() % 2, record).unwrap());
        batch.finish().unwrap();
        let parts = [0, 1].map(|part| {
            let mut out = Vec::new();
            let keep = |record: &[u32]| {
                out.push(record.to_vec());
                Ok(())
            };
            sorter.drain(part, keep).unwrap();
            out
        });
        (parts, scratch.peak_disk_bytes() > 0)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20))]
        #[test]
        fn records_come_back_grouped_whatever_the_memory(
            mut records in vec(vec(prop_oneof![8 => Just(u32::MAX), 4 => 0..2u32, 1 => any::<u32>()], 0..9), 1..400)
        ) {
            let (roomy, cramped) = (sorted(&records, 1 << 24), sorted(&records, 1 << 12));
            prop_assert!(!roomy.1 && cramped.1);
            prop_assert_eq!(&roomy.0, &cramped.0);
            for (part, len) in roomy.0.iter().flat_map(|part| (1..9).map(move |len| (part, len))) {
                let mut starts: Vec<_> = part.iter().map(|record| &record[..len.min(record.len())]).collect();
                starts.dedup();
                prop_assert_eq!(starts.iter().collect::<HashSet<_>>().len(), starts.len());
            }
            let mut all = roomy.0.concat();
            all.sort();
            records.sort();
            prop_assert_eq!(all, records);
        }
    }
}
