//! Translating batches of sentences.

use std::cmp::Reverse;

use serde::Serialize;

use super::search::{Scratch, Search, Team, Workspace};
use super::{Derivation, Model, Options, Source};
use crate::backend::cpu::Workers;
use crate::error::{Error, Result, require};

/// One translation of a sentence.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Translation {
    /// The words, separated by spaces.
    pub text: String,
    /// The weighted sum of the values; higher is better.
    pub score: f32,
    /// The features' values, in the order of the weights. [`Weights::split`](super::Weights::split) names them.
    pub values: Vec<f32>,
    /// Present if [`Options::derivations`] is set.
    pub derivation: Option<Derivation>,
}

/// A model with its settings, threads and scratch memory. Make one for each calling thread.
pub struct Translator {
    search: Search,
    workers: Workers,
    /// As many of each as there are threads.
    spaces: Vec<Workspace>,
    scratches: Vec<Scratch>,
}

impl Translator {
    /// No thread starts until there is work for it.
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        options.check()?;
        let fits = options.weights.same_features(&model.0.config.options.weights);
        require!(fits, "the weights are those of a model with other features");
        let workers = Workers::new(options.threads)?;
        let spaces = (0..workers.threads()).map(|_| Workspace::default()).collect();
        let scratches = (0..workers.threads()).map(|_| Scratch::default()).collect();
        Ok(Self { search: Search::new(model, options), workers, spaces, scratches })
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.workers.threads()
    }

    /// For each line, its best translations, of which there is at least one, or why it has none.
    pub fn translate(&mut self, lines: &[impl AsRef<str> + Sync]) -> Vec<Result<Vec<Translation>>> {
        self.each(
            lines,
            |line| line.as_ref().len(),
            |search, line, space, team| {
                let source =
                    Source::parse(line.as_ref(), search.options.input_format, &search.options.labelling);
                search.run(&source.map_err(Error::Input)?, space, team)
            },
        )
    }

    /// As [`Translator::translate`], for sentences whose labels the caller has made.
    pub fn translate_sources(&mut self, sources: &[Source]) -> Vec<Result<Vec<Translation>>> {
        self.each(
            sources,
            |source| source.words.len(),
            |search, source, space, team| {
                source.check().map_err(Error::Input)?;
                search.run(source, space, team)
            },
        )
    }

    /// Threads take a sentence each, the longest first. With too few to go round, they share each one's spans.
    fn each<T: Sync>(
        &mut self,
        items: &[T],
        size: impl Fn(&T) -> usize,
        job: impl Fn(&Search, &T, &mut Workspace, &mut Team<Scratch>) -> Result<Vec<Translation>> + Send + Sync,
    ) -> Vec<Result<Vec<Translation>>> {
        let Self { search, workers, spaces, scratches } = self;
        if items.len() < workers.threads() {
            let mut team = Team { workers, members: scratches };
            return workers
                .enter(|| items.iter().map(|item| job(search, item, &mut spaces[0], &mut team)).collect());
        }
        let mut results: Vec<_> = items.iter().map(|_| Ok(Vec::new())).collect();
        let mut queue: Vec<_> = items.iter().zip(&mut results).collect();
        queue.sort_by_key(|(item, _)| Reverse(size(item)));
        let mut members: Vec<_> = spaces.iter_mut().zip(scratches.chunks_mut(1)).collect();
        Team { workers, members: &mut members }.share(
            queue.into_iter(),
            |(space, members), (item, result)| {
                *result = job(search, item, space, &mut Team { workers, members });
            },
        );
        results
    }
}
