//! Finding the allowed word with the best score, through the screen. A greedy score is the logit; a
//! sampling score adds Gumbel noise, and the best of those is a draw from the softmax.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use half::f16;

use super::Slot;
use super::gumbel::Gumbel;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::isa::{Isa, Kernels, dispatch};
use crate::backend::cpu::screen::{Bounds, MAX_BAND, PANEL, Scan, TILE_ROWS};
use crate::backend::cpu::vector::{dot, set_bits};
use crate::backend::cpu::weight::Weight;
use crate::backend::{Decoder, END, Request};

/// How far sampling's noise typically lifts the best score above what a word must reach, in nats.
const TYPICAL_BOOST: f32 = 1.0;

/// A word that is still in the running once its own noise is bounded.
#[derive(Clone, Copy)]
struct Finalist {
    row: usize,
    word: usize,
    /// Its score is at most `reach`, of which its noise is at most `boost`.
    reach: f32,
    boost: f32,
}

/// Scores words exactly, and keeps each row's best.
struct Jury<'a> {
    isa: Isa,
    weight: &'a [f16],
    bias: &'a [f32],
    hidden: usize,
    gumbel: Option<Gumbel>,
    /// The most that noise adds to each word of the panels in hand; zeros when greedy.
    boosts: [[f32; PANEL]; MAX_BAND / PANEL],
    finalists: Vec<Finalist>,
    best: Vec<f32>,
    winners: Vec<u32>,
}

/// One step's states, and what they belong to.
#[derive(Clone, Copy)]
struct Step<'a> {
    states: &'a [f32],
    slots: &'a [Slot],
    request: &'a Request<'a>,
}

impl Jury<'_> {
    /// Lists the words from `first_word` on that could win `row`, and starts fetching their weights.
    #[inline(always)]
    fn shortlist<S: Kernels>(
        &mut self,
        simd: S,
        row: usize,
        first_word: usize,
        bounds: &Bounds,
        step: Step<'_>,
    ) {
        if let Some(gumbel) = &self.gumbel {
            gumbel.bound_words(simd, row, first_word / PANEL, bounds.hits, &mut self.boosts);
        }
        let finalist = |boosts: &[[f32; PANEL]], panel: usize, lane: usize| {
            let boost = boosts[panel][lane];
            Finalist {
                row,
                word: first_word + panel * PANEL + lane,
                reach: bounds.panels[panel][lane] + boost + bounds.common,
                boost,
            }
        };
        if first_word < MAX_BAND / 2 {
            // The winner is often here. Scoring the most promising word at once rules out most others.
            let mut top = (f32::NEG_INFINITY, 0);
            for panel in set_bits(bounds.hits.into()) {
                let reach = self.reaches(simd, bounds, panel).reduce_max();
                top = if reach > top.0 { (reach, panel) } else { top };
            }
            if let Some(lane) = set_bits(self.reaches(simd, bounds, top.1).simd_ge(top.0).to_bitmask()).next()
            {
                self.score(simd, finalist(&self.boosts, top.1, lane), step);
            }
        }
        for panel in set_bits(bounds.hits.into()) {
            for lane in set_bits(self.reaches(simd, bounds, panel).simd_ge(self.best[row]).to_bitmask()) {
                let finalist = finalist(&self.boosts, panel, lane);
                if let Some(weights) =
                    self.weight.get(finalist.word * self.hidden..(finalist.word + 1) * self.hidden)
                {
                    weights.chunks(32).for_each(|line| simd.prefetch(line.as_ptr()));
                    self.finalists.push(finalist);
                }
            }
        }
    }

    #[inline(always)]
    fn reaches<S: Kernels>(&self, simd: S, bounds: &Bounds, panel: usize) -> f32x16<S> {
        f32x16::load_array_ref(simd, &bounds.panels[panel])
            + f32x16::load_array_ref(simd, &self.boosts[panel])
            + bounds.common
    }

    /// Scores all but the last `waiting` finalists.
    fn score_finalists(&mut self, waiting: usize, step: Step<'_>) {
        let count = self.finalists.len() - waiting;
        dispatch!(self.isa, simd => for index in 0..count {
            self.score(simd, self.finalists[index], step);
        });
        self.finalists.drain(..count);
    }

    #[inline(always)]
    fn score<S: Kernels>(&mut self, simd: S, Finalist { row, word, reach, boost }: Finalist, step: Step<'_>) {
        let (best, hidden) = (self.best[row], self.hidden);
        if reach < best || word >= self.bias.len() {
            return;
        }
        let logit =
            dot(simd, &step.states[row * hidden..][..hidden], &self.weight[word * hidden..][..hidden])
                + self.bias[word];
        if logit + boost < best {
            return;
        }
        let score = logit + self.gumbel.as_ref().map_or(0.0, |gumbel| gumbel.exactly(row, word));
        let (word, (sentence, decoded)) = (word as u32, &step.slots[row]);
        if (score > best || (score == best && word < self.winners[row]))
            && step.request.allows(*sentence, &decoded.words, word)
        {
            (self.best[row], self.winners[row]) = (score, word);
        }
    }
}

/// One thread's scratch for choosing words.
pub struct Contest<'a> {
    scan: Option<Scan<'a>>,
    jury: Jury<'a>,
    bounds: Box<[Bounds; TILE_ROWS]>,
    rows: Vec<usize>,
    profiles: Vec<usize>,
}

impl<'a> Contest<'a> {
    pub fn new(cpu: &Cpu, decoder: &Decoder<'a, Weight>, rows: usize, temperature: Option<f32>) -> Self {
        let output = decoder.output.weight;
        let jury = Jury {
            isa: cpu.isa,
            weight: &output.stored().values,
            bias: decoder.output.bias.floats(),
            hidden: output.columns(),
            gumbel: temperature.map(|temperature| Gumbel::new(cpu, rows, output.rows(), temperature)),
            boosts: Default::default(),
            finalists: Vec::with_capacity(64 * rows),
            best: vec![0.0; rows],
            winners: vec![END; rows],
        };
        let scan = decoder.screen.map(|screen| Scan::new(cpu, screen, rows));
        Self {
            scan,
            jury,
            bounds: Box::default(),
            rows: Vec::with_capacity(rows),
            profiles: Vec::with_capacity(rows),
        }
    }

    /// The next word of each slot.
    pub fn run(&mut self, states: &[f32], slots: &[Slot], request: &Request<'_>) -> &[u32] {
        let (Self { scan, jury, bounds, rows, profiles }, step) = (self, Step { states, slots, request });
        jury.best.fill(f32::NEG_INFINITY);
        jury.winners.fill(END);
        if let Some(gumbel) = &mut jury.gumbel {
            for (row, (sentence, decoded)) in slots.iter().enumerate() {
                dispatch!(jury.isa, simd => gumbel.start(simd, row, request.keys[*sentence], decoded.words.len()));
            }
        }
        rows.clear();
        rows.extend(0..slots.len());
        let Some(scan) = scan else {
            for first in (0..jury.bias.len()).step_by(MAX_BAND) {
                let panels = (jury.bias.len() - first).min(MAX_BAND).div_ceil(PANEL);
                let all =
                    Bounds { common: f32::INFINITY, hits: u32::MAX >> (32 - panels), ..Bounds::default() };
                dispatch!(jury.isa, simd => for &row in rows.iter() {
                    jury.shortlist(simd, row, first, &all, step);
                });
                jury.score_finalists(0, step);
            }
            return &jury.winners[..slots.len()];
        };
        scan.load(states);
        let mut sweep = |jury: &mut Jury<'_>, tables: &[_], rows: &[usize]| {
            for table in tables {
                let earlier = jury.finalists.len();
                for tile in rows.chunks(TILE_ROWS) {
                    scan.sweep(table, tile, &jury.best, jury.gumbel.as_ref().map(Gumbel::boosts), bounds);
                    for (&row, bounds) in
                        tile.iter().zip(bounds.iter()).filter(|(_, bounds)| bounds.hits != 0)
                    {
                        dispatch!(jury.isa, simd => jury.shortlist(simd, row, table.words.start, bounds, step));
                    }
                }
                // These wait for a table, while their weights arrive.
                jury.score_finalists(jury.finalists.len() - earlier, step);
            }
            jury.score_finalists(0, step);
        };
        sweep(jury, scan.screen.opening(), rows);
        let handicap = jury.gumbel.as_ref().map_or(0.0, |gumbel| gumbel.temperature * TYPICAL_BOOST);
        profiles.clear();
        profiles.extend(rows.iter().map(|&row| scan.profile(row, jury.best[row] - handicap)));
        for (profile, tables) in scan.screen.profiles().enumerate() {
            rows.clear();
            rows.extend((0..slots.len()).filter(|&row| profiles[row] == profile));
            if !rows.is_empty() {
                sweep(jury, tables, rows);
            }
        }
        &jury.winners[..slots.len()]
    }
}
