//! One bracketed tree on a line.

use super::Source;
use crate::text::brackets::{self, Brackets, Event};

pub fn read(line: &str, source: &mut Source) -> Result<(), String> {
    let (mut reader, mut starts, mut begun) = (Brackets::default(), Vec::new(), false);
    for token in brackets::tokens(line) {
        let after_tree = std::mem::replace(&mut begun, true) && reader.depth() == 0;
        if after_tree && !matches!(token, brackets::Token::Close) {
            return Err("the line goes on after its tree has closed; put one tree on each line".into());
        }
        match reader.read(token)? {
            Some(Event::Enter(_)) => starts.push(source.words.len()),
            Some(Event::Leave(label)) => {
                if let (Some(start), Some(label)) = (starts.pop(), label) {
                    source.label_since(start, category(&label));
                }
            }
            Some(Event::Leaf { tag, word }) if !brackets::is_trace(&tag) => {
                source.add_tagged(with_brackets(word), category(&tag));
            }
            Some(Event::Empty(label)) => return Err(brackets::wordless(label.as_deref())),
            Some(Event::Leaf { .. }) | None => {}
        }
    }
    if reader.depth() > 0 {
        return Err("the tree lacks a closing bracket; put each tree on one line".into());
    }
    Ok(())
}

/// A label such as `=` has no category, and is kept whole.
fn category(label: &str) -> &str {
    Some(brackets::category(label)).filter(|category| !category.is_empty()).unwrap_or(label)
}

fn with_brackets(word: String) -> String {
    if !word.contains("B-") {
        return word;
    }
    brackets::ESCAPES.iter().fold(word, |word, (escape, bracket)| word.replace(escape, bracket))
}
