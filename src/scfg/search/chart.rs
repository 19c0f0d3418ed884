//! Which rules fit which spans of a sentence, as a forest with a node for each span and target label.

use std::ops::Range;

use hashbrown::HashMap;

use super::matching::{Link, MAX_MATCHES, Match, Matcher, NO_LINK, Row, too_many_matches};
use super::team::Team;
use crate::chart::Forest;
use crate::error::{Error, Result};
use crate::scfg::Source;
use crate::scfg::grammar::{ANY, BEGIN, END, Node, Trie};
use crate::scfg::model::{Parts, Table};
use crate::scfg::moses::escapes::unescape;

/// The widest span that counts in [`Chart::sparseness`]. Every usual grammar has rules this long.
const SHORT_SPAN: usize = 10;

/// The rules that an edge of the forest stands for.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub enum Group {
    /// Those of a table with one source side and head. In a damaged table, the place does not decide the gaps.
    Rules { table: u8, gaps: u16, place: u32 },
    /// The one that copies the word at this position.
    Unknown { position: u32 },
    /// From a node over the whole sentence to the root.
    Goal,
}

/// Positions count the marker before the first word.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: usize,
    pub end: usize,
    pub target_label: u32,
}

#[derive(Clone, Default)]
pub struct Cell {
    /// In [`Chart::labels`], besides X.
    labels: Range<u32>,
    pub nodes: Range<u32>,
}

/// The forest of one sentence. Its memory serves the next.
#[derive(Default)]
pub struct Chart {
    /// Its weights are 0 until the rules are ranked.
    pub forest: Forest,
    /// One for each node but the root.
    pub spans: Vec<Span>,
    /// The nodes of each width in turn, and then the root.
    pub layers: Vec<Range<usize>>,
    /// For each edge, a place in `groups`.
    pub edge_groups: Vec<u32>,
    /// Each with the place of its first label in `group_labels`.
    pub groups: Vec<(Group, u32)>,
    group_labels: Vec<u32>,
    group_numbers: HashMap<Group, u32>,
    /// Positions, the two markers included.
    pub len: usize,
    /// For each table and position.
    words: Vec<Option<u32>>,
    cells: Vec<Cell>,
    labels: Vec<u32>,
}

impl Chart {
    /// Fills the chart, the spans of each width in parallel.
    pub fn parse<S: Send>(&mut self, model: &Parts, source: &Source, team: &mut Team<S>) -> Result<()> {
        self.start(model, source);
        let tries: Vec<Trie> = model.tables.iter().map(|table| table.grammar.trie()).collect();
        let roots =
            tries.iter().zip(&model.tables).map(|(trie, table)| trie.root().ok_or_else(|| table.damaged()));
        let roots: Vec<Node> = roots.collect::<Result<_>>()?;
        let mut rows: Vec<Row> = (0..self.len).map(Row::new).collect();
        let mut gaps = Vec::new();
        for width in 1..=self.len {
            let matcher = Matcher { chart: self, model, tries: &tries, roots: &roots, width };
            rows.retain(|row| matcher.can_extend(row));
            team.share(rows.iter_mut(), |_, row| row.problem = matcher.extend(row).err());
            let first = self.forest.nodes();
            for row in &mut rows {
                row.problem.take().map_or(Ok(()), Err)?;
                self.add_span(row, width, &mut gaps);
            }
            self.layers.push(first..self.forest.nodes());
            if self.edge_groups.len() > MAX_MATCHES {
                return Err(too_many_matches());
            }
        }
        self.add_root()
    }

    /// The share of the sentence's short spans that no rule covers.
    pub fn sparseness(&self) -> f32 {
        let last = self.len - 1;
        let spans = (1..last)
            .flat_map(|start| (start + 1..=last.min(start + SHORT_SPAN)).map(move |end| (start, end)));
        let empty = spans.clone().filter(|&(start, end)| self.cell(start, end).nodes.is_empty()).count();
        empty as f32 / spans.count().max(1) as f32
    }

    /// The source labels of a group's rules: the head's, and then each gap's.
    pub fn labels_of(&self, group: usize) -> &[u32] {
        let end = self.groups.get(group + 1).map_or(self.group_labels.len(), |&(_, next)| next as usize);
        &self.group_labels[self.groups[group].1 as usize..end]
    }

    /// A table's number for the word at a position.
    pub fn word(&self, table: u8, position: usize) -> Option<u32> {
        self.words[usize::from(table) * self.len + position]
    }

    pub fn cell(&self, start: usize, end: usize) -> &Cell {
        &self.cells[self.cell_number(start, end)]
    }

    /// The cell's source labels that `table` has, by the model's number and the table's.
    pub fn labels<'a>(&'a self, cell: &Cell, table: &'a Table) -> impl Iterator<Item = (u32, u32)> + use<'a> {
        let given = &self.labels[cell.labels.start as usize..cell.labels.end as usize];
        [ANY].iter().chain(given).filter_map(|&label| Some((label, table.own_labels[label as usize]?)))
    }

    fn cell_number(&self, start: usize, end: usize) -> usize {
        (end - 1) * self.len + start
    }

    fn start(&mut self, model: &Parts, source: &Source) {
        self.len = source.words.len() + 2;
        self.forest.clear();
        self.spans.clear();
        self.layers.clear();
        self.edge_groups.clear();
        self.groups.clear();
        self.group_labels.clear();
        self.group_numbers.clear();
        self.words.clear();
        for table in &model.tables {
            let words = source.words.iter().map(|word| table.grammar.source_words.number(&unescape(word)));
            self.words.extend([Some(BEGIN)].into_iter().chain(words).chain([Some(END)]));
        }
        self.cells.clear();
        self.cells.resize(self.len * self.len, Cell::default());
        let known = source.labels.iter().filter_map(|span| {
            let label = model.labels.get(&span.label).filter(|&label| label != ANY)?;
            Some((self.cell_number(span.start + 1, span.end + 1), label))
        });
        let mut known: Vec<_> = known.collect();
        known.sort_unstable();
        known.dedup();
        self.labels.clear();
        for same in known.chunk_by(|a, b| a.0 == b.0) {
            self.cells[same[0].0].labels = self.labels.len() as u32..(self.labels.len() + same.len()) as u32;
            self.labels.extend(same.iter().map(|(_, label)| label));
        }
    }

    /// Turns the row's newest matches into nodes.
    fn add_span(&mut self, row: &mut Row, width: usize, gaps: &mut Vec<Link>) {
        let (start, end, first) = (row.start, row.start + width, self.forest.nodes() as u32);
        if row.matches.is_empty() && width == 1 && start > 0 && end < self.len {
            let group = Group::Unknown { position: start as u32 };
            row.matches.push(Match { group, source_label: ANY, target_label: ANY, link: NO_LINK });
        }
        for same in row.matches.chunk_by(|a, b| a.target_label == b.target_label) {
            for found in same {
                gaps.clear();
                let link = |number: u32| row.links.get(number as usize).copied();
                gaps.extend(std::iter::successors(link(found.link), |gap| link(gap.previous)));
                self.add_edge(found.group, found.source_label, gaps);
            }
            self.forest.close_node();
            self.spans.push(Span { start, end, target_label: same[0].target_label });
        }
        let cell = self.cell_number(start, end);
        self.cells[cell].nodes = first..self.forest.nodes() as u32;
    }

    /// `gaps` has the last gap first.
    fn add_edge(&mut self, group: Group, source_label: u32, gaps: &[Link]) {
        let number = *self.group_numbers.entry(group).or_insert_with(|| {
            self.groups.push((group, self.group_labels.len() as u32));
            self.group_labels.push(source_label);
            self.group_labels.extend(gaps.iter().rev().map(|gap| gap.source_label));
            self.groups.len() as u32 - 1
        });
        self.edge_groups.push(number);
        self.forest.add_edge(0.0, gaps.iter().rev().map(|gap| gap.node));
    }

    fn add_root(&mut self) -> Result<()> {
        let whole = self.cell(0, self.len).nodes.clone();
        if whole.is_empty() {
            let problem =
                "no derivation covers the sentence; the model needs glue rules with a span that long";
            return Err(Error::Input(problem.into()));
        }
        for node in whole {
            self.add_edge(Group::Goal, ANY, &[Link { previous: NO_LINK, node, source_label: ANY }]);
        }
        self.forest.close_node();
        self.layers.push(self.spans.len()..self.spans.len() + 1);
        Ok(())
    }
}
