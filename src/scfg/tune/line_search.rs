//! Och's (2003) exact line search: a pool's BLEU at every step along one direction of the weights.
//!
//! Each candidate's score is a line in the step, and a sentence's choice is the upper envelope of its lines.

use super::pool::{Candidates, Lanes, Pool, extreme, objective};
use crate::metrics::BleuCounts;

/// A stretch of steps over which no sentence changes its choice. It ends where the next starts.
#[derive(Clone, Copy, Debug)]
pub struct Plateau {
    pub start: f64,
    pub bleu: f64,
}

#[derive(Clone, Copy)]
struct Line {
    slope: f32,
    score: f32,
    candidate: u32,
}

impl Line {
    /// The step at which two lines of different slopes meet.
    fn crossing(self, other: Self) -> f64 {
        (f64::from(self.score) - f64::from(other.score)) / (f64::from(other.slope) - f64::from(self.slope))
    }
}

/// Scratch memory for finding one sentence's envelope.
#[derive(Default)]
struct Envelope {
    scores: Vec<Lanes>,
    slopes: Vec<Lanes>,
    contenders: Vec<Line>,
    /// Each line that leads somewhere, after the step from which it does.
    leaders: Vec<(f64, Line)>,
}

impl Envelope {
    fn find(&mut self, list: &Candidates, weights: &[f32], direction: &[f32]) -> &[(f64, Line)] {
        list.weigh(1.0, weights, &mut self.scores);
        list.weigh(0.0, direction, &mut self.slopes);
        self.screen(list.counts().len());
        // Of parallel lines the highest comes first, and of equal ones the earliest.
        self.contenders.sort_unstable_by(|a, b| {
            let order = (a.slope, b.score, a.candidate).partial_cmp(&(b.slope, a.score, b.candidate));
            order.unwrap_or(std::cmp::Ordering::Equal)
        });
        self.contenders.dedup_by_key(|line| line.slope);
        self.leaders.clear();
        for &line in &self.contenders {
            while self.leaders.pop_if(|(from, last)| last.crossing(line) <= *from).is_some() {}
            let from = self.leaders.last().map_or(f64::NEG_INFINITY, |(_, last)| last.crossing(line));
            self.leaders.push((from, line));
        }
        &self.leaders
    }

    /// Spares most lines the sort. The line that leads at step 0 meets the steepest and the flattest at two
    /// steps, and a line that is under it at both is under one of the three everywhere.
    fn screen(&mut self, len: usize) {
        let (scores, slopes) = (self.scores.as_flattened(), self.slopes.as_flattened());
        let line = |at: usize| Line { slope: slopes[at], score: scores[at], candidate: at as u32 };
        let top = line(extreme(&self.scores, 1.0));
        let ends = [-1.0, 1.0].map(|sign| line(extreme(&self.slopes, sign)));
        let [low, high] = ends.map(|end| if end.slope == top.slope { 0.0 } else { top.crossing(end) as f32 });
        self.contenders.clear();
        self.contenders.extend([top, ends[0], ends[1]]);
        for (block, (scores, slopes)) in self.scores.iter().zip(&self.slopes).enumerate() {
            let mut above = 0_u32;
            for lane in 0..scores.len() {
                let (behind, gain) = (top.score - scores[lane], slopes[lane] - top.slope);
                above |= u32::from((low * gain > behind) | (high * gain > behind)) << lane;
            }
            while above != 0 {
                let at = block * scores.len() + above.trailing_zeros() as usize;
                self.contenders.extend((at < len).then(|| line(at)));
                above &= above - 1;
            }
        }
    }
}

/// The BLEU of `weights + step * direction` for every step, from minus infinity up.
pub fn plateaus(pool: &Pool, weights: &[f32], direction: &[f32]) -> Vec<Plateau> {
    let (mut envelope, mut corpus, mut changes) = (Envelope::default(), BleuCounts::default(), Vec::new());
    for list in pool.sentences() {
        let leaders = envelope.find(list, weights, direction);
        let counts = |(_, line): (f64, Line)| &list.counts()[line.candidate as usize];
        corpus += *counts(leaders[0]);
        changes.extend(leaders.windows(2).map(|pair| (pair[1].0, counts(pair[0]), counts(pair[1]))));
    }
    changes.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut plateaus = vec![Plateau { start: f64::NEG_INFINITY, bleu: objective(corpus) }];
    for together in changes.chunk_by(|a, b| a.0 == b.0) {
        for &(_, old, new) in together {
            corpus += *new;
            corpus -= *old;
        }
        plateaus.push(Plateau { start: together[0].0, bleu: objective(corpus) });
    }
    plateaus
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Small whole numbers give many parallel, equal and concurrent lines.
        #[test]
        fn agrees_with_scoring_every_candidate(
            sentences in vec(vec(([-4..4, -4..4, -4..4], 1..9_u32, 8..14_u32), 0..50), 1..5),
            weights in [-3..3, -3..3],
            direction in [-2..3, -2..3],
        ) {
            let counts = |matches, length| BleuCounts { matches: [matches; 4], totals: [length; 4], length, reference_length: 11 };
            let floats = |numbers: [i32; 2]| numbers.map(|number| number as f32);
            let mut pool = Pool::new(sentences.len(), 2);
            for (sentence, list) in sentences.iter().enumerate() {
                for &([a, b, fixed], matches, length) in list {
                    pool.add(sentence, &floats([a, b]), fixed as f32, counts(matches, length));
                }
            }
            let plateaus = plateaus(&pool, &floats(weights), &floats(direction));
            // Lines meet only at simple fractions, which these steps miss.
            for step in (-300..300).map(|step| f64::from(step) * 0.125 + 1.0 / 1024.0) {
                let weight = |index: usize| f64::from(weights[index]) + step * f64::from(direction[index]);
                let score = |[a, b, fixed]: [i32; 3]| f64::from(a) * weight(0) + f64::from(b) * weight(1) + f64::from(fixed);
                let chosen = sentences.iter().filter_map(|list| list.iter().min_by(|a, b| score(b.0).partial_cmp(&score(a.0)).unwrap()));
                let expected = objective(chosen.map(|&(_, matches, length)| counts(matches, length)).sum());
                prop_assert_eq!(plateaus.iter().rfind(|plateau| plateau.start < step).unwrap().bleu, expected);
            }
        }
    }
}
