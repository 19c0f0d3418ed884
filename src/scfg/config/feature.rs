//! The lines of a `[feature]` section.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::ini::truth;
use crate::scfg::grammar::MAX_FEATURES;

/// Stands for "no limit", as it is written in a file.
pub const UNLIMITED: usize = 0;

#[derive(Clone)]
pub struct TableSettings {
    pub path: PathBuf,
    pub features: usize,
    /// The most target sides of a source side.
    pub limit: usize,
    /// The most source words under a rule, under an X gap and under a labelled gap.
    pub max_span: usize,
    pub max_any_gap: usize,
    pub max_labelled_gap: usize,
}

impl TableSettings {
    pub fn new(path: PathBuf, features: usize) -> Self {
        Self { path, features, limit: 20, max_span: 20, max_any_gap: UNLIMITED, max_labelled_gap: UNLIMITED }
    }
}

#[derive(Clone)]
pub enum Kind {
    LanguageModel(PathBuf),
    UnknownWords,
    Words,
    Rules,
    Table(TableSettings),
}

impl Kind {
    /// Moses's name for it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::LanguageModel(_) => "KENLM",
            Self::UnknownWords => "UnknownWordPenalty",
            Self::Words => "WordPenalty",
            Self::Rules => "PhrasePenalty",
            Self::Table(_) => "PhraseDictionaryMemory",
        }
    }

    pub fn values(&self) -> usize {
        if let Self::Table(table) = self { table.features } else { 1 }
    }
}

#[derive(Clone)]
pub struct Feature {
    pub name: String,
    pub kind: Kind,
    /// Others are neither tuned nor shown in n-best lists.
    pub tuneable: bool,
}

fn number<T: FromStr>(key: &str, value: &str) -> Result<T, String> {
    value.parse().map_err(|_| format!("`{key}={value}` is not a whole number"))
}

/// `name key=value ...`, however it is spaced.
pub fn split_arguments(line: &str) -> Result<(String, Vec<(String, String)>), String> {
    let line = line.split('=').map(str::trim_ascii).collect::<Vec<_>>().join("=");
    let mut tokens = line.split_ascii_whitespace();
    let name = tokens.next().unwrap_or_default().to_owned();
    let arguments = tokens.map(|token| {
        let (key, value) =
            token.split_once('=').ok_or_else(|| format!("expected key=value, but found `{token}`"))?;
        Ok((key.to_ascii_lowercase(), value.to_owned()))
    });
    Ok((name, arguments.collect::<Result<_, String>>()?))
}

impl Feature {
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), tuneable: !matches!(kind, Kind::UnknownWords), kind }
    }

    /// A feature of Moses's type `type_name`, which is the one of this `number` in its file.
    pub fn of_type(type_name: &str, number: usize) -> Result<Self, String> {
        let kind = match type_name.to_ascii_lowercase().as_str() {
            "unknownwordpenalty" => Kind::UnknownWords,
            "wordpenalty" => Kind::Words,
            "phrasepenalty" => Kind::Rules,
            "kenlm" | "srilm" => Kind::LanguageModel(PathBuf::new()),
            "phrasedictionarymemory" | "phrasedictionaryondisk" => {
                Kind::Table(TableSettings::new(PathBuf::new(), 0))
            }
            other => {
                let remedy = if other.starts_with("phrasedictionary") || other == "probingpt" {
                    "name the text table that it was built from, as PhraseDictionaryMemory"
                } else if other.ends_with("lm") {
                    "name an ARPA file, as KENLM"
                } else {
                    "remove it and its weights, and tune again"
                };
                return Err(format!("{type_name} is not supported; {remedy}"));
            }
        };
        Ok(Self::new(format!("{type_name}{number}"), kind))
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match (key, &mut self.kind) {
            ("name", _) => value.clone_into(&mut self.name),
            ("tuneable", _) => {
                self.tuneable = truth(value).ok_or(format!("`{key}={value}` is neither true nor false"))?
            }
            ("path", Kind::LanguageModel(path) | Kind::Table(TableSettings { path, .. })) => {
                *path = value.into()
            }
            ("factor" | "input-factor" | "output-factor", _) if value == "0" => {}
            ("factor" | "input-factor" | "output-factor", _) => {
                return Err(format!("`{key}={value}`: factors are not supported; train on factor 0 alone"));
            }
            // None of these changes a score in Moses: the file decides the order.
            ("order" | "lazyken" | "load", Kind::LanguageModel(_)) => {}
            ("num-features", Kind::Table(table)) => table.features = number(key, value)?,
            ("num-features", _) if value == "1" => {}
            ("table-limit", Kind::Table(table)) => table.limit = number(key, value)?,
            ("max-span-default", Kind::Table(table)) => table.max_any_gap = number(key, value)?,
            ("max-span-labelled", Kind::Table(table)) => table.max_labelled_gap = number(key, value)?,
            _ => return Err(format!("`{key}={value}` is not supported for {}; remove it", self.name)),
        }
        Ok(())
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.kind {
            Kind::LanguageModel(path) | Kind::Table(TableSettings { path, .. }) => Some(path),
            _ => None,
        }
    }

    pub fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match &mut self.kind {
            Kind::LanguageModel(path) | Kind::Table(TableSettings { path, .. }) => Some(path),
            _ => None,
        }
    }

    pub fn check(&self) -> Result<(), String> {
        if self.path().is_some_and(|path| path.as_os_str().is_empty()) {
            return Err(format!("{} needs path=", self.name));
        }
        if !(1..=MAX_FEATURES).contains(&self.kind.values()) {
            return Err(format!("{} needs num-features=, from 1 to {MAX_FEATURES}", self.name));
        }
        Ok(())
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} name={}", self.kind.type_name(), self.name)?;
        match &self.kind {
            Kind::LanguageModel(path) => write!(out, " path={}", path.display())?,
            Kind::Table(TableSettings { path, features, limit, max_any_gap, max_labelled_gap, .. }) => {
                write!(out, " path={} num-features={features} table-limit={limit}", path.display())?;
                let gaps = [("default", max_any_gap), ("labelled", max_labelled_gap)];
                for (name, span) in gaps.into_iter().filter(|(_, span)| **span != UNLIMITED) {
                    write!(out, " max-span-{name}={span}")?;
                }
            }
            _ => {}
        }
        if self.tuneable == matches!(self.kind, Kind::UnknownWords) {
            write!(out, " tuneable={}", self.tuneable)?;
        }
        Ok(())
    }
}
