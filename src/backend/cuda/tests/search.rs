//! Greedy and beam search against the CPU, and what every search promises.

use std::collections::HashSet;

use super::model::{GREEDY, Model, STACKED, Shape, TIED, TINY, sample};
use super::{assert_close, devices};
use crate::backend::{Decoded, END, Request, Search, UNKNOWN};

const EVERY_SEARCH: [Search; 4] =
    [Search::Greedy, sample(0.9, None, None), sample(1.2, Some(20), Some(0.9)), Search::Beam { width: 3 }];

#[track_caller]
pub fn assert_same(found: &[Decoded], expected: &[Decoded]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!((&found.words, found.finished), (&expected.words, expected.finished));
        assert_close(&found.log_probs, &expected.log_probs, 1e-4);
    }
}

/// A comparison means little unless sentences end at different steps, and some at none.
#[track_caller]
fn assert_varied(decoded: &[Decoded]) {
    let endings: HashSet<_> =
        decoded.iter().map(|sentence| (sentence.words.len(), sentence.finished)).collect();
    assert!(endings.len() >= 3 && endings.contains(&(GREEDY.max_words, false)), "too uniform: {endings:?}");
}

/// Returns the sentences, on which both backends agree.
#[track_caller]
pub fn compare(shape: Shape, sentences: usize, request: &Request<'_>) -> Vec<Decoded> {
    let (cpu, cuda) = devices();
    let found = Model::new(&cuda, shape).decode(0..sentences, request);
    assert_same(&found, &Model::new(&cpu, shape).decode(0..sentences, request));
    found
}

/// [`compare`] for a model with constant logits; returns the words of sentence 1.
#[track_caller]
pub fn compare_constant(logits: &[f32], request: &Request<'_>) -> Vec<u32> {
    let (cpu, cuda) = devices();
    let mut found = Model::constant(&cuda, logits).decode(1..2, request);
    assert_same(&found, &Model::constant(&cpu, logits).decode(1..2, request));
    found.remove(0).words
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn greedy_search_matches_the_cpu() {
    for (shape, sentences) in [(TIED, 70), (STACKED, 35), (TINY, 20)] {
        assert_varied(&compare(shape, sentences, &GREEDY));
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn beam_search_matches_the_cpu() {
    let mut all = Vec::new();
    for (shape, sentences, width) in
        [(TIED, 14, 5), (STACKED, 12, 3), (STACKED, 4, 1), (TINY, 20, 7), (TIED, 3, 64)]
    {
        let decoded = compare(shape, sentences, &Request { search: Search::Beam { width }, ..GREEDY });
        let greedy = compare(shape, sentences, &GREEDY);
        assert_eq!(decoded.iter().zip(&greedy).all(|(a, b)| a.words == b.words), width == 1, "width {width}");
        all.extend(decoded);
    }
    assert_varied(&all);
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn bans_match_the_cpu() {
    let banned: Vec<u32> = (2..STACKED.vocabulary as u32).filter(|word| word % 16 != 2).collect();
    for search in [Search::Greedy, Search::Beam { width: 3 }] {
        let free = Request { search, max_words: 9, banned: &banned, ..GREEDY };
        let unrestricted = compare(STACKED, 8, &free);
        for n in [1, 2, 3] {
            let restricted = compare(STACKED, 8, &Request { no_repeat_ngram: Some(n), ..free });
            assert!(search != Search::Greedy || restricted != unrestricted, "no run of {n} was banned");
        }
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn long_histories_are_searched_and_inherited_whole() {
    let (cpu, cuda) = devices();
    for search in [Search::Greedy, Search::Beam { width: 3 }] {
        let request = Request { search, max_words: 70, no_repeat_ngram: Some(2), ..GREEDY };
        let found = Model::endless(&cuda, TIED).decode(0..2, &request);
        assert_same(&found, &Model::endless(&cpu, TIED).decode(0..2, &request));
        assert_eq!(found[0].words.len(), 70);
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn ties_go_to_the_lower_prefix_and_word() {
    let mut logits = vec![-1.0; 300];
    logits[END as usize] = -9.0;
    for word in [UNKNOWN, 6, 7, 130, 299] {
        logits[word as usize] = 0.0;
    }
    let request = Request { no_repeat_ngram: Some(1), ..GREEDY };
    for search in
        [Search::Greedy, sample(1.0, Some(1), None), sample(1.0, None, Some(1e-6)), Search::Beam { width: 4 }]
    {
        assert_eq!(compare_constant(&logits, &Request { search, ..request }), [UNKNOWN, 6, 7, 130, 299, 2]);
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn a_vocabulary_of_many_tiles_is_searched_to_its_end() {
    let mut logits = vec![0.0; 4300];
    (logits[4299], logits[4100], logits[END as usize]) = (9.0, 8.0, 7.0);
    for search in [Search::Greedy, sample(0.01, Some(3), None)] {
        let request = Request { search, max_words: 2, no_repeat_ngram: Some(1), ..GREEDY };
        assert_eq!(compare_constant(&logits, &request), [4299, 4100]);
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn a_generous_length_limit_cuts_nothing() {
    let mut logits = vec![0.0; 13];
    logits[END as usize] = -1.0;
    let request = Request { max_words: 1024, no_repeat_ngram: Some(1), ..GREEDY };
    assert_eq!(compare_constant(&logits, &request), Vec::from_iter(1..13));
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn a_sentence_depends_on_neither_its_batch_nor_its_chunk_nor_log_probabilities() {
    let (_, cuda) = devices();
    let model = Model::new(&cuda, STACKED);
    for search in EVERY_SEARCH {
        let request = Request { search, max_words: 4, no_repeat_ngram: Some(2), ..GREEDY };
        cuda.scratch.lock().unwrap().budget = usize::MAX;
        let all = model.decode(0..34, &request);
        assert_eq!(model.decode(33..34, &request), all[33..]);

        let mut plain = all[3..13].to_vec();
        plain.iter_mut().for_each(|sentence| sentence.log_probs.clear());
        assert_eq!(model.decode(3..13, &Request { log_probs: false, ..request }), plain);

        // Room for one to three sentences at a time.
        cuda.scratch.lock().unwrap().budget = 4000;
        assert_eq!(model.decode(20..25, &request), all[20..25]);
    }
}
