//! Word translation tables, and the lexical weights that they give to rules.

use hashbrown::HashMap;

use super::corpus::Pair;
use super::record::{SOURCE, TARGET, as_word, link_places};

#[derive(Clone, Copy, Default)]
struct WordCounts {
    /// Links of any kind, counting an unaligned occurrence as one.
    total: u32,
    unaligned: u32,
}

#[derive(Default)]
pub struct WordTables {
    links: HashMap<[u32; 2], u32>,
    words: [Vec<WordCounts>; 2],
    unaligned: [u64; 2],
}

impl WordTables {
    pub fn add(&mut self, pair: &Pair) {
        let mut degrees = pair.words.each_ref().map(|words| vec![0; words.len()]);
        for link in &pair.links {
            let words = [SOURCE, TARGET].map(|side| {
                degrees[side][usize::from(link[side])] += 1;
                pair.words[side][usize::from(link[side])]
            });
            *self.links.entry(words).or_default() += 1;
        }
        for (side, table) in self.words.iter_mut().enumerate() {
            for (&word, &degree) in pair.words[side].iter().zip(&degrees[side]) {
                table.resize(table.len().max(word as usize + 1), WordCounts::default());
                table[word as usize].total += u32::max(degree, 1);
                table[word as usize].unaligned += u32::from(degree == 0);
                self.unaligned[side] += u64::from(degree == 0);
            }
        }
    }

    /// With room for the table to grow once more.
    pub fn bytes(&self) -> usize {
        2 * self.links.allocation_size()
    }

    /// The logarithms of lex(f|e) and lex(e|f). `shares` is working space.
    pub fn weigh(&self, sides: [&[u32]; 2], links: &[u32], shares: &mut [Vec<(f64, u32)>; 2]) -> [f32; 2] {
        for (shares, cells) in shares.iter_mut().zip(sides) {
            shares.clear();
            shares.resize(cells.len(), (0.0, 0));
        }
        for places in links.iter().map(|&link| link_places(link)) {
            let words =
                [SOURCE, TARGET].map(|side| as_word(sides[side][places[side]]).expect("links join words"));
            let count = f64::from(self.links[&words]);
            for (side, given) in [(SOURCE, TARGET), (TARGET, SOURCE)] {
                let (sum, degree) = &mut shares[side][places[side]];
                *sum += count / f64::from(self.words[given][words[given] as usize].total);
                *degree += 1;
            }
        }
        [SOURCE, TARGET].map(|side| {
            let factors = sides[side].iter().zip(&shares[side]).map(|(&cell, &(sum, degree))| {
                match (as_word(cell), degree) {
                    (None, _) => 1.0,
                    (Some(word), 0) => {
                        f64::from(self.words[side][word as usize].unaligned) / self.unaligned[side] as f64
                    }
                    _ => sum / f64::from(degree),
                }
            });
            crate::scfg::grammar::floored_log(factors.product())
        })
    }
}
