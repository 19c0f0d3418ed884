//! The symbols of a rule, each in 32 bits.

/// The first entries of every vocabulary. No word holds a space, so none is mistaken for them.
pub const MARKERS: [&str; 3] = [" <s>", " </s>", " <unk>"];
pub const BEGIN: u32 = 0;
pub const END: u32 = 1;
pub const UNKNOWN: u32 = 2;

/// The first of every list of labels. It matches any source span.
pub const ANY_LABEL: &str = "X";
pub const ANY: u32 = 0;

const LABEL_BITS: u32 = 15;
pub const MAX_LABELS: usize = 1 << LABEL_BITS;
/// The most symbols on one side of a rule.
pub const MAX_SYMBOLS: usize = 250;

const GAP: u32 = 1 << 30;
const WORD: u32 = 2 << 30;

/// One step of a path through the trie: the source side's words and gaps, and then its head.
///
/// Heads sort before gaps, and gaps before words. Heads and gaps sort by their source label first.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Symbol(pub u32);

impl Symbol {
    /// The left-hand labels of a rule.
    pub const fn head(source: u32, target: u32) -> Self {
        Self(source << LABEL_BITS | target)
    }

    /// A non-terminal.
    pub const fn gap(source: u32, target: u32) -> Self {
        Self(GAP | Self::head(source, target).0)
    }

    pub const fn word(word: u32) -> Self {
        Self(WORD | word)
    }

    pub fn is_head(self) -> bool {
        self.0 < GAP
    }

    pub fn as_word(self) -> Option<u32> {
        self.0.checked_sub(WORD)
    }

    /// Of a head or a gap.
    pub fn source_label(self) -> u32 {
        (self.0 & !GAP) >> LABEL_BITS
    }

    /// Of a head or a gap.
    pub fn target_label(self) -> u32 {
        self.0 % MAX_LABELS as u32
    }
}

/// A symbol of a target side.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Piece(pub u32);

pub enum PieceKind {
    Word(u32),
    /// The translation of the source side's gap of this number, from 0.
    Gap(usize),
}

impl Piece {
    pub const fn word(word: u32) -> Self {
        Self(WORD | word)
    }

    pub const fn gap(number: usize) -> Self {
        Self(number as u32)
    }

    pub fn kind(self) -> PieceKind {
        self.0.checked_sub(WORD).map_or(PieceKind::Gap(self.0 as usize), PieceKind::Word)
    }
}
