//! Words with their tags, as `word|POS` or `word|POS|B-NP`.

use super::Source;

/// A word's place in a chunk, in IOB1, IOB2 or IOBES.
#[derive(Clone, Copy)]
struct Chunk<'a> {
    label: &'a str,
    first: bool,
    last: bool,
}

struct Token<'a> {
    word: &'a str,
    tag: &'a str,
    chunk: Option<Chunk<'a>>,
}

/// Splits at the last bar, so that a word may hold bars.
fn last_field(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once('|').filter(|(rest, field)| !rest.is_empty() && !field.is_empty())
}

impl<'a> Token<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        let (rest, field) =
            last_field(text).ok_or_else(|| format!("`{text}` is not `word|POS` or `word|POS|B-NP`"))?;
        let Some((word, tag)) = last_field(rest) else {
            return Ok(Self { word: rest, tag: field, chunk: None });
        };
        let chunk = match field.split_once('-') {
            None if field == "O" => None,
            Some((place @ ("B" | "I" | "E" | "S"), label)) if !label.is_empty() => {
                Some(Chunk { label, first: matches!(place, "B" | "S"), last: matches!(place, "E" | "S") })
            }
            _ => {
                return Err(format!(
                    "`{field}` in `{text}` is not a chunk tag such as B-NP, I-NP or O; \
                     write a bar inside a word as `&#124;`"
                ));
            }
        };
        Ok(Self { word, tag, chunk })
    }
}

pub fn read(line: &str, source: &mut Source) -> Result<(), String> {
    let tokens = line.split_ascii_whitespace().map(Token::parse).collect::<Result<Vec<_>, _>>()?;
    let joined = |left: &Token, right: &Token| {
        left.chunk.zip(right.chunk).is_some_and(|(a, b)| a.label == b.label && !a.last && !b.first)
    };
    for run in tokens.chunk_by(joined) {
        let start = source.words.len();
        run.iter().for_each(|token| source.add_tagged(token.word.to_owned(), token.tag));
        if let Some(chunk) = run[0].chunk {
            source.label_since(start, chunk.label);
        }
    }
    Ok(())
}
