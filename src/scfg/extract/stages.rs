//! The three passes of an extraction: their threads, and their progress.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::Extraction;
use super::corpus::Corpus;
use super::count::{Census, Counter};
use super::enumerate::{Enumerator, Sink};
use super::record::{Instance, SOURCE, SourceCell, TARGET};
use super::score::{Scored, Scorer};
use super::text_table::TextTable;
use crate::backend::cpu::Workers;
use crate::error::{Error, Result};
use crate::progress::{Watcher, report};
use crate::scfg::grammar::{GrammarWriter, Words};
use crate::scfg::moses::escapes::write_token;
use crate::store::{Batch, Draft, Scratch, Sorter};

/// The steps of a thread between two reports.
const STRIDE: u64 = 1 << 14;
/// Enough that the threads finish together, although some target sides are very common.
const PARTS_A_THREAD: usize = 8;

/// The progress of a pass.
struct Meter<'a> {
    watcher: Watcher<'a>,
    stage: &'static str,
    done: AtomicU64,
    total: u64,
}

impl Meter<'_> {
    fn add(&self, done: u64) -> Result<()> {
        report(self.watcher, self.stage, self.done.fetch_add(done, Relaxed) + done, Some(self.total))
    }

    /// Counts one in a thread's own `steps`, and now and then passes them on.
    fn step(&self, steps: &mut u64) -> Result<()> {
        *steps += 1;
        if steps.is_multiple_of(STRIDE) { self.add(STRIDE) } else { Ok(()) }
    }
}

/// Sends instances to the part of the sorter that their target side belongs to.
struct Dealer<'a> {
    batch: Batch<'a>,
    parts: u64,
    meter: &'a Meter<'a>,
    record: Vec<u32>,
    ticks: u64,
    instances: u64,
}

impl Sink for Dealer<'_> {
    fn tick(&mut self) -> Result<()> {
        self.ticks += 1;
        if self.ticks.is_multiple_of(STRIDE) { self.meter.add(0) } else { Ok(()) }
    }

    fn add(&mut self, instance: &Instance) -> Result<()> {
        let mix = |hash: u32, &cell: &u32| (hash.rotate_left(5) ^ cell).wrapping_mul(0x9e37_79b9);
        let part = (u64::from(instance.target.iter().fold(1, mix)) * self.parts) >> u32::BITS;
        instance.write(&mut self.record);
        self.instances += 1;
        self.batch.push(part as usize, &self.record)?;
        self.tick()
    }
}

pub struct Stages<'a> {
    pub job: &'a Extraction,
    pub corpus: &'a Corpus,
    pub scratch: &'a Scratch,
    pub workers: &'a Workers,
    pub watcher: Watcher<'a>,
}

impl Stages<'_> {
    pub fn parts(&self) -> usize {
        (PARTS_A_THREAD * self.workers.threads()).min(Sorter::MAX_PARTS)
    }

    /// Returns the number of instances.
    pub fn enumerate(&self, by_target: &Sorter) -> Result<u64> {
        let pairs = &self.corpus.pairs;
        let meter = self.meter("sentence pairs", pairs.len() as u64);
        let instances = self.share_out(pairs.len(), |tasks| {
            let (batch, parts) = (by_target.batch(), self.parts() as u64);
            let mut dealer =
                Dealer { batch, parts, meter: &meter, record: Vec::new(), ticks: 0, instances: 0 };
            for pair in tasks {
                Enumerator::new(&pairs[pair], self.corpus, &self.job.rules).run(&mut dealer)?;
                meter.add(1)?;
            }
            dealer.batch.finish().map(|()| dealer.instances)
        })?;
        Ok(instances.iter().sum())
    }

    pub fn count(&self, by_target: &Sorter, instances: u64, by_source: &Sorter) -> Result<Census> {
        let meter = self.meter("instances counted", instances);
        let counted = self.share_out(self.parts(), |tasks| {
            let (mut counter, mut steps) =
                (Counter::new(self.job, self.corpus, self.scratch, by_source.batch()), 0);
            for part in tasks {
                by_target.drain(part, |record| {
                    meter.step(&mut steps)?;
                    counter.add(&Instance::read(record))
                })?;
            }
            counter.finish()
        })?;
        Ok(counted.into_iter().fold(Census::default(), Census::merge))
    }

    /// Shows `emit` the rules that are kept, in the order of a trie.
    fn score(
        &self,
        by_source: &Sorter,
        census: &Census,
        mut emit: impl FnMut(&Scored) -> Result<()>,
    ) -> Result<()> {
        let pass = |emit: &mut dyn FnMut(&Scored) -> Result<()>| {
            let (meter, mut steps) = (self.meter("rules scored", census.records), 0);
            let mut scorer = Scorer::new(self.job, &census.counts_of_counts, emit);
            by_source.drain(0, |record| meter.step(&mut steps).and_then(|()| scorer.add(record)))?;
            scorer.flush()
        };
        if !self.job.rules.smooth_labels {
            return pass(&mut emit);
        }
        // These came in the order of their unlabelled source sides.
        let kept = Sorter::new(self.scratch, 1);
        let (mut batch, mut record, mut rules) = (kept.batch(), Vec::new(), 0);
        pass(&mut |scored| {
            scored.write(&mut record);
            rules += 1;
            batch.push(0, &record)
        })?;
        batch.finish()?;
        let (meter, mut steps) = (self.meter("rules written", rules), 0);
        kept.drain(0, |record| {
            meter.step(&mut steps).and_then(|()| emit(&Scored::read(record, self.job.scores())))
        })
    }

    /// Also returns the number of rules that were written.
    pub fn write(&self, by_source: &Sorter, census: &Census, table: &Path) -> Result<(u64, Vec<Draft>)> {
        let corpus = self.corpus;
        let mut grammar =
            GrammarWriter::new(Draft::new(table)?, self.job.scores()).map_err(Error::io(table))?;
        let mut text = self.job.moses_table.as_ref().map(|path| TextTable::new(path, corpus)).transpose()?;
        let (mut source, mut target, mut kept) = (Vec::new(), Vec::new(), 0);
        self.score(by_source, census, |scored| {
            source.clear();
            source.extend(scored.rule.source.iter().map(|&cell| SourceCell::unpack(cell).symbol()));
            target.clear();
            target.extend(scored.rule.pieces());
            kept += 1;
            grammar.add(&source, &target, scored.scores).map_err(Error::io(table))?;
            text.as_mut().map_or(Ok(()), |text| text.add(scored))
        })?;
        let target: Vec<_> =
            corpus.words[TARGET].strings().iter().map(|word| write_token(word).into()).collect();
        let words = Words {
            source: corpus.words[SOURCE].strings(),
            target: &target,
            labels: corpus.labels.strings(),
        };
        let mut drafts = vec![grammar.finish(&words).map_err(Error::io(table))?];
        drafts.extend(text.map(TextTable::finish).transpose()?);
        Ok((kept, drafts))
    }

    fn meter(&self, stage: &'static str, total: u64) -> Meter<'_> {
        Meter { watcher: self.watcher, stage, done: AtomicU64::new(0), total }
    }

    /// Runs `work` once in each thread. They draw the tasks `0..count` in turn, until one of them fails.
    fn share_out<R: Send>(
        &self,
        count: usize,
        work: impl Fn(&mut dyn Iterator<Item = usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let results = self.workers.map(vec![(); self.workers.threads()], |()| {
            let draw =
                || Some(next.fetch_add(1, Relaxed)).filter(|&task| task < count && !failed.load(Relaxed));
            work(&mut std::iter::from_fn(draw)).inspect_err(|_| failed.store(true, Relaxed))
        });
        results.into_iter().collect()
    }
}
