//! Finding a group's best rules under the current weights.

use std::f32::consts::LN_10;

use super::ranked::{Extent, Ranked, RankedRule, Stretch};
use crate::chart::Queued;
use crate::scfg::config::{Kind, UNLIMITED};
use crate::scfg::grammar::{Piece, PieceKind, Rule};
use crate::scfg::lm::{Fragment, Joiner};
use crate::scfg::model::{Parts, Table};

/// The value of the unknown-word feature for each such word.
pub const UNKNOWN_PENALTY: f32 = -100.0;

/// The weights, by their part in the search. A feature that the model lacks weighs 0.
#[derive(Default)]
pub struct Scale {
    /// For base-10 logarithms, although the feature is a natural one.
    pub language_model: f32,
    unknown: f32,
    word: f32,
    rule: f32,
    all: Vec<f32>,
}

impl Scale {
    pub fn new(model: &Parts, weights: &[f32]) -> Self {
        let mut scale = Self { all: weights.to_vec(), ..Self::default() };
        for (feature, place) in model.layout() {
            match feature.kind {
                Kind::LanguageModel(_) => scale.language_model = weights[place] * LN_10,
                Kind::UnknownWords => scale.unknown = weights[place],
                Kind::Words => scale.word = weights[place],
                Kind::Rules => scale.rule = weights[place],
                Kind::Table(_) => {}
            }
        }
        scale
    }
}

/// Ranks groups of rules into its own store.
#[derive(Default)]
pub struct Ranker {
    pub ranked: Ranked,
    order: Vec<Queued>,
    rules: Vec<RankedRule>,
    stretches: Vec<Stretch>,
}

impl Ranker {
    fn single(&mut self, score: f32, opening: Fragment, stretches: &[Stretch]) -> Extent {
        self.ranked.add([RankedRule { score, place: 0, opening }], stretches.iter().copied())
    }

    pub fn goal(&mut self) -> Extent {
        self.single(0.0, Fragment::EMPTY, &[Stretch { gap: 0, words: Fragment::EMPTY }])
    }

    /// The rule that writes `word`, by the language model's number, or that writes nothing.
    pub fn unknown(&mut self, word: Option<u32>, scale: &Scale, joiner: &mut Joiner) -> Extent {
        let mut opening = Fragment::EMPTY;
        let copy = word
            .map_or(0.0, |word| scale.language_model * joiner.append_word(&mut opening, word) - scale.word);
        self.single(scale.unknown * UNKNOWN_PENALTY + scale.rule + copy, opening, &[])
    }

    /// Applies the table's limit as Moses's in-memory table does. `None` if the table is damaged.
    pub fn rank(
        &mut self,
        model: &Parts,
        table: &Table,
        place: u32,
        gaps: usize,
        scale: &Scale,
        joiner: &mut Joiner,
    ) -> Option<Extent> {
        let Self { ranked, order, rules, stretches } = self;
        order.clear();
        rules.clear();
        stretches.clear();
        let weights = &scale.all[table.first_value..];
        table.grammar.trie().group(place, |Rule { place, scores, target }| {
            let (first, mut opening, mut estimate) = (stretches.len(), Fragment::EMPTY, 0.0);
            for piece in target.iter().copied().map(Piece::kind) {
                match piece {
                    PieceKind::Word(word) => {
                        let text = stretches[first..].last_mut().map_or(&mut opening, |last| &mut last.words);
                        estimate += joiner.append_word(text, model.lm_word_of(table, word)?);
                    }
                    PieceKind::Gap(gap) if gap < gaps => {
                        stretches.push(Stretch { gap: gap as u32, words: Fragment::EMPTY })
                    }
                    PieceKind::Gap(_) => return None,
                }
            }
            let words = target.len().checked_sub(gaps)? as f32;
            let own_scores: f32 = scores.iter().zip(weights).map(|(score, weight)| score * weight).sum();
            let score = own_scores + scale.rule - scale.word * words + scale.language_model * estimate;
            order.push(Queued::new(score, rules.len()));
            rules.push(RankedRule { score, place, opening });
            (score.is_finite() && stretches.len() == first + gaps).then_some(())
        })?;
        let limit = table.settings.limit;
        if limit != UNLIMITED && order.len() > limit {
            order.select_nth_unstable_by(limit, |a, b| b.cmp(a));
            order.truncate(limit);
        }
        order.sort_unstable_by(|a, b| b.cmp(a));
        let stretches = order.iter().flat_map(|rule| &stretches[rule.index() * gaps..][..gaps]).copied();
        (!order.is_empty()).then(|| ranked.add(order.iter().map(|rule| rules[rule.index()]), stretches))
    }
}
