//! One step's sentences, with training's noise applied.

use super::Recipe;
use super::corpus::Corpus;
use crate::backend::noise::{Draws, NoiseKey, Stream};
use crate::backend::{END, Groups, UNKNOWN};
use crate::vae::Space;
use crate::vae::decoder::teacher_inputs;

/// What a decoder reads, and the token that it should predict after each.
pub struct Teaching {
    pub inputs: Groups,
    pub targets: Groups,
}

impl Teaching {
    pub fn new(sequences: &Groups) -> Self {
        let targets = sequences.iter().flat_map(|sequence| sequence.iter().copied().chain([END]));
        Self { inputs: teacher_inputs(sequences.iter()), targets: Groups::singles(targets) }
    }
}

pub struct Batch {
    pub words: Groups,
    /// What the GRU encoder reads.
    pub ordered: Groups,
    /// What the bag encoder sums.
    pub bag: Groups,
    pub sentence: Teaching,
    /// The sentence's inputs after word dropout.
    pub dropped_inputs: Groups,
    pub tree: Teaching,
    /// The words that stand in for the vocabulary in softmax normalisers, if not all of them.
    pub sample: Option<Vec<(u32, f32)>>,
    /// The noise of each space's latents.
    pub keys: [Vec<NoiseKey>; 2],
}

/// The order of the sentences in one epoch.
pub fn shuffled(sentences: usize, seed: u64, epoch: u64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..sentences).collect();
    NoiseKey::new(seed, Stream::Shuffle, epoch, 0).draws().shuffle(&mut order);
    order
}

fn pick(words: &[u32], draws: &mut Draws) -> Option<u32> {
    words.get(draws.below(words.len())).copied()
}

/// Half of `size` goes to the most frequent words, which with the targets are always in. The other
/// words are drawn with equal chance and weighted by its inverse, so the normaliser is unbiased.
fn sample_words(vocab: usize, size: usize, targets: &[u32], draws: &mut Draws) -> Vec<(u32, f32)> {
    let frequent = size.div_ceil(2);
    let chance = (size - frequent) as f32 / (vocab - frequent) as f32;
    let mut certain = vec![false; vocab];
    certain[..frequent].fill(true);
    targets.iter().for_each(|&word| certain[word as usize] = true);
    let sampled = (0..).zip(certain).filter_map(|(word, certain)| {
        if certain { Some((word, 0.0)) } else { draws.chance(chance).then(|| (word, -chance.ln())) }
    });
    sampled.collect()
}

impl Batch {
    pub fn new(corpus: &Corpus, recipe: &Recipe, sentences: &[usize], step: u64) -> Self {
        let (noise, seed) = (&recipe.noise, recipe.train.seed);
        let mut draws = NoiseKey::new(seed, Stream::Corruption, step, 0).draws();
        let select = |groups: &Groups| -> Groups {
            sentences.iter().map(|&index| groups.group(index).iter().copied()).collect()
        };
        let (words, tags) = (select(&corpus.train.words), select(&corpus.train.tags));

        let (mut ordered, mut bag) = (Groups::default(), Groups::default());
        for (words, tags) in words.iter().zip(tags.iter()) {
            let tagged = || words.iter().zip(tags).map(|(&word, &tag)| (word, tag as usize));
            ordered.push(tagged().map(|(word, tag)| {
                let rate =
                    if corpus.is_content[tag] { noise.swap_content_words } else { noise.swap_function_words };
                if draws.chance(rate) {
                    pick(&corpus.words_by_tag[tag], &mut draws).unwrap_or(word)
                } else {
                    word
                }
            }));
            let additions = draws.below(usize::from(noise.add_function_words) + 1);
            let added: Vec<u32> =
                (0..additions).filter_map(|_| pick(&corpus.function_words, &mut draws)).collect();
            let kept = tagged()
                .filter(|&(_, tag)| corpus.is_content[tag] || !draws.chance(noise.drop_function_words));
            bag.push(kept.map(|(word, _)| word).chain(added));
        }

        let sentence = Teaching::new(&words);
        let mut dropped_inputs = Groups::default();
        for inputs in sentence.inputs.iter() {
            dropped_inputs.push(
                inputs.iter().map(|&word| {
                    if word != END && draws.chance(noise.word_dropout) { UNKNOWN } else { word }
                }),
            );
        }
        let (vocab, size) = (corpus.vocabulary.len(), recipe.loss.sampled_words);
        let sample =
            (1..vocab).contains(&size).then(|| sample_words(vocab, size, words.members(), &mut draws));
        let keys = Space::BOTH.map(|space| {
            (0..sentences.len() as u32).map(|row| NoiseKey::new(seed, space.stream(), step, row)).collect()
        });
        Self {
            words,
            ordered,
            bag,
            sentence,
            dropped_inputs,
            tree: Teaching::new(&select(&corpus.train.trees)),
            sample,
            keys,
        }
    }
}
