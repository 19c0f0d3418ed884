//! How rules are spelt while they are sorted.

use super::settings::MAX_GAPS;
use crate::scfg::grammar::{ANY, Piece, Symbol, floored_log};

/// Indices of a rule's or a sentence pair's sides.
pub const SOURCE: usize = 0;
pub const TARGET: usize = 1;

/// On either side of a rule, a cell below this is a gap, and the others are words.
const FIRST_WORD: u32 = MAX_GAPS as u32;

pub fn word_cell(word: u32) -> u32 {
    FIRST_WORD + word
}

pub fn as_word(cell: u32) -> Option<u32> {
    cell.checked_sub(FIRST_WORD)
}

/// A link between the words at two places in a rule.
pub fn link_cell(source: usize, target: usize) -> u32 {
    (target << 8 | source) as u32
}

pub fn link_places(cell: u32) -> [usize; 2] {
    [cell as usize & 0xff, cell as usize >> 8]
}

pub fn push_counted(record: &mut Vec<u32>, cells: &[u32]) {
    record.push(cells.len() as u32);
    record.extend_from_slice(cells);
}

/// Takes what [`push_counted`] wrote off the front.
pub fn take_counted<'a>(record: &mut &'a [u32]) -> &'a [u32] {
    let cells;
    (cells, *record) = record[1..].split_at(record[0] as usize);
    cells
}

/// One occurrence of an unlabelled rule. Sorting brings equal targets together, and within them equal sources.
pub struct Instance<'a> {
    /// Every gap is 0, because c(e) does not tell them apart.
    pub target: &'a [u32],
    /// A gap is its rank among the target side's gaps.
    pub source: &'a [u32],
    /// Between words only. Left out unless the rule is wanted.
    pub links: &'a [u32],
    /// The numbers of the head's offer of labels, and then of each gap's.
    pub offers: &'a [u32],
    /// Each labelling counts one over this.
    pub divisor: u32,
    /// Whether the source side passes the filter. The others only add to c(e) and the counts of counts.
    pub wanted: bool,
}

impl<'a> Instance<'a> {
    pub fn write(&self, record: &mut Vec<u32>) {
        record.clear();
        [self.target, self.source, self.links, self.offers]
            .iter()
            .for_each(|cells| push_counted(record, cells));
        record.extend([self.divisor, self.wanted.into()]);
    }

    pub fn read(mut record: &'a [u32]) -> Self {
        let [target, source, links, offers] = [(); 4].map(|()| take_counted(&mut record));
        Self { target, source, links, offers, divisor: record[0], wanted: record[1] != 0 }
    }
}

/// A source symbol of a [`Counted`] rule, in a small number.
#[derive(Clone, Copy)]
pub enum SourceCell {
    Word(u32),
    Gap(u32),
    Head(u32),
}

impl SourceCell {
    pub fn pack(self) -> u32 {
        match self {
            Self::Word(word) => word << 1 | 1,
            Self::Gap(label) => label << 2 | 2,
            Self::Head(label) => label << 2,
        }
    }

    pub fn unpack(cell: u32) -> Self {
        match cell & 3 {
            0 => Self::Head(cell >> 2),
            2 => Self::Gap(cell >> 2),
            _ => Self::Word(cell >> 1),
        }
    }

    pub fn symbol(self) -> Symbol {
        match self {
            Self::Word(word) => Symbol::word(word),
            Self::Gap(label) => Symbol::gap(label, ANY),
            Self::Head(label) => Symbol::head(label, ANY),
        }
    }
}

/// A labelled rule with all that its target side can tell. Sorting puts these in the order of a trie.
#[derive(Clone, Copy)]
pub struct Counted<'a> {
    /// Packed [`SourceCell`]s, ending with the head.
    pub source: &'a [u32],
    /// A gap is its rank among the source side's gaps.
    pub target: &'a [u32],
    /// Empty unless a text table is wanted.
    pub links: &'a [u32],
    /// The logarithms of lex(f|e) and lex(e|f).
    pub lexical: [f32; 2],
    pub count: f32,
    /// With smoothed labels: the count of the rule without them, and whether it exists with one of them made X.
    pub shape_count: f32,
    pub has_plainer_form: bool,
    /// The record's last cell, so that it can be filled in later.
    pub target_count: f32,
}

impl<'a> Counted<'a> {
    pub fn append(&self, record: &mut Vec<u32>) {
        record.extend_from_slice(self.source);
        push_counted(record, self.target);
        push_counted(record, self.links);
        record.push(self.has_plainer_form.into());
        let [to_source, to_target] = self.lexical;
        record.extend(
            [to_source, to_target, self.count, self.shape_count, self.target_count].map(f32::to_bits),
        );
    }

    /// The source side of a record.
    pub fn source(record: &[u32]) -> &[u32] {
        let head = record.iter().position(|&cell| matches!(SourceCell::unpack(cell), SourceCell::Head(_)));
        &record[..=head.expect("a source side ends with its head")]
    }

    pub fn read(record: &'a [u32]) -> Self {
        let source = Self::source(record);
        let mut rest = &record[source.len()..];
        let [target, links] = [(); 2].map(|()| take_counted(&mut rest));
        let [to_source, to_target, count, shape_count, target_count] =
            [1, 2, 3, 4, 5].map(|place| f32::from_bits(rest[place]));
        let (lexical, has_plainer_form) = ([to_source, to_target], rest[0] != 0);
        Self { source, target, links, lexical, count, shape_count, has_plainer_form, target_count }
    }

    /// The logarithms of p(f|e), lex(f|e), p(e|f) and lex(e|f), given the rule's discounted count and c(f).
    pub fn scores(&self, discounted: f64, source_count: f64) -> [f32; 4] {
        let [backward, forward] =
            [self.target_count.into(), source_count].map(|total| floored_log(discounted / total));
        [backward, self.lexical[SOURCE], forward, self.lexical[TARGET]]
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.target.iter().map(|&cell| as_word(cell).map_or(Piece::gap(cell as usize), Piece::word))
    }
}
