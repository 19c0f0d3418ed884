//! Moses's spelling of the characters that its formats reserve.

use std::borrow::Cow;

use crate::scfg::grammar::MARKERS;

const ESCAPES: [(char, &str); 8] = [
    ('&', "&amp;"),
    ('|', "&#124;"),
    ('<', "&lt;"),
    ('>', "&gt;"),
    ('\'', "&apos;"),
    ('"', "&quot;"),
    ('[', "&#91;"),
    (']', "&#93;"),
];

/// Plain text in Moses's spelling.
pub fn escape(plain: &str) -> Cow<'_, str> {
    let escape_of = |c: char| ESCAPES.iter().find(|(reserved, _)| *reserved == c).map(|(_, escape)| *escape);
    if !plain.contains(|c| escape_of(c).is_some()) {
        return Cow::Borrowed(plain);
    }
    let pieces = plain.char_indices().map(|(at, c)| escape_of(c).unwrap_or(&plain[at..at + c.len_utf8()]));
    Cow::Owned(pieces.collect())
}

/// The plain text of a word. An `&` that starts no escape stands for itself.
pub fn unescape(word: &str) -> Cow<'_, str> {
    if !word.contains('&') {
        return Cow::Borrowed(word);
    }
    let (mut plain, mut rest) = (String::new(), word);
    while let Some(first) = rest.chars().next() {
        let escape = ESCAPES.iter().find(|(_, escape)| rest.starts_with(escape));
        let (character, len) = escape.map_or((first, first.len_utf8()), |(c, escape)| (*c, escape.len()));
        plain.push(character);
        rest = &rest[len..];
    }
    Cow::Owned(plain)
}

/// What a token of a table or a language model stands for. There, and only there, a bare `<s>` is a marker.
pub fn read_token(token: &str) -> Cow<'_, str> {
    let marker = MARKERS.iter().find(|marker| marker.trim_start() == token);
    marker.map_or_else(|| unescape(token), |marker| Cow::Borrowed(*marker))
}

/// The reverse of [`read_token`].
pub fn write_token(word: &str) -> Cow<'_, str> {
    if MARKERS.contains(&word) { Cow::Borrowed(word.trim_start()) } else { escape(word) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spells_as_moses_does() {
        assert_eq!(escape("[a|b]&'<\">"), "&#91;a&#124;b&#93;&amp;&apos;&lt;&quot;&gt;");
        assert_eq!(["AT&T", "&amp;lt;", "ä&"].map(unescape), ["AT&T", "&lt;", "ä&"]);
        assert_eq!(["<s>", "&lt;s&gt;"].map(read_token), [MARKERS[0], "<s>"]);
    }

    proptest! {
        #[test]
        fn any_word_survives_a_table(word in "(&|amp;|lt;|<s>|</s>|[|ä'\\[]){1,6}") {
            prop_assert_eq!(&*read_token(&write_token(&word)).into_owned(), &word);
        }
    }
}
