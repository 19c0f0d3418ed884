//! Reading the aligned corpus, and the sentences to filter for, into numbers.

use std::borrow::Cow;
use std::ops::Range;

use super::Extraction;
use super::filter::Filter;
use super::labels::{Label, Offers};
use super::lexical::WordTables;
use super::record::{SOURCE, TARGET};
use super::settings::SpanLabels;
use crate::error::{Error, Result, require};
use crate::progress::{Watcher, report};
use crate::scfg::grammar::{ANY_LABEL, MARKERS, MAX_LABELS, UNKNOWN};
use crate::scfg::moses::escapes::unescape;
use crate::scfg::moses::table::read_link;
use crate::scfg::{InputFormat, Labelling, Source};
use crate::text::{Interner, Lines, brackets};

/// Roughly what a distinct word takes: in its interner, its word table and the output's vocabularies.
const BYTES_A_WORD: usize = 256;
/// Roughly what the allocator adds to a pair's four lists.
const BYTES_A_PAIR: usize = 64;

/// The spans that have labels, sorted, with their offers.
type SpanOffers = Box<[([u16; 2], u32)]>;

pub struct Pair {
    pub words: [Box<[u32]>; 2],
    /// Sorted and distinct.
    pub links: Box<[[u16; 2]]>,
    offers: SpanOffers,
}

impl Pair {
    pub fn offer(&self, span: Range<usize>) -> Option<u32> {
        let place = self.offers.binary_search_by_key(&[span.start as u16, span.end as u16], |entry| entry.0);
        place.ok().map(|place| self.offers[place].1)
    }

    fn heap_bytes(&self) -> usize {
        let words: usize = self.words.iter().map(|words| size_of_val(&**words)).sum();
        BYTES_A_PAIR + words + size_of_val(&*self.links) + size_of_val(&*self.offers)
    }
}

pub struct Corpus {
    pub pairs: Vec<Pair>,
    /// Pairs with one side empty.
    pub skipped: usize,
    /// Plain text.
    pub words: [Interner; 2],
    pub labels: Interner,
    pub offers: Offers,
    pub word_tables: WordTables,
    pub filter: Option<Filter>,
    pair_bytes: usize,
}

/// One of the parallel files, and its line for the present pair.
struct Column<'a> {
    lines: &'a Lines,
    text: &'a str,
}

impl<'a> Column<'a> {
    fn new((lines, line): (&'a Lines, &'a String)) -> Self {
        Self { lines, text: line.trim_ascii() }
    }

    fn parse(&self, format: InputFormat, labelling: &Labelling) -> Result<Source> {
        Source::parse(self.text, format, labelling).map_err(|problem| self.lines.error(problem))
    }

    fn parse_text(&self) -> Result<Source> {
        self.parse(InputFormat::Text, &Labelling::default())
    }
}

fn plain(sentence: &Source) -> impl Iterator<Item = Cow<'_, str>> {
    sentence.words.iter().map(|word| unescape(word))
}

/// The labelled reading of a source line.
fn annotated(source: &Column, trees: Option<&Column>, job: &Extraction) -> Result<Source> {
    let Some(trees) = trees.filter(|_| !source.text.is_empty()) else {
        return source.parse(job.format(), &job.labelling);
    };
    let (sentence, tree) = (source.parse_text()?, trees.parse(job.format(), &job.labelling)?);
    let agreed = plain(&sentence)
        .zip(plain(&tree))
        .take_while(|(word, leaf)| word == leaf || brackets::ESCAPES.contains(&(word, leaf)))
        .count();
    if agreed == sentence.words.len().max(tree.words.len()) {
        return Ok(tree);
    }
    let [word, leaf] =
        [sentence, tree].map(|it| it.words.get(agreed).map_or("missing".into(), |word| format!("`{word}`")));
    let (number, name) = (agreed + 1, source.lines.name().display());
    Err(trees.lines.error(format!(
        "the leaves differ from the sentence: word {number} is {leaf} here, but {word} in {name}"
    )))
}

fn parse_links(line: &str, [sources, targets]: [usize; 2]) -> Result<Box<[[u16; 2]]>, String> {
    let parse = |link: &str| match read_link(link) {
        Some((source, target)) if source < sources && target < targets => Ok([source as u16, target as u16]),
        Some(_) => Err(format!(
            "the link {link} is out of range: the source has {sources} words and the target {targets}, counted from 0"
        )),
        None => Err(format!("`{link}` is not a link; write source-target, such as 0-1")),
    };
    let mut links = line.split_ascii_whitespace().map(parse).collect::<Result<Vec<_>, _>>()?;
    links.sort_unstable();
    links.dedup();
    Ok(links.into())
}

impl Corpus {
    /// Fails as soon as it takes more than `room` bytes.
    pub fn read(job: &Extraction, room: usize, watcher: Watcher) -> Result<Self> {
        let paths = [&job.source, &job.target, &job.alignment].into_iter().chain(&job.trees);
        let mut files = paths.map(|path| Lines::open(path)).collect::<Result<Vec<_>>>()?;
        let filters = job.filters.iter().map(|path| Lines::open(path)).collect::<Result<Vec<_>>>()?;
        let mut corpus = Self {
            pairs: Vec::new(),
            skipped: 0,
            words: [Interner::new(&MARKERS), Interner::new(&MARKERS)],
            labels: Interner::new(&[ANY_LABEL]),
            offers: Offers::new(job.rules),
            word_tables: WordTables::default(),
            filter: (!filters.is_empty()).then(Filter::default),
            pair_bytes: 0,
        };
        let go_on = |corpus: &Self, stage, column: &Column| {
            let (name, line) = (column.lines.name().display(), column.lines.number());
            require!(corpus.bytes() <= room, "the memory cap is used up by line {line} of {name}; raise it");
            report(watcher, stage, line as u64, None)
        };
        while let Some(row) = Lines::next_of_each(&mut files)? {
            let columns: Vec<_> = files.iter().zip(&row).map(Column::new).collect();
            corpus.add(job, &columns)?;
            go_on(&corpus, "lines read", &columns[SOURCE])?;
        }
        if corpus.pairs.is_empty() {
            return Err(Error::Input(format!("{}: there are no sentence pairs", job.source.display())));
        }
        if corpus.pairs.iter().all(|pair| pair.links.is_empty()) {
            return Err(Error::Input(format!("{}: there are no links", job.alignment.display())));
        }
        require!(
            job.rules.span_labels == SpanLabels::None || corpus.labels.strings().len() > 1,
            "this grammar needs labels, and the source has none; give --trees, --input-format, --labels or --patterns"
        );
        for mut lines in filters {
            let mut format = None;
            while let Some(line) = lines.next_text()? {
                let inputs = Column::new((&lines, &line));
                if inputs.text.is_empty() {
                    continue;
                }
                // Only the words matter, so a file of text may stand in for one of trees.
                let is_text = job.format() == InputFormat::Tree && !inputs.text.starts_with('(');
                let format = *format.get_or_insert(if is_text { InputFormat::Text } else { job.format() });
                let sentence = inputs.parse(format, &Labelling::default())?;
                let words = plain(&sentence).map(|word| corpus.words[SOURCE].get(&word).unwrap_or(UNKNOWN));
                corpus.filter.get_or_insert_default().add(words);
                go_on(&corpus, "lines of the filter", &inputs)?;
            }
        }
        Ok(corpus)
    }

    /// Roughly.
    pub fn bytes(&self) -> usize {
        let words: usize = self.words.iter().map(|words| words.strings().len()).sum();
        let tables =
            self.word_tables.bytes() + self.offers.bytes() + self.filter.as_ref().map_or(0, Filter::bytes);
        self.pairs.capacity() * size_of::<Pair>() + self.pair_bytes + BYTES_A_WORD * words + tables
    }

    fn add(&mut self, job: &Extraction, columns: &[Column]) -> Result<()> {
        let [source, target, alignment, trees @ ..] = columns else {
            unreachable!("three files are required")
        };
        let sides = [annotated(source, trees.first(), job)?, target.parse_text()?];
        let lens = sides.each_ref().map(|side| side.words.len());
        if lens.contains(&0) {
            self.skipped += usize::from(lens != [0, 0]);
            return Ok(());
        }
        let links = parse_links(alignment.text, lens).map_err(|problem| alignment.lines.error(problem))?;
        let offers = self.number_spans(&sides[SOURCE], job);
        let offers = offers.map_err(|problem| trees.first().unwrap_or(source).lines.error(problem))?;
        let words = [SOURCE, TARGET]
            .map(|side| plain(&sides[side]).map(|word| self.words[side].number(&word)).collect());
        let pair = Pair { words, links, offers };
        self.word_tables.add(&pair);
        self.pair_bytes += pair.heap_bytes();
        self.pairs.push(pair);
        Ok(())
    }

    fn number_spans(&mut self, sentence: &Source, job: &Extraction) -> Result<SpanOffers, String> {
        let whole = [0, sentence.words.len()];
        let mut spans = std::collections::BTreeMap::from([(whole, Vec::new())]);
        for span in sentence.labels.iter().filter(|_| job.rules.span_labels != SpanLabels::None) {
            let label = self.labels.number(&span.label);
            if label as usize >= MAX_LABELS {
                return Err(format!("there are more than {MAX_LABELS} different labels"));
            }
            spans.entry([span.start, span.end]).or_default().push(label as Label);
        }
        spans.retain(|[start, end], _| end - start <= job.rules.max_span);
        let offer = |(span @ [start, end], labels): ([usize; 2], _)| {
            (span.map(|place| place as u16), self.offers.number(labels, end - start, span == whole))
        };
        Ok(spans.into_iter().map(offer).collect())
    }
}
