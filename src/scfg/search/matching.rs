//! CYK+ over the rule tries (Chappelier and Rajman, 1998). The language model plays no part.

use super::chart::{Chart, Group};
use crate::error::{Error, Result};
use crate::scfg::config::UNLIMITED;
use crate::scfg::grammar::{ANY, Branches, Node, Symbol, Trie};
use crate::scfg::model::Parts;

/// The most whole or partial matches in one sentence.
pub const MAX_MATCHES: usize = 50_000_000;
pub const NO_LINK: u32 = u32::MAX;

pub fn too_many_matches() -> Error {
    Error::Input(format!("the rules match the sentence in over {MAX_MATCHES} ways; lower -max-chart-span"))
}

/// The last gap of a partial match.
#[derive(Clone, Copy)]
pub struct Link {
    pub previous: u32,
    pub node: u32,
    pub source_label: u32,
}

/// A partial match, and the symbols that could continue it.
#[derive(Clone, Copy)]
struct Item<'a> {
    next: Branches<'a>,
    table: u8,
    gaps: u16,
    end: u32,
    link: u32,
}

#[derive(Clone, Copy)]
pub struct Match {
    pub group: Group,
    pub source_label: u32,
    pub target_label: u32,
    pub link: u32,
}

/// The matches that start at one position. Rows grow independently, a word at a time.
#[derive(Default)]
pub struct Row<'a> {
    pub start: usize,
    want_gap: Vec<Item<'a>>,
    want_word: Vec<Item<'a>>,
    pub links: Vec<Link>,
    /// Those of the newest span, by target label.
    pub matches: Vec<Match>,
    pub problem: Option<Error>,
}

impl Row<'_> {
    pub fn new(start: usize) -> Self {
        Self { start, ..Self::default() }
    }
}

/// Extends rows to one width.
pub struct Matcher<'c, 'a> {
    pub chart: &'c Chart,
    pub model: &'a Parts,
    pub tries: &'c [Trie<'a>],
    pub roots: &'c [Node<'a>],
    pub width: usize,
}

impl<'a> Matcher<'_, 'a> {
    /// A row that cannot be extended now never can.
    pub fn can_extend(&self, row: &Row) -> bool {
        let is_waiting = !row.want_gap.is_empty() || !row.want_word.is_empty();
        row.start + self.width <= self.chart.len && (self.width == 1 || is_waiting || !row.matches.is_empty())
    }

    pub fn extend(&self, row: &mut Row<'a>) -> Result<()> {
        let (start, end) = (row.start, row.start + self.width);
        let fits = |table: u8| self.width <= self.model.tables[usize::from(table)].settings.max_span;
        row.want_gap.retain(|item| fits(item.table));
        for (table, root) in (0..).zip(self.roots).filter(|&(table, _)| fits(table)) {
            let item = |next| Item { next, table, gaps: 0, end: start as u32, link: NO_LINK };
            if self.width == 1 {
                row.want_word.push(item(root.words));
            } else {
                // A first gap must wait until its span is done, which is also why unary rules never apply.
                self.over_gap(row, item(root.gaps), end - 1)?;
            }
        }
        row.matches.clear();
        let (waiting_for_gap, waiting_for_word) = (row.want_gap.len(), row.want_word.len());
        for index in 0..waiting_for_word {
            let item = row.want_word[index];
            let word = self.chart.word(item.table, end - 1).filter(|_| fits(item.table));
            if let Some(place) = word.and_then(|word| item.next.find(Symbol::word(word))) {
                self.reach(row, place, Item { end: end as u32, ..item })?;
            }
        }
        row.want_word.drain(..waiting_for_word);
        for index in 0..waiting_for_gap {
            self.over_gap(row, row.want_gap[index], end)?;
            if row.links.len() > MAX_MATCHES / self.chart.len {
                return Err(too_many_matches());
            }
        }
        row.matches.sort_by_key(|found| found.target_label);
        Ok(())
    }

    /// Continues `item` with each gap that fits the words from its end to `end`.
    #[inline]
    fn over_gap(&self, row: &mut Row<'a>, item: Item<'a>, end: usize) -> Result<()> {
        let (cell, table) =
            (self.chart.cell(item.end as usize, end), &self.model.tables[usize::from(item.table)]);
        if cell.nodes.is_empty() {
            return Ok(());
        }
        for (source_label, own) in self.chart.labels(cell, table) {
            let widest = if source_label == ANY {
                table.settings.max_any_gap
            } else {
                table.settings.max_labelled_gap
            };
            if widest != UNLIMITED && end - item.end as usize > widest {
                continue;
            }
            for node in cell.nodes.clone() {
                let target = table.own_labels[self.chart.spans[node as usize].target_label as usize];
                if let Some(place) = target.and_then(|target| item.next.find(Symbol::gap(own, target))) {
                    row.links.push(Link { previous: item.link, node, source_label });
                    let link = row.links.len() as u32 - 1;
                    self.reach(row, place, Item { gaps: item.gaps + 1, end: end as u32, link, ..item })?;
                }
            }
        }
        Ok(())
    }

    /// Records a partial match that has come to the trie's node at `place`, and any rules that end there.
    #[inline]
    fn reach(&self, row: &mut Row<'a>, place: u32, item: Item<'a>) -> Result<()> {
        let Item { table: number, gaps, end, link, .. } = item;
        let table = &self.model.tables[usize::from(number)];
        let node = self.tries[usize::from(number)].node(place).ok_or_else(|| table.damaged())?;
        for (next, waiting) in [(node.gaps, &mut row.want_gap), (node.words, &mut row.want_word)] {
            if !next.is_empty() {
                waiting.push(Item { next, ..item });
            }
        }
        for (source_label, own) in self.chart.labels(self.chart.cell(row.start, end as usize), table) {
            for (head, place) in node.heads.labelled(Symbol::head(own, 0)) {
                let target_label =
                    *table.model_labels.get(head.target_label() as usize).ok_or_else(|| table.damaged())?;
                row.matches.push(Match {
                    group: Group::Rules { table: number, gaps, place },
                    source_label,
                    target_label,
                    link,
                });
            }
        }
        Ok(())
    }
}
