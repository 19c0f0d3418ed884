//! A translation model: rule tables, a language model, and the settings that came with them.

use std::io::{Cursor, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::config::{Feature, Kind, TableSettings};
use super::grammar::{ANY_LABEL, Grammar};
use super::lm::{LanguageModel, compile_arpa};
use super::moses::escapes::read_token;
use super::moses::table::compile_table;
use super::{Config, Options};
use crate::error::{Error, Result};
use crate::progress::{UNWATCHED, Watcher};
use crate::store::{Bytes, FormatError};
use crate::text::{Interner, Lines};

/// Marks a word that has not been looked up yet.
const UNSEEN: u32 = u32::MAX;
/// A table's number fits a byte.
const MAX_TABLES: usize = 100;

/// Any other file is text.
pub(super) fn is_compiled(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "safetensors")
}

/// Compiles the text file of a table or a language model to `out`, whose name in errors is `out_name`.
pub(super) fn compile_text<W: Write + Seek>(
    kind: &Kind,
    out: W,
    out_name: &Path,
    scratch: &Path,
    watcher: Watcher,
) -> Result<W> {
    match kind {
        Kind::Table(TableSettings { path, .. }) if path.join("Misc.dat").exists() => {
            Err(Error::Input(format!(
                "{}: Moses's on-disk tables are not supported; name the text table that it was built from",
                path.display()
            )))
        }
        Kind::Table(TableSettings { path, features, .. }) => {
            // Moses's training scripts leave out the `.gz`.
            let gzipped = PathBuf::from(format!("{}.gz", path.display()));
            let path = if !path.exists() && gzipped.exists() { &gzipped } else { path };
            compile_table(Lines::open(path)?, *features, out, out_name, scratch, watcher)
        }
        Kind::LanguageModel(path) => compile_arpa(Lines::open(path)?, out, out_name, watcher),
        _ => Ok(out),
    }
}

fn load(kind: &Kind, path: &Path, watcher: Watcher) -> Result<Bytes> {
    if is_compiled(path) {
        return Bytes::map(path);
    }
    Ok(Bytes::copied(
        compile_text(kind, Cursor::new(Vec::new()), path, &std::env::temp_dir(), watcher)?.get_ref(),
    ))
}

fn load_language_model(kind: &Kind, path: &Path, watcher: Watcher) -> Result<LanguageModel> {
    LanguageModel::new(load(kind, path, watcher)?).map_err(FormatError::named(path.display()))
}

/// Fails if a model could not open this feature's compiled file.
pub(super) fn check_compiled(feature: &Feature) -> Result<()> {
    match &feature.kind {
        Kind::Table(settings) => Table::load(feature, settings, 0, UNWATCHED).map(drop),
        Kind::LanguageModel(path) => load_language_model(&feature.kind, path, UNWATCHED).map(drop),
        _ => Ok(()),
    }
}

pub(super) struct Table {
    pub name: String,
    pub settings: TableSettings,
    pub grammar: Grammar,
    /// Where its scores are among a translation's values.
    pub first_value: usize,
    /// The model's number for each of the grammar's labels, and the reverse.
    pub model_labels: Vec<u32>,
    pub own_labels: Vec<Option<u32>>,
    /// The language model's number for each target word, found at its first use.
    lm_words: Vec<AtomicU32>,
}

impl Table {
    fn load(
        feature: &Feature,
        settings: &TableSettings,
        first_value: usize,
        watcher: Watcher,
    ) -> Result<Self> {
        let named = FormatError::named(settings.path.display());
        let grammar = Grammar::new(load(&feature.kind, &settings.path, watcher)?).map_err(&named)?;
        if grammar.features != settings.features {
            let problem = format!(
                "the rules have {} scores, but num-features is {}",
                grammar.features, settings.features
            );
            return Err(named(FormatError::Metadata { key: "features", problem }));
        }
        let lm_words = (0..grammar.target_words.len()).map(|_| AtomicU32::new(UNSEEN)).collect();
        let (name, settings) = (feature.name.clone(), settings.clone());
        Ok(Self {
            name,
            settings,
            grammar,
            first_value,
            model_labels: Vec::new(),
            own_labels: Vec::new(),
            lm_words,
        })
    }

    pub fn damaged(&self) -> Error {
        FormatError::named(self.settings.path.display())(FormatError::Damaged)
    }
}

pub(super) struct Parts {
    pub config: Config,
    pub tables: Vec<Table>,
    pub lm: Option<(LanguageModel, PathBuf)>,
    /// The labels of all tables.
    pub labels: Interner,
}

impl Parts {
    pub fn language_model(&self) -> Option<&LanguageModel> {
        self.lm.as_ref().map(|(model, _)| model)
    }

    pub fn lm_word(&self, plain: &str) -> u32 {
        self.language_model().map_or(0, |model| model.word(plain))
    }

    /// The language model's number for a table's target word, if there is such a word.
    pub fn lm_word_of(&self, table: &Table, word: u32) -> Option<u32> {
        let known = table.lm_words.get(word as usize)?;
        if known.load(Ordering::Relaxed) == UNSEEN {
            known
                .store(self.lm_word(&read_token(table.grammar.target_words.string(word))), Ordering::Relaxed);
        }
        Some(known.load(Ordering::Relaxed))
    }

    /// Each feature's kind, and the place of its first value.
    pub fn layout(&self) -> impl Iterator<Item = (&Feature, usize)> {
        layout(&self.config)
    }
}

fn layout(config: &Config) -> impl Iterator<Item = (&Feature, usize)> {
    config
        .features
        .iter()
        .scan(0, |next, feature| Some((feature, std::mem::replace(next, *next + feature.kind.values()))))
}

/// An immutable translation model. Clones share it, and any number of threads may use it.
#[derive(Clone)]
pub struct Model(pub(super) Arc<Parts>);

impl Model {
    /// Maps the model in a folder. Its files may be replaced by rename while it is open, but not written in place.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::load(&Config::folder(folder, &[])?, UNWATCHED)
    }

    /// Maps the compiled files that `config` names, and reads the text ones.
    pub fn load(config: &Config, watcher: Watcher) -> Result<Self> {
        config.options.check()?;
        crate::error::require!(
            config.tables().count() <= MAX_TABLES,
            "at most {MAX_TABLES} tables are supported"
        );
        let (mut tables, mut lm) = (Vec::new(), None);
        for (feature, first_value) in layout(config) {
            match &feature.kind {
                Kind::Table(settings) => tables.push(Table::load(feature, settings, first_value, watcher)?),
                Kind::LanguageModel(path) => {
                    lm = Some((load_language_model(&feature.kind, path, watcher)?, path.clone()));
                }
                _ => {}
            }
        }
        let mut labels = Interner::new(&[ANY_LABEL]);
        for Table { grammar, model_labels, .. } in &mut tables {
            model_labels.extend(
                (0..grammar.labels.len() as u32).map(|own| labels.number(grammar.labels.string(own))),
            );
        }
        for Table { grammar, own_labels, .. } in &mut tables {
            own_labels.extend(labels.strings().iter().map(|label| grammar.labels.number(label)));
        }
        Ok(Self(Arc::new(Parts { config: config.clone(), tables, lm, labels })))
    }

    /// The weights and settings that came with the model.
    pub fn options(&self) -> Options {
        self.0.config.options.clone()
    }

    /// The number of rules in all its tables.
    pub fn rules(&self) -> u64 {
        self.0.tables.iter().map(|table| table.grammar.rules).sum()
    }
}
