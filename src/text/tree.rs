//! Constituency trees in Penn Treebank brackets.

use super::brackets::{self, Brackets, Event};
use super::{Lines, Spacing};
use crate::error::{Error, Result};

#[derive(Debug)]
enum Item {
    Open(String),
    Leaf { tag: String, word: String },
    Close(String),
}

/// A tree in depth-first order, without its root wrapper, function tags or traces.
#[derive(Debug, Default)]
pub struct Tree {
    items: Vec<Item>,
}

impl Tree {
    /// `(tag, word)` for each word.
    pub fn leaves(&self) -> impl Iterator<Item = (&str, &str)> {
        self.items.iter().filter_map(|item| match item {
            Item::Leaf { tag, word } => Some((tag.as_str(), word.as_str())),
            _ => None,
        })
    }

    /// The paper's linearisation: `S NP PRP /NP VP VBZ /VP /S`.
    pub fn linearized(&self) -> impl Iterator<Item = String> {
        self.items.iter().map(|item| match item {
            Item::Open(label) | Item::Leaf { tag: label, .. } => label.clone(),
            Item::Close(label) => format!("/{label}"),
        })
    }
}

fn bare(label: &str) -> String {
    brackets::category(label).to_uppercase()
}

/// The label of a phrase, or `None` for a root wrapper.
fn phrase(label: Option<String>) -> Option<String> {
    label.filter(|label| !brackets::is_root(label)).map(|label| bare(&label))
}

/// Builds trees, leaving out what treebanks add to them.
#[derive(Default)]
struct Builder {
    brackets: Brackets,
    tree: Tree,
    first_line: usize,
}

impl Builder {
    fn add(&mut self, event: Event) -> Result<(), String> {
        let items = &mut self.tree.items;
        match event {
            Event::Enter(label) => match phrase(label) {
                Some(label) => items.push(Item::Open(label)),
                // The wrapper's first child is open too.
                None if self.brackets.depth() > 2 => return Err(self.unclosed()),
                None => {}
            },
            Event::Leaf { tag, .. } if brackets::is_trace(&tag) => {}
            // Stanford's tokeniser joins some words with a no-break space, and leaves invisible ones.
            Event::Leaf { tag, word } => Spacing::Tokenized.split(&word, |word| {
                items.push(Item::Leaf { tag: bare(&tag), word: word.to_owned() });
            }),
            Event::Empty(label) => {
                // Parsers write `(())` for a sentence that they gave up on.
                if let Some(label) = phrase(label) {
                    return Err(brackets::wordless(Some(&label)));
                }
            }
            Event::Leave(label) => match phrase(label) {
                // A phrase of traces goes with them.
                Some(_) if matches!(items.last(), Some(Item::Open(_))) => drop(items.pop()),
                label => items.extend(label.map(Item::Close)),
            },
        }
        Ok(())
    }

    fn unclosed(&self) -> String {
        format!("the tree that starts on line {} lacks a closing bracket", self.first_line)
    }

    fn line(&mut self, text: &str, number: usize, visit: &mut impl FnMut(Tree)) -> Result<(), String> {
        for token in brackets::tokens(text) {
            if self.brackets.depth() == 0 {
                self.first_line = number;
            }
            self.brackets.read(token)?.map_or(Ok(()), |event| self.add(event))?;
            if self.brackets.depth() == 0 {
                visit(std::mem::take(&mut self.tree));
            }
        }
        Ok(())
    }
}

/// Calls `visit` with each tree, however the trees are laid out over lines. A tree may have no words.
pub fn read_trees(mut lines: Lines, mut visit: impl FnMut(Tree)) -> Result<()> {
    let mut builder = Builder::default();
    let path = lines.name().to_owned();
    let error = |line, problem| Error::Syntax { path: path.clone(), line, problem };
    while let Some(line) = lines.next_line()? {
        let line = line.map_err(|problem| error(lines.number(), problem.to_string()))?;
        builder.line(&line, lines.number(), &mut visit).map_err(|problem| error(lines.number(), problem))?;
    }
    if builder.brackets.depth() == 0 { Ok(()) } else { Err(error(builder.first_line, builder.unclosed())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &'static str) -> Result<Vec<String>> {
        let mut trees = Vec::new();
        read_trees(Lines::new(text.as_bytes(), "t".as_ref()), |tree| {
            let words: Vec<_> = tree.leaves().map(|(_, word)| word).collect();
            trees.push(format!("{} | {}", words.join(" "), tree.linearized().collect::<Vec<_>>().join(" ")));
        })?;
        Ok(trees)
    }

    #[test]
    fn linearises_the_papers_example() {
        let tree = "(ROOT (S (NP (PRP This)) (VP (VBZ is) (NP (DT an) (JJ interesting) (NN idea))) (. .)))";
        assert_eq!(
            read(tree).unwrap(),
            ["This is an interesting idea . | S NP PRP /NP VP VBZ NP DT JJ NN /NP /VP . /S"]
        );
    }

    #[test]
    fn reads_treebank_files_as_they_come() {
        let text = "\u{feff}( (S-TPC=2\r\n  (NP-SBJ-1 (NP (-NONE- *T*-1)))\r\n\r\n  (VP (VB go) (-LRB- -LRB-) (CD 1\\/2)\n (`` ``))))(NP (NN x))";
        assert_eq!(read(text).unwrap(), ["go ( 1/2 \" | S VP VB -LRB- CD `` /VP /S", "x | NP NN /NP"]);
    }

    #[test]
    fn words_are_split_as_typed_text_would_be() {
        assert_eq!(read("(NP (CD 1\u{a0}1/2) (NP (NNP \u{200b})))").unwrap(), ["1 1/2 | NP CD CD /NP"]);
    }

    #[test]
    fn errors_name_the_line() {
        for (text, message) in [
            ("(NP (NN a))\n(NP (NN b)\n\n", "t:2: the tree that starts on line 2 lacks"),
            ("(ROOT (NP (NN a))\n(ROOT (NP (NN b)))", "t:2: the tree that starts on line 1 lacks"),
            ("(NP (NN a)))", "t:1: there is a `)`"),
            ("\nA dog runs.", "t:2: expected a bracketed tree"),
            ("(NP a dog)", "t:1: the word `dog` has no tag"),
            ("(NP (NN))", "t:1: `(NN)` holds no word"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
