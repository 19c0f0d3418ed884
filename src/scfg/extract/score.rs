//! From counted rules sorted by source side to scored ones.

use super::Extraction;
use super::record::{Counted, push_counted, take_counted};
use super::smoothing::{self, Filed, Fraction, labelled_gaps};
use crate::error::Result;

/// p(f|e), lex(f|e), p(e|f) and lex(e|f).
pub const SCORES: usize = 4;

/// Good-Turing leaves counts above this alone.
const DISCOUNTED: usize = 8;
const LEAST_DISCOUNT: f64 = 0.01;
/// Rounds a count up to its bin, unless it is only a rounding error above a whole number. Moses takes a
/// little less when it looks a discount up.
const ROUND_UP: f64 = 0.99999;
const ROUND_UP_TO_LOOK: f64 = 0.99998;

/// How many rules have each count, rounded up. The last bin holds all the larger counts.
#[derive(Clone, Copy, Default)]
pub struct CountsOfCounts([u64; DISCOUNTED + 3]);

impl CountsOfCounts {
    pub fn add(&mut self, count: f64) {
        self.0[((count + ROUND_UP) as usize).min(DISCOUNTED + 2)] += 1;
    }

    pub fn merge(self, other: Self) -> Self {
        Self(std::array::from_fn(|bin| self.0[bin] + other.0[bin]))
    }

    fn discounts(&self) -> [f64; DISCOUNTED + 1] {
        let mut discounts = [LEAST_DISCOUNT; _];
        for bin in 1..=DISCOUNTED {
            let mass = |bin: usize| bin as f64 * (self.0[bin] as f64 + 0.1);
            discounts[bin] = (mass(bin + 1) / mass(bin)).clamp(discounts[bin - 1], 1.0);
        }
        discounts
    }
}

pub struct Scored<'a> {
    pub rule: Counted<'a>,
    pub source_count: f32,
    /// Natural logarithms.
    pub scores: &'a [f32],
}

impl<'a> Scored<'a> {
    /// Sorting puts these in the order of a trie.
    pub fn write(&self, record: &mut Vec<u32>) {
        record.clear();
        self.rule.append(record);
        record.extend(self.scores.iter().chain([&self.source_count]).map(|number| number.to_bits()));
    }

    pub fn read(record: &'a [u32], scores: usize) -> Self {
        let numbers: &[f32] = bytemuck::cast_slice(&record[record.len() - scores - 1..]);
        Self { rule: Counted::read(record), source_count: numbers[scores], scores: &numbers[..scores] }
    }
}

pub struct Scorer<'a, F> {
    job: &'a Extraction,
    discounts: [f64; DISCOUNTED + 1],
    /// With smoothed labels: the source side without them, and its count.
    unlabelled: (Vec<u32>, f64),
    source: Vec<u32>,
    /// The records of this source side, end to end.
    records: Vec<u32>,
    /// Each one's count, and where it starts.
    rules: Vec<(f32, usize)>,
    emit: F,
}

impl<'a, F: FnMut(&Scored) -> Result<()>> Scorer<'a, F> {
    pub fn new(job: &'a Extraction, counts_of_counts: &CountsOfCounts, emit: F) -> Self {
        let discounts = if job.scoring.good_turing { counts_of_counts.discounts() } else { [1.0; _] };
        let (unlabelled, source, records, rules) = Default::default();
        Self { job, discounts, unlabelled, source, records, rules, emit }
    }

    pub fn add(&mut self, record: &[u32]) -> Result<()> {
        if !self.job.rules.smooth_labels {
            return self.add_rule(record);
        }
        let (source, filed) = Filed::read(record);
        if source != self.unlabelled.0 {
            self.flush()?;
            source.clone_into(&mut self.unlabelled.0);
            self.unlabelled.1 = 0.0;
        }
        match filed {
            Filed::Shape(count) => self.unlabelled.1 += f64::from(count),
            Filed::Rule(record) => self.add_rule(record)?,
        }
        Ok(())
    }

    fn add_rule(&mut self, record: &[u32]) -> Result<()> {
        let rule = Counted::read(record);
        if rule.source != self.source {
            self.flush()?;
            rule.source.clone_into(&mut self.source);
        }
        self.rules.push((rule.count, self.records.len()));
        push_counted(&mut self.records, record);
        Ok(())
    }

    /// Emits the rules of the last source side, likeliest first.
    pub fn flush(&mut self) -> Result<()> {
        let Extraction { scoring, rules: settings, .. } = self.job;
        let least_labelled = if labelled_gaps(&self.source) > 0 { settings.min_labelled_count } else { 0.0 };
        let least = scoring.min_count.max(least_labelled) as f32;
        let total: f64 = self.rules.iter().map(|&(count, _)| f64::from(count)).sum();
        self.rules.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        for &(count, start) in self.rules.iter().take(scoring.best.unwrap_or(usize::MAX)) {
            let discounted = self.discounted(count.into());
            if count < least || ((discounted / total) as f32) < scoring.min_probability as f32 {
                break;
            }
            let rule = Counted::read(take_counted(&mut &self.records[start..]));
            let shape = Fraction(self.discounted(rule.shape_count.into()), self.unlabelled.1);
            let mut emit = |scores: &[f32]| (self.emit)(&Scored { rule, source_count: total as f32, scores });
            if !settings.smooth_labels {
                emit(&rule.scores(discounted, total))?;
            } else if let Some(scores) = smoothing::scores(&rule, Fraction(discounted, total), shape) {
                emit(&scores)?;
            }
        }
        self.rules.clear();
        self.records.clear();
        Ok(())
    }

    fn discounted(&self, count: f64) -> f64 {
        let small = (count + ROUND_UP) as usize <= DISCOUNTED;
        if small { count * self.discounts[(count + ROUND_UP_TO_LOOK) as usize] } else { count }
    }
}
