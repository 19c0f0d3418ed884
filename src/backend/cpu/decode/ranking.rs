//! The most probable allowed words of a row of logits: top-k, top-p and a beam's candidates.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::backend::cpu::isa::{Isa, dispatch};
use crate::backend::cpu::vector;
use crate::backend::noise::unit;
use crate::backend::{END, Request, Search, UNKNOWN};

/// A word and its score, ordered by the score and then against the word.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranked(i32, Reverse<u32>);

/// Maps a float's bits to an integer of the same order, and back.
fn ordered(bits: i32) -> i32 {
    bits ^ ((bits >> 31) as u32 >> 1) as i32
}

impl Ranked {
    fn new(score: f32, word: usize) -> Self {
        Self(ordered((score + 0.0).to_bits() as i32), Reverse(word as u32))
    }

    pub fn score(self) -> f32 {
        f32::from_bits(ordered(self.0) as u32)
    }

    pub fn word(self) -> u32 {
        self.1.0
    }
}

/// Gives every word that may not follow `history` a logit of minus infinity.
pub fn forbid(logits: &mut [f32], request: &Request<'_>, sentence: usize, history: &[u32]) {
    for &word in [END, UNKNOWN].iter().chain(request.banned).chain(history) {
        if !request.allows(sentence, history, word) {
            logits[word as usize] = f32::NEG_INFINITY;
        }
    }
}

/// One thread's scratch for ranking words.
pub struct Ranking {
    isa: Isa,
    heap: BinaryHeap<Reverse<Ranked>>,
    ranked: Vec<Ranked>,
}

impl Ranking {
    pub fn new(isa: Isa) -> Self {
        Self { isa, heap: BinaryHeap::new(), ranked: Vec::new() }
    }

    /// The `count` best words that are not forbidden, best first.
    pub fn top(&mut self, logits: &[f32], count: usize) -> &[Ranked] {
        let mut floor = f32::NEG_INFINITY;
        for (word, &logit) in logits.iter().enumerate() {
            if logit > floor {
                self.heap.push(Reverse(Ranked::new(logit, word)));
                if self.heap.len() > count {
                    self.heap.pop();
                    floor = self.heap.peek().map_or(floor, |worst| worst.0.score());
                }
            }
        }
        self.ranked.clear();
        self.ranked.extend(self.heap.drain().map(|entry| entry.0));
        self.ranked.sort_unstable_by_key(|&entry| Reverse(entry));
        &self.ranked
    }

    /// Ranks enough of the best words to hold `share` of the probability, and returns the weight of all.
    fn nucleus(&mut self, logits: &[f32], temperature: f32, share: f32) -> f64 {
        let max = dispatch!(self.isa, simd => vector::max(simd, logits));
        let weight_above = |floor| dispatch!(self.isa, simd => vector::sum_exp_above(simd, logits, max, temperature.recip(), floor));
        let total = weight_above(f32::MIN);
        // A few cheap sums spare sorting thousands of words that cannot be in the nucleus.
        let mut floors =
            [2.0, 4.0, 6.0, 8.0, 10.0, 13.0, 16.0].into_iter().map(|nats| max - temperature * nats);
        let floor = floors.find(|&floor| weight_above(floor) >= share * total * 1.0001).unwrap_or(f32::MIN);
        self.ranked.clear();
        self.ranked.extend(
            logits
                .iter()
                .enumerate()
                .filter(|&(_, &logit)| logit >= floor)
                .map(|(word, &logit)| Ranked::new(logit, word)),
        );
        self.ranked.sort_unstable_by_key(|&entry| Reverse(entry));
        total.into()
    }

    /// Samples the word after `history` under the request's top-k and top-p, and returns it with its logit.
    pub fn draw(
        &mut self,
        logits: &mut [f32],
        request: &Request<'_>,
        sentence: usize,
        history: &[u32],
    ) -> Ranked {
        let Search::Sample { temperature, top_k, top_p } = request.search else {
            unreachable!("only sampling draws")
        };
        let share = top_p.unwrap_or(1.0);
        forbid(logits, request, sentence, history);
        let total = match top_k {
            Some(count) => {
                self.top(logits, count);
                None
            }
            None => Some(self.nucleus(logits, temperature, share)),
        };
        let Some(&best) = self.ranked.first() else { return Ranked::new(0.0, END as usize) };
        let cumulative = self.ranked.iter().scan(0.0, |sum, &entry| {
            *sum += f64::from(((entry.score() - best.score()) / temperature).exp());
            Some((*sum, entry))
        });
        let reaching = |goal: f64| {
            let mut last = (0.0, best);
            for next in cumulative.clone() {
                last = next;
                if last.0 >= goal {
                    break;
                }
            }
            last
        };
        let total = total.unwrap_or_else(|| reaching(f64::INFINITY).0);
        let kept = reaching(f64::from(share) * total).0;
        reaching(f64::from(unit(request.keys[sentence].block(history.len() as u32)[0])) * kept).1
    }
}
