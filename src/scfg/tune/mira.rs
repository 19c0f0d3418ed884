//! Batch MIRA over k-best lists (Cherry and Foster, 2012).

use super::pool::{Candidates, Lanes, Pool, extreme, normalized};
use crate::backend::cpu::Workers;
use crate::backend::noise::{NoiseKey, Stream};
use crate::metrics::BleuCounts;

const EPOCHS: u64 = 30;
/// The paper's C.
const MAX_RATE: f32 = 0.01;
/// How much of the background corpus is left after each update.
const DECAY: f64 = 0.999;

/// Normalised weights that do at least as well on the pool as `start`, and their BLEU from 0 to 100.
/// Each update needs the one before, so there is no work to share out.
pub fn optimize(pool: &Pool, start: &[f32], seed: u64, _: &Workers) -> (Vec<f32>, f64) {
    let mut learner = Learner {
        weights: normalized(start.to_vec()),
        background: [1.0; BleuCounts::LEN],
        scores: Vec::new(),
        gains: Vec::new(),
        mixed: Vec::new(),
    };
    let (mut order, mut sum): (Vec<_>, _) = (pool.sentences().collect(), vec![0.0; start.len()]);
    let averages = (0..EPOCHS).map(|epoch| {
        NoiseKey::new(seed, Stream::Tuning, epoch, 0).draws().shuffle(&mut order);
        for list in &order {
            learner.update(list);
            sum.iter_mut().zip(&learner.weights).for_each(|(sum, &weight)| *sum += f64::from(weight));
        }
        // Once normalised, the sum is the average.
        sum.iter().map(|&sum| sum as f32).collect()
    });
    pool.best([start.to_vec()].into_iter().chain(averages))
}

struct Learner {
    weights: Vec<f32>,
    /// The decayed counts of earlier hopes, among which one sentence's BLEU is measured.
    background: [f64; BleuCounts::LEN],
    scores: Vec<Lanes>,
    gains: Vec<f32>,
    mixed: Vec<Lanes>,
}

impl Learner {
    /// BLEU times the words that it is measured over, so that it does not shrink as the background grows.
    fn gain(&self, counts: &BleuCounts) -> f64 {
        let words = self.background[BleuCounts::LEN - 1] + f64::from(counts.reference_length);
        counts.bleu_over(&self.background) * words
    }

    /// The candidate with the greatest score plus `sign` times its gain.
    fn favourite(&mut self, sign: f32) -> usize {
        self.mixed.clone_from(&self.scores);
        let mixed = self.mixed.as_flattened_mut();
        mixed.iter_mut().zip(&self.gains).for_each(|(score, gain)| *score += sign * gain);
        extreme(&self.mixed, 1.0)
    }

    fn update(&mut self, list: &Candidates) {
        list.weigh(1.0, &self.weights, &mut self.scores);
        // Relative to the first candidate, as the scores are, so that unused lanes remain its copies.
        let first = self.gain(&list.counts()[0]);
        self.gains = list.counts().iter().map(|counts| (self.gain(counts) - first) as f32).collect();
        let (hope, fear) = (self.favourite(1.0), self.favourite(-1.0));
        let scores = self.scores.as_flattened();
        let loss = (self.gains[hope] - self.gains[fear]) - (scores[hope] - scores[fear]);
        let change = || list.values(hope).zip(list.values(fear)).skip(1).map(|(hope, fear)| hope - fear);
        let squared_norm: f32 = change().map(|change| change * change).sum();
        if loss > 0.0 && squared_norm > 0.0 {
            let rate = MAX_RATE.min(loss / squared_norm);
            self.weights.iter_mut().zip(change()).for_each(|(weight, change)| *weight += rate * change);
        }
        for (background, count) in self.background.iter_mut().zip(list.counts()[hope].to_array()) {
            *background = DECAY * *background + f64::from(count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scfg::tune::pool::planted;

    #[test]
    fn recovers_planted_weights() {
        let pool = planted::pool();
        planted::assert_recovered(
            &pool,
            optimize(&pool, &[-1.0, 1.0, 0.0, 0.0], 7, &Workers::new(1).unwrap()),
        );
    }
}
