//! From counted rules sorted by source side to scored ones.

use super::record::{Counted, SOURCE, TARGET, push_counted, take_counted};
use super::settings::Scoring;
use crate::error::Result;
use crate::scfg::grammar::floored_log;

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

    pub fn rules(&self) -> u64 {
        self.0.iter().sum()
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
    pub source_count: f64,
    /// Natural logarithms.
    pub scores: [f32; SCORES],
}

pub struct Scorer<F> {
    scoring: Scoring,
    discounts: [f64; DISCOUNTED + 1],
    source: Vec<u32>,
    /// The records of this source side, end to end.
    records: Vec<u32>,
    /// Each one's count, and where it starts.
    rules: Vec<(f32, usize)>,
    emit: F,
}

impl<F: FnMut(&Scored) -> Result<()>> Scorer<F> {
    pub fn new(scoring: Scoring, counts_of_counts: &CountsOfCounts, emit: F) -> Self {
        let discounts = if scoring.good_turing { counts_of_counts.discounts() } else { [1.0; _] };
        Self { scoring, discounts, source: Vec::new(), records: Vec::new(), rules: Vec::new(), emit }
    }

    pub fn add(&mut self, record: &[u32]) -> Result<()> {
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
        let source_count: f64 = self.rules.iter().map(|&(count, _)| f64::from(count)).sum();
        self.rules.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        for &(count, start) in self.rules.iter().take(self.scoring.best.unwrap_or(usize::MAX)) {
            let discounted = self.discounted(count.into());
            let forward = discounted / source_count;
            if count < self.scoring.min_count as f32 || (forward as f32) < self.scoring.min_probability as f32
            {
                break;
            }
            let rule = Counted::read(take_counted(&mut &self.records[start..]));
            let backward = floored_log(discounted / f64::from(rule.target_count));
            let scores = [backward, rule.lexical[SOURCE], floored_log(forward), rule.lexical[TARGET]];
            (self.emit)(&Scored { rule, source_count, scores })?;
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
