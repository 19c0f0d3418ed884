//! Training sentences with their tags and linearised trees, as numbers.

use std::path::PathBuf;

use super::Recipe;
use crate::backend::{END, Groups, UNKNOWN};
use crate::error::{Error, Result};
use crate::text::{Interner, Lines, Tree, Vocabulary, WordCounts, read_trees};

/// Holds the numbers of [`END`] and [`UNKNOWN`]. No word or label has a space.
const TAKEN: [&str; 2] = [" end", " unknown"];
/// Penn tags that start like these mark content words.
const CONTENT_TAGS: [&str; 5] = ["NN", "VB", "JJ", "RB", "CD"];

/// One group for each sentence, in each field.
#[derive(Default)]
pub struct Sentences {
    pub words: Groups,
    /// Each word's tag, numbered as in `trees`.
    pub tags: Groups,
    pub trees: Groups,
    /// Trees that were empty or too long.
    pub skipped: usize,
}

impl Sentences {
    /// Words are numbered by `spellings` until [`Sentences::renumber`].
    fn read(
        paths: &[PathBuf],
        recipe: &Recipe,
        spellings: &mut Interner,
        labels: &mut Interner,
    ) -> Result<Self> {
        let mut sentences = Self::default();
        let mut add = |tree: Tree| {
            let linearized: Vec<String> = tree.linearized().collect();
            if !(1..=recipe.train.max_words).contains(&tree.leaves().count())
                || linearized.len() > recipe.train.max_tree_tokens
            {
                sentences.skipped += 1;
                return;
            }
            sentences.words.push(tree.leaves().map(|(_, word)| spellings.number(word)));
            sentences.tags.push(tree.leaves().map(|(tag, _)| labels.number(tag)));
            sentences.trees.push(linearized.iter().map(|label| labels.number(label)));
        };
        for path in paths {
            read_trees(Lines::open(path)?, &mut add)?;
        }
        if sentences.words.len() == 0 {
            let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            return Err(Error::Input(format!(
                "{}: no tree within `max_words` ({}) and `max_tree_tokens` ({})",
                names.join(", "),
                recipe.train.max_words,
                recipe.train.max_tree_tokens
            )));
        }
        Ok(sentences)
    }

    fn renumber(&mut self, numbers: &[u32]) {
        self.words =
            self.words.iter().map(|words| words.iter().map(|&word| numbers[word as usize])).collect();
    }
}

pub struct Corpus {
    pub vocabulary: Vocabulary,
    pub train: Sentences,
    pub dev: Sentences,
    /// For each tree token, whether it is the tag of a content word.
    pub is_content: Vec<bool>,
    /// For each tag, every occurrence of a word with it, so that a uniform pick follows frequency.
    pub words_by_tag: Vec<Vec<u32>>,
    /// Likewise for all function words.
    pub function_words: Vec<u32>,
}

impl Corpus {
    pub fn read(train: &[PathBuf], dev: &PathBuf, recipe: &Recipe) -> Result<Self> {
        let (mut spellings, mut labels) = (Interner::new(&TAKEN), Interner::new(&TAKEN));
        let mut train = Sentences::read(train, recipe, &mut spellings, &mut labels)?;
        let mut dev = Sentences::read(std::slice::from_ref(dev), recipe, &mut spellings, &mut labels)?;

        let mut counts = WordCounts::default();
        for words in train.words.iter() {
            counts.add_sentence(words.iter().map(|&word| spellings.strings()[word as usize].as_str()));
        }
        let vocabulary = counts.vocabulary(recipe.model.vocab);
        let numbers: Vec<u32> =
            spellings.strings().iter().map(|word| vocabulary.number(word).unwrap_or(UNKNOWN)).collect();
        train.renumber(&numbers);
        dev.renumber(&numbers);

        let is_content: Vec<bool> = labels
            .strings()
            .iter()
            .map(|tag| CONTENT_TAGS.iter().any(|start| tag.starts_with(start)))
            .collect();
        let (mut words_by_tag, mut function_words) = (vec![Vec::new(); is_content.len()], Vec::new());
        for (&word, &tag) in train.words.members().iter().zip(train.tags.members()) {
            words_by_tag[tag as usize].push(word);
            if !is_content[tag as usize] {
                function_words.push(word);
            }
        }
        Ok(Self { vocabulary, train, dev, is_content, words_by_tag, function_words })
    }

    pub fn tree_tokens(&self) -> usize {
        self.is_content.len()
    }

    /// Each word's smoothed log-frequency, counting one end for each sentence.
    pub fn log_frequencies(&self) -> Vec<f32> {
        let mut counts = vec![1usize; self.vocabulary.len()];
        counts[END as usize] += self.train.words.len();
        self.train.words.members().iter().for_each(|&word| counts[word as usize] += 1);
        let total = counts.iter().sum::<usize>() as f32;
        counts.iter().map(|&count| (count as f32 / total).ln()).collect()
    }

    /// Changes if the data does, so that a checkpoint is not resumed on other sentences.
    pub fn fingerprint(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(self.vocabulary.to_text().as_bytes());
        for groups in [&self.train.words, &self.train.trees, &self.dev.words] {
            hasher.update(bytemuck::cast_slice(groups.members()));
            hasher.update(bytemuck::cast_slice(groups.bounds().offsets()));
        }
        hasher.finalize()
    }
}
