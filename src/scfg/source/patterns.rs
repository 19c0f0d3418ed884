//! Labels made from patterns over words and tags.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::{Labelled, Source};
use crate::error::{Error, Result};
use crate::scfg::grammar::ANY_LABEL;
use crate::scfg::moses::escapes::unescape;
use crate::text::Lines;

const CLAUSE_EDGE: &str = "EOS";
const CLAUSE_MARKS: [&str; 12] = [",", ".", ";", ":", "!", "?", "，", "。", "；", "：", "！", "？"];

#[derive(Clone, Debug)]
enum Choice {
    Word(String),
    Tag(String),
}

#[derive(Clone, Debug)]
enum Element {
    /// A word that fits one of the choices.
    One(Vec<Choice>),
    /// Any number of words.
    Run {
        crosses_clauses: bool,
    },
    ClauseStart,
    ClauseEnd,
}

#[derive(Clone, Debug)]
struct Pattern {
    label: String,
    elements: Vec<Element>,
}

/// Lines such as `PERFECT: VAFIN ... VVPP|VVINF EOS`, each of which labels the spans that it matches.
///
/// A match gets the label unless it holds a shorter match of the same line.
#[derive(Clone, Debug)]
pub struct Patterns {
    pub(in crate::scfg) file: PathBuf,
    text: String,
    patterns: Vec<Pattern>,
}

/// A word, as patterns see it.
struct Token<'a> {
    word: Cow<'a, str>,
    tag: Option<&'a str>,
    ends_clause: bool,
}

impl Patterns {
    /// Reads a file of patterns.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(Lines::open(path.as_ref())?)
    }

    /// Reads patterns from anywhere.
    pub fn read(mut lines: Lines) -> Result<Self> {
        let (mut text, mut patterns) = (String::new(), Vec::new());
        while let Some(line) = lines.next_text()? {
            patterns.extend(Pattern::parse(&line).map_err(|problem| lines.error(problem))?);
            text.extend([&line, "\n"]);
        }
        if patterns.is_empty() {
            return Err(Error::Input(format!("{}: the file holds no pattern", lines.name().display())));
        }
        Ok(Self { file: lines.name().into(), text, patterns })
    }

    /// The text that they were read from.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn labels(&self, source: &Source) -> Vec<Labelled> {
        let tokens: Vec<_> = (source.plain_words().zip(source.tags()))
            .map(|(word, tag)| Token { ends_clause: CLAUSE_MARKS.contains(&&*word), word, tag })
            .collect();
        self.patterns.iter().flat_map(|pattern| pattern.labels(&tokens)).collect()
    }
}

impl Pattern {
    /// `None` for a blank line or a comment.
    fn parse(line: &str) -> Result<Option<Self>, String> {
        let fields: Vec<_> =
            line.split_ascii_whitespace().take_while(|field| !field.starts_with('#')).collect();
        let Some((head, fields)) = fields.split_first() else { return Ok(None) };
        let label = head.strip_suffix(':').filter(|label| !label.is_empty()).ok_or_else(|| {
            format!("expected a label, a colon and a space, as in `NP: ART NN`, but found `{head}`")
        })?;
        if label == ANY_LABEL {
            return Err(format!("every span has the label {ANY_LABEL} already; choose another"));
        }
        let element = |(index, &field)| match field {
            "..." | ".." => Ok(Element::Run { crosses_clauses: field == "..." }),
            CLAUSE_EDGE if index == 0 => Ok(Element::ClauseStart),
            CLAUSE_EDGE if index == fields.len() - 1 => Ok(Element::ClauseEnd),
            _ => choices(field).map(Element::One),
        };
        let elements = fields.iter().enumerate().map(element).collect::<Result<Vec<_>, _>>()?;
        if !elements.iter().any(|element| matches!(element, Element::One(_))) {
            return Err(format!("the pattern for `{label}` needs at least one word or tag"));
        }
        Ok(Some(Self { label: label.to_owned(), elements }))
    }

    /// For each place between words, the start of the shortest match that ends there.
    fn latest_starts(&self, tokens: &[Token]) -> Vec<Option<usize>> {
        let mut starts: Vec<_> = (0..=tokens.len()).map(Some).collect();
        for element in &self.elements {
            if let Element::One(_) = element {
                starts.pop();
                starts.insert(0, None);
            }
            for (index, token) in tokens.iter().enumerate() {
                match element {
                    Element::One(choices) if !token.fits(choices) => starts[index + 1] = None,
                    Element::Run { crosses_clauses } if *crosses_clauses || !token.ends_clause => {
                        starts[index + 1] = starts[index + 1].max(starts[index]);
                    }
                    Element::ClauseStart if !token.ends_clause => starts[index + 1] = None,
                    Element::ClauseEnd if !token.ends_clause => starts[index] = None,
                    _ => {}
                }
            }
        }
        starts
    }

    fn labels(&self, tokens: &[Token]) -> Vec<Labelled> {
        let mut labels: Vec<Labelled> = Vec::new();
        for (end, start) in self.latest_starts(tokens).into_iter().enumerate() {
            if let Some(start) = start.filter(|&start| labels.last().is_none_or(|last| last.start < start)) {
                labels.push(Labelled { start, end, label: self.label.clone() });
            }
        }
        labels
    }
}

impl Token<'_> {
    fn fits(&self, choices: &[Choice]) -> bool {
        choices.iter().any(|choice| match choice {
            Choice::Word(word) => *word == self.word,
            Choice::Tag(tag) => Some(&**tag) == self.tag,
        })
    }
}

/// Reads `TAG|"word"|...`.
fn choices(field: &str) -> Result<Vec<Choice>, String> {
    let (mut choices, mut rest) = (Vec::new(), Some(field));
    while let Some(text) = rest {
        // A bar inside quotation marks belongs to the word.
        let quoted = text.starts_with('"');
        let mut bars = text.match_indices('|').map(|(at, _)| at);
        let bar = bars.find(|&at| !quoted || (at > 2 && text[..at].ends_with('"')));
        let choice = &text[..bar.unwrap_or(text.len())];
        rest = bar.map(|at| &text[at + 1..]);
        choices.push(match choice.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(word) if !word.is_empty() => Choice::Word(unescape(word).into_owned()),
            _ if choice.contains('"') => {
                return Err(format!("`{choice}` is not one word in quotation marks"));
            }
            _ if choice.is_empty() => {
                return Err(format!("`{field}` needs a choice on each side of its `|`"));
            }
            _ if choice.contains("..") => return Err(format!("put spaces around the dots in `{field}`")),
            _ if choice == CLAUSE_EDGE => {
                return Err(format!("{CLAUSE_EDGE} may only stand alone, first or last in a pattern"));
            }
            _ => Choice::Tag(choice.to_owned()),
        });
    }
    Ok(choices)
}
