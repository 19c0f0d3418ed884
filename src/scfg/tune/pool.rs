//! The candidate translations that tuning has seen, laid out for scoring many at once.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hashbrown::HashSet;

use crate::metrics::{BleuCounts, Smoothing};

const LANES: usize = 16;

/// One number for each of a block of candidates.
pub type Lanes = [f32; LANES];

/// The candidates of one sentence.
#[derive(Clone, Default)]
pub struct Candidates {
    /// For each block, the fixed scores and then each feature. They are relative to the first candidate's,
    /// which keeps sums precise and makes the unused lanes of the last block copies of that candidate.
    columns: Vec<Lanes>,
    first: Vec<f32>,
    counts: Vec<BleuCounts>,
    fingerprints: HashSet<u64>,
}

impl Candidates {
    pub fn counts(&self) -> &[BleuCounts] {
        &self.counts
    }

    /// The sums of the features under `weights`, and of the fixed scores under `fixed_weight`.
    pub fn weigh(&self, fixed_weight: f32, weights: &[f32], sums: &mut Vec<Lanes>) {
        sums.clear();
        sums.extend(self.columns.chunks_exact(1 + weights.len()).map(|block| {
            let mut sum = block[0].map(|fixed| fixed_weight * fixed);
            for (column, weight) in block[1..].iter().zip(weights) {
                sum = std::array::from_fn(|lane| sum[lane] + weight * column[lane]);
            }
            sum
        }));
    }
}

/// The first place of the greatest `sign * value`, which is never an unused lane.
pub fn extreme(values: &[Lanes], sign: f32) -> usize {
    // Unlike `f32::max`, this is one instruction.
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let mut tops = [f32::NEG_INFINITY; LANES];
    for block in values {
        tops = std::array::from_fn(|lane| larger(tops[lane], sign * block[lane]));
    }
    let top = tops.into_iter().fold(f32::NEG_INFINITY, larger);
    let lanes = (0..LANES).filter(|&lane| tops[lane] == top);
    let place = |lane| Some(values.iter().position(|block| block[lane] == sign * top)? * LANES + lane);
    lanes.filter_map(place).min().unwrap_or(0)
}

pub struct Pool {
    sentences: Vec<Candidates>,
    features: usize,
}

impl Pool {
    pub fn new(sentences: usize, features: usize) -> Self {
        Self { sentences: vec![Candidates::default(); sentences], features }
    }

    /// Returns whether the candidate was added: it is not if it is a duplicate, or not finite.
    /// `fixed_score` is the part of its model score that is not tuned.
    pub fn add(&mut self, sentence: usize, values: &[f32], fixed_score: f32, counts: BleuCounts) -> bool {
        assert_eq!(values.len(), self.features);
        let list = &mut self.sentences[sentence];
        // Adding 0 turns -0 into 0.
        let row: Vec<f32> = [fixed_score].iter().chain(values).map(|value| value + 0.0).collect();
        let key = (bytemuck::cast_slice::<_, u32>(&row), counts);
        let fingerprint = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        if !row.iter().all(|value| value.is_finite()) || !list.fingerprints.insert(fingerprint) {
            return false;
        }
        if list.counts.is_empty() {
            list.first.clone_from(&row);
        }
        let (start, lane) = (list.counts.len() / LANES * row.len(), list.counts.len() % LANES);
        list.columns.resize(start + row.len(), [0.0; LANES]);
        for ((column, value), first) in list.columns[start..].iter_mut().zip(row).zip(&list.first) {
            column[lane] = value - first;
        }
        list.counts.push(counts);
        true
    }

    /// The sentences that have candidates.
    pub fn sentences(&self) -> impl Iterator<Item = &Candidates> {
        self.sentences.iter().filter(|list| !list.counts.is_empty())
    }

    /// The BLEU, from 0 to 100, of the candidates that `weights` choose.
    pub fn bleu(&self, weights: &[f32]) -> f64 {
        let mut scores = Vec::new();
        let chosen = self.sentences().map(|list| {
            list.weigh(1.0, weights, &mut scores);
            list.counts[extreme(&scores, 1.0)]
        });
        objective(chosen.sum())
    }

    /// The best of several weights, normalised, with its BLEU. The earlier wins a tie.
    pub fn best(&self, weights: impl IntoIterator<Item = Vec<f32>>) -> (Vec<f32>, f64) {
        let scored = weights.into_iter().map(normalized).map(|weights| {
            let bleu = self.bleu(&weights);
            (weights, bleu)
        });
        scored.reduce(|best, next| if next.1 > best.1 { next } else { best }).unwrap_or_default()
    }
}

/// Smoothed, so that there is a slope to climb even while no 4-gram matches.
pub fn objective(corpus: BleuCounts) -> f64 {
    corpus.bleu(Smoothing::Exp)
}

/// Scaled so that their sizes sum to 1, unless all are 0.
pub fn normalized(mut weights: Vec<f32>) -> Vec<f32> {
    let norm: f32 = weights.iter().map(|weight| weight.abs()).sum();
    if norm > 0.0 {
        weights.iter_mut().for_each(|weight| *weight /= norm);
    }
    weights
}

/// Pools whose best weights are known.
#[cfg(test)]
pub mod planted {
    use super::*;
    use crate::backend::noise::{NoiseKey, Stream};

    pub const WEIGHTS: [f32; 4] = [0.4, -0.3, 0.2, 0.1];

    /// Candidates match their reference better as their score under [`WEIGHTS`] rises.
    pub fn pool() -> Pool {
        let mut draws = NoiseKey::new(1, Stream::Tuning, 0, 0).draws();
        let mut pool = Pool::new(101, WEIGHTS.len());
        for sentence in (0..100).flat_map(|sentence| [sentence; 30]) {
            let values = WEIGHTS.map(|_| draws.symmetric(5.0));
            let score: f32 = values.iter().zip(WEIGHTS).map(|(value, weight)| value * weight).sum();
            let matches = [(50.0 + 10.0 * score) as u32; 4];
            let counts = BleuCounts { matches, totals: [100; 4], length: 100, reference_length: 100 };
            pool.add(sentence, &values, 0.0, counts);
        }
        pool
    }

    #[track_caller]
    pub fn assert_recovered(pool: &Pool, (weights, bleu): (Vec<f32>, f64)) {
        let distance: f32 = weights.iter().zip(WEIGHTS).map(|(found, true_)| (found - true_).abs()).sum();
        assert!(distance < 0.1 && bleu > pool.bleu(&WEIGHTS) - 0.1, "{weights:?} {bleu}");
    }

    #[test]
    fn duplicates_are_refused_and_fixed_scores_count() {
        let counts =
            |right| BleuCounts { matches: [right; 4], totals: [1; 4], length: 1, reference_length: 1 };
        let mut pool = Pool::new(1, 1);
        let candidates =
            [(0.0, 0.0, 0), (-0.0, 0.0, 0), (f32::NAN, 0.0, 1), (50.0, -100.0, 1), (0.0, 0.0, 1)];
        let added = candidates.map(|(value, fixed, right)| pool.add(0, &[value], fixed, counts(right)));
        assert_eq!(added, [true, false, false, true, true]);
        assert_eq!([pool.bleu(&[1.0]), pool.bleu(&[3.0])], [0.0, 100.0]);
    }
}
