//! The decoding loop. Each thread keeps a few dozen sentences in flight, and takes the next from a
//! shared queue as soon as one ends, so no work is spent on padding.

mod beam;
mod contest;
mod gumbel;
mod ranking;
mod stepper;

use std::sync::atomic::{AtomicUsize, Ordering};

use self::contest::Contest;
use self::ranking::Ranking;
use self::stepper::{Input, Stepper};
use super::Cpu;
use super::isa::dispatch;
use super::matrix::Matrix;
use super::vector::log_sum_exp;
use super::weight::{Layer, Weight};
use crate::backend::{Decoded, Decoder, END, Request, Search, Start};

/// Rows that a thread steps at once: enough to hide reading the weights, and whole tiles of 4 and 6.
const SLOTS: usize = 96;
/// The most logits that the threads hold between them, when a search needs every word's.
const MAX_LOGITS: usize = 2 << 20;
/// Words reserved for each sentence, so that most never allocate again.
const USUAL_WORDS: usize = 32;

/// Hands out each sentence once.
struct Queue {
    next: AtomicUsize,
    len: usize,
}

impl Queue {
    fn pop(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|&sentence| sentence < self.len)
    }
}

/// The whole output layer, for the searches and scores that need every logit.
struct Logits<'a> {
    layer: Layer<'a>,
    values: Matrix,
}

impl<'a> Logits<'a> {
    fn new(cpu: &Cpu, decoder: &Decoder<'a, Weight>, rows: usize) -> Self {
        let layer = Layer::new(cpu, &decoder.output);
        Self {
            layer,
            values: cpu.pool.scratch(
                rows.min((MAX_LOGITS / cpu.workers.threads() / layer.outputs).max(6)),
                layer.outputs,
            ),
        }
    }

    /// Calls `visit` with the number and the logits of each row of `states`.
    fn for_each(&mut self, states: &[f32], mut visit: impl FnMut(usize, &mut [f32])) {
        let (rows, Layer { inputs, outputs, .. }) = (self.values.rows(), self.layer);
        for (first, states) in (0..).step_by(rows).zip(states.chunks(rows * inputs)) {
            let values = self.values.top_mut(states.len() / inputs);
            self.layer.apply(states, values);
            (first..).zip(values.chunks_mut(outputs)).for_each(|(row, logits)| visit(row, logits));
        }
    }
}

/// A sentence in progress, with its number in the batch.
type Slot = (usize, Decoded);

enum Chooser<'a> {
    /// Greedy, or a draw from the whole distribution: the best word, found without most logits.
    Contest(Box<Contest<'a>>),
    /// A draw among the most probable words.
    Ranking(Ranking),
}

/// One thread's loop for the searches that follow a single path.
struct Walk<'a> {
    stepper: Stepper<'a>,
    chooser: Chooser<'a>,
    logits: Option<Logits<'a>>,
}

impl<'a> Walk<'a> {
    fn new(
        cpu: &Cpu,
        decoder: &Decoder<'a, Weight>,
        start: &'a Start<Matrix>,
        request: &Request<'_>,
        rows: usize,
    ) -> Self {
        let chooser = match request.search {
            Search::Sample { temperature, top_k: None, top_p: None } => {
                Chooser::Contest(Box::new(Contest::new(cpu, decoder, rows, Some(temperature))))
            }
            Search::Sample { .. } => Chooser::Ranking(Ranking::new(cpu.isa)),
            _ => Chooser::Contest(Box::new(Contest::new(cpu, decoder, rows, None))),
        };
        let needs_logits = request.log_probs || matches!(chooser, Chooser::Ranking(_));
        Self {
            stepper: Stepper::new(cpu, decoder, start, rows),
            chooser,
            logits: needs_logits.then(|| Logits::new(cpu, decoder, rows)),
        }
    }

    fn run(mut self, request: &Request<'_>, queue: &Queue) -> Vec<Slot> {
        let (rows, isa) = (self.stepper.rows(), self.stepper.isa);
        let (mut slots, mut done) = (Vec::<Slot>::with_capacity(rows), Vec::new());
        let mut chosen = vec![(END, 0.0); rows];
        loop {
            while let Some(sentence) = (slots.len() < rows).then(|| queue.pop()).flatten() {
                self.stepper.begin(slots.len(), sentence);
                slots.push((
                    sentence,
                    Decoded { words: Vec::with_capacity(USUAL_WORDS), ..Decoded::default() },
                ));
            }
            if slots.is_empty() {
                return done;
            }
            let states = self
                .stepper
                .step(slots.iter().map(|(sentence, decoded)| Input::after(*sentence, &decoded.words)));
            if let Chooser::Contest(contest) = &mut self.chooser {
                contest
                    .run(states, &slots, request)
                    .iter()
                    .zip(&mut chosen)
                    .for_each(|(&word, chosen)| chosen.0 = word);
            }
            if let Some(logits) = &mut self.logits {
                logits.for_each(states, |row, logits| {
                    let (word, log_prob) = &mut chosen[row];
                    let normaliser = if request.log_probs {
                        dispatch!(isa, simd => log_sum_exp(simd, logits))
                    } else {
                        0.0
                    };
                    let logit = match &mut self.chooser {
                        Chooser::Contest(_) => logits[*word as usize],
                        Chooser::Ranking(ranking) => {
                            let drawn = ranking.draw(logits, request, slots[row].0, &slots[row].1.words);
                            *word = drawn.word();
                            drawn.score()
                        }
                    };
                    *log_prob = logit - normaliser;
                });
            }
            // Downwards, so that the row moved into a freed slot has already had its turn.
            for row in (0..slots.len()).rev() {
                if !extend(&mut slots[row].1, chosen[row], request) {
                    done.push(slots.swap_remove(row));
                    self.stepper.copy_row(slots.len(), row);
                }
            }
        }
    }
}

/// Takes a chosen word and its log-probability, and returns whether the sentence goes on.
fn extend(decoded: &mut Decoded, (word, log_prob): (u32, f32), request: &Request<'_>) -> bool {
    decoded.finished = word == END;
    let goes_on = !decoded.finished && decoded.words.len() < request.max_words;
    if goes_on {
        decoded.words.push(word);
    }
    if request.log_probs && (goes_on || decoded.finished) {
        decoded.log_probs.push(log_prob);
    }
    goes_on
}

impl Cpu {
    pub(super) fn decode_all(
        &self,
        decoder: &Decoder<'_, Weight>,
        start: &Start<Matrix>,
        request: &Request<'_>,
    ) -> Vec<Decoded> {
        let sentences = start.states.rows();
        let queue = Queue { next: AtomicUsize::new(0), len: sentences };
        let output = decoder.output.weight;
        let threads = self.workers.parts(sentences * output.rows() * output.columns()).min(sentences);
        let share = sentences.div_ceil(threads);
        // Each thread's part is set up here, since packing weights on first use needs the threads itself.
        let done = match request.search {
            Search::Beam { width } => {
                let beams = (0..threads)
                    .map(|_| beam::Beams::new(self, decoder, start, width, share.min(SLOTS.div_ceil(width))));
                self.workers.map(beams.collect(), |beams| beams.run(request, &queue))
            }
            _ => {
                let walks = (0..threads).map(|_| Walk::new(self, decoder, start, request, share.min(SLOTS)));
                self.workers.map(walks.collect(), |walk| walk.run(request, &queue))
            }
        };
        let mut results = vec![Decoded::default(); sentences];
        done.into_iter().flatten().for_each(|(sentence, decoded)| results[sentence] = decoded);
        results
    }
}
