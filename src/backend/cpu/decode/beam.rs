//! Beam search, over a few sentences at a time.

use super::ranking::{Ranking, forbid};
use super::stepper::{Input, Stepper};
use super::{Logits, Queue, Slot, extend};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::isa::dispatch;
use crate::backend::cpu::matrix::Matrix;
use crate::backend::cpu::vector::log_sum_exp;
use crate::backend::cpu::weight::Weight;
use crate::backend::{Decoded, Decoder, END, Request, Start};

#[derive(Default)]
struct Prefix {
    decoded: Decoded,
    score: f32,
    /// The stepper's row that holds its state, unless it has ended.
    row: Option<usize>,
}

/// A prefix and one more word, or an ended prefix as it is.
#[derive(Clone, Copy)]
struct Candidate {
    score: f32,
    parent: usize,
    word: u32,
    log_prob: f32,
}

struct Beam {
    sentence: usize,
    /// Best first.
    prefixes: Vec<Prefix>,
    /// The step before's, kept for their memory.
    spare: Vec<Prefix>,
    candidates: Vec<Candidate>,
}

impl Beam {
    /// Keeps the best candidates. Each that goes on still names its parent's row.
    fn advance(&mut self, width: usize, request: &Request<'_>) {
        for (parent, prefix) in self.prefixes.iter().enumerate().filter(|(_, prefix)| prefix.row.is_none()) {
            self.candidates.push(Candidate { score: prefix.score, parent, word: END, log_prob: 0.0 });
        }
        self.candidates.sort_unstable_by(|a, b| {
            b.score.total_cmp(&a.score).then((a.parent, a.word).cmp(&(b.parent, b.word)))
        });
        self.spare.resize_with(self.candidates.len().min(width), Prefix::default);
        for (prefix, candidate) in self.spare.iter_mut().zip(self.candidates.drain(..)) {
            let parent = &self.prefixes[candidate.parent];
            prefix.decoded.words.clone_from(&parent.decoded.words);
            prefix.decoded.log_probs.clone_from(&parent.decoded.log_probs);
            prefix.decoded.finished = parent.decoded.finished;
            prefix.score = candidate.score;
            prefix.row = parent
                .row
                .filter(|_| extend(&mut prefix.decoded, (candidate.word, candidate.log_prob), request));
        }
        std::mem::swap(&mut self.prefixes, &mut self.spare);
    }
}

/// One thread's beams.
pub struct Beams<'a> {
    width: usize,
    stepper: Stepper<'a>,
    logits: Logits<'a>,
    ranking: Ranking,
}

impl<'a> Beams<'a> {
    pub fn new(
        cpu: &Cpu,
        decoder: &Decoder<'a, Weight>,
        start: &'a Start<Matrix>,
        width: usize,
        sentences: usize,
    ) -> Self {
        let rows = width * sentences;
        Self {
            width,
            stepper: Stepper::new(cpu, decoder, start, rows),
            logits: Logits::new(cpu, decoder, rows),
            ranking: Ranking::new(cpu.isa),
        }
    }

    pub fn run(mut self, request: &Request<'_>, queue: &Queue) -> Vec<Slot> {
        let (capacity, isa) = (self.stepper.rows() / self.width, self.stepper.isa);
        let (mut beams, mut done) = (Vec::<Beam>::new(), Vec::new());
        // For each row: its beam and prefix, and the row of the step before that it goes on from.
        let (mut owners, mut sources) = (Vec::new(), Vec::new());
        loop {
            owners.clear();
            sources.clear();
            for (index, beam) in beams.iter_mut().enumerate() {
                for (rank, row) in beam
                    .prefixes
                    .iter_mut()
                    .enumerate()
                    .filter_map(|(rank, prefix)| Some((rank, prefix.row.as_mut()?)))
                {
                    sources.push(std::mem::replace(row, owners.len()));
                    owners.push((index, rank));
                }
            }
            self.stepper.gather(&sources);
            while let Some(sentence) = (beams.len() < capacity).then(|| queue.pop()).flatten() {
                self.stepper.begin(owners.len(), sentence);
                let empty = Prefix { row: Some(owners.len()), ..Prefix::default() };
                owners.push((beams.len(), 0));
                beams.push(Beam {
                    sentence,
                    prefixes: vec![empty],
                    spare: Vec::new(),
                    candidates: Vec::new(),
                });
            }
            if beams.is_empty() {
                return done;
            }

            let inputs = owners.iter().map(|&(beam, rank)| {
                Input::after(beams[beam].sentence, &beams[beam].prefixes[rank].decoded.words)
            });
            self.logits.for_each(self.stepper.step(inputs), |row, logits| {
                let (beam, parent) = (&mut beams[owners[row].0], owners[row].1);
                let (prefix, normaliser) =
                    (&beam.prefixes[parent], dispatch!(isa, simd => log_sum_exp(simd, logits)));
                forbid(logits, request, beam.sentence, &prefix.decoded.words);
                beam.candidates.extend(self.ranking.top(logits, self.width).iter().map(|next| {
                    let log_prob = next.score() - normaliser;
                    Candidate { score: prefix.score + log_prob, parent, word: next.word(), log_prob }
                }));
            });
            // Scores only fall, so nothing can overtake a best prefix that has ended.
            beams.retain_mut(|beam| {
                beam.advance(self.width, request);
                let Some(best) = beam.prefixes.first_mut() else { return false };
                if best.row.is_none() {
                    done.push((beam.sentence, std::mem::take(&mut best.decoded)));
                }
                best.row.is_some()
            });
        }
    }
}
