//! Minimum error rate training (Och, 2003), on BLEU averaged over a small window of each line.

use super::line_search::{Plateau, plateaus};
use super::pool::{Pool, normalized};
use crate::backend::cpu::Workers;
use crate::backend::noise::{Draws, NoiseKey, Stream};

const RESTARTS: u64 = 3;
/// A round searches along each axis and along this many random directions.
const RANDOM_DIRECTIONS: usize = 8;
const MAX_ROUNDS: usize = 8;
/// The gain in BLEU under which a round is the last.
const TOLERANCE: f64 = 0.01;
/// How far the window reaches to each side, as a share of the weights' norm. A spike that is narrower
/// comes from a few sentences, and does not carry over to other text.
const REACH: f64 = 0.01;

/// Normalised weights that do at least as well on the pool as `start`, and their BLEU from 0 to 100.
pub fn optimize(pool: &Pool, start: &[f32], seed: u64, workers: &Workers) -> (Vec<f32>, f64) {
    let mut climbs = workers.map((0..=RESTARTS).collect(), |number| {
        let mut draws = NoiseKey::new(seed, Stream::Tuning, number, 0).draws();
        let weights = if number == 0 { normalized(start.to_vec()) } else { random(&mut draws, start.len()) };
        let mut climb = Climb { bleu: pool.bleu(&weights), weights, draws };
        climb.round(pool);
        climb
    });
    // Most restarts lead to the same hill, so only the most promising goes on beside `start`.
    climbs[1..].sort_by(|a, b| b.bleu.total_cmp(&a.bleu));
    climbs.truncate(2);
    let summits = workers.map(climbs, |mut climb| {
        (1..MAX_ROUNDS).find(|_| climb.round(pool) < TOLERANCE);
        climb.weights
    });
    pool.best([start.to_vec()].into_iter().chain(summits))
}

fn random(draws: &mut Draws, features: usize) -> Vec<f32> {
    normalized((0..features).map(|_| draws.symmetric(1.0)).collect())
}

struct Climb {
    weights: Vec<f32>,
    bleu: f64,
    draws: Draws,
}

impl Climb {
    /// Returns the gain in BLEU.
    fn round(&mut self, pool: &Pool) -> f64 {
        let features = self.weights.len();
        for axis in 0..features + RANDOM_DIRECTIONS {
            let direction = if axis < features {
                (0..features).map(|feature| f32::from(feature == axis)).collect()
            } else {
                random(&mut self.draws, features)
            };
            let step = best_step(&plateaus(pool, &self.weights, &direction)) as f32;
            let moved = self.weights.iter().zip(direction).map(|(weight, change)| weight + step * change);
            self.weights = normalized(moved.collect());
        }
        let before = std::mem::replace(&mut self.bleu, pool.bleu(&self.weights));
        self.bleu - before
    }
}

/// The direction's signed share, from -1 to 1, of the weights after a step. Far steps barely turn the
/// weights, so widths are measured in shares.
fn share(step: f64) -> f64 {
    step.signum() * (1.0 - 1.0 / (1.0 + step.abs()))
}

/// Of no step and the middles of the plateaus, the one whose window has the best mean BLEU.
fn best_step(plateaus: &[Plateau]) -> f64 {
    let edges: Vec<f64> = plateaus.iter().map(|plateau| share(plateau.start)).chain([1.0]).collect();
    // Each of these gives the area under the BLEU up to a share, and must be asked in rising order.
    let integral = || {
        let (edges, mut index, mut area) = (&edges, 0, 0.0);
        move |share: f64| {
            while index + 1 < plateaus.len() && edges[index + 1] < share {
                area += plateaus[index].bleu * (edges[index + 1] - edges[index]);
                index += 1;
            }
            area + plateaus[index].bleu * (share - edges[index])
        }
    };
    let window = || {
        let (mut low, mut high) = (integral(), integral());
        move |middle: f64| (high(middle + REACH) - low(middle - REACH)) / (2.0 * REACH)
    };
    let (mut best, mut best_mean, mut mean_around) = (0.0, window()(0.0), window());
    // Past this the old weights are lost in rounding, and one feature leaves many ties.
    let middles =
        edges.windows(2).map(|pair| pair[0].midpoint(pair[1])).filter(|middle| middle.abs() < 0.999);
    for middle in middles {
        let mean = mean_around(middle);
        if mean > best_mean + 1e-9 {
            (best, best_mean) = (middle, mean);
        }
    }
    best / (1.0 - f64::abs(best))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scfg::tune::pool::planted;

    #[test]
    fn recovers_planted_weights_on_any_number_of_threads() {
        let pool = planted::pool();
        let [one, three] =
            [1, 3].map(|threads| optimize(&pool, &[-1.0, 1.0, 0.0, 0.0], 7, &Workers::new(threads).unwrap()));
        assert_eq!(one, three);
        planted::assert_recovered(&pool, one);
    }

    #[test]
    fn a_wide_plateau_beats_a_spike_and_a_tie_stays_put() {
        let step = |line: &[(f64, f64)]| {
            best_step(&line.iter().map(|&(start, bleu)| Plateau { start, bleu }).collect::<Vec<_>>())
        };
        let left = (f64::NEG_INFINITY, 20.0);
        let found = step(&[left, (-0.1, 22.0), (-0.0999, 20.0), (0.1, 21.0), (0.2, 20.0)]);
        assert!((found - 0.15).abs() < 0.005, "{found}");
        assert_eq!(step(&[left, (0.5, 20.0)]), 0.0);
        assert!(step(&[left, (3.0, 21.0)]) > 3.0);
    }
}
