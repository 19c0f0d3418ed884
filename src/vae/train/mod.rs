//! Training a DSS-VAE on bracketed trees.

mod batch;
mod corpus;
mod objective;
mod recipe;
mod state;
#[cfg(test)]
mod tests;
mod validation;

use std::ops::ControlFlow;
use std::path::PathBuf;

use self::batch::{Batch, shuffled};
use self::corpus::Corpus;
pub use self::objective::Losses;
use self::objective::Objective;
pub use self::recipe::Recipe;
use self::state::{Run, State};
pub use self::validation::Validation;
use super::export::model_file;
use crate::backend::Gradients;
use crate::backend::cpu::Cpu;
use crate::error::{Error, Result, require};
use crate::layers::{Inference, Pass, Training};
use crate::store::{check_writable, is_among, replace_file};

/// A training run.
#[derive(Clone, Debug)]
pub struct Job {
    /// The settings.
    pub recipe: Recipe,
    /// Files of bracketed trees to learn from.
    pub trees: Vec<PathBuf>,
    /// A file of bracketed trees by which the best model is chosen.
    pub dev: PathBuf,
    /// Where the best model so far is kept. A file that is already there stays until the run finishes,
    /// and meanwhile the best model has `.partial` added to its name.
    pub out: PathBuf,
    /// Whether to go on from [`Job::checkpoint`]. Without this, an existing checkpoint is an error.
    pub resume: bool,
    /// 0 uses every core. The result is the same for any number.
    pub threads: usize,
}

/// What a run reports as it goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The data has been read.
    Started {
        /// Training sentences in use.
        sentences: usize,
        /// Training trees left out for being empty or too long.
        skipped: usize,
        /// Words in the vocabulary.
        vocab: usize,
        /// Steps already taken, when resuming.
        step: u64,
        /// Steps in the whole run.
        steps: u64,
    },
    /// A step was taken.
    Stepped {
        /// Its number, from 1.
        step: u64,
        /// Sentences in its batch.
        sentences: usize,
        /// That batch's losses.
        losses: &'a Losses,
    },
    /// The dev sentences were scored and a checkpoint was written.
    Validated {
        /// Steps taken.
        step: u64,
        /// The scores.
        validation: &'a Validation,
        /// Whether this is the best model so far, and was saved.
        best: bool,
    },
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// Every step was taken, and the checkpoint was removed.
    Finished,
    /// The observer asked to stop, and a checkpoint was written.
    Interrupted,
}

impl Job {
    /// The checkpoint's path: the model's, with `.checkpoint` added.
    pub fn checkpoint(&self) -> PathBuf {
        self.beside(".checkpoint")
    }

    fn beside(&self, suffix: &str) -> PathBuf {
        let mut path = self.out.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    /// Trains to the end, or until `observe` breaks.
    pub fn run(&self, mut observe: impl FnMut(Event<'_>) -> ControlFlow<()> + Send) -> Result<Outcome> {
        let checkpoint = self.checkpoint();
        require!(
            self.resume || !checkpoint.exists(),
            "{} holds an unfinished run; resume it, or delete it to start again",
            checkpoint.display()
        );
        require!(!self.resume || checkpoint.exists(), "there is no {} to resume", checkpoint.display());
        let is_input = is_among(&self.out, self.trees.iter().chain([&self.dev]));
        require!(!is_input, "{} is an input; the model would replace it", self.out.display());
        check_writable(&self.out)?;
        let cpu = Cpu::new(self.threads)?;
        let corpus = Corpus::read(&self.trees, &self.dev, &self.recipe)?;
        cpu.workers().enter(|| self.run_on(&cpu, &cpu, &corpus, &mut observe))
    }

    /// `cpu` builds the screening tables of the models that are saved.
    fn run_on<B: Gradients>(
        &self,
        backend: &B,
        cpu: &Cpu,
        corpus: &Corpus,
        observe: &mut impl FnMut(Event<'_>) -> ControlFlow<()>,
    ) -> Result<Outcome> {
        let mut run = Run { recipe: self.recipe.clone(), corpus: corpus.fingerprint() };
        run.recipe.model.vocab = corpus.vocabulary.len();
        let (recipe, train, checkpoint) = (&run.recipe, &run.recipe.train, self.checkpoint());
        recipe.model.check()?;
        let objective = Objective::new(recipe, corpus.tree_tokens());
        let mut state = match self.resume {
            true => State::load(backend, &objective.layout, &run, &checkpoint)?,
            false => State::initial(backend, &objective, recipe, corpus)?,
        };
        let sentences = corpus.train.words.len();
        let steps_per_epoch = sentences.div_ceil(train.batch_size) as u64;
        let steps = steps_per_epoch * u64::from(train.epochs);
        let (skipped, vocab) = (corpus.train.skipped, recipe.model.vocab);
        let mut stop =
            observe(Event::Started { sentences, skipped, vocab, step: state.position.step, steps })
                .is_break();

        state.position.spares_older |= !self.resume && self.out.exists();
        let model = &if state.position.spares_older { self.beside(".partial") } else { self.out.clone() };
        let mut order = Vec::new();
        for taken in state.position.step..steps {
            if stop {
                state.save(backend, &objective.layout, &run, &checkpoint)?;
                return Ok(Outcome::Interrupted);
            }
            let (step, within_epoch) = (taken + 1, (taken % steps_per_epoch) as usize);
            if within_epoch == 0 || order.is_empty() {
                order = shuffled(sentences, train.seed, taken / steps_per_epoch);
            }
            let chosen =
                order.chunks(train.batch_size).nth(within_epoch).expect("the step is within the epoch");
            let mode = Training { dropout: recipe.noise.gru_dropout, seed: train.seed, step };
            let pass = Pass { backend, weights: &state.weights, mode };
            let batch = Batch::new(corpus, recipe, chosen, step);
            let losses =
                objective.backward(&pass, &mut state.gradients, &batch, recipe.kl_weights(Some(taken)))?;
            if !losses.named().all(|(_, loss)| loss.is_finite()) {
                return Err(Error::Diverged { step });
            }
            state.update(backend, &objective, recipe, recipe.learning_rate(taken, steps))?;
            stop = observe(Event::Stepped { step, sentences: chosen.len(), losses: &losses }).is_break();

            if step % train.validate_every == 0 || step == steps {
                let pass = Pass { backend, weights: &state.weights, mode: Inference };
                let validation = validation::validate(&pass, &objective.network, recipe, &corpus.dev.words)?;
                if !validation.loss.is_finite() {
                    return Err(Error::Diverged { step });
                }
                let best = state.position.best.is_none_or(|best| validation.loss < best) || !model.exists();
                if best {
                    let tensors = state.rounded(backend, &objective.network.layout)?;
                    replace_file(model, &model_file(cpu, &recipe.model, &corpus.vocabulary, tensors)?)?;
                    state.position.best = Some(validation.loss);
                }
                state.save(backend, &objective.layout, &run, &checkpoint)?;
                stop |= observe(Event::Validated { step, validation: &validation, best }).is_break();
            }
        }
        std::fs::rename(model, &self.out).map_err(Error::io(model))?;
        std::fs::remove_file(&checkpoint).map_err(Error::io(&checkpoint))?;
        Ok(Outcome::Finished)
    }
}
