//! Words and their numbers. Case is ignored on the way in, and restored on the way out.

use std::cmp::Reverse;

use hashbrown::HashMap;

/// The first two words: the end of a sentence, and any word outside the vocabulary.
const RESERVED: [&str; 2] = ["</s>", "<unk>"];

/// Each word as it is usually written, most frequent first.
#[derive(Clone)]
pub struct Vocabulary {
    spellings: Vec<Box<str>>,
    numbers: HashMap<Box<str>, u32>,
}

impl Vocabulary {
    /// Reads one word a line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let spellings: Vec<Box<str>> = text.split('\n').map(Box::from).collect();
        if !spellings.iter().map(|word| &**word).take(RESERVED.len()).eq(RESERVED) {
            return Err(format!("it must start with {}", RESERVED.join(" and ")));
        }
        let mut numbers = HashMap::with_capacity(spellings.len());
        for (number, word) in spellings.iter().enumerate().skip(RESERVED.len()) {
            let unusable = word.is_empty() || word.contains(char::is_whitespace) || Self::is_reserved(word);
            if unusable || numbers.insert(word.to_lowercase().into(), number as u32).is_some() {
                return Err(format!("word {number}, {word:?}, is empty, repeated or holds a space"));
            }
        }
        Ok(Self { spellings, numbers })
    }

    /// Whether `word` spells one of the two markers, which are never looked up and never printed.
    pub fn is_reserved(word: &str) -> bool {
        RESERVED.iter().any(|reserved| word.eq_ignore_ascii_case(reserved))
    }

    /// What [`Vocabulary::parse`] reads.
    pub fn to_text(&self) -> String {
        self.spellings.join("\n")
    }

    pub fn len(&self) -> usize {
        self.spellings.len()
    }

    pub fn number(&self, word: &str) -> Option<u32> {
        self.numbers.get(word).or_else(|| self.numbers.get(word.to_lowercase().as_str())).copied()
    }

    pub fn spelling(&self, number: u32) -> &str {
        &self.spellings[number as usize]
    }
}

/// How often each word of a corpus occurs, and how it is written.
#[derive(Default)]
pub struct WordCounts {
    /// By lower-cased word: its count, and the counts of its spellings after a sentence's first word.
    words: HashMap<String, (usize, HashMap<String, usize>)>,
}

impl WordCounts {
    pub fn add_sentence<'a>(&mut self, words: impl Iterator<Item = &'a str>) {
        for (position, word) in words.enumerate().filter(|(_, word)| !Vocabulary::is_reserved(word)) {
            let (count, spellings) = self.words.entry(word.to_lowercase()).or_default();
            *count += 1;
            if position > 0 {
                *spellings.entry_ref(word).or_default() += 1;
            }
        }
    }

    /// The most frequent words, at most `size` with the reserved ones.
    pub fn vocabulary(&self, size: usize) -> Vocabulary {
        let mut ranked: Vec<_> = self.words.iter().collect();
        ranked.sort_unstable_by_key(|&(word, (count, _))| (Reverse(count), word));
        let spellings = ranked.into_iter().map(|(word, (_, spellings))| {
            spellings
                .iter()
                .max_by_key(|&(spelling, count)| (count, spelling))
                .map_or(word, |(spelling, _)| spelling)
                .as_str()
        });
        let words: Vec<&str> = RESERVED.into_iter().chain(spellings).take(size).collect();
        Vocabulary::parse(&words.join("\n")).expect("counted words are distinct and hold no space")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_frequent_words_in_their_usual_spelling() {
        let mut counts = WordCounts::default();
        for sentence in ["The dog saw Paris", "The <unk> left Paris", "Paris paris the <unk> dog"] {
            counts.add_sentence(sentence.split(' '));
        }
        let vocabulary = counts.vocabulary(5);
        assert_eq!(vocabulary.to_text(), "</s>\n<unk>\nParis\nthe\ndog");
        assert_eq!(
            ["PARIS", "saw", "<unk>", "</s>"].map(|word| vocabulary.number(word)),
            [Some(2), None, None, None]
        );
    }
}
