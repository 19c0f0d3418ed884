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
use crate::store::{check_apart, check_writable, replace_file, resolve};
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
    origin: Origin,
}

/// The file that a configuration was read from.
#[derive(Clone, Default)]
struct Origin {
    path: PathBuf,
    /// What its paths are relative to, if not the working directory.
    folder: Option<PathBuf>,
    /// Its text, but for its weights and its `[folder]`.
    unweighted: String,
}

impl Config {
    /// Reads a moses.ini. As in Moses, its paths are relative to the working directory, and output is escaped.
    ///
    /// Each override is a section's name and values, as `-name values` would give them to Moses.
    pub fn moses(path: impl AsRef<Path>, overrides: &[(String, Vec<String>)]) -> Result<Self> {
        let path = path.as_ref();
        let mut config = read::config(Ini::read(Lines::open(path)?, overrides)?, path, None)?;
        (config.options.escaped, config.options.copies_as_typed) = (true, true);
        Ok(config)
    }

    /// Reads the settings of a model folder, with overrides as for [`Config::moses`]. A file that
    /// [`Config::save_weights`] wrote may stand for the folder.
    pub fn folder(folder: impl AsRef<Path>, overrides: &[(String, Vec<String>)]) -> Result<Self> {
        let folder = folder.as_ref();
        let path = if folder.is_file() { folder.to_owned() } else { folder.join(INI_FILE) };
        read::config(Ini::read(Lines::open(&path)?, overrides)?, &path, path.parent())
    }

    /// The file that this was read from.
    pub fn file(&self) -> &Path {
        &self.origin.path
    }

    /// Writes the file that this was read from to `path`, with other weights. Overrides are not written.
    pub fn save_weights(&self, weights: &Weights, path: impl AsRef<Path>) -> Result<()> {
        let (path, Origin { folder, unweighted, .. }) = (path.as_ref(), &self.origin);
        let elsewhere = folder.as_ref().filter(|folder| resolve(&folder.join(INI_FILE)) != resolve(path));
        let elsewhere = elsewhere.and_then(|folder| resolve(&folder.join(".")));
        let way_back =
            elsewhere.map_or(String::new(), |folder| format!("[folder]\n{}\n\n", folder.display()));
        replace_file(path, format!("{}\n\n{way_back}[weight]\n{weights}", unweighted.trim_end()).as_bytes())
    }

    /// Fails now if [`Config::save_weights`] would fail later, or would replace one of `inputs` or of the model's files.
    pub fn check_savable(&self, path: impl AsRef<Path>, inputs: &[&Path]) -> Result<()> {
        self.check_output(path.as_ref(), inputs)?;
        check_writable(path.as_ref())
    }

    /// Fails if writing `path` would replace one of `inputs`, a table, the language model or the patterns.
    pub fn check_output(&self, path: impl AsRef<Path>, inputs: &[&Path]) -> Result<()> {
        let patterns = self.options.labelling.patterns.iter().map(|patterns| &*patterns.file);
        let own = self.features.iter().filter_map(Feature::path).chain(patterns);
        check_apart(path.as_ref(), own.chain(inputs.iter().copied()))
    }

    /// Takes the weights and search settings of a model with the same features, and says whether `other` is one.
    pub(super) fn inherit(&mut self, other: Self) -> bool {
        let Options { weights, pruning, drop_unknown, .. } = other.options;
        let alike = weights.same_features(&self.options.weights);
        if alike {
            (self.options.weights, self.options.pruning, self.options.drop_unknown) =
                (weights, pruning, drop_unknown);
            for (new, old) in self.features.iter_mut().zip(other.features) {
                new.tuneable = old.tuneable;
                if let (Kind::Table(new), Kind::Table(old)) = (&mut new.kind, old.kind) {
                    *new = TableSettings {
                        path: std::mem::take(&mut new.path),
                        max_span: new.max_span.max(old.max_span),
                        ..old
                    };
                }
            }
        }
        alike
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
            origin: Origin::default(),
        }
    }

    /// For each weight, whether it is tuned.
    pub(super) fn tuneable_values(&self) -> impl Iterator<Item = bool> {
        self.features.iter().flat_map(|feature| std::iter::repeat_n(feature.tuneable, feature.kind.values()))
    }

    pub(super) fn language_model(&self) -> Option<&Path> {
        self.features.iter().find(|feature| matches!(feature.kind, Kind::LanguageModel(_)))?.path()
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
