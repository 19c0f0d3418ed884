//! Cube pruning (Chiang, 2007) at one node of the forest: its best hypotheses under the language model.

use std::collections::BinaryHeap;
use std::ops::Range;

use hashbrown::HashMap;

use super::chart::Chart;
use super::hypotheses::{Found, Hypotheses, Origin, Outline, Way};
use super::limits::Limits;
use super::ranked::{Extent, Ranked};
use crate::chart::Queued;
use crate::scfg::lm::{Fragment, Joiner};

/// A point of a cube: an edge, one of its rules, and a hypothesis for each gap.
#[derive(Clone, Copy)]
struct Point {
    edge: u32,
    gaps: u32,
    /// In the ranked rules, with the number of later ones in its group, and where its stretches are.
    rule: u32,
    later_rules: u32,
    stretches: u32,
    /// Where its hypotheses are in [`Cube::choices`].
    choices: u32,
    /// 0 for the rule, or 1 more than a gap: what was changed to reach it. Its successors change that or what
    /// comes after, so each point is reached from one other, and no record of visits is needed.
    moved: u32,
}

impl Point {
    fn choices(&self) -> Range<usize> {
        self.choices as usize..self.choices as usize + self.gaps as usize
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    point: Point,
    /// The rule's score, and what the language model adds where the pieces meet.
    weight: f32,
    state: Fragment,
}

/// What the search of a node reads.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub chart: &'a Chart,
    pub ranked: &'a Ranked,
    pub extents: &'a [Extent],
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
    choices: Vec<u32>,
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
        let Context { chart, extents, inside, slack, below, limits, .. } = *context;
        self.queue.clear();
        self.candidates.clear();
        self.choices.clear();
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
            let edge = self.edges[index].index();
            let (tails, group) = (chart.forest.tails(edge), extents[chart.edge_groups[edge] as usize]);
            let lists = tails.iter().map(|&tail| &below.of_node[tail as usize]);
            if lists.clone().all(|list| !list.is_empty()) {
                let corner = Point {
                    edge: edge as u32,
                    gaps: tails.len() as u32,
                    rule: group.first_rule,
                    later_rules: group.rules - 1,
                    stretches: group.first_stretch,
                    choices: self.choices.len() as u32,
                    moved: 0,
                };
                self.choices.extend(lists.map(|list| list.start));
                self.offer(context, corner, joiner);
            }
        }

        while let Some(next) = self.queue.pop().filter(|next| next.score() >= self.best - self.beam) {
            if self.popped.len() >= pops {
                found.cut_short = true;
                break;
            }
            let Candidate { point, state, .. } = self.candidates[next.index()];
            // Nothing follows the root, so its hypotheses are all alike.
            let number =
                *self.numbers.entry(if is_root { Fragment::EMPTY } else { state }).or_insert_with(|| {
                    self.winners.push(next);
                    self.winners.len() as u32 - 1
                });
            self.winners[number as usize] = next.max(self.winners[number as usize]);
            self.popped.push((next.index() as u32, number));
            // With the usual numbers of gaps known, the loops over them are unrolled.
            match point.gaps {
                1 => self.expand(context, Point { gaps: 1, ..point }, joiner),
                2 => self.expand(context, Point { gaps: 2, ..point }, joiner),
                _ => self.expand(context, point, joiner),
            }
        }
        self.collect(context, found);
    }

    #[inline(always)]
    fn expand(&mut self, context: &Context, point: Point, joiner: &mut Joiner) {
        if point.moved == 0 && point.later_rules > 0 {
            let Point { rule, later_rules, stretches, gaps, .. } = point;
            let next =
                Point { rule: rule + 1, later_rules: later_rules - 1, stretches: stretches + gaps, ..point };
            self.offer(context, next, joiner);
        }
        for gap in point.moved.saturating_sub(1)..point.gaps {
            if context.below.outlines[self.choices[(point.choices + gap) as usize] as usize].has_next {
                let choices = self.choices.len() as u32;
                for (other, place) in (0..).zip(point.choices()) {
                    self.choices.push(self.choices[place] + u32::from(other == gap));
                }
                self.offer(context, Point { choices, moved: 1 + gap, ..point }, joiner);
            }
        }
    }

    /// Scores a point, and queues it if it is within the beam.
    #[inline(always)]
    fn offer(&mut self, context: &Context, point: Point, joiner: &mut Joiner) {
        let (Context { ranked, below, .. }, choices) = (*context, &self.choices[point.choices()]);
        let rule = ranked.rules[point.rule as usize];
        let (mut state, mut correction) = (rule.opening, 0.0);
        for stretch in &ranked.stretches[point.stretches as usize..][..point.gaps as usize] {
            correction +=
                joiner.append(&mut state, below.outlines[choices[stretch.gap as usize] as usize].state);
            correction += joiner.append(&mut state, stretch.words);
        }
        let weight = rule.score + context.lm_weight * correction;
        // Summed as `Forest::score` sums, so that n-best lists start with the same derivation.
        let score = choices.iter().fold(weight, |sum, &choice| sum + below.outlines[choice as usize].score);
        if score >= self.best - self.beam {
            self.best = self.best.max(score);
            self.queue.push(Queued::new(score, self.candidates.len()));
            self.candidates.push(Candidate { point, weight, state });
        }
    }

    /// Sorts and limits the hypotheses, and lists the ways to make each, the best way first.
    fn collect(&mut self, context: &Context, found: &mut Found) {
        let order = &mut self.edges;
        order.clear();
        order.extend(
            self.winners.iter().enumerate().map(|(number, winner)| Queued::new(winner.score(), number)),
        );
        order.retain(|hypothesis| hypothesis.score() >= self.best - self.beam);
        order.sort_unstable_by(|a, b| b.cmp(a));
        order.truncate(context.limits.stack);

        let mut add = |hypothesis: usize, candidate: usize| {
            let (Candidate { point, weight, .. }, first) = (self.candidates[candidate], found.tails.len());
            found.tails.extend(&self.choices[point.choices()]);
            let origin = Origin { edge: point.edge, rule: context.ranked.rules[point.rule as usize].place };
            let tails = first..found.tails.len();
            found.ways.push(Way { hypothesis: hypothesis as u32, weight, origin, tails });
        };
        for (place, hypothesis) in order.iter().enumerate() {
            let winner = self.winners[hypothesis.index()].index();
            let (score, state) = (hypothesis.score(), self.candidates[winner].state);
            found.hypotheses.push(Outline { score, state, has_next: place + 1 < order.len() });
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
