//! From the forest of hypotheses to translations: their words, feature values and derivations.

use std::borrow::Cow;
use std::f32::consts::LN_10;
use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::DefaultHashBuilder;

use super::Search;
use super::chart::{Chart, Group, Span};
use super::hypotheses::{Hypotheses, Origin};
use super::ranking::UNKNOWN_PENALTY;
use crate::chart::{Choice, KBest};
use crate::scfg::config::Kind;
use crate::scfg::grammar::{BEGIN, END, MARKERS, Piece, PieceKind};
use crate::scfg::lm::{Fragment, Joiner};
use crate::scfg::model::Table;
use crate::scfg::moses::escapes::{escape, read_token, unescape};
use crate::scfg::{Derivation, Part, Source, Step, Translation};

/// A polynomial hash of a run of words, and its base to the power of their number, so that runs can be joined.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
struct Print(u64, u64);

impl Print {
    const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
    const EMPTY: Self = Self(0, 1);

    fn then(self, next: Self) -> Self {
        Self(self.0.wrapping_mul(next.1).wrapping_add(next.0), self.1.wrapping_mul(next.1))
    }
}

/// A symbol of a rule's target side.
#[derive(Clone, Copy)]
enum Written<'a> {
    Word(&'a Table, u32),
    Copied(&'a str),
    Gap(usize),
}

/// One use of a rule.
#[derive(Clone, Copy)]
enum Applied<'a> {
    Rule { table: &'a Table, scores: &'a [f32], target: &'a [Piece] },
    Unknown { copy: Option<&'a str> },
    Goal,
}

impl<'a> Applied<'a> {
    fn target(self) -> impl DoubleEndedIterator<Item = Written<'a>> {
        let (pieces, other) = match self {
            Self::Rule { table, target, .. } => (Some((table, target)), None),
            Self::Unknown { copy } => (None, copy.map(Written::Copied)),
            Self::Goal => (None, Some(Written::Gap(0))),
        };
        let pieces = pieces.into_iter().flat_map(|(table, target)| {
            target.iter().map(move |piece| match piece.kind() {
                PieceKind::Word(word) => Written::Word(table, word),
                PieceKind::Gap(gap) => Written::Gap(gap),
            })
        });
        pieces.chain(other)
    }
}

/// A rule of a derivation, and the places of its children, which are after it.
struct Used<'a> {
    applied: Applied<'a>,
    choice: Choice,
    children: Range<usize>,
}

pub struct Readout<'a> {
    pub search: &'a Search,
    pub source: &'a Source,
    pub chart: &'a Chart,
    pub hypotheses: &'a Hypotheses,
}

impl<'a> Readout<'a> {
    /// The best translations, in order.
    pub fn translations(&self, joiner: &mut Joiner) -> Vec<Translation> {
        let (options, Hypotheses { forest, scores, .. }) = (&self.search.options, self.hypotheses);
        let hasher = DefaultHashBuilder::default();
        let mut best = KBest::new(forest, scores, |edge, tails: &[Print]| {
            let print = |written| match written {
                Written::Gap(gap) => tails[gap],
                Written::Word(table, word) => {
                    Print(hasher.hash_one(read_token(table.grammar.target_words.string(word))), Print::BASE)
                }
                Written::Copied(word) => Print(hasher.hash_one(unescape(word)), Print::BASE),
            };
            options.distinct.then(|| self.applied(edge).target().map(print).fold(Print::EMPTY, Print::then))
        });
        let root = forest.nodes() as u32 - 1;
        let mut used = Vec::new();
        let translation = |rank| {
            let goal = best.get(root, rank)?;
            let top = best.tail(goal, 0);
            used.clear();
            used.push(Used { applied: self.applied(top.edge), choice: top, children: 0..0 });
            let mut next = 0;
            while let Some(&Used { choice, .. }) = used.get(next) {
                let gaps = forest.tails(choice.edge).len();
                used[next].children = used.len()..used.len() + gaps;
                let children = (0..gaps).map(|gap| best.tail(choice, gap));
                used.extend(children.map(|choice| Used {
                    applied: self.applied(choice.edge),
                    choice,
                    children: 0..0,
                }));
                next += 1;
            }
            Some(self.translation(&used, joiner))
        };
        (0..options.n_best).map_while(translation).collect()
    }

    fn applied(&self, edge: usize) -> Applied<'a> {
        let Origin { edge, rule } = self.hypotheses.origins[edge];
        match self.chart.groups[self.chart.edge_groups[edge as usize] as usize].0 {
            Group::Rules { table, .. } => {
                let table = &self.search.model.0.tables[usize::from(table)];
                let rule = table.grammar.trie().rule(rule).expect("it was read when it was ranked");
                Applied::Rule { table, scores: rule.scores, target: rule.target }
            }
            Group::Unknown { position } => Applied::Unknown { copy: self.search.copy(self.source, position) },
            Group::Goal => Applied::Goal,
        }
    }

    /// Shows `visit` a target word as the output spells it, or else returns the marker that it is.
    fn spell(&self, table: &Table, word: u32, visit: impl FnOnce(&str)) -> Option<Part> {
        let spelt = table.grammar.target_words.string(word);
        match read_token(spelt) {
            plain if plain == MARKERS[BEGIN as usize] => return Some(Part::Begin),
            plain if plain == MARKERS[END as usize] => return Some(Part::End),
            _ if self.search.options.escaped => visit(spelt),
            plain => visit(plain.trim_ascii_start()),
        }
        None
    }

    /// A word of the input, as the output spells it.
    fn spell_copy<'w>(&self, typed: &'w str) -> Cow<'w, str> {
        match (self.search.options.escaped, self.search.options.copies_as_typed) {
            (true, true) => typed.into(),
            (true, false) => escape(&unescape(typed)).into_owned().into(),
            (false, _) => unescape(typed),
        }
    }

    fn text(&self, used: &[Used]) -> String {
        let mut text = String::new();
        let mut write = |word: &str| text.extend([word, " "]);
        let mut pending = vec![(Written::Gap(0), 0)];
        while let Some((written, first)) = pending.pop() {
            match written {
                Written::Gap(gap) => {
                    let Used { applied, children, .. } = &used[first + gap];
                    pending.extend(applied.target().rev().map(|written| (written, children.start)));
                }
                Written::Word(table, word) => drop(self.spell(table, word, &mut write)),
                Written::Copied(word) => write(&self.spell_copy(word)),
            }
        }
        text.pop();
        text
    }

    /// The language model's value, summed from the leaves up as the search summed it.
    fn log_probability(&self, used: &[Used], joiner: &mut Joiner) -> f32 {
        let model = &*self.search.model.0;
        let mut scored = vec![(Fragment::EMPTY, 0.0); used.len()];
        for (place, Used { applied, children, .. }) in used.iter().enumerate().rev() {
            let (mut text, mut own) = (Fragment::EMPTY, 0.0);
            for written in applied.target() {
                own += match written {
                    Written::Gap(gap) => joiner.append(&mut text, scored[children.start + gap].0),
                    Written::Word(table, word) => {
                        let word =
                            model.lm_word_of(table, word).expect("it was found when its rule was ranked");
                        joiner.append_word(&mut text, word)
                    }
                    Written::Copied(word) => joiner.append_word(&mut text, model.lm_word(&unescape(word))),
                };
            }
            scored[place] =
                (text, scored[children.clone()].iter().fold(own * LN_10, |sum, (_, below)| sum + below));
        }
        scored[0].1
    }

    fn translation(&self, used: &[Used], joiner: &mut Joiner) -> Translation {
        let weights = &self.search.options.weights.values;
        let (mut values, mut unknown, mut words) = (vec![0.0; weights.len()], 0.0, 0);
        for Used { applied, .. } in used {
            words += applied.target().filter(|written| !matches!(written, Written::Gap(_))).count() as i32;
            match applied {
                Applied::Rule { table, scores, .. } => {
                    values[table.first_value..]
                        .iter_mut()
                        .zip(*scores)
                        .for_each(|(sum, score)| *sum += score);
                }
                _ => unknown += UNKNOWN_PENALTY,
            }
        }
        for (feature, place) in self.search.model.0.layout() {
            match feature.kind {
                Kind::LanguageModel(_) => values[place] = self.log_probability(used, joiner),
                Kind::UnknownWords => values[place] = unknown,
                Kind::Words => values[place] = -words as f32,
                Kind::Rules => values[place] = used.len() as f32,
                Kind::Table(_) => {}
            }
        }
        let score = values
            .iter()
            .zip(weights)
            .map(|(&value, &weight)| f64::from(value) * f64::from(weight))
            .sum::<f64>();
        let steps = || Derivation { steps: used.iter().map(|rule| self.step(rule)).collect() };
        Translation {
            text: self.text(used),
            score: score as f32,
            values,
            derivation: self.search.options.derivations.then(steps),
        }
    }

    fn step(&self, Used { applied, choice, children }: &Used) -> Step {
        let (chart, names) = (self.chart, self.search.model.0.labels.strings());
        let edge = self.hypotheses.origins[choice.edge].edge as usize;
        let Span { start, end, target_label } = chart.spans[chart.forest.head(edge)];
        let gaps: Vec<Span> =
            chart.forest.tails(edge).iter().map(|&tail| chart.spans[tail as usize]).collect();
        let labels = chart.labels_of(chart.edge_groups[edge] as usize);
        let name = |label: u32| names[label as usize].clone();

        let words = &self.source.words;
        let source = (start..end).filter_map(|position| {
            match gaps.iter().position(|gap| (gap.start..gap.end).contains(&position)) {
                Some(gap) => (gaps[gap].start == position)
                    .then(|| Part::Gap { label: name(labels[1 + gap]), step: children.start + gap }),
                None if position == 0 => Some(Part::Begin),
                None => Some(
                    words
                        .get(position - 1)
                        .map_or(Part::End, |word| Part::Word(self.spell_copy(word).into())),
                ),
            }
        });
        let target = applied.target().map(|written| match written {
            Written::Gap(gap) => {
                Part::Gap { label: name(gaps[gap].target_label), step: children.start + gap }
            }
            Written::Copied(word) => Part::Word(self.spell_copy(word).into()),
            Written::Word(table, word) => {
                let mut text = String::new();
                self.spell(table, word, |word| text.push_str(word)).unwrap_or(Part::Word(text))
            }
        });
        let (table, scores) = match *applied {
            Applied::Rule { table, scores, .. } => (Some(table.name.clone()), scores.to_vec()),
            _ => (None, Vec::new()),
        };
        Step {
            start: start.saturating_sub(1),
            end: (end - 1).min(words.len()),
            table,
            scores,
            source_label: name(labels[0]),
            target_label: name(target_label),
            source: source.collect(),
            target: target.collect(),
        }
    }
}
