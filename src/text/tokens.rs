//! From ordinary text to the words of the Penn Treebank, and back.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::brackets;

const CLITICS: [&str; 7] = ["n't", "'s", "'re", "'m", "'ll", "'ve", "'d"];
const ABBREVIATIONS: [&str; 14] =
    ["mr.", "mrs.", "ms.", "dr.", "prof.", "st.", "mt.", "jr.", "sr.", "vs.", "etc.", "inc.", "co.", "corp."];
/// Single words that the treebank writes as two.
const FUSED: [[&str; 2]; 4] = [["can", "not"], ["gon", "na"], ["wan", "na"], ["got", "ta"]];
/// Marks that are words of their own wherever they stand, but for `,` and `:` inside a number.
const SEPARATORS: [&str; 17] =
    [",", ";", ":", "!", "?", "(", ")", "[", "]", "{", "}", "\"", "—", "--", "...", "``", "''"];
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
    let quotes = [("``", "\""), ("''", "\""), ("`", "'")];
    match brackets::ESCAPES.iter().chain(&quotes).find(|(escape, _)| word.eq_ignore_ascii_case(escape)) {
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
        let (mut in_double, mut in_single, mut previous) = (false, false, "");
        for (index, &word) in words.iter().enumerate() {
            let (opens, closes) = match word {
                "\"" => {
                    in_double = !in_double;
                    (in_double, !in_double)
                }
                "'" => {
                    // After an s it is a possessive, unless a later one cannot be and must close it.
                    let mut later = words[index..].windows(2).filter(|pair| pair[1] == "'");
                    in_single =
                        !in_single && later.any(|pair| !(previous.ends_with('s') && pair[0].ends_with('s')));
                    (in_single, !in_single)
                }
                _ => (
                    word.chars().all(|c| OPENERS.contains(&c)),
                    word.chars().all(|c| CLOSERS.contains(&c))
                        || is_clitic(word)
                        || FUSED.contains(&[previous, word]),
                ),
            };
            if self == Self::Natural && word == "." && is_abbreviation(previous) {
                text.pop();
            }
            if index > 0 && (self == Self::Tokenized || !(attach_next || closes)) {
                text.push(' ');
            }
            let mut letters = word.chars();
            // A word with capitals of its own, such as iPhone, keeps them.
            if capital && !word.chars().any(char::is_uppercase) {
                text.extend(letters.next().into_iter().flat_map(char::to_uppercase));
            }
            text.push_str(letters.as_str());
            // A sentence goes on after a quoted question or cry.
            capital =
                matches!(word, "." | "!" | "?") || (capital && (opens || (word == "\"" && previous == ".")));
            (attach_next, previous) = (opens, word);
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
        chunk.rfind(|c: char| c.is_alphanumeric() || c == '/').filter(|_| chunk.contains("://"));
    let mut start = 0;
    for (at, _) in chunk.char_indices() {
        let (before, rest) = chunk.split_at(at);
        // A full stop with no space after it, as in `walks.A`.
        let run_on = rest.starts_with('.')
            && rest[1..].starts_with(char::is_uppercase)
            && before.chars().rev().take(3).filter(|c| c.is_lowercase()).count() == 3;
        let mark =
            if run_on { Some(".") } else { SEPARATORS.into_iter().find(|mark| rest.starts_with(mark)) };
        let Some(mark) = mark.filter(|_| at >= start) else { continue };
        let digit = |c: char| c.is_ascii_digit();
        let in_number = matches!(mark, "," | ":") && before.ends_with(digit) && rest[1..].starts_with(digit);
        let in_address = at > start && address_end.is_some_and(|end| at < end);
        if !in_number && !in_address {
            split_edges(&chunk[start..at], visit);
            visit(&unescape(mark));
            start = at + mark.len();
        }
    }
    split_edges(&chunk[start..], visit);
}

/// Splits off the marks that are words only at the edge of a word.
fn split_edges(mut piece: &str, visit: &mut impl FnMut(&str)) {
    if piece.eq_ignore_ascii_case("'n'") {
        return visit(piece);
    }
    // Not a quotation mark in `'s` or `'90s`.
    let elides = |piece: &str| {
        is_clitic(piece) || (piece[1..].starts_with(char::is_numeric) && piece.get(3..4) == Some("s"))
    };
    while let Some(mark) =
        piece.chars().next().filter(|&c| (c == '\'' && !elides(piece)) || OPENERS.contains(&c))
    {
        visit(&piece[..mark.len_utf8()]);
        piece = &piece[mark.len_utf8()..];
    }
    let mut end = piece.trim_end_matches(['.', '\'', '%', '»']).len();
    if piece[end..].starts_with('.') && is_abbreviation(&piece[..=end]) {
        end += 1;
    }
    let (word, marks) = piece.split_at(end);
    if !word.is_empty() {
        split_word(word, visit);
    }
    marks.matches(|_| true).for_each(visit);
}

/// A lone initial is not one, since `plan B.` is as likely as `John B. Smith`.
fn is_abbreviation(word: &str) -> bool {
    let letter = |part: &str| part.len() == 1 && part.as_bytes()[0].is_ascii_alphabetic();
    let initials = word.len() >= 4 && word.ends_with('.') && word.split_terminator('.').all(letter);
    initials || ABBREVIATIONS.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// `word` without `suffix`, in any case, if something is left.
fn stem<'a>(word: &'a str, suffix: &str) -> Option<&'a str> {
    let (stem, end) = word.split_at_checked(word.len().checked_sub(suffix.len())?)?;
    (!stem.is_empty() && end.eq_ignore_ascii_case(suffix)).then_some(stem)
}

fn split_word(word: &str, visit: &mut impl FnMut(&str)) {
    let without_clitic = |word| CLITICS.iter().find_map(|clitic| stem(word, clitic));
    let first_half =
        |[first, second]: [&str; 2]| stem(word, second).filter(|stem| stem.eq_ignore_ascii_case(first));
    // Two clitics at most, as in `shouldn't've`.
    let outer = without_clitic(word).or_else(|| FUSED.into_iter().find_map(first_half)).unwrap_or(word);
    let inner = without_clitic(outer).unwrap_or(outer);
    [inner, &outer[inner.len()..], &word[outer.len()..]]
        .into_iter()
        .filter(|part| !part.is_empty())
        .for_each(visit);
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
            ("The girls' and the boys' teams play.", "The girls ' and the boys ' teams play ."),
            ("It says 'big dog' and \"stop!\" to us.", "It says ' big dog ' and \" stop ! \" to us ."),
            ("We cannot, shouldn't've and aren't gonna.", "We can not , should n't 've and are n't gon na ."),
            ("Rock 'n' roll in the '90s", "Rock 'n' roll in the '90s"),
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
    fn marks_with_no_space_around_them_are_split() {
        assert_eq!(
            words(Spacing::Natural, "dog--a waits...then walks.A ``hi''").join(" "),
            "dog -- a waits ... then walks . A \" hi \""
        );
        assert_eq!(Spacing::Natural.join(&["in", "the", "U.S.", "."]), "In the U.S.");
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
