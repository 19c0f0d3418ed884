//! Reading ARPA files, as KenLM, SRILM, IRSTLM and others write them.

use std::borrow::Cow;
use std::io::{Seek, Write};
use std::path::Path;

use super::build::{Builder, MAX_NGRAMS};
use crate::error::{Error, Result};
use crate::progress::{Watcher, report_seldom};
use crate::scfg::grammar::{MARKERS, UNKNOWN};
use crate::scfg::moses::escapes::read_token;
use crate::text::Lines;

/// How other kinds of model begin, and what to do about them.
const OTHER_FORMATS: [(&str, &str); 6] = [
    ("SRILM_BINARY", "SRILM's binary format is not supported; convert it with `ngram -write-lm`"),
    ("mmap lm", "KenLM's binary format is not supported; give the ARPA file that it was built from"),
    ("blmt", "IRSTLM's binary format is not supported; convert it with `compile-lm --text=yes`"),
    ("Qblmt", "IRSTLM's binary format is not supported; convert it with `compile-lm --text=yes`"),
    ("iARPA", "IRSTLM's iARPA format is not supported; convert it with `compile-lm --text=yes`"),
    ("qARPA", "IRSTLM's quantised format is not supported; give the ARPA file that it was made from"),
];
/// Stands for the logarithm of 0, as SRILM writes it.
const LOG_ZERO: f32 = -99.0;
/// IRSTLM's rounding can give a probability a little above 1.
const MOST_ROUNDING: f32 = 0.1;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Preamble,
    Counts,
    Ngrams { order: usize, seen: usize },
    End,
}

struct Reader {
    section: Section,
    counts: Vec<usize>,
    builder: Builder,
    words: Vec<u32>,
}

fn logarithm(field: &str) -> Result<f32, String> {
    match field.parse::<f32>() {
        Ok(f32::NEG_INFINITY) => Ok(LOG_ZERO),
        Ok(value) if value.abs() < 1e9 => Ok(value),
        _ => Err(format!("expected a base-10 logarithm, but found `{field}`")),
    }
}

fn word(token: &str) -> Cow<'_, str> {
    read_token(if token == "<UNK>" { MARKERS[UNKNOWN as usize].trim_start() } else { token })
}

impl Reader {
    fn line(&mut self, line: &str) -> Result<(), String> {
        match self.section {
            _ if line.is_empty() => {}
            Section::Preamble if line.eq_ignore_ascii_case("\\data\\") => self.section = Section::Counts,
            Section::Preamble => {
                if let Some((_, remedy)) = OTHER_FORMATS.iter().find(|(start, _)| line.starts_with(start)) {
                    return Err((*remedy).to_owned());
                }
            }
            Section::End => {}
            _ if line.starts_with('\\') => self.heading(line)?,
            Section::Counts => self.count(line)?,
            Section::Ngrams { order, seen } => {
                self.ngram(line, order)?;
                self.section = Section::Ngrams { order, seen: seen + 1 };
            }
        }
        Ok(())
    }

    fn count(&mut self, line: &str) -> Result<(), String> {
        let expected = format!("ngram{}=", self.counts.len() + 1);
        let line = line.split_ascii_whitespace().collect::<String>().to_ascii_lowercase();
        let count = line.strip_prefix(&expected).and_then(|count| count.parse().ok());
        self.counts.push(count.ok_or(format!("expected `ngram {}=COUNT`", self.counts.len() + 1))?);
        Ok(())
    }

    fn heading(&mut self, line: &str) -> Result<(), String> {
        let mut next = 1;
        if let Section::Ngrams { order, seen } = self.section {
            let promised = self.counts[order - 1];
            if seen != promised {
                return Err(format!("the header promises {promised} {order}-grams, but there are {seen}"));
            }
            next = order + 1;
        }
        let ends = line.eq_ignore_ascii_case("\\end\\");
        self.section = if next <= self.counts.len() && line.eq_ignore_ascii_case(&format!("\\{next}-grams:"))
        {
            Section::Ngrams { order: next, seen: 0 }
        } else if ends && next > 1 && self.counts[next - 1..].iter().all(|&count| count == 0) {
            Section::End
        } else {
            return Err(format!(
                "`{line}` does not follow from the {} counts in the header",
                self.counts.len()
            ));
        };
        Ok(())
    }

    fn ngram(&mut self, line: &str, order: usize) -> Result<(), String> {
        let malformed = || format!("expected a probability, {order} words and perhaps a back-off");
        let mut fields = line.split_ascii_whitespace();
        let probability = match logarithm(fields.next().ok_or_else(malformed)?)? {
            value if value > MOST_ROUNDING => {
                return Err(format!("{value} is not the logarithm of a probability"));
            }
            value => value.min(0.0),
        };
        let first = fields.clone().next().ok_or_else(malformed)?;
        self.words.clear();
        for token in fields.by_ref().take(order).filter(|_| order > 1) {
            let number = self.builder.words.get(&word(token));
            self.words.push(number.ok_or_else(|| format!("the word `{token}` is not among the 1-grams"))?);
        }
        let backoff = fields.next().map_or(Ok(0.0), logarithm)?;
        // Nothing backs off to the highest order.
        let backoff = if order < self.counts.len() { backoff } else { 0.0 };
        match order {
            _ if fields.next().is_some() => return Err(malformed()),
            _ if self.builder.len() > MAX_NGRAMS => {
                return Err(format!("there are over {MAX_NGRAMS} n-grams"));
            }
            1 => self.builder.add_word(&word(first), probability, backoff),
            _ if self.words.len() < order => return Err(malformed()),
            _ => self.builder.add(&self.words, probability, backoff),
        }
        Ok(())
    }
}

/// Writes the model of an ARPA file to `out`, whose name in errors is `out_name`.
pub fn compile_arpa<W: Write + Seek>(
    mut lines: Lines,
    out: W,
    out_name: &Path,
    watcher: Watcher,
) -> Result<W> {
    let mut reader =
        Reader { section: Section::Preamble, counts: Vec::new(), builder: Builder::new(), words: Vec::new() };
    while let Some(line) = lines.next_text()? {
        reader.line(line.trim_ascii()).map_err(|problem| lines.error(problem))?;
        let total = reader.counts.iter().fold(0_u64, |sum, &count| sum.saturating_add(count as u64));
        report_seldom(watcher, "n-grams", lines.number() as u64, Some(total))?;
    }
    match reader.section {
        Section::End => reader.builder.write(out).map_err(Error::io(out_name)),
        Section::Preamble => Err(lines.error("this is not an ARPA file: it has no `\\data\\` line")),
        _ => Err(lines.error("the file is cut short: it has no `\\end\\` line")),
    }
}
