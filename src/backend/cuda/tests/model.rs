//! Small random decoders that are the same on every backend.

use std::ops::Range;

use super::{Dense, load, random};
use crate::backend::noise::{NoiseKey, Stream};
use crate::backend::{
    Backend, Decoded, Decoder, DecoderLayer, END, Groups, Gru, Request, Search, Start, UNKNOWN,
};

#[derive(Clone, Copy)]
pub struct Shape {
    pub vocabulary: usize,
    /// `None` makes the output weight the embedding too.
    pub embed: Option<usize>,
    pub hidden: usize,
    pub layers: usize,
    pub conditioned: bool,
}

/// Three tiles of words, the last of them partial.
pub const TIED: Shape = Shape { vocabulary: 261, embed: None, hidden: 32, layers: 1, conditioned: false };
pub const STACKED: Shape =
    Shape { vocabulary: 131, embed: Some(7), hidden: 35, layers: 2, conditioned: true };
/// Fewer words than a wide beam has places.
pub const TINY: Shape = Shape { vocabulary: 5, embed: Some(3), hidden: 4, layers: 1, conditioned: true };

pub const GREEDY: Request<'static> = Request {
    search: Search::Greedy,
    max_words: 6,
    banned: &[],
    no_repeat_ngram: None,
    unknown_budgets: &[],
    keys: &[],
    log_probs: true,
};

pub const fn sample(temperature: f32, top_k: Option<usize>, top_p: Option<f32>) -> Search {
    Search::Sample { temperature, top_k, top_p }
}

/// How often a sentence may use [`UNKNOWN`].
pub fn unknown_budget(sentence: usize) -> u32 {
    sentence as u32 % 3
}

pub struct Model<'a, B: Backend> {
    backend: &'a B,
    shape: Shape,
    embedding: Option<B::Weight>,
    layers: Vec<[Dense<B>; 2]>,
    output: Dense<B>,
}

impl<'a, B: Backend> Model<'a, B> {
    /// Its sentences end at various lengths and favour [`UNKNOWN`], so that bans have work to do.
    pub fn new(backend: &'a B, shape: Shape) -> Self {
        let Shape { vocabulary, embed, hidden, .. } = shape;
        let layer = |index: usize| {
            let inputs = embed.filter(|_| index == 0).unwrap_or(hidden);
            let dense = |seed, inputs| Dense::random(backend, seed + index as u64, [3 * hidden, inputs], 1.5);
            [dense(10, inputs), dense(20, hidden)]
        };
        let mut bias = random(1, vocabulary, 0.5);
        // About as high as the largest of the other logits.
        let competitive = 1.5 * (vocabulary as f32).ln().sqrt();
        (bias[END as usize], bias[UNKNOWN as usize]) = (competitive, 1.5 * competitive);
        let mut weight = random(3, vocabulary * hidden, 5.0 / (hidden as f32).sqrt());
        weight[..hidden].iter_mut().for_each(|for_end| *for_end *= 2.0);
        Self {
            backend,
            shape,
            embedding: embed.map(|embed| load(backend, &random(2, vocabulary * embed, 1.5), embed)),
            layers: (0..shape.layers).map(layer).collect(),
            output: Dense { weight: load(backend, &weight, hidden), bias: load(backend, &bias, vocabulary) },
        }
    }

    /// A model whose sentences never end.
    pub fn endless(backend: &'a B, shape: Shape) -> Self {
        let mut bias = vec![0.0; shape.vocabulary];
        bias[END as usize] = -500.0;
        let mut model = Self::new(backend, shape);
        model.output.bias = load(backend, &bias, shape.vocabulary);
        model
    }

    /// A model that gives these logits at every step, exactly.
    pub fn constant(backend: &'a B, logits: &[f32]) -> Self {
        let shape = Shape { vocabulary: logits.len(), ..TINY };
        let weight = load(backend, &vec![0.0; logits.len() * shape.hidden], shape.hidden);
        Self {
            output: Dense { weight, bias: load(backend, logits, logits.len()) },
            ..Self::new(backend, shape)
        }
    }

    fn embedding(&self) -> &B::Weight {
        self.embedding.as_ref().unwrap_or(&self.output.weight)
    }

    fn start(&self, sentences: Range<usize>) -> Start<B::Matrix> {
        let rows = |salt: u64, columns| {
            let values: Vec<f32> =
                sentences.clone().flat_map(|i| random(salt + i as u64, columns, 1.5)).collect();
            self.backend.upload(&values, columns).unwrap()
        };
        let Shape { hidden, layers, conditioned, .. } = self.shape;
        Start {
            states: rows(1 << 32, layers * hidden),
            conditioning: conditioned.then(|| rows(2 << 32, 3 * hidden)),
        }
    }

    /// Decodes the sentences with these numbers, each of which has its own start, budget and noise.
    pub fn decode(&self, sentences: Range<usize>, request: &Request<'_>) -> Vec<Decoded> {
        let budgets: Vec<_> = sentences.clone().map(unknown_budget).collect();
        let keys: Vec<_> = sentences.clone().map(|i| NoiseKey::new(7, Stream::Words, i as u64, 0)).collect();
        let layers = self
            .layers
            .iter()
            .map(|[input, recurrent]| DecoderLayer { input: input.affine(), recurrent: recurrent.affine() });
        let decoder = Decoder {
            embedding: self.embedding(),
            layers: layers.collect(),
            output: self.output.affine(),
            screen: None,
        };
        let request = Request { unknown_budgets: &budgets, keys: &keys, ..*request };
        self.backend.decode(&decoder, &self.start(sentences), &request).unwrap()
    }

    /// The log-softmax before each of a sentence's words and after the last, computed without `decode`.
    pub fn log_probs(&self, sentence: usize, words: &[u32]) -> Vec<Vec<f32>> {
        let (backend, hidden) = (self.backend, self.shape.hidden);
        let inputs: Groups = [[&[END], words].concat()].into_iter().collect();
        let Start { states, conditioning } = self.start(sentence..sentence + 1);
        let mut x = backend.lookup(self.embedding(), &Groups::singles(inputs.members().to_vec())).unwrap();
        for (index, [input, recurrent]) in self.layers.iter().enumerate() {
            let mut gates = backend.linear(&x, input.affine()).unwrap();
            if let (0, Some(conditioning)) = (index, &conditioning) {
                backend
                    .add_rows(&mut gates, conditioning, &Groups::singles(vec![0; words.len() + 1]))
                    .unwrap();
            }
            let start = backend.join(&[(&states, index * hidden..(index + 1) * hidden)]).unwrap();
            let gru = Gru {
                recurrent: recurrent.affine(),
                start: &start,
                sequences: inputs.bounds(),
                reverse: false,
            };
            x = backend.gru(&gru, &gates).unwrap();
        }
        let logits = backend.download(&backend.linear(&x, self.output.affine()).unwrap()).unwrap();
        let log_softmax = |row: &[f32]| {
            let log_sum = row.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln() as f32;
            row.iter().map(|logit| logit - log_sum).collect()
        };
        logits.chunks(self.shape.vocabulary).map(log_softmax).collect()
    }
}
