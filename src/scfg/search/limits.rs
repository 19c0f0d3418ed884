//! How much of the forest is searched, and how closely.
//!
//! Before the language model joins the pieces, each edge has a slack: how far the best sentence that uses it is
//! behind the best of all. Only the language model can make that up, so slacks are measured against its weight.
//! Edges past the margin are not tried, and the effort that this saves goes to the nodes with the least slack.
//! The constants were chosen on a development set.

use std::f32::consts::LN_10;

use crate::scfg::Pruning;
use crate::scfg::options::MAX_POPS;

/// The default margin in nats, for a pop limit of 1 and for each factor of ten above that.
const MARGIN: (f32, f32) = (7.0, 5.0);
/// The share that is added to it in a chart with no nodes, and in proportion in others. A tree-to-string chart
/// has few, so there a wider search is cheap.
const SPARSE_BONUS: f32 = 0.3;
/// A node with no slack gets this many times the pop limit. At the margin, `POP_DECAY` nats have come off that.
const MOST_POPS: f32 = 3.0;
const POP_DECAY: f32 = 5.5;
/// A node's beam, as a share of the margin, with no slack and at the margin.
const BEAM: (f32, f32) = (0.7, 0.25);
/// Finite, so that it stays below the slack of what no derivation uses.
const NO_MARGIN: f32 = f32::MAX;

#[derive(Clone, Copy)]
pub struct Limits {
    pops: usize,
    threshold: f32,
    pub stack: usize,
    pub rules: usize,
    /// The greatest slack of an edge that is tried.
    pub margin: f32,
}

impl Limits {
    /// `lm_weight` is that of a base-10 logarithm, and `sparseness` is the chart's.
    pub fn new(pruning: &Pruning, lm_weight: f32, sparseness: f32) -> Self {
        if pruning.exhaustive {
            return Self {
                pops: MAX_POPS,
                threshold: f32::INFINITY,
                stack: usize::MAX,
                rules: usize::MAX,
                margin: NO_MARGIN,
            };
        }
        let or_all = |limit: usize| if limit == 0 { usize::MAX } else { limit };
        let usual = MARGIN.0 + MARGIN.1 * (pruning.pop_limit as f32).log10();
        let nats = pruning.margin.unwrap_or(usual * (1.0 + SPARSE_BONUS * sparseness));
        let has_margin = pruning.beam_threshold > 0.0 && lm_weight != 0.0;
        Self {
            pops: pruning.pop_limit,
            threshold: -pruning.beam_threshold.ln(),
            stack: or_all(pruning.stack),
            rules: or_all(pruning.rule_limit),
            margin: if has_margin { (nats * lm_weight.abs() / LN_10).min(NO_MARGIN) } else { NO_MARGIN },
        }
    }

    /// The same limits with no margin, if these have one.
    pub fn without_margin(&self) -> Option<Self> {
        (self.margin < NO_MARGIN).then_some(Self { margin: NO_MARGIN, ..*self })
    }

    /// A node's pop limit, and how far behind its best hypothesis the others may be.
    pub fn at(&self, slack: f32) -> (usize, f32) {
        if self.margin == NO_MARGIN {
            return (self.pops, self.threshold);
        }
        let used = slack / self.margin.max(f32::MIN_POSITIVE);
        let pops = self.pops as f32 * MOST_POPS * (-POP_DECAY * used).exp();
        (pops.ceil() as usize, self.threshold.min(self.margin * (BEAM.0 + used * (BEAM.1 - BEAM.0))))
    }
}
