//! How a translation was made: the rules, as a pair of trees.

use serde::Serialize;

/// One symbol on a side of a rule.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// A word.
    Word(String),
    /// A non-terminal.
    Gap {
        /// The label that the rule asks for, on this side.
        label: String,
        /// The step that fills it.
        step: usize,
    },
    /// The start of the sentence, in a glue rule.
    Begin,
    /// The end of the sentence, in a glue rule.
    End,
}

/// One use of a rule.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    /// The first source word under the rule, from 0.
    pub start: usize,
    /// One past the last source word.
    pub end: usize,
    /// The name of the rule's table, or `None` for an unknown word.
    pub table: Option<String>,
    /// The rule's scores in that table, as natural logarithms.
    pub scores: Vec<f32>,
    /// The left-hand label of the source side.
    pub source_label: String,
    /// The left-hand label of the target side.
    pub target_label: String,
    /// The source side.
    pub source: Vec<Part>,
    /// The target side.
    pub target: Vec<Part>,
}

/// The steps of a translation. The first is the root, and each comes before those that fill its gaps.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Derivation {
    /// The steps.
    pub steps: Vec<Step>,
}
