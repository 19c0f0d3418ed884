//! Constituency trees in Penn Treebank brackets.

use super::{Lines, Spacing};
use crate::error::{Error, Result};

const TRACE: &str = "-NONE-";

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

/// `NP-SBJ-1` and `NP=2` are `NP`, but `-LRB-` is whole.
fn bare(label: &str) -> String {
    let bare = if label.starts_with('-') { label } else { label.split(['-', '=']).next().unwrap_or(label) };
    bare.to_uppercase()
}

/// A bracket that has not closed yet.
#[derive(Default)]
struct Bracket {
    label: Option<String>,
    word: Option<String>,
    has_children: bool,
}

impl Bracket {
    fn is_wrapper(&self) -> bool {
        matches!(self.label.as_deref(), None | Some("ROOT" | "TOP"))
    }
}

/// Builds trees from brackets and atoms, without recursion, so that depth is no danger.
#[derive(Default)]
struct Builder {
    open: Vec<Bracket>,
    tree: Tree,
    first_line: usize,
}

impl Builder {
    fn open(&mut self, line: usize) -> Result<(), String> {
        let nested = self.open.len() > 1;
        match self.open.last_mut() {
            None => self.first_line = line,
            Some(Bracket { word: Some(word), .. }) => {
                return Err(format!("the word `{word}` has no tag of its own"));
            }
            Some(parent) if parent.is_wrapper() && nested => return Err(self.unclosed()),
            Some(parent) => {
                if !std::mem::replace(&mut parent.has_children, true) && !parent.is_wrapper() {
                    self.tree.items.extend(parent.label.clone().map(Item::Open));
                }
            }
        }
        self.open.push(Bracket::default());
        Ok(())
    }

    fn atom(&mut self, atom: &str) -> Result<(), String> {
        match self.open.last_mut() {
            None => {
                return Err(format!(
                    "expected a bracketed tree, such as `(S (NP (NN Rain)) ...)`, but found `{atom}`"
                ));
            }
            Some(Bracket { label: label @ None, has_children: false, .. }) => *label = Some(bare(atom)),
            Some(Bracket { word: word @ None, has_children: false, .. }) => *word = Some(atom.to_owned()),
            Some(_) => return Err(format!("the word `{atom}` has no tag of its own")),
        }
        Ok(())
    }

    /// Returns the tree if this bracket ends it.
    fn close(&mut self) -> Result<Option<Tree>, String> {
        let bracket = self.open.pop().ok_or("there is a `)` with no `(` to match it")?;
        let items = &mut self.tree.items;
        match bracket {
            Bracket { label: Some(tag), word: Some(_), .. } if tag == TRACE => {}
            // Stanford's tokeniser joins some words with a no-break space, and leaves invisible ones.
            Bracket { label: Some(tag), word: Some(word), .. } => Spacing::Tokenized.split(&word, |word| {
                items.push(Item::Leaf { tag: tag.clone(), word: word.to_owned() });
            }),
            // Parsers write `(())` for a sentence that they gave up on.
            _ if bracket.is_wrapper() => {}
            Bracket { label, has_children: false, .. } => {
                return Err(format!("`({})` holds no word", label.unwrap_or_default()));
            }
            // A phrase of traces goes with them.
            _ if matches!(items.last(), Some(Item::Open(_))) => drop(items.pop()),
            Bracket { label, .. } => items.extend(label.map(Item::Close)),
        }
        Ok(self.open.is_empty().then(|| std::mem::take(&mut self.tree)))
    }

    fn unclosed(&self) -> String {
        format!("the tree that starts on line {} lacks a closing bracket", self.first_line)
    }

    fn line(&mut self, text: &str, number: usize, visit: &mut impl FnMut(Tree)) -> Result<(), String> {
        for piece in text.split_inclusive(['(', ')']) {
            piece
                .trim_end_matches(['(', ')'])
                .split_ascii_whitespace()
                .try_for_each(|atom| self.atom(atom))?;
            if piece.ends_with('(') {
                self.open(number)?;
            } else if piece.ends_with(')') {
                self.close()?.into_iter().for_each(&mut *visit);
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
    if builder.open.is_empty() { Ok(()) } else { Err(error(builder.first_line, builder.unclosed())) }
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
