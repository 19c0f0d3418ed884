//! Cube pruning (Chiang, 2007) at one node of the forest: its best hypotheses under the language model.

use std::collections::BinaryHeap;
use std::sync::Arc;

use hashbrown::HashMap;

use super::chart::Chart;
use super::hypotheses::{Found, Hypotheses, Origin, Way};
use super::limits::Limits;
use super::ranking::Ranked;
use crate::chart::{Queued, movable};
use crate::scfg::lm::{Fragment, Joiner};

/// A point of a cube: an edge, one of its rules, and a hypothesis for each gap.
#[derive(Clone, Copy)]
struct Candidate {
    edge: u32,
    /// Where the rule's rank is in [`Cube::ranks`]. Those of the gaps follow it.
    ranks: u32,
    /// The rule's score, and what the language model adds where the pieces meet.
    weight: f32,
    state: Fragment,
}

/// What the search of a node reads.
pub struct Context<'a> {
    pub chart: &'a Chart,
    pub ranked: &'a [Arc<Ranked>],
    pub inside: &'a [f32],
    pub slack: &'a [f32],
    pub below: &'a Hypotheses,
    pub limits: &'a Limits,
    pub lm_weight: f32,
    /// Whether to keep the worse ways of making a hypothesis, which only n-best lists need.
    pub all_ways: bool,
}

/// Scratch memory for the search of a node.
#[derive(Default)]
pub struct Cube {
    edges: Vec<Queued>,
    queue: BinaryHeap<Queued>,
    candidates: Vec<Candidate>,
    ranks: Vec<u32>,
    /// The best score so far, and how far behind it a candidate may be.
    best: f32,
    beam: f32,
    /// The best candidate for each state, by the state's number.
    winners: Vec<Queued>,
    numbers: HashMap<Fragment, u32>,
    /// Each candidate that left the queue, with its state's number.
    popped: Vec<(u32, u32)>,
}

impl Cube {
    pub fn search(&mut self, context: &Context, node: usize, joiner: &mut Joiner, found: &mut Found) {
        let Context { chart, inside, slack, limits, .. } = *context;
        self.queue.clear();
        self.candidates.clear();
        self.ranks.clear();
        self.winners.clear();
        self.numbers.clear();
        self.popped.clear();
        let is_root = node + 1 == chart.forest.nodes();
        let (pops, beam) = limits.at(slack[node]);
        (self.best, self.beam) = (f32::NEG_INFINITY, beam);

        self.edges.clear();
        let edges =
            chart.forest.edges(node).map(|edge| (chart.forest.edge_slack(node, edge, inside, slack), edge));
        self.edges.extend(
            edges.filter(|&(slack, _)| slack <= limits.margin).map(|(slack, edge)| Queued::new(-slack, edge)),
        );
        self.edges.sort_unstable_by(|a, b| b.cmp(a));
        for index in 0..self.edges.len().min(limits.rules) {
            let (edge, ranks) = (self.edges[index].index(), self.ranks.len());
            self.ranks.resize(ranks + 1 + chart.forest.tails(edge).len(), 0);
            self.offer(context, edge, ranks, joiner);
        }

        while let Some(next) = self.queue.pop().filter(|next| next.score() >= self.best - self.beam) {
            if self.popped.len() >= pops {
                found.cut_short = true;
                break;
            }
            let Candidate { edge, ranks, state, .. } = self.candidates[next.index()];
            // Nothing follows the root, so its hypotheses are all alike.
            let number =
                *self.numbers.entry(if is_root { Fragment::EMPTY } else { state }).or_insert_with(|| {
                    self.winners.push(next);
                    self.winners.len() as u32 - 1
                });
            self.winners[number as usize] = next.max(self.winners[number as usize]);
            self.popped.push((next.index() as u32, number));

            let own = ranks as usize..ranks as usize + 1 + chart.forest.tails(edge as usize).len();
            for moved in movable(&self.ranks[own.clone()]) {
                let ranks = self.ranks.len();
                self.ranks.extend_from_within(own.clone());
                self.ranks[ranks + moved] += 1;
                self.offer(context, edge as usize, ranks, joiner);
            }
        }
        self.collect(context, found);
    }

    /// Scores and queues the candidate whose ranks were just added, if it exists and is within the beam.
    #[inline]
    fn offer(&mut self, context: &Context, edge: usize, ranks: usize, joiner: &mut Joiner) {
        let Context { chart, below, .. } = *context;
        let (tails, rules) = (chart.forest.tails(edge), &context.ranked[chart.edge_groups[edge] as usize]);
        let (rank, gap_ranks) = (self.ranks[ranks] as usize, &self.ranks[ranks + 1..]);
        let hypothesis = |gap: usize| (below.of_node[tails[gap] as usize].start + gap_ranks[gap]) as usize;
        let exists = |gap: usize| hypothesis(gap) < below.of_node[tails[gap] as usize].end as usize;
        if let Some(rule) = rules.rules.get(rank).filter(|_| (0..tails.len()).all(exists)) {
            let (mut state, mut correction) = (rule.opening, 0.0);
            for stretch in rules.stretches(rank, tails.len()) {
                correction += joiner.append(&mut state, below.states[hypothesis(stretch.gap as usize)]);
                correction += joiner.append(&mut state, stretch.words);
            }
            let weight = rule.score + context.lm_weight * correction;
            // Summed as `Forest::score` sums, so that n-best lists start with the same derivation.
            let score = (0..tails.len()).fold(weight, |sum, gap| sum + below.scores[hypothesis(gap)]);
            if score >= self.best - self.beam {
                self.best = self.best.max(score);
                self.queue.push(Queued::new(score, self.candidates.len()));
                self.candidates.push(Candidate { edge: edge as u32, ranks: ranks as u32, weight, state });
                return;
            }
        }
        self.ranks.truncate(ranks);
    }

    /// Sorts and limits the hypotheses, and lists the ways to make each, the best way first.
    fn collect(&mut self, context: &Context, found: &mut Found) {
        let Context { chart, below, .. } = *context;
        let order = &mut self.edges;
        order.clear();
        order.extend(
            self.winners.iter().enumerate().map(|(number, winner)| Queued::new(winner.score(), number)),
        );
        order.retain(|hypothesis| hypothesis.score() >= self.best - self.beam);
        order.sort_unstable_by(|a, b| b.cmp(a));
        order.truncate(context.limits.stack);

        let mut add = |hypothesis: usize, candidate: usize| {
            let Candidate { edge, ranks, weight, .. } = self.candidates[candidate];
            let (ranks, first) = (&self.ranks[ranks as usize..], found.tails.len());
            let tails = chart.forest.tails(edge as usize).iter().zip(&ranks[1..]);
            found.tails.extend(tails.map(|(&tail, rank)| below.of_node[tail as usize].start + rank));
            let rule =
                context.ranked[chart.edge_groups[edge as usize] as usize].rules[ranks[0] as usize].place;
            let (origin, tails) = (Origin { edge, rule }, first..found.tails.len());
            found.ways.push(Way { hypothesis: hypothesis as u32, weight, origin, tails });
        };
        for (place, hypothesis) in order.iter().enumerate() {
            let winner = self.winners[hypothesis.index()].index();
            found.hypotheses.push((hypothesis.score(), self.candidates[winner].state));
            add(place, winner);
        }
        if context.all_ways {
            let mut places = vec![None; self.winners.len()];
            order.iter().enumerate().for_each(|(place, hypothesis)| places[hypothesis.index()] = Some(place));
            for &(candidate, number) in &self.popped {
                let lost = self.winners[number as usize].index() != candidate as usize;
                if let Some(place) = places[number as usize].filter(|_| lost) {
                    add(place, candidate as usize);
                }
            }
            found.ways.sort_by_key(|way| way.hypothesis);
        }
    }
}
