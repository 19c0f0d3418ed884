//! BLEU (Papineni et al., 2002) from counts that add up over sentences.

use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use serde::Serialize;

/// The longest n-gram.
pub(super) const ORDER: usize = 4;

/// What to do when no n-gram of some length matches (Chen and Cherry, 2014).
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Smoothing {
    /// Count half a match for the first such length, a quarter for the next, and so on
    #[default]
    Exp,
    /// Count a tenth of a match
    Floor,
    /// Always add one to the matches and totals of lengths above 1
    AddK,
    /// Score 0
    None,
}

/// All that BLEU needs to know of a sentence, or of a corpus.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Serialize, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct BleuCounts {
    /// The n-grams found in a reference, for n from 1.
    pub matches: [u32; ORDER],
    /// All n-grams.
    pub totals: [u32; ORDER],
    /// Words.
    pub length: u32,
    /// The words of the reference that is closest in length.
    pub reference_length: u32,
}

impl BleuCounts {
    /// The score, from 0 to 100.
    pub fn bleu(&self, smoothing: Smoothing) -> f64 {
        100.0 * self.precisions(smoothing).iter().product::<f64>().sqrt().sqrt() * self.brevity_penalty()
    }

    /// For each length of n-gram, the share that match.
    pub fn precisions(&self, smoothing: Smoothing) -> [f64; ORDER] {
        let mut credit = 1.0;
        std::array::from_fn(|order| {
            let (matches, total) = (f64::from(self.matches[order]), f64::from(self.totals[order]));
            match smoothing {
                _ if self.matches[0] == 0 => 0.0,
                Smoothing::AddK if order > 0 => (matches + 1.0) / (total + 1.0),
                _ if total == 0.0 => 0.0,
                Smoothing::Exp if matches == 0.0 => {
                    credit /= 2.0;
                    credit / total
                }
                Smoothing::Floor if matches == 0.0 => 0.1 / total,
                _ => matches / total,
            }
        })
    }

    /// The factor by which output shorter than its references loses.
    pub fn brevity_penalty(&self) -> f64 {
        let [length, reference_length] = [self.length, self.reference_length].map(f64::from);
        if length < reference_length { (1.0 - reference_length / length).exp() } else { 1.0 }
    }

    fn merge(&mut self, other: Self, operation: impl Fn(u32, u32) -> u32) {
        type Fields = [u32; 2 * ORDER + 2];
        let [mine, other]: [Fields; 2] = bytemuck::cast([*self, other]);
        *self =
            bytemuck::cast::<Fields, _>(std::array::from_fn(|index| operation(mine[index], other[index])));
    }
}

impl AddAssign for BleuCounts {
    fn add_assign(&mut self, other: Self) {
        self.merge(other, |a, b| a + b);
    }
}

impl SubAssign for BleuCounts {
    fn sub_assign(&mut self, other: Self) {
        self.merge(other, |a, b| a - b);
    }
}

impl Sum for BleuCounts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        let mut sum = Self::default();
        counts.for_each(|counts| sum += counts);
        sum
    }
}
