use std::io::Cursor;

use super::plain::PlainModel;
use super::*;
use crate::backend::noise::{Draws, NoiseKey, Stream};
use crate::progress::UNWATCHED;
use crate::scfg::moses::escapes::read_token;
use crate::text::Lines;

fn load(arpa: &str) -> Result<LanguageModel, String> {
    let lines = Lines::new(Cursor::new(arpa.to_owned()), "lm".as_ref());
    let bytes =
        compile_arpa(lines, Cursor::new(Vec::new()), "out".as_ref(), UNWATCHED).map_err(|e| e.to_string())?;
    Ok(LanguageModel::new(Bytes::copied(bytes.get_ref())).unwrap())
}

/// Joins the words in a random bracketing.
fn join(model: &LanguageModel, joiner: &mut Joiner, words: &[&str], draws: &mut Draws) -> (Fragment, f32) {
    let mut text = Fragment::EMPTY;
    if let [word] = words {
        let score = joiner.append_word(&mut text, model.word(&read_token(word)));
        return (text, score);
    }
    let (first, second) = words.split_at(1 + draws.below(words.len() - 1));
    let (first, second) = (join(model, joiner, first, draws), join(model, joiner, second, draws));
    let score = joiner.append(&mut text, first.0) + joiner.append(&mut text, second.0);
    (text, score + first.1 + second.1)
}

fn score(model: &LanguageModel, text: &str) -> (Fragment, f32) {
    let (mut junctions, words) = (Junctions::default(), text.split(' ').collect::<Vec<_>>());
    let mut draws = NoiseKey::new(0, Stream::Shuffle, 0, 0).draws();
    join(model, &mut Joiner::new(Some(model), &mut junctions), &words, &mut draws)
}

#[test]
fn any_bracketing_scores_as_left_to_right() {
    for seed in 0..300 {
        let mut draws = NoiseKey::new(seed, Stream::Shuffle, 0, 0).draws();
        let plain = PlainModel::random(&mut draws, &["a", "b", "c"]);
        let (model, mut junctions) = (load(&plain.arpa()).unwrap(), Junctions::default());
        let mut joiner = Joiner::new(Some(&model), &mut junctions);
        for _ in 0..50 {
            let middle = (0..draws.below(12)).map(|_| ["a", "a", "b", "b", "c", "unseen"][draws.below(6)]);
            let words: Vec<_> = ["<s>"].into_iter().chain(middle).chain(["</s>"]).collect();
            let (found, expected) = (join(&model, &mut joiner, &words, &mut draws).1, plain.score(&words));
            assert!((found - expected).abs() < 1e-4, "seed {seed}, {words:?}: {found} for {expected}");
        }
    }
}

const SMALL: &str = "\\data\\\nngram 1=5\nngram 2=2\nngram 3=0\n\n\\1-grams:\n-99\t<s>\t-0.5\n-1\t</s>\n-3\t<unk>\n\
                     -2\ta\t-0.25\n-2\tb\n\n\\2-grams:\n-0.5\t<s> a\n-0.75\ta b\n\n\\3-grams:\n\n\\end\\\n";

#[test]
fn states_keep_only_words_that_matter() {
    let model = load(SMALL).unwrap();
    let state = |text| score(&model, text).0;
    assert_eq!(state("a b"), state("a a b b"));
    assert_eq!(state("x a"), state("y b a"));
    assert_ne!(state("a b"), state("b b"));
    assert_ne!(state("a b"), state("a a"));
}

#[test]
fn reads_what_other_toolkits_write() {
    for variant in [
        SMALL.replace('\t', " "),
        format!("\u{feff}written by a toolkit\n\n{}", SMALL.replace('\n', " \r\n")),
        SMALL.replace("ngram 1=5", "ngram  1=    5").replace("<unk>", "<UNK>").replace("-99", "-inf"),
        SMALL.replace("\\3-grams:\n", "").replace("\\data", "\\DATA").trim_end().to_owned(),
    ] {
        assert_eq!(score(&load(&variant).unwrap(), "<s> a b a x </s>").1, -7.5, "{variant}");
    }
    let closed = SMALL.replace("1=5", "1=4").replace("-3\t<unk>\n", "");
    assert_eq!(score(&load(&closed).unwrap(), "<s> x </s>").1, -101.5);
}

#[test]
fn errors_name_the_line_and_the_remedy() {
    for (arpa, message) in [
        (SMALL.replace("2=2", "2=3"), "lm:17: the header promises 3 2-grams, but there are 2"),
        (SMALL.replace("a b", "a c"), "lm:15: the word `c` is not among the 1-grams"),
        (SMALL.replace("a b", "a"), "lm:15: expected a probability, 2 words"),
        (SMALL.replace("-0.75", "NaN"), "lm:15: expected a base-10 logarithm"),
        (SMALL.replace("\\end\\\n", ""), "lm:18: the file is cut short"),
        (
            "mmap lm format version 5\n\0\0".to_owned(),
            "lm:1: KenLM's binary format is not supported; give the ARPA",
        ),
        (format!("iARPA\n{SMALL}"), "lm:1: IRSTLM's iARPA format"),
        ("some text".to_owned(), "lm:1: this is not an ARPA file"),
    ] {
        let error = load(&arpa).err().unwrap();
        assert!(error.starts_with(message), "{error}");
    }
}
