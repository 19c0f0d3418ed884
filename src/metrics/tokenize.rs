//! Splitting text into the words that BLEU counts.

use std::borrow::Cow;

/// How text is split into words.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, serde::Serialize)]
pub enum Tokenizer {
    /// Split off ASCII punctuation, as mteval-v13a does
    #[default]
    #[value(name = "13a")]
    #[serde(rename = "13a")]
    V13a,
    /// Split at spaces only
    #[serde(rename = "none")]
    None,
}

impl Tokenizer {
    pub(super) fn split(self, text: &str, visit: impl FnMut(&str)) {
        let spaced = if self == Self::V13a { Cow::Owned(spaced_13a(text)) } else { Cow::Borrowed(text) };
        // Python, and so sacrebleu, takes four control characters for spaces too.
        let is_space = |c: char| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c);
        spaced.split(is_space).filter(|word| !word.is_empty()).for_each(visit);
    }
}

fn spaced_13a(text: &str) -> String {
    let mut text = Cow::Borrowed(text);
    if text.contains(['<', '&', '\n']) {
        let replacements =
            [("<skipped>", ""), ("-\n", ""), ("&quot;", "\""), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")];
        replacements.iter().for_each(|(from, to)| text = Cow::Owned(text.replace(from, to)));
    }
    let mut bytes = Vec::with_capacity(2 * text.len());
    bytes.push(b' ');
    for byte in text.bytes() {
        if byte.is_ascii_punctuation() && !b"',-.".contains(&byte) {
            bytes.extend([b' ', byte, b' ']);
        } else {
            bytes.push(byte);
        }
    }
    bytes.push(b' ');
    let is_stop = |byte| matches!(byte, b'.' | b',');
    let bytes =
        rewrite_pairs(&bytes, |a, b| (is_stop(b) && !a.is_ascii_digit()).then_some([a, b' ', b, b' ']));
    let bytes =
        rewrite_pairs(&bytes, |a, b| (is_stop(a) && !b.is_ascii_digit()).then_some([b' ', a, b' ', b]));
    let bytes = rewrite_pairs(&bytes, |a, b| (b == b'-' && a.is_ascii_digit()).then_some([a, b' ', b, b' ']));
    String::from_utf8(bytes).expect("spaces go only beside ASCII")
}

/// Rewritten pairs do not overlap, as with the regular expressions that define 13a. It shows in `a..5`.
fn rewrite_pairs(mut rest: &[u8], rewrite: impl Fn(u8, u8) -> Option<[u8; 4]>) -> Vec<u8> {
    let mut out = Vec::with_capacity(2 * rest.len());
    while let Some((at, new)) =
        rest.windows(2).enumerate().find_map(|(at, pair)| Some((at, rewrite(pair[0], pair[1])?)))
    {
        out.extend(&rest[..at]);
        out.extend(new);
        rest = &rest[at + 2..];
    }
    out.extend(rest);
    out
}
