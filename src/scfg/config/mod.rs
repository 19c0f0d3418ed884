//! What a model is made of and how it is run, from a moses.ini or from a model folder's file of the same syntax.

mod feature;
mod ini;
mod read;

use std::fmt::Write;
use std::path::{Path, PathBuf};

pub use self::feature::{Feature, Kind, TableSettings, UNLIMITED};
use self::ini::Ini;
use super::{Labels, Options, Pruning, Weights};
use crate::error::Result;
use crate::store::{check_writable, replace_file};
use crate::text::Lines;

/// The names of a model folder's text files.
pub const INI_FILE: &str = "model.ini";
pub const PATTERNS_FILE: &str = "patterns.txt";
const FOLDER_VERSION: u32 = 1;

/// A model's files and settings. Nothing large has been read yet.
#[derive(Clone)]
pub struct Config {
    /// In the order of the weights.
    pub(super) features: Vec<Feature>,
    /// The settings that the file gives.
    pub options: Options,
    /// The file's `[input-file]`.
    pub input_file: Option<PathBuf>,
    /// Where the file's `[n-best-list]` is to go.
    pub n_best_file: Option<PathBuf>,
    /// The file as it was read, but for its weights.
    unweighted: String,
}

impl Config {
    /// Reads a moses.ini. As in Moses, its paths are relative to the working directory, and output is escaped.
    ///
    /// Each override is a section's name and values, as `-name values` would give them to Moses.
    pub fn moses(path: impl AsRef<Path>, overrides: &[(String, Vec<String>)]) -> Result<Self> {
        let path = path.as_ref();
        let mut config = read::config(Ini::read(Lines::open(path)?, overrides)?, path, Path::new(""))?;
        config.options.escaped = true;
        Ok(config)
    }

    /// Reads the settings of a model folder, with overrides as for [`Config::moses`].
    pub fn folder(folder: impl AsRef<Path>, overrides: &[(String, Vec<String>)]) -> Result<Self> {
        let path = Self::file_of(&folder);
        read::config(Ini::read(Lines::open(&path)?, overrides)?, &path, folder.as_ref())
    }

    /// The file that [`Config::folder`] reads.
    pub fn file_of(folder: impl AsRef<Path>) -> PathBuf {
        folder.as_ref().join(INI_FILE)
    }

    /// Writes the file that this was read from to `path`, with other weights and nothing else changed.
    pub fn save_weights(&self, weights: &Weights, path: impl AsRef<Path>) -> Result<()> {
        replace_file(
            path.as_ref(),
            format!("{}\n\n[weight]\n{weights}", self.unweighted.trim_end()).as_bytes(),
        )
    }

    /// Fails now if [`Config::save_weights`] would fail later for want of a folder or of permission.
    pub fn check_writable(path: impl AsRef<Path>) -> Result<()> {
        check_writable(path.as_ref())
    }

    /// A model of these features, with the weights that Moses starts from.
    pub(super) fn untuned(features: Vec<Feature>) -> Self {
        let mut weights = Weights::default();
        for Feature { name, kind, .. } in &features {
            let weight = match kind {
                Kind::LanguageModel(_) => 0.5,
                Kind::Words => -1.0,
                Kind::UnknownWords | Kind::Table(TableSettings { features: 1, .. }) => 1.0,
                Kind::Rules | Kind::Table(_) => 0.2,
            };
            weights.push(name, vec![weight; kind.values()]);
        }
        Self {
            features,
            options: Options::new(weights),
            input_file: None,
            n_best_file: None,
            unweighted: String::new(),
        }
    }

    /// For each weight, whether it is tuned.
    pub(super) fn tuneable_values(&self) -> impl Iterator<Item = bool> {
        self.features.iter().flat_map(|feature| std::iter::repeat_n(feature.tuneable, feature.kind.values()))
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &TableSettings> {
        self.features
            .iter()
            .filter_map(|feature| if let Kind::Table(table) = &feature.kind { Some(table) } else { None })
    }

    /// The text of a model folder's file.
    pub(super) fn to_ini(&self) -> String {
        let Options { weights, pruning, input_format, labelling, drop_unknown, .. } = &self.options;
        let default = Pruning::default();
        let lines = |values: &mut dyn Iterator<Item = String>| Some(values.collect::<Vec<_>>().join("\n"));
        fn changed<T: PartialEq + ToString>(value: T, default: T) -> Option<String> {
            (value != default).then(|| value.to_string())
        }
        let sections = [
            ("format-version", Some(FOLDER_VERSION.to_string())),
            ("input-format", Some(input_format.to_string())),
            ("labels", changed(labelling.labels, Labels::default())),
            ("patterns", labelling.patterns.as_ref().map(|_| PATTERNS_FILE.to_owned())),
            ("cube-pruning-pop-limit", Some(pruning.pop_limit.to_string())),
            ("stack", changed(pruning.stack, default.stack)),
            ("rule-limit", changed(pruning.rule_limit, default.rule_limit)),
            ("beam-threshold", changed(pruning.beam_threshold, default.beam_threshold)),
            ("margin", pruning.margin.map(|margin| margin.to_string())),
            ("exhaustive", changed(pruning.exhaustive, false)),
            ("drop-unknown", changed(*drop_unknown, false)),
            ("max-chart-span", lines(&mut self.tables().map(|table| table.max_span.to_string()))),
            ("feature", lines(&mut self.features.iter().map(Feature::to_string))),
        ];
        let mut text = String::new();
        for (name, values) in sections {
            values.into_iter().for_each(|values| _ = write!(text, "[{name}]\n{values}\n\n"));
        }
        format!("{text}[weight]\n{weights}")
    }
}
