//! Writing a model folder: compiled tables, a compiled language model, and the file that names them.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::config::{Feature, INI_FILE, Kind, PATTERNS_FILE, TableSettings};
use super::model::{check_compiled, compile_text, is_compiled};
use super::moses::table::{compile_table, count_scores};
use super::{Config, Weights};
use crate::error::{Error, Result};
use crate::progress::Watcher;
use crate::store::Draft;
use crate::text::Lines;

pub(super) const LM_FILE: &str = "lm.safetensors";
const LM_NAME: &str = "LM0";
/// Stands for the built-in glue rules where a table's path would be.
const BUILT_IN: &str = "";
/// Moses's: a translation is any number of X, one after another.
const GLUE_RULES: &str = "\
<s> [X] ||| <s> [S] ||| 1 ||| 0-0
[X][S] </s> [X] ||| [X][S] </s> [S] ||| 1 ||| 0-0 1-1
[X][S] [X][X] [X] ||| [X][S] [X][X] [S] ||| 2.718 ||| 0-0 1-1";

pub(super) fn table_name(number: usize) -> String {
    format!("TranslationModel{number}")
}

pub(super) fn table_file(number: usize) -> String {
    format!("table{number}.safetensors")
}

impl Config {
    /// An untuned model of a Moses text table, and of these glue rules or else the usual ones.
    pub fn of_table(table: &Path, glue: Option<&Path>) -> Result<Self> {
        let settings = |path: &Path| {
            count_scores(Lines::open(path)?).map(|scores| TableSettings::new(path.into(), scores))
        };
        Ok(Self::with_glue(settings(table)?, glue.map(settings).transpose()?))
    }

    pub(super) fn with_glue(table: TableSettings, glue: Option<TableSettings>) -> Self {
        let glue = TableSettings { max_span: 1000, ..glue.unwrap_or(TableSettings::new(BUILT_IN.into(), 1)) };
        let penalties = [Kind::UnknownWords, Kind::Words, Kind::Rules];
        let penalties = penalties.map(|kind| Feature::new(format!("{}0", kind.type_name()), kind));
        let tables = [table, glue].into_iter().enumerate();
        let tables = tables.map(|(number, table)| Feature::new(table_name(number), Kind::Table(table)));
        Self::untuned(penalties.into_iter().chain(tables).collect())
    }

    /// Takes this ARPA file as the language model, in place of any other.
    pub fn set_language_model(&mut self, path: impl Into<PathBuf>) {
        let kind = Kind::LanguageModel(path.into());
        if let Some(old @ Feature { kind: Kind::LanguageModel(_), .. }) = self.features.first_mut() {
            old.kind = kind;
            return;
        }
        let feature = Feature::new(LM_NAME, kind);
        let mut weights: Weights = Self::untuned(vec![feature.clone()]).options.weights;
        self.options.weights.iter().for_each(|(name, values)| weights.push(name, values.iter().copied()));
        self.options.weights = weights;
        self.features.insert(0, feature);
    }

    /// Writes the model as a folder that [`Model::open`](super::Model::open) maps. A model that is already there
    /// is replaced only once all of the new one is on the disk.
    pub fn compile(&self, folder: impl AsRef<Path>, watcher: Watcher) -> Result<()> {
        Draft::publish_all(self.draft(folder.as_ref(), None, watcher)?)
    }

    /// The file that names the others is last. Those that are already where they belong get no draft, and
    /// nor does `pending`, which the caller writes.
    pub(super) fn draft(
        &self,
        folder: &Path,
        pending: Option<&Path>,
        watcher: Watcher,
    ) -> Result<Vec<Draft>> {
        self.options.check()?;
        let is_ready =
            |feature: &&Feature| feature.path() != pending && feature.path().is_some_and(is_compiled);
        self.features.iter().filter(is_ready).try_for_each(check_compiled)?;
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let (mut config, mut files, mut tables) = (self.clone(), Vec::new(), 0..);
        for feature in &mut config.features {
            let kind = feature.kind.clone();
            let Some(path) = feature.path_mut() else { continue };
            let name = if let Kind::Table(_) = kind {
                table_file(tables.next().unwrap_or(0))
            } else {
                LM_FILE.into()
            };
            let (from, to) = (std::mem::replace(path, name.into()), folder.join(&*path));
            if from != to {
                files.push(draft_file(&kind, &from, &to, folder, watcher)?);
            }
        }
        let patterns =
            config.options.labelling.patterns.as_ref().map(|patterns| (PATTERNS_FILE, patterns.text()));
        for (name, text) in patterns.into_iter().chain([(INI_FILE, &*config.to_ini())]) {
            let mut draft = Draft::new(&folder.join(name))?;
            draft.write_all(text.as_bytes()).map_err(Error::io(&folder.join(name)))?;
            files.push(draft);
        }
        Ok(files)
    }
}

fn draft_file(kind: &Kind, from: &Path, to: &Path, folder: &Path, watcher: Watcher) -> Result<Draft> {
    let mut draft = Draft::new(to)?;
    if from == BUILT_IN {
        compile_table(
            Lines::new(GLUE_RULES.as_bytes(), "the glue rules".as_ref()),
            1,
            draft,
            to,
            folder,
            watcher,
        )
    } else if is_compiled(from) {
        let mut file = std::fs::File::open(from).map_err(Error::io(from))?;
        std::io::copy(&mut file, &mut draft).map_err(Error::io(to))?;
        Ok(draft)
    } else {
        compile_text(kind, draft, to, folder, watcher)
    }
}
