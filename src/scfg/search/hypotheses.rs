//! The result of the search, as a second forest: a node for each hypothesis, and an edge for each way to make it.

use std::ops::Range;

use crate::chart::Forest;
use crate::scfg::lm::Fragment;

/// How a hypothesis was made.
#[derive(Clone, Copy)]
pub struct Origin {
    /// In the chart's forest.
    pub edge: u32,
    /// The rule's place in its trie.
    pub rule: u32,
}

/// All that the search above needs of a hypothesis, together.
#[derive(Clone, Copy)]
pub struct Outline {
    pub score: f32,
    pub state: Fragment,
    /// Whether the next hypothesis is of the same node.
    pub has_next: bool,
}

#[derive(Default)]
pub struct Hypotheses {
    pub forest: Forest,
    pub scores: Vec<f32>,
    pub outlines: Vec<Outline>,
    /// One for each edge.
    pub origins: Vec<Origin>,
    /// Those of each node of the chart, best first.
    pub of_node: Vec<Range<u32>>,
}

impl Hypotheses {
    pub fn clear(&mut self) {
        self.forest.clear();
        self.scores.clear();
        self.outlines.clear();
        self.origins.clear();
        self.of_node.clear();
    }

    /// Takes the hypotheses of the chart's next node.
    pub fn append(&mut self, found: &Found) {
        let first = self.scores.len() as u32;
        for same in found.ways.chunk_by(|a, b| a.hypothesis == b.hypothesis) {
            for way in same {
                self.forest.add_edge(way.weight, found.tails[way.tails.clone()].iter().copied());
                self.origins.push(way.origin);
            }
            self.forest.close_node();
        }
        self.scores.extend(found.hypotheses.iter().map(|outline| outline.score));
        self.outlines.extend(&found.hypotheses);
        self.of_node.push(first..self.scores.len() as u32);
    }
}

pub struct Way {
    pub hypothesis: u32,
    pub weight: f32,
    pub origin: Origin,
    pub tails: Range<usize>,
}

/// The hypotheses of one node of the chart.
#[derive(Default)]
pub struct Found {
    pub hypotheses: Vec<Outline>,
    /// In the order of their hypotheses.
    pub ways: Vec<Way>,
    pub tails: Vec<u32>,
    /// Whether the pop limit left anything untried.
    pub cut_short: bool,
}

impl Found {
    pub fn clear(&mut self) {
        self.hypotheses.clear();
        self.ways.clear();
        self.tails.clear();
        self.cut_short = false;
    }
}
