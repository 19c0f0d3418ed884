//! A table of rules: a trie over source sides, laid out in one array of `u32` that is used where it is mapped.
//!
//! A node is `count, symbols[count], places[count]`, with its symbols sorted. A word or a gap leads to a node.
//! A head leads to a group, `count, rules[count]`, and a rule is `len, scores[features], pieces[len]`.

mod symbol;
mod write;

pub use self::symbol::*;
pub use self::write::{GrammarWriter, Words};
use super::lexicon::Lexicon;
use crate::store::{Bytes, Format, FormatError, Tensor, TensorFile};

const FORMAT: Format = Format { name: "syngraft-grammar", version: 1 };

/// The largest number of scores that a rule may have.
pub const MAX_FEATURES: usize = 1000;

/// A probability as a rule stores it. Moses lets no logarithm be lower than this.
pub fn floored_log(probability: f64) -> f32 {
    (probability.ln() as f32).max(-100.0)
}

pub struct Grammar {
    trie: Tensor<u32>,
    root: u32,
    /// The scores of each rule.
    pub features: usize,
    pub rules: u64,
    /// Plain text.
    pub source_words: Lexicon,
    /// As the table spelt them, so that output can have Moses's very bytes.
    pub target_words: Lexicon,
    pub labels: Lexicon,
}

impl Grammar {
    /// The trie is too large to check now; [`Trie`] checks the parts that are used.
    pub fn new(bytes: Bytes) -> Result<Self, FormatError> {
        let file = TensorFile::new(bytes, FORMAT)?;
        let grammar = Self {
            trie: file.column("trie")?,
            root: file.json("root")?,
            features: file.json("features")?,
            rules: file.json("rules")?,
            source_words: Lexicon::read(&file, "source")?,
            target_words: Lexicon::read(&file, "target")?,
            labels: Lexicon::read(&file, "labels")?,
        };
        let sound = grammar.features <= MAX_FEATURES && (1..=MAX_LABELS).contains(&grammar.labels.len());
        if sound { Ok(grammar) } else { Err(FormatError::Damaged) }
    }

    pub fn trie(&self) -> Trie<'_> {
        Trie { cells: &self.trie, root: self.root, features: self.features }
    }
}

/// A view of the trie. Each method gives `None` where the file is damaged.
#[derive(Clone, Copy)]
pub struct Trie<'a> {
    cells: &'a [u32],
    root: u32,
    features: usize,
}

/// Sorted symbols, and where each leads.
#[derive(Clone, Copy, Default)]
pub struct Branches<'a> {
    pub symbols: &'a [Symbol],
    pub places: &'a [u32],
}

impl<'a> Branches<'a> {
    /// Those before `symbol`, and the rest.
    fn split(self, symbol: Symbol) -> (Self, Self) {
        let middle = self.symbols.partition_point(|&other| other < symbol);
        let (symbols, places) = (self.symbols.split_at(middle), self.places.split_at(middle));
        (Self { symbols: symbols.0, places: places.0 }, Self { symbols: symbols.1, places: places.1 })
    }

    pub fn is_empty(self) -> bool {
        self.symbols.is_empty()
    }

    pub fn find(self, symbol: Symbol) -> Option<u32> {
        self.symbols.binary_search(&symbol).ok().map(|index| self.places[index])
    }

    /// The heads or gaps that have the source label of `first`, whose target label is 0.
    pub fn labelled(self, first: Symbol) -> impl Iterator<Item = (Symbol, u32)> + use<'a> {
        let (_, rest) = self.split(first);
        let all = rest.symbols.iter().copied().zip(rest.places.iter().copied());
        all.take_while(move |(symbol, _)| symbol.source_label() == first.source_label())
    }
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub heads: Branches<'a>,
    pub gaps: Branches<'a>,
    pub words: Branches<'a>,
}

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    /// What [`Trie::rule`] finds it by.
    pub place: u32,
    /// Natural logarithms.
    pub scores: &'a [f32],
    pub target: &'a [Piece],
}

impl<'a> Trie<'a> {
    pub fn root(self) -> Option<Node<'a>> {
        self.node(self.root)
    }

    pub fn node(self, place: u32) -> Option<Node<'a>> {
        let (&count, rest) = self.cells.get(place as usize..)?.split_first()?;
        let (symbols, places) = rest.get(..2 * count as usize)?.split_at(count as usize);
        let (labelled, words) =
            Branches { symbols: bytemuck::cast_slice(symbols), places }.split(Symbol::word(0));
        let (heads, gaps) = labelled.split(Symbol::gap(0, 0));
        Some(Node { heads, gaps, words })
    }

    pub fn rule(self, place: u32) -> Option<Rule<'a>> {
        let (&len, rest) = self.cells.get(place as usize..)?.split_first()?;
        let (scores, target) = rest.get(..self.features + len as usize)?.split_at(self.features);
        Some(Rule { place, scores: bytemuck::cast_slice(scores), target: bytemuck::cast_slice(target) })
    }

    /// Calls `visit` with each rule of the group that a head leads to.
    pub fn group(self, place: u32, mut visit: impl FnMut(Rule<'a>) -> Option<()>) -> Option<()> {
        let mut next = place.checked_add(1)?;
        for _ in 0..*self.cells.get(place as usize)? {
            let rule = self.rule(next)?;
            next = next.checked_add((1 + self.features + rule.target.len()) as u32)?;
            visit(rule)?;
        }
        Some(())
    }
}
