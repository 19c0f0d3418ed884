//! Writing scored rules as a Moses text table.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::corpus::Corpus;
use super::record::{SOURCE, SourceCell, TARGET, as_word, link_places};
use super::score::Scored;
use crate::error::{Error, Result};
use crate::scfg::moses::escapes::escape;
use crate::store::Draft;
use crate::text::{Interner, is_gzipped};

enum Out {
    Plain(Draft),
    Gzip(Box<BufWriter<GzEncoder<Draft>>>),
}

pub struct TextTable {
    out: Out,
    path: PathBuf,
    /// Both sides' words, and the labels, in Moses's spelling.
    words: [Vec<String>; 2],
    labels: Vec<String>,
    line: Vec<u8>,
}

impl TextTable {
    pub fn new(path: &Path, corpus: &Corpus) -> Result<Self> {
        let draft = Draft::new(path)?;
        let out = match is_gzipped(path) {
            true => Out::Gzip(BufWriter::new(GzEncoder::new(draft, Compression::new(2))).into()),
            false => Out::Plain(draft),
        };
        let spelt = |plain: &Interner| plain.strings().iter().map(|word| escape(word).into_owned()).collect();
        let (words, labels) = (corpus.words.each_ref().map(spelt), spelt(&corpus.labels));
        Ok(Self { out, path: path.to_owned(), words, labels, line: Vec::new() })
    }

    pub fn add(&mut self, scored: &Scored) -> Result<()> {
        let written = self.spell(scored).and_then(|()| match &mut self.out {
            Out::Plain(out) => out.write_all(&self.line),
            Out::Gzip(out) => out.write_all(&self.line),
        });
        written.map_err(Error::io(&self.path))
    }

    pub fn finish(self) -> Result<Draft> {
        match self.out {
            Out::Plain(draft) => Ok(draft),
            Out::Gzip(out) => out
                .into_inner()
                .map_err(io::Error::from)
                .and_then(GzEncoder::finish)
                .map_err(Error::io(&self.path)),
        }
    }

    fn spell(&mut self, Scored { rule, source_count, scores }: &Scored) -> io::Result<()> {
        let line = &mut self.line;
        line.clear();
        let mut gaps = Vec::new();
        for (place, &cell) in rule.source.iter().enumerate() {
            match SourceCell::unpack(cell) {
                SourceCell::Word(word) => write!(line, "{} ", self.words[SOURCE][word as usize])?,
                SourceCell::Head(label) => write!(line, "[{}] ||| ", self.labels[label as usize])?,
                SourceCell::Gap(label) => {
                    gaps.push((place, &self.labels[label as usize]));
                    write!(line, "[{}][X] ", self.labels[label as usize])?;
                }
            }
        }
        let mut links: Vec<_> = rule.links.iter().map(|&link| link_places(link)).collect();
        for (place, &cell) in rule.target.iter().enumerate() {
            if let Some(word) = as_word(cell) {
                write!(line, "{} ", self.words[TARGET][word as usize])?;
            } else {
                let (source_place, label) = gaps[cell as usize];
                links.push([source_place, place]);
                write!(line, "[{label}][X] ")?;
            }
        }
        line.extend(b"[X] |||");
        scores.iter().try_for_each(|&score| write_number(line, f64::from(score).exp()))?;
        line.extend(b" |||");
        links.sort_unstable();
        links.iter().try_for_each(|[source, target]| write!(line, " {source}-{target}"))?;
        line.extend(b" |||");
        let counts = [rule.target_count, *source_count, rule.count].map(f64::from);
        counts.into_iter().try_for_each(|count| write_number(line, count))?;
        writeln!(line, " ||| |||")
    }
}

fn write_number(line: &mut Vec<u8>, number: f64) -> io::Result<()> {
    if number < 1e-4 { write!(line, " {number:.6e}") } else { write!(line, " {}", number as f32) }
}
