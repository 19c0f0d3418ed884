//! Extracting and scoring the rules of a word-aligned corpus.
//!
//! There are two sorts. The first brings the instances of a target side together, which gives each rule's
//! count and c(e). The second puts the rules in the order of the trie, which gives c(f). Smoothed
//! labels need c(f) without the labels, so there the second sort ignores them and a third makes the trie.

mod corpus;
mod count;
mod enumerate;
mod filter;
mod labels;
mod lexical;
mod phrases;
mod record;
mod score;
mod settings;
mod smoothing;
mod stages;
mod tally;
mod text_table;

use std::path::PathBuf;

use self::corpus::Corpus;
use self::score::SCORES;
pub use self::settings::{Heads, RuleSettings, Scoring, SpanLabels, Touching, XSpans};
use self::smoothing::{SMOOTHED_SCORES, UNTUNED_WEIGHTS};
use self::stages::Stages;
use super::config::{INI_FILE, PATTERNS_FILE, TableSettings};
use super::folder::{LM_FILE, table_file, table_name};
use super::{Config, InputFormat, Labelling};
use crate::backend::cpu::Workers;
use crate::error::{Error, Result, require};
use crate::progress::Watcher;
use crate::store::{Draft, Scratch, Sorter, check_apart, check_writable};

const MEGABYTE: usize = 1 << 20;
/// Kept back from the memory cap for the program itself, its buffers and the rules of one source side.
const RESERVED: usize = 24 * MEGABYTE;
/// The least memory that a thread sorts in. Threads that would have less are not started.
const THREAD_MEMORY: usize = 16 * MEGABYTE;

/// A job that makes a table of rules from an aligned corpus. Files whose names end in `.gz` are gzipped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Extraction {
    /// Source sentences, one a line, with or without Moses's escapes.
    pub source: PathBuf,
    /// Their translations.
    pub target: PathBuf,
    /// The links of each pair, as `source-target`, counted from 0.
    pub alignment: PathBuf,
    /// The source sentences again, with their labels. Without this file, `source` carries them.
    pub trees: Option<PathBuf>,
    /// How labelled sentences are written. By default, as bracketed trees if there are `trees`, or else as text.
    pub input_format: Option<InputFormat>,
    /// Which labels the source gets.
    pub labelling: Labelling,
    /// Which rules are made.
    pub rules: RuleSettings,
    /// How they are scored and pruned.
    pub scoring: Scoring,
    /// Files of sentences in `input_format`. If there are any, only rules whose words fit one are kept.
    pub filters: Vec<PathBuf>,
    /// The model folder to write. It is made if need be, and holds the scratch file. A model that is there keeps its
    /// language model, unless another is given, and its weights and search settings, if the
    /// features are the same.
    pub out: PathBuf,
    /// An ARPA model of the target language, to compile into the folder. It is read whole, whatever `memory` is.
    pub language_model: Option<PathBuf>,
    /// Where to write the rules as a Moses text table too.
    pub moses_table: Option<PathBuf>,
    /// The most memory to use, in bytes. The result does not depend on it.
    pub memory: usize,
    /// The most threads, or 0 for every core. The result does not depend on it.
    pub threads: usize,
}

/// What an [`Extraction`] did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Extracted {
    /// The sentence pairs that were used.
    pub pairs: usize,
    /// The pairs that were skipped because one side was empty.
    pub skipped_pairs: usize,
    /// The distinct rules of the corpus.
    pub rules_made: u64,
    /// Those that were written, after filtering and pruning.
    pub rules_kept: u64,
    /// The most that the scratch file held.
    pub peak_scratch_bytes: u64,
    /// Whether the weights are those of the model that was in the folder.
    pub kept_weights: bool,
    /// Whether the model has a language model, given or kept.
    pub has_language_model: bool,
}

impl Extraction {
    /// The memory cap of a new job.
    pub const DEFAULT_MEMORY: usize = 2048 * MEGABYTE;
    /// The least memory cap.
    pub const MIN_MEMORY: usize = 48 * MEGABYTE;

    /// A job with the default scoring, for the source, target and alignment files in that order.
    pub fn new(corpus: [impl Into<PathBuf>; 3], rules: RuleSettings, out: impl Into<PathBuf>) -> Self {
        let [source, target, alignment] = corpus.map(Into::into);
        Self {
            source,
            target,
            alignment,
            trees: None,
            input_format: None,
            labelling: Labelling::default(),
            rules,
            scoring: Scoring::default(),
            filters: Vec::new(),
            out: out.into(),
            language_model: None,
            moses_table: None,
            memory: Self::DEFAULT_MEMORY,
            threads: 0,
        }
    }

    /// Does the job. If it fails or is cancelled, older files stay as they were.
    pub fn run(&self, watcher: Watcher) -> Result<Extracted> {
        let (summary, drafts) = self.draft(watcher)?;
        Draft::publish_all(drafts).map(|()| summary)
    }

    /// The untuned model around the table.
    fn config(&self, table: PathBuf, older: Option<&Config>) -> Config {
        let mut settings = TableSettings::new(table, self.scores());
        settings.max_span = settings.max_span.max(self.rules.max_span);
        let mut config = Config::with_glue(settings, None);
        if self.rules.smooth_labels {
            config
                .options
                .weights
                .named(&table_name(0))
                .expect("it was just added")
                .copy_from_slice(&UNTUNED_WEIGHTS);
        }
        let language_model = self.language_model.as_deref().or_else(|| older?.language_model());
        language_model.into_iter().for_each(|path| config.set_language_model(path));
        (config.options.input_format, config.options.labelling) = (self.format(), self.labelling.clone());
        config
    }

    /// The scores of each rule.
    fn scores(&self) -> usize {
        if self.rules.smooth_labels { SMOOTHED_SCORES } else { SCORES }
    }

    fn format(&self) -> InputFormat {
        self.input_format.unwrap_or(if self.trees.is_some() { InputFormat::Tree } else { InputFormat::Text })
    }

    /// All that is read or written, but for the text table.
    fn other_files(&self) -> impl Iterator<Item = PathBuf> {
        let inputs = [&self.source, &self.target, &self.alignment].into_iter();
        let inputs = inputs.chain(&self.trees).chain(&self.filters);
        let model = [&table_file(0), &table_file(1), LM_FILE, INI_FILE, PATTERNS_FILE]
            .map(|name| self.out.join(name));
        inputs.cloned().chain(model)
    }

    /// Writes the model, and the text table if one is wanted, without publishing them.
    fn draft(&self, watcher: Watcher) -> Result<(Extracted, Vec<Draft>)> {
        self.rules.check()?;
        self.scoring.check()?;
        require!(self.memory >= Self::MIN_MEMORY, "memory must be at least {}M", Self::MIN_MEMORY / MEGABYTE);
        let table = self.out.join(table_file(0));
        let older = self.out.join(INI_FILE).exists().then(|| Config::folder(&self.out, &[])).transpose()?;
        let mut config = self.config(table.clone(), older.as_ref());
        if let Some(path) = &self.moses_table {
            check_apart(path, self.other_files())?;
            older.iter().chain([&config]).try_for_each(|model| model.check_output(path, &[]))?;
        }
        let kept_weights = older.is_some_and(|older| config.inherit(older));
        let threads = Workers::new(self.threads)?.threads();
        let corpus = Corpus::read(self, self.memory - RESERVED - THREAD_MEMORY, watcher)?;
        std::fs::create_dir_all(&self.out).map_err(Error::io(&self.out))?;
        self.moses_table.iter().chain([&table]).try_for_each(|path| check_writable(path))?;
        let rest_of_model = config.draft(&self.out, Some(&table), watcher)?;

        let memory = self.memory - RESERVED - corpus.bytes();
        let workers = Workers::new(threads.min(memory / THREAD_MEMORY))?;
        let scratch = Scratch::new(&self.out, memory, workers.threads());
        let stages = Stages { job: self, corpus: &corpus, scratch: &scratch, workers: &workers, watcher };
        let (by_target, by_source) = (Sorter::new(&scratch, stages.parts()), Sorter::new(&scratch, 1));
        let instances = stages.enumerate(&by_target)?;
        let census = stages.count(&by_target, instances, &by_source)?;
        let (rules_kept, mut drafts) = stages.write(&by_source, &census, &table)?;
        drafts.extend(rest_of_model);
        let summary = Extracted {
            pairs: corpus.pairs.len(),
            skipped_pairs: corpus.skipped,
            rules_made: census.rules,
            rules_kept,
            peak_scratch_bytes: scratch.peak_disk_bytes(),
            kept_weights,
            has_language_model: config.language_model().is_some(),
        };
        Ok((summary, drafts))
    }
}
