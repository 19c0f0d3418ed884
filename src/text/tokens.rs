//! From ordinary text to the words of the Penn Treebank, and back.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

const CLITICS: [&str; 7] = ["n't", "'s", "'re", "'m", "'ll", "'ve", "'d"];
const ABBREVIATIONS: [&str; 14] =
    ["mr.", "mrs.", "ms.", "dr.", "prof.", "st.", "mt.", "jr.", "sr.", "vs.", "etc.", "inc.", "co.", "corp."];
/// Marks that are words of their own wherever they stand, but for `,` and `:` inside a number.
const SEPARATORS: [char; 13] = [',', ';', ':', '!', '?', '(', ')', '[', ']', '{', '}', '"', '—'];
const OPENERS: [char; 10] = ['(', '[', '{', '$', '#', '£', '€', '¿', '¡', '«'];
const CLOSERS: [char; 11] = ['.', ',', ';', ':', '!', '?', ')', ']', '}', '%', '»'];

/// How words are told apart in text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Spacing {
    /// As people write: punctuation and clitics touch their neighbours.
    #[default]
    Natural,
    /// Words are separated by spaces.
    Tokenized,
}

/// A word of a treebank, as plain text.
fn unescape(word: &str) -> Cow<'_, str> {
    let escapes = [
        ("-LRB-", "("),
        ("-RRB-", ")"),
        ("-LSB-", "["),
        ("-RSB-", "]"),
        ("-LCB-", "{"),
        ("-RCB-", "}"),
        ("``", "\""),
        ("''", "\""),
        ("`", "'"),
    ];
    match escapes.iter().find(|(escape, _)| word.eq_ignore_ascii_case(escape)) {
        Some((_, plain)) => Cow::Borrowed(plain),
        None if word.contains('\\') => Cow::Owned(word.replace("\\/", "/").replace("\\*", "*")),
        None => Cow::Borrowed(word),
    }
}

/// One spelling for text that looks the same: composed accents, straight quotes, nothing invisible.
fn normalize(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return Cow::Borrowed(text);
    }
    let visible = text.nfc().filter(|c| !matches!(c, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}'));
    let straight = visible.map(|c| match c {
        '‘' | '’' | 'ʼ' => '\'',
        '“' | '”' | '„' => '"',
        other => other,
    });
    Cow::Owned(straight.collect::<String>().replace('…', "..."))
}

impl Spacing {
    /// Calls `visit` with each word of `text`.
    pub(crate) fn split(self, text: &str, mut visit: impl FnMut(&str)) {
        let text = normalize(text);
        for chunk in text.split_whitespace() {
            match (self, unescape(chunk)) {
                (Self::Tokenized, word) => visit(&word),
                (Self::Natural, chunk) => split_chunk(&chunk, &mut visit),
            }
        }
    }

    /// A sentence of `words`, with a capital at its start.
    pub(crate) fn join(self, words: &[&str]) -> String {
        let mut text = String::with_capacity(words.iter().map(|word| word.len() + 1).sum());
        let (mut attach_next, mut capital) = (true, true);
        let (mut in_double, mut in_single) = (false, false);
        for (index, &word) in words.iter().enumerate() {
            let (opens, closes) = match word {
                "\"" => {
                    in_double = !in_double;
                    (in_double, !in_double)
                }
                "'" => {
                    in_single = !in_single && words[index + 1..].contains(&"'");
                    (in_single, !in_single)
                }
                _ => (
                    word.chars().all(|c| OPENERS.contains(&c)),
                    word.chars().all(|c| CLOSERS.contains(&c)) || is_clitic(word),
                ),
            };
            if index > 0 && (self == Self::Tokenized || !(attach_next || closes)) {
                text.push(' ');
            }
            let mut letters = word.chars();
            // A word with capitals of its own, such as iPhone, keeps them.
            if capital && !word.chars().any(char::is_uppercase) {
                text.extend(letters.next().into_iter().flat_map(char::to_uppercase));
            }
            text.push_str(letters.as_str());
            attach_next = opens;
            capital = matches!(word, "." | "!" | "?") || (capital && (opens || word == "\""));
        }
        text
    }
}

fn is_clitic(word: &str) -> bool {
    CLITICS.iter().any(|clitic| word.eq_ignore_ascii_case(clitic))
}

/// Splits a run without spaces at its separators.
fn split_chunk(chunk: &str, visit: &mut impl FnMut(&str)) {
    if chunk.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return split_word(chunk, visit);
    }
    let address_end =
        if chunk.contains("://") { chunk.rfind(|c: char| c.is_alphanumeric() || c == '/') } else { None };
    let mut start = 0;
    for (at, mark) in chunk.match_indices(SEPARATORS) {
        let digit = |c: char| c.is_ascii_digit();
        let in_number =
            matches!(mark, "," | ":") && chunk[..at].ends_with(digit) && chunk[at + 1..].starts_with(digit);
        let in_address = at > start && address_end.is_some_and(|end| at < end);
        if !in_number && !in_address {
            split_edges(&chunk[start..at], visit);
            visit(mark);
            start = at + mark.len();
        }
    }
    split_edges(&chunk[start..], visit);
}

/// Splits off the marks that are words only at the edge of a word.
fn split_edges(mut piece: &str, visit: &mut impl FnMut(&str)) {
    while let Some(mark) =
        piece.chars().next().filter(|&c| (c == '\'' && !is_clitic(piece)) || OPENERS.contains(&c))
    {
        visit(&piece[..mark.len_utf8()]);
        piece = &piece[mark.len_utf8()..];
    }
    let mut end = piece.trim_end_matches(['.', '\'', '%', '»']).len();
    if piece[end..].starts_with('.') && !piece[end..].starts_with("...") && is_abbreviation(&piece[..=end]) {
        end += 1;
    }
    let (word, mut marks) = piece.split_at(end);
    if !word.is_empty() {
        split_word(word, visit);
    }
    while let Some(mark) = marks.chars().next() {
        let len = if marks.starts_with("...") { 3 } else { mark.len_utf8() };
        visit(&marks[..len]);
        marks = &marks[len..];
    }
}

fn is_abbreviation(word: &str) -> bool {
    let initials = word.len() >= 4
        && word.split_terminator('.').all(|part| part.len() == 1 && part.as_bytes()[0].is_ascii_alphabetic());
    initials || ABBREVIATIONS.iter().any(|known| word.eq_ignore_ascii_case(known))
}

fn split_word(word: &str, visit: &mut impl FnMut(&str)) {
    let ends_with = |suffix: &&str| {
        word.len() > suffix.len()
            && word.as_bytes()[word.len() - suffix.len()..].eq_ignore_ascii_case(suffix.as_bytes())
    };
    let suffix =
        if word.eq_ignore_ascii_case("cannot") { Some("not") } else { CLITICS.into_iter().find(ends_with) };
    let (stem, suffix) = word.split_at(word.len() - suffix.map_or(0, str::len));
    visit(stem);
    if !suffix.is_empty() {
        visit(suffix);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words(spacing: Spacing, text: &str) -> Vec<String> {
        let mut words = Vec::new();
        spacing.split(text, |word| words.push(word.to_owned()));
        words
    }

    #[test]
    fn ordinary_text_splits_as_the_treebank_does_and_joins_again() {
        for (text, tokenized) in [
            ("A man's dog isn't here, is it?", "A man 's dog is n't here , is it ?"),
            ("He said \"stop (now).\" They ran...", "He said \" stop ( now ) . \" They ran ..."),
            (
                "Mr. Li paid $1,000.50 at 10:30 in the U.S. for 5%.",
                "Mr. Li paid $ 1,000.50 at 10:30 in the U.S. for 5 % .",
            ),
            ("The boys' t-shirts are red.", "The boys ' t-shirts are red ."),
            ("A 'big' café, 北京.", "A ' big ' café , 北京 ."),
            ("See (https://example.org/a?b=1).", "See ( https://example.org/a?b=1 ) ."),
        ] {
            let split = words(Spacing::Natural, text);
            assert_eq!(split.join(" "), tokenized);
            let split: Vec<&str> = split.iter().map(String::as_str).collect();
            assert_eq!(Spacing::Natural.join(&split), text);
            assert_eq!(Spacing::Tokenized.join(&split), tokenized);
        }
    }

    #[test]
    fn typographic_variants_give_the_same_words() {
        let clean = words(Spacing::Natural, "A \"café\" isn't red, no...");
        assert_eq!(words(Spacing::Natural, " A\u{a0}“cafe\u{301}”\tisn’t  red,no…\u{200b} "), clean);
        assert_eq!(words(Spacing::Tokenized, "A `` café '' is n't red , no ..."), clean);
    }

    #[test]
    fn sentences_start_with_a_capital() {
        assert_eq!(
            Spacing::Natural.join(&["\"", "émile", "ran", ".", "\"", "so", "!", "iPhone"]),
            "\"Émile ran.\" So! iPhone"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn splitting_loses_no_character(text in "[a-cnst é北0-9.,:'\"()$%—«»/]{0,30}") {
            let split = words(Spacing::Natural, &text);
            prop_assert!(split.iter().all(|word| !word.is_empty()));
            let kept = |text: &str| text.replace("''", "\"").replace([' ', '"', '\''], "");
            prop_assert_eq!(kept(&split.concat()), kept(&text));
        }
    }
}
