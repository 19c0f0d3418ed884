//! Tuning a model's weights for BLEU: translate, add the n-best lists to a pool, fit the weights to it, repeat.

mod line_search;
mod mert;
mod pool;

use std::path::PathBuf;

use self::pool::Pool;
use super::moses::escapes::unescape;
use super::{Model, Options, Source, Translator, Weights};
use crate::backend::cpu::Workers;
use crate::error::{Error, Result, require};
use crate::metrics::{BleuCounts, BleuOptions, BleuReferences, Smoothing, Tokenizer};
use crate::progress::{Watcher, report};
use crate::text::Lines;

/// Sentences translated between two reports of progress, for each thread.
const BATCH: usize = 64;
/// Tuning ends once new weights would gain less than this BLEU on the pool.
const TOLERANCE: f64 = 0.02;
/// One search of the pool often misses a gain that is there, so tuning ends only when this many have found none.
const ATTEMPTS: u64 = 3;

/// A job that fits weights to a development set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// Sentences in the model's input format, one a line.
    pub source: PathBuf,
    /// Files of their translations, with words separated by spaces, with or without Moses's escapes.
    pub references: Vec<PathBuf>,
    /// The most times that the sentences are translated.
    pub rounds: usize,
    /// The distinct translations of a sentence that each round adds.
    pub n_best: usize,
    /// Fixes the optimiser's random choices. The result does not depend on the threads.
    pub seed: u64,
}

/// One set of weights, tried on the development set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Round {
    /// From 1. The first tries the weights that tuning started from.
    pub number: usize,
    /// The weights.
    pub weights: Weights,
    /// The BLEU of the best translations, from 0 to 100.
    pub bleu: f64,
}

impl Tuning {
    /// The default of [`Tuning::rounds`].
    pub const ROUNDS: usize = 15;
    /// The default of [`Tuning::n_best`].
    pub const N_BEST: usize = 100;

    /// A job with the default settings.
    pub fn new(source: impl Into<PathBuf>, references: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let references = references.into_iter().map(Into::into).collect();
        Self { source: source.into(), references, rounds: Self::ROUNDS, n_best: Self::N_BEST, seed: 0 }
    }

    /// Starts from the weights in `options`, shows `finished` each round, and returns the best of them.
    pub fn run(
        &self,
        model: &Model,
        options: &Options,
        watcher: Watcher,
        mut finished: impl FnMut(&Round),
    ) -> Result<Round> {
        require!(self.rounds > 0 && !self.references.is_empty(), "tuning needs a round and a reference");
        let (sources, references) = self.read(options)?;
        let mut options = Options {
            n_best: self.n_best,
            distinct: true,
            derivations: false,
            escaped: false,
            ..options.clone()
        };
        let workers = Workers::new(options.threads)?;
        let tuned: Vec<bool> = model.0.config.tuneable_values().collect();
        let pick = |values: &[f32]| -> Vec<f32> {
            values.iter().zip(&tuned).filter(|(_, tuned)| **tuned).map(|(&value, _)| value).collect()
        };
        let mut pool = Pool::new(sources.len(), pick(&options.weights.values).len());
        require!(tuned.contains(&true), "the model has no tuneable feature");

        let mut best: Option<Round> = None;
        for number in 1..=self.rounds {
            let mut translator = Translator::new(model, &options)?;
            let (mut corpus, mut sentence) = (BleuCounts::default(), 0);
            for batch in sources.chunks(BATCH * workers.threads()) {
                report(watcher, "sentences", sentence as u64, Some(sources.len() as u64))?;
                for translations in translator.translate_sources(batch) {
                    let problem = |error: Error| Error::Syntax {
                        path: self.source.clone(),
                        line: sentence + 1,
                        problem: error.to_string(),
                    };
                    for (rank, translation) in translations.map_err(problem)?.iter().enumerate() {
                        let counts = references[sentence].counts(&translation.text);
                        let weighted = translation
                            .values
                            .iter()
                            .zip(&options.weights.values)
                            .map(|(value, weight)| value * weight);
                        let fixed =
                            weighted.zip(&tuned).filter(|(_, tuned)| !**tuned).map(|(score, _)| score).sum();
                        pool.add(sentence, &pick(&translation.values), fixed, counts);
                        corpus += if rank == 0 { counts } else { BleuCounts::default() };
                    }
                    sentence += 1;
                }
            }
            report(watcher, "sentences", sentence as u64, Some(sources.len() as u64))?;
            let round =
                Round { number, weights: options.weights.clone(), bleu: corpus.bleu(Smoothing::default()) };
            finished(&round);
            best = Some(best.filter(|best| best.bleu >= round.bleu).unwrap_or(round));
            if number == self.rounds {
                break;
            }

            let start = pick(&options.weights.values);
            let seed =
                |attempt| self.seed.wrapping_mul(1 << 16).wrapping_add(number as u64 * ATTEMPTS + attempt);
            let mut fits =
                (0..ATTEMPTS).map(|attempt| mert::optimize(&pool, &start, seed(attempt), &workers));
            let enough = pool.bleu(&start) + TOLERANCE;
            let Some((fitted, _)) = fits.find(|&(_, promised)| promised >= enough) else { break };
            let weights = options.weights.values.iter_mut().zip(&tuned).filter(|(_, tuned)| **tuned);
            weights.zip(fitted).for_each(|((weight, _), fitted)| *weight = fitted);
        }
        Ok(best.expect("there was a round"))
    }

    fn read(&self, options: &Options) -> Result<(Vec<Source>, Vec<BleuReferences>)> {
        let mut files = [&self.source]
            .into_iter()
            .chain(&self.references)
            .map(|path| Lines::open(path))
            .collect::<Result<Vec<_>>>()?;
        let (mut sources, mut references) = (Vec::new(), Vec::new());
        while let Some(lines) = Lines::next_of_each(&mut files)? {
            let source = Source::parse(&lines[0], options.input_format, &options.labelling);
            sources.push(source.map_err(|problem| files[0].error(problem))?);
            let by_spaces = BleuOptions { tokenizer: Tokenizer::None, ..BleuOptions::default() };
            references.push(BleuReferences::new(lines[1..].iter().map(|line| unescape(line)), by_spaces));
        }
        if sources.is_empty() {
            Err(files[0].error("there is no sentence to tune on"))
        } else {
            Ok((sources, references))
        }
    }
}
