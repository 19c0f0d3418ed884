//! How much of the forest is searched, and how closely.
//!
//! Before the language model joins the pieces, each edge has a slack: how far the best sentence that uses it is
//! behind the best of all. Only the language model can make that up, so slacks are measured against its weight.

use crate::scfg::Pruning;
use crate::scfg::options::MAX_POPS;

pub fn knob(index: usize) -> f32 {
    static K: std::sync::OnceLock<Vec<f32>> = std::sync::OnceLock::new();
    K.get_or_init(|| {
        std::env::var("K").unwrap_or("20 10 0.3 1 1 1000 1".into()).split(' ').map(|v| v.parse().unwrap()).collect()
    })[index]
}

pub struct Limits {
    pub pops: usize,
    pub stack: usize,
    pub rules: usize,
    /// The greatest slack of an edge that is tried.
    pub margin: f32,
    /// Moses's beam, and ours for a node with no slack.
    threshold: f32,
    widest_beam: f32,
}

impl Limits {
    pub fn new(pruning: &Pruning, lm_weight: f32) -> Self {
        let all = f32::MAX;
        if pruning.exhaustive {
            return Self {
                pops: MAX_POPS,
                stack: usize::MAX,
                rules: usize::MAX,
                margin: all,
                threshold: all,
                widest_beam: all,
            };
        }
        let or_all = |limit: usize| if limit == 0 { usize::MAX } else { limit };
        let plain = Self {
            pops: pruning.pop_limit,
            stack: or_all(pruning.stack),
            rules: or_all(pruning.rule_limit),
            margin: all,
            threshold: (-pruning.beam_threshold.ln()).min(all),
            widest_beam: all,
        };
        if pruning.beam_threshold == 0.0 || lm_weight == 0.0 {
            return plain;
        }
        let margin = (pruning.margin.unwrap_or(knob(0)) * lm_weight.abs()).min(all);
        Self { margin, widest_beam: margin * knob(1) / knob(0), ..plain }
    }

    /// The same limits with no margin, if these have one.
    pub fn without_margin(&self) -> Option<Self> {
        (self.margin < f32::MAX).then_some(Self { margin: f32::MAX, widest_beam: f32::MAX, ..*self })
    }

    pub fn pops(&self, slack: f32, anchored: bool) -> usize {
        if self.margin == f32::MAX { return self.pops; }
        let s = slack / self.margin * knob(0);
        (self.pops as f32 * if anchored { knob(6) } else { knob(4) } * (-s / knob(5)).exp()).ceil() as usize
    }

    /// How far behind a node's best hypothesis the others may be.
    pub fn beam(&self, slack: f32) -> f32 {
        self.threshold.min((self.widest_beam - knob(2) * slack).max(0.0))
    }
}
