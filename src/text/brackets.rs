//! The syntax of bracketed trees, with labels and words as they are written.

#[derive(Clone, Copy)]
pub enum Token<'a> {
    Open,
    Close,
    Atom(&'a str),
}

pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    text.split_inclusive(['(', ')']).flat_map(|piece| {
        let bracket = match piece.as_bytes().last() {
            Some(b'(') => Some(Token::Open),
            Some(b')') => Some(Token::Close),
            _ => None,
        };
        piece.trim_end_matches(['(', ')']).split_ascii_whitespace().map(Token::Atom).chain(bracket)
    })
}

/// A step of a depth-first walk. Brackets may lack a label.
pub enum Event {
    Enter(Option<String>),
    Leave(Option<String>),
    Leaf {
        tag: String,
        word: String,
    },
    /// A bracket with neither a word nor children.
    Empty(Option<String>),
}

/// A bracket that has not closed yet.
#[derive(Default)]
struct Bracket {
    label: Option<String>,
    word: Option<String>,
    has_children: bool,
}

/// Turns tokens into events, without recursion, so that depth is no danger.
#[derive(Default)]
pub struct Brackets {
    open: Vec<Bracket>,
}

impl Brackets {
    /// How many brackets are open.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn read(&mut self, token: Token) -> Result<Option<Event>, String> {
        match token {
            Token::Open => self.open(),
            Token::Close => self.close().map(Some),
            Token::Atom(atom) => self.atom(atom).map(|()| None),
        }
    }

    fn open(&mut self) -> Result<Option<Event>, String> {
        let event = match self.open.last_mut() {
            Some(Bracket { word: Some(word), .. }) => return Err(untagged(word)),
            Some(parent) if !parent.has_children => {
                parent.has_children = true;
                Some(Event::Enter(parent.label.clone()))
            }
            _ => None,
        };
        self.open.push(Bracket::default());
        Ok(event)
    }

    fn atom(&mut self, atom: &str) -> Result<(), String> {
        match self.open.last_mut() {
            None => Err(format!(
                "expected a bracketed tree, such as `(S (NP (NN Rain)) ...)`, but found `{atom}`"
            )),
            Some(
                Bracket { label: slot @ None, has_children: false, .. }
                | Bracket { word: slot @ None, has_children: false, .. },
            ) => {
                *slot = Some(atom.to_owned());
                Ok(())
            }
            Some(_) => Err(untagged(atom)),
        }
    }

    fn close(&mut self) -> Result<Event, String> {
        Ok(match self.open.pop().ok_or("there is a `)` with no `(` to match it")? {
            Bracket { label: Some(tag), word: Some(word), .. } => Event::Leaf { tag, word },
            Bracket { label, has_children: true, .. } => Event::Leave(label),
            Bracket { label, .. } => Event::Empty(label),
        })
    }
}

fn untagged(word: &str) -> String {
    format!("the word `{word}` has no tag of its own")
}

/// What to say of an [`Event::Empty`].
pub fn wordless(label: Option<&str>) -> String {
    format!("`({})` holds no word", label.unwrap_or_default())
}

/// How treebanks spell brackets that are words.
pub const ESCAPES: [(&str, &str); 6] =
    [("-LRB-", "("), ("-RRB-", ")"), ("-LSB-", "["), ("-RSB-", "]"), ("-LCB-", "{"), ("-RCB-", "}")];

/// `NP-SBJ-1` and `NP=2` are `NP`, but `-LRB-` is whole.
pub fn category(label: &str) -> &str {
    if label.starts_with('-') { label } else { label.split(['-', '=']).next().unwrap_or(label) }
}

pub fn is_trace(tag: &str) -> bool {
    tag.eq_ignore_ascii_case("-NONE-")
}

/// Whether a label only wraps a tree, and names no phrase.
pub fn is_root(label: &str) -> bool {
    ["ROOT", "TOP"].iter().any(|root| category(label).eq_ignore_ascii_case(root))
}
