//! Moses's tree input: `<tree label="NP"> ... </tree>`, and `<tree label="NP" span="0-1"/>`.

use std::fmt::Display;
use std::ops::Range;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::{Labelled, Source};
use crate::scfg::moses::escapes::unescape;

const AS_A_WORD: &str = "write `<` in a word as `&lt;`";

/// An element whose end has not come yet.
struct Element {
    label: String,
    /// The words that it names, in place of those that it holds.
    span: Option<Range<usize>>,
    start: usize,
}

fn malformed(problem: impl Display) -> String {
    format!("the markup is malformed ({problem}); {AS_A_WORD}")
}

/// `i` or `i-j`, with `j` included.
fn parse_span(text: &str) -> Option<Range<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let span = first.trim().parse().ok()?..last.trim().parse::<usize>().ok()?.checked_add(1)?;
    (!span.is_empty()).then_some(span)
}

impl Element {
    fn new(tag: &BytesStart, start: usize) -> Result<Self, String> {
        let mut element = Self { label: String::new(), span: None, start };
        let mut stray = None;
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(malformed)?;
            let value = &*attribute.value;
            match attribute.key.into_inner().to_ascii_lowercase().as_str() {
                "label" if value.contains(|c: char| c.is_ascii_whitespace()) => {
                    return Err(format!("the label `{value}` holds a space"));
                }
                "label" => element.label = unescape(value).into_owned(),
                "span" => {
                    let problem = || format!("`span=\"{value}\"` is not `i` or `i-j` with i at most j");
                    element.span = Some(parse_span(value).ok_or_else(problem)?);
                }
                key @ ("translation" | "english" | "target") => {
                    return Err(format!(
                        "forced translations (`{key}=`) are not supported; add a rule to the grammar instead"
                    ));
                }
                key => stray = Some(key.to_owned()),
            }
        }
        if let Some(key) = stray.filter(|_| element.label.is_empty() && tag.name().into_inner() == "tree") {
            return Err(format!("`<tree>` has `{key}=`, but no `label=`"));
        }
        match tag.name().into_inner() {
            name if element.label.is_empty() && name != "tree" => {
                Err(format!("`<{name}>` has no label, and other markup is not supported; {AS_A_WORD}"))
            }
            _ => Ok(element),
        }
    }

    fn close(self, source: &mut Source) {
        let Range { start, end } = self.span.unwrap_or(self.start..source.words.len());
        if start < end && !self.label.is_empty() {
            source.labels.push(Labelled { start, end, label: self.label });
        }
    }
}

pub fn read(line: &str, source: &mut Source) -> Result<(), String> {
    // The reader would skip a byte-order mark without counting it.
    let line = line.trim_start_matches('\u{feff}');
    let mut reader = Reader::from_str(line);
    reader.config_mut().allow_dangling_amp = true;
    let (mut open, mut text_start) = (Vec::new(), 0);
    loop {
        let text_end = reader.buffer_position() as usize;
        let event = reader.read_event().map_err(malformed)?;
        if matches!(event, Event::Text(_) | Event::GeneralRef(_)) {
            continue;
        }
        // Words are cut from the line, since the reader splits text at each escape.
        source.add_words(&line[text_start..text_end]);
        text_start = reader.buffer_position() as usize;
        match event {
            Event::Start(tag) => open.push(Element::new(&tag, source.words.len())?),
            Event::Empty(tag) => Element::new(&tag, source.words.len())?.close(source),
            Event::End(_) => open.pop().into_iter().for_each(|element| element.close(source)),
            Event::Eof => break,
            _ => return Err(malformed("only elements and words may stand in a sentence")),
        }
    }
    if let Some(element) = open.pop() {
        return Err(format!("the element labelled `{}` is never closed", element.label));
    }
    let len = source.words.len();
    source.labels.iter().find(|span| span.end > len).map_or(Ok(()), |Labelled { start, end, label }| {
        Err(format!(
            "the span {start}-{} of `{label}` is outside the {len} words, which count from 0",
            end - 1
        ))
    })
}
