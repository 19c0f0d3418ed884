//! For tests: random back-off models, and the textbook way to score with them.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::backend::noise::Draws;

pub struct PlainModel {
    order: usize,
    ngrams: BTreeMap<Vec<&'static str>, (f32, f32)>,
}

impl PlainModel {
    /// Its n-grams are drawn independently, so many lack their shorter ones, as in a heavily pruned model.
    pub fn random(draws: &mut Draws, words: &[&'static str]) -> Self {
        let order = 1 + draws.below(5);
        let mut ngrams: Vec<_> =
            words.iter().chain(&["<s>", "</s>", "<unk>"]).map(|&word| vec![word]).collect();
        for _ in 0..draws.below(60) {
            let mut ngram: Vec<_> =
                (0..=draws.below(order)).map(|_| words[draws.below(words.len())]).collect();
            match draws.below(5) {
                0 => ngram[0] = "<s>",
                1 => *ngram.last_mut().unwrap() = "</s>",
                _ => {}
            }
            ngrams.push(ngram);
        }
        let mut values =
            || (draws.symmetric(1.0) - 1.0, if draws.chance(0.3) { 0.0 } else { draws.symmetric(0.5) - 0.3 });
        Self { order, ngrams: ngrams.into_iter().map(|ngram| (ngram, values())).collect() }
    }

    pub fn arpa(&self) -> String {
        let of_order = |order| self.ngrams.iter().filter(move |(ngram, _)| ngram.len() == order);
        let mut text = "\\data\\\n".to_owned();
        (1..=self.order)
            .for_each(|order| writeln!(text, "ngram {order}={}", of_order(order).count()).unwrap());
        for order in 1..=self.order {
            writeln!(text, "\n\\{order}-grams:").unwrap();
            of_order(order).for_each(|(ngram, (p, backoff))| {
                writeln!(text, "{p}\t{}\t{backoff}", ngram.join(" ")).unwrap()
            });
        }
        text + "\n\\end\\\n"
    }

    fn probability(&self, ngram: &[&'static str]) -> f32 {
        let backoff = || self.ngrams.get(&ngram[..ngram.len() - 1]).map_or(0.0, |entry| entry.1);
        self.ngrams.get(ngram).map_or_else(|| backoff() + self.probability(&ngram[1..]), |entry| entry.0)
    }

    /// From left to right, in base 10. The first word is `<s>`.
    pub fn score(&self, words: &[&'static str]) -> f32 {
        let known = |&word| if self.ngrams.contains_key(&vec![word]) { word } else { "<unk>" };
        let words: Vec<_> = words.iter().map(known).collect();
        (2..=words.len()).map(|end| self.probability(&words[end.saturating_sub(self.order)..end])).sum()
    }
}
