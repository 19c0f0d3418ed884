//! Real model sizes and the documented limits. They are slow on the emulator, so CI skips them.

use super::devices;
use super::model::{GREEDY, Model, Shape, TIED, TINY, sample};
use super::search::{assert_same, compare, compare_constant};
use crate::backend::{Request, Search};

#[test]
#[ignore = "needs a GPU or the emulator"]
fn the_shipped_size_and_the_papers() {
    let shipped = Shape { vocabulary: 10_000, hidden: 256, ..TIED };
    let paper = Shape { vocabulary: 30_000, embed: Some(300), hidden: 200, layers: 1, conditioned: true };
    for shape in [shipped, paper] {
        compare(shape, 66, &Request { max_words: 2, ..GREEDY });
        compare(shape, 2, &Request { search: Search::Beam { width: 4 }, max_words: 2, ..GREEDY });
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn a_million_words() {
    let mut logits = vec![0.0; 1_000_000];
    (logits[999_999], logits[600_001]) = (40.0, 45.0);
    for search in [sample(1.0, None, None), sample(1.0, Some(2), Some(0.9)), Search::Beam { width: 2 }] {
        let request = Request { search, max_words: 1, banned: &[600_001], ..GREEDY };
        assert_eq!(compare_constant(&logits, &request), [999_999]);
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn the_widest_gru() {
    compare(Shape { hidden: 4096, ..TINY }, 2, &Request { max_words: 1, ..GREEDY });
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn the_largest_batch() {
    let (cpu, cuda) = devices();
    let request = Request { max_words: 1, ..GREEDY };
    let all = Model::new(&cuda, TINY).decode(0..65_536, &request);
    assert_same(&all[65_400..], &Model::new(&cpu, TINY).decode(65_400..65_536, &request));
}
