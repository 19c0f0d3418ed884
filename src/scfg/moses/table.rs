//! Reading Moses's text tables of rules.

use std::io::{Seek, Write};
use std::path::Path;

use super::escapes::{read_token, unescape};
use crate::error::{Error, Result};
use crate::progress::{Watcher, report_seldom};
use crate::scfg::grammar::{
    ANY_LABEL, GrammarWriter, MARKERS, MAX_FEATURES, MAX_LABELS, MAX_SYMBOLS, Piece, Symbol, Words,
    floored_log,
};
use crate::store::{Scratch, Sorter};
use crate::text::{Interner, Lines};

const LAYOUT: &str = "expected `source ||| target ||| scores ||| alignment`";
const SORTING_MEMORY: usize = 1 << 30;

/// The source and target labels of `[NP][X]`. Any other token is a word.
fn gap_labels(token: &str) -> Option<(&str, &str)> {
    let labels = token.strip_prefix('[')?.strip_suffix(']')?.split_once("][")?;
    (!labels.0.is_empty() && !labels.1.is_empty()).then_some(labels)
}

/// The two places of a link such as `0-1`.
pub fn read_link(link: &str) -> Option<(usize, usize)> {
    let (source, target) = link.split_once('-')?;
    source.parse().ok().zip(target.parse().ok())
}

/// A side's right-hand tokens, and its left-hand label.
fn side<'a>(field: &'a str, name: &str) -> Result<(Vec<&'a str>, &'a str), String> {
    let mut tokens: Vec<_> = field.split_ascii_whitespace().collect();
    let last = tokens.pop().filter(|last| gap_labels(last).is_none());
    let label =
        last.and_then(|last| last.strip_prefix('[')?.strip_suffix(']')).filter(|label| !label.is_empty());
    let label = label.ok_or_else(|| {
        format!(
            "the {name} side does not end with a label such as [X]; phrase-based and Hiero-format tables are not \
             supported, so extract a hierarchical one"
        )
    })?;
    if tokens.len() > MAX_SYMBOLS {
        return Err(format!("the {name} side is longer than the limit of {MAX_SYMBOLS} symbols"));
    }
    match tokens.iter().find(|token| token.trim_matches('|').contains('|')) {
        Some(token) => Err(format!(
            "`{token}`: factors are not supported; train on factor 0 alone, or write `|` in a word as `&#124;`"
        )),
        None => Ok((tokens, label)),
    }
}

struct Parser {
    source_words: Interner,
    target_words: Interner,
    labels: Interner,
    source: Vec<Symbol>,
    target: Vec<Piece>,
    scores: Vec<f32>,
}

impl Parser {
    fn label(&mut self, label: &str) -> Result<u32, String> {
        let number = self.labels.number(&unescape(label));
        if (number as usize) < MAX_LABELS {
            Ok(number)
        } else {
            Err(format!("there are over {MAX_LABELS} labels"))
        }
    }

    fn rule(&mut self, line: &str, features: usize) -> Result<(), String> {
        let mut fields = line.split("|||");
        let (Some(source), Some(target), Some(scores)) = (fields.next(), fields.next(), fields.next()) else {
            return Err(LAYOUT.into());
        };
        let ((source, source_head), (target, target_head)) =
            (side(source, "source")?, side(target, "target")?);
        if source.is_empty() {
            return Err("the source side is empty".into());
        }
        self.source.clear();
        for token in &source {
            let symbol = match gap_labels(token) {
                Some((source, target)) => Symbol::gap(self.label(source)?, self.label(target)?),
                None => Symbol::word(self.source_words.number(&read_token(token))),
            };
            self.source.push(symbol);
        }
        let head = Symbol::head(self.label(source_head)?, self.label(target_head)?);
        self.source.push(head);
        self.link(&source, &target, fields.next().unwrap_or(""))?;
        // After the counts. Properties, in braces, change no score.
        if fields.nth(1).is_some_and(|sparse| sparse.trim_ascii().starts_with(|c| c != '{')) {
            return Err("sparse features are not supported; empty the sixth field, and tune again".into());
        }
        self.read_scores(scores, features)
    }

    /// Makes the target side, whose gaps only the alignment ties to the source's.
    fn link(&mut self, source: &[&str], target: &[&str], alignment: &str) -> Result<(), String> {
        const UNLINKED: Piece = Piece::gap(MAX_SYMBOLS);
        self.target.clear();
        self.target.extend(target.iter().map(|token| match gap_labels(token) {
            Some(_) => UNLINKED,
            None => Piece::word(self.target_words.number(token)),
        }));
        let gaps_before =
            |end: usize| self.source[..end].iter().filter(|symbol| symbol.as_word().is_none()).count();
        for point in alignment.split_ascii_whitespace() {
            let (from, to) = read_link(point)
                .filter(|&(from, to)| from < source.len() && to < target.len())
                .ok_or_else(|| format!("the link `{point}` does not join a source and a target symbol"))?;
            match (gap_labels(source[from]), gap_labels(target[to])) {
                (None, None) => {}
                (Some((_, label)), Some((_, same))) if label == same => {
                    let gap = Piece::gap(gaps_before(from));
                    if self.target[to] != gap && (self.target[to] != UNLINKED || self.target.contains(&gap)) {
                        return Err(format!("the link `{point}` is the second of a non-terminal"));
                    }
                    self.target[to] = gap;
                }
                _ => return Err(format!("the link `{point}` joins `{}` to `{}`", source[from], target[to])),
            }
        }
        let linked = (0..gaps_before(source.len())).all(|gap| self.target.contains(&Piece::gap(gap)));
        if linked && !self.target.contains(&UNLINKED) {
            Ok(())
        } else {
            Err("a non-terminal has no link".into())
        }
    }

    fn read_scores(&mut self, field: &str, features: usize) -> Result<(), String> {
        self.scores.clear();
        for text in field.split_ascii_whitespace() {
            let score = text.parse::<f64>().ok().filter(|score| (0.0..f64::INFINITY).contains(score));
            let score = score.ok_or_else(|| format!("expected a probability, but found `{text}`"))?;
            self.scores.push(floored_log(score));
        }
        let found = self.scores.len();
        if found == features { Ok(()) } else { Err(format!("expected {features} scores, but found {found}")) }
    }
}

/// The number of scores in a table's first rule.
pub fn count_scores(mut lines: Lines) -> Result<usize> {
    while let Some(line) = lines.next_text()? {
        if !line.trim_ascii().is_empty() {
            let count = line.split("|||").nth(2).map_or(0, |scores| scores.split_ascii_whitespace().count());
            let problem = || lines.error(format!("{LAYOUT}, with 1 to {MAX_FEATURES} scores"));
            return Some(count).filter(|count| (1..=MAX_FEATURES).contains(count)).ok_or_else(problem);
        }
    }
    Err(lines.error("the table has no rules"))
}

/// Writes the grammar of a text table. Rules past [`SORTING_MEMORY`] wait in a scratch file in the folder `scratch`.
pub fn compile_table<W: Write + Seek>(
    mut lines: Lines,
    features: usize,
    out: W,
    out_name: &Path,
    scratch: &Path,
    watcher: Watcher,
) -> Result<W> {
    let mut parser = Parser {
        source_words: Interner::new(&MARKERS),
        target_words: Interner::new(&[]),
        labels: Interner::new(&[ANY_LABEL]),
        source: Vec::new(),
        target: Vec::new(),
        scores: Vec::new(),
    };
    let scratch = Scratch::new(scratch, SORTING_MEMORY, 1);
    let sorter = Sorter::new(&scratch, 1);
    let (mut batch, mut record, mut rules) = (sorter.batch(), Vec::<u32>::new(), 0);
    while let Some(line) = lines.next_text()? {
        if line.trim_ascii().is_empty() {
            continue;
        }
        parser.rule(&line, features).map_err(|problem| lines.error(problem))?;
        record.clear();
        // Turned so that the kind of a symbol is in its low bits, which makes a word a small number.
        record.extend(parser.source.iter().map(|symbol| symbol.0.rotate_left(2)));
        record.extend(parser.scores.iter().map(|score| score.to_bits()));
        record.extend(parser.target.iter().map(|piece| piece.0.rotate_left(2)));
        batch.push(0, &record)?;
        rules += 1;
        report_seldom(watcher, "rules read", rules, None)?;
    }
    batch.finish()?;

    let failed = Error::io(out_name);
    let (mut writer, mut written) = (GrammarWriter::new(out, features).map_err(&failed)?, 0);
    let Parser { source, target, .. } = &mut parser;
    sorter.drain(0, |record| {
        let symbol = |cell: &u32| Symbol(cell.rotate_right(2));
        let head =
            record.iter().position(|cell| symbol(cell).is_head()).expect("each source side has a head");
        let (scores, pieces) = record[head + 1..].split_at(features);
        source.clear();
        source.extend(record[..=head].iter().map(symbol));
        target.clear();
        target.extend(pieces.iter().map(|cell| Piece(cell.rotate_right(2))));
        writer.add(source, target, bytemuck::cast_slice(scores)).map_err(&failed)?;
        written += 1;
        report_seldom(watcher, "rules written", written, Some(rules))
    })?;
    let [source, target, labels] =
        [&parser.source_words, &parser.target_words, &parser.labels].map(Interner::strings);
    writer.finish(&Words { source, target, labels }).map_err(failed)
}
