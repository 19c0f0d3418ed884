//! The syntax of a moses.ini: `[name]`, then one value a line.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::text::Lines;

/// Moses's other names for sections.
const SHORT_NAMES: [(&str, &str); 8] = [
    ("b", "beam-threshold"),
    ("cbp", "cube-pruning-pop-limit"),
    ("dl", "distortion-limit"),
    ("du", "drop-unknown"),
    ("i", "input-file"),
    ("s", "stack"),
    ("th", "threads"),
    ("v", "verbose"),
];

/// The sections that are written anew when weights are saved.
const REWRITTEN: [&str; 3] = ["weight", "weight-overwrite", "folder"];

pub struct Value {
    pub text: String,
    line: Option<usize>,
}

pub struct Section {
    pub name: String,
    pub values: Vec<Value>,
    path: PathBuf,
    /// `None` for an override.
    line: Option<usize>,
}

impl Section {
    fn new(name: &str, path: &Path, line: Option<usize>) -> Self {
        let name = name.trim_ascii().to_ascii_lowercase();
        let long = SHORT_NAMES.iter().find(|(short, _)| *short == name);
        Self {
            name: long.map_or(name, |(_, long)| (*long).to_owned()),
            values: Vec::new(),
            path: path.into(),
            line,
        }
    }

    /// An error at one of the values, or else at the section's name.
    pub fn error(&self, value: Option<&Value>, problem: impl std::fmt::Display) -> Error {
        match value.map_or(self.line, |value| value.line) {
            Some(line) => Error::Syntax {
                path: self.path.clone(),
                line,
                problem: format!("[{}]: {problem}", self.name),
            },
            None => Error::Options(format!("-{}: {problem}", self.name)),
        }
    }

    pub fn parse<T: FromStr>(&self, value: &Value) -> Result<T> {
        value
            .text
            .parse()
            .map_err(|_| self.error(Some(value), format!("`{}` is not a usable value", value.text)))
    }

    /// The one value.
    pub fn single<T: FromStr>(&self) -> Result<T> {
        match &self.values[..] {
            [value] => self.parse(value),
            values => Err(self.error(values.get(1), "expected one value")),
        }
    }

    pub fn texts(&self) -> Vec<String> {
        self.values.iter().map(|value| value.text.to_ascii_lowercase()).collect()
    }

    /// A switch is on unless its value says otherwise.
    pub fn switch(&self) -> Result<bool> {
        let text = self.texts().concat();
        truth(&text)
            .or(text.is_empty().then_some(true))
            .ok_or_else(|| self.error(self.values.first(), "expected true or false"))
    }
}

pub fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" => Some(true),
        "0" | "false" | "no" => Some(false),
        _ => None,
    }
}

pub struct Ini {
    pub sections: Vec<Section>,
    /// The file, without the sections of [`REWRITTEN`].
    pub unweighted: String,
}

impl Ini {
    /// An override takes the place of the section of its name. As in Moses, a repeated section continues.
    pub fn read(mut lines: Lines, overrides: &[(String, Vec<String>)]) -> Result<Self> {
        let (mut sections, mut unweighted, mut current) = (Vec::<Section>::new(), String::new(), None);
        while let Some(line) = lines.next_text()? {
            // A folder's path may hold a `#`.
            let is_path = line.starts_with('/')
                && current.is_some_and(|current: usize| sections[current].name == "folder");
            let text = if is_path { &line } else { line.split('#').next().unwrap_or_default().trim_ascii() };
            if let Some(name) = text.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
                let new = Section::new(name, lines.name(), Some(lines.number()));
                current = sections.iter().position(|old| old.name == new.name).or(Some(sections.len()));
                sections.extend((current == Some(sections.len())).then_some(new));
            } else if !text.is_empty() {
                let current =
                    current.ok_or_else(|| lines.error("expected a section's name, such as [feature]"))?;
                sections[current].values.push(Value { text: text.to_owned(), line: Some(lines.number()) });
            }
            if current.is_none_or(|current| !REWRITTEN.contains(&&*sections[current].name)) {
                unweighted.extend([&line, "\n"]);
            }
        }
        for (name, values) in overrides {
            let mut new = Section::new(name, lines.name(), None);
            new.values.extend(values.iter().map(|text| Value { text: text.clone(), line: None }));
            // Glue rules keep their span when only the first table's is given.
            let old = sections.extract_if(.., |old| old.name == new.name).next();
            if let Some(old) = old.filter(|old| old.name == "max-chart-span") {
                new.values.extend(old.values.into_iter().skip(values.len()));
            }
            sections.push(new);
        }
        Ok(Self { sections, unweighted })
    }

    pub fn take(&mut self, name: &str) -> Option<Section> {
        let index = self.sections.iter().position(|section| section.name == name)?;
        Some(self.sections.remove(index))
    }
}
