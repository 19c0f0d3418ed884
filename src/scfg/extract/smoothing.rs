//! Scores for labelled rules that lean on their unlabelled shapes.
//!
//! Labels split a small corpus's counts too finely, and the search then picks whichever labelling is most
//! flattered by chance. So the usual four scores are the shape's, and the labels only correct them.

use super::record::{Counted, SourceCell, as_word, push_counted, take_counted};
use super::score::SCORES;
use crate::scfg::grammar::{ANY, floored_log};

/// The usual four, the labels' evidence, the labelled gaps, and whether a rule with no words reorders.
pub const SMOOTHED_SCORES: usize = SCORES + 3;
/// The weights that they start with, beside Moses's for the rest. They were chosen on a development set.
pub const UNTUNED_WEIGHTS: [f32; SMOOTHED_SCORES] = [0.2, 0.2, 0.2, 0.2, 1.0, 0.2, 2.0];
/// The count that a labelled source side borrows from its shape.
const BORROWED: f64 = 1.0;
/// Labels that add less than this, in nats, are not worth a rule of their own.
const LEAST_EVIDENCE: f32 = 0.2;

/// A record that is sorted under its unlabelled source side. There, every shape comes before the first rule.
pub enum Filed<'a> {
    /// The count of one unlabelled rule.
    Shape(f32),
    /// A [`Counted`] record.
    Rule(&'a [u32]),
}

impl<'a> Filed<'a> {
    /// `source` is spelt as in an instance.
    pub fn write(self, source: &[u32], record: &mut Vec<u32>) {
        let start = record.len() + 1;
        push_counted(record, source);
        record[start..].iter_mut().filter(|cell| as_word(**cell).is_none()).for_each(|gap| *gap = 0);
        match self {
            Self::Shape(count) => record.extend([0, count.to_bits()]),
            Self::Rule(cells) => record.extend([1].iter().chain(cells)),
        }
    }

    pub fn read(mut record: &'a [u32]) -> (&'a [u32], Self) {
        let source = take_counted(&mut record);
        (
            source,
            if record[0] == 0 { Self::Shape(f32::from_bits(record[1])) } else { Self::Rule(&record[1..]) },
        )
    }
}

pub fn labelled_gaps(source: &[u32]) -> usize {
    source
        .iter()
        .filter(|&&cell| matches!(SourceCell::unpack(cell), SourceCell::Gap(label) if label != ANY))
        .count()
}

/// A discounted count, and the count of its source side.
#[derive(Clone, Copy)]
pub struct Fraction(pub f64, pub f64);

/// `None` if a rule with fewer labels says as much.
pub fn scores(rule: &Counted, labelled: Fraction, shape: Fraction) -> Option<[f32; SMOOTHED_SCORES]> {
    let unlabelled = shape.0 / shape.1;
    let smoothed = floored_log((labelled.0 + BORROWED * unlabelled) / (labelled.1 + BORROWED));
    let gaps = labelled_gaps(rule.source) as f32;
    if !rule.source.iter().any(|&cell| matches!(SourceCell::unpack(cell), SourceCell::Word(_))) {
        // Without its labels such a rule says nothing, and it competes with glue rules, which have no scores.
        return Some([0.0, 0.0, 0.0, 0.0, smoothed, 0.0, f32::from(!rule.target.is_sorted())]);
    }
    let evidence = smoothed - floored_log(unlabelled);
    let [backward, to_source, forward, to_target] = rule.scores(shape.0, shape.1);
    let scores = [backward, to_source, forward, to_target, evidence, gaps, 0.0];
    (!rule.has_plainer_form || evidence >= LEAST_EVIDENCE).then_some(scores)
}
