//! Reading and labelling sentences.

use proptest::prelude::*;

use super::InputFormat::{Tags, Text, Tree, Xml};
use super::*;
use crate::text::Lines;

const GERMAN: &str = include_str!("../../../examples/german-reordering.patterns");

fn patterns(text: &str) -> crate::Result<Patterns> {
    Patterns::read(Lines::new(std::io::Cursor::new(text.to_owned()), "p".as_ref()))
}

fn only(text: &str) -> Labelling {
    Labelling { labels: Labels::None, patterns: Some(patterns(text).unwrap()) }
}

/// Each label with its words, as `NP[a dog]`.
#[track_caller]
fn spans(line: &str, format: InputFormat, labelling: &Labelling) -> String {
    let Source { words, labels } = Source::parse(line, format, labelling).unwrap();
    let show = |span: &Labelled| format!("{}[{}]", span.label, words[span.start..span.end].join(" "));
    labels.iter().map(show).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn given(line: &str, format: InputFormat) -> String {
    spans(line, format, &Labelling::default())
}

#[test]
fn words_stay_as_typed() {
    for format in [Text, Xml] {
        let source =
            Source::parse(" a\u{a0}b\t\u{ad} & &quot;x AT&T; ||| [R] > ", format, &Labelling::default());
        assert_eq!(source.unwrap().words, ["a\u{a0}b", "\u{ad}", "&", "&quot;x", "AT&T;", "|||", "[R]", ">"]);
    }
    for format in [Text, Tree, Xml, Tags] {
        assert_eq!(Source::parse(" \t", format, &only(GERMAN)), Ok(Source::default()));
    }
}

#[test]
fn trees_lose_only_function_tags_traces_and_repeats() {
    let tree = "( (TOP (s-2 (NP-SBJ (-NONE- *)) (NP (NP=1 (NN ``))) (X (-LRB- -LRB-s-RRB-)))))";
    assert_eq!(given(tree, Tree), "NN[``] NP[``] -LRB-[(s)] s[`` (s)] TOP[`` (s)]");
}

#[test]
fn xml_labels_nested_and_named_spans() {
    let line = r#"<tree label="A" span="1-2"/><np label="&#91;N"><tree label="B">a</tree>&amp;</np> c
        <tree label="E"> </tree> <tree span='0' label='C'>d</tree>"#;
    assert_eq!(given(line, Xml), "B[a] C[a] [N[a &amp;] A[&amp; c]");
}

#[test]
fn chunk_schemes_agree() {
    for scheme in [
        ["I-N", "I-N", "B-N", "I-V", "O"],
        ["B-N", "I-N", "B-N", "B-V", "O"],
        ["B-N", "E-N", "S-N", "S-V", "O"],
    ] {
        let tokens = ["a|D", "||S", "||||S", "b|c|W", ".|P"].iter().zip(scheme);
        let line: String = tokens.map(|(token, chunk)| format!("{token}|{chunk} ")).collect();
        assert_eq!(given(&line, Tags), "D[a] S[|] N[a |] S[|||] N[|||] W[b|c] V[b|c] P[.]");
    }
    assert_eq!(given("||O ||||S a|O b|X", Tags), "O[|] S[|||] O[a]");
}

#[test]
fn each_choice_keeps_its_labels() {
    let tree = "(TOP (S (NP (N Ärger)) (VP (V &quot;) (PP (NP (D a) (N b))))))";
    let kept = |tree, labels| spans(tree, Tree, &Labelling { labels, patterns: None });
    assert_eq!(kept(tree, Labels::Tags), "N[Ärger] V[&quot;] D[a] N[b]");
    assert_eq!(kept(tree, Labels::Chunks), "N[Ärger] NP[Ärger] V[&quot;] D[a] N[b] NP[a b]");
    assert_eq!(kept(tree, Labels::FirstLetter), "Ä[Ärger] \"[&quot;] a[a] b[b]");
    assert_eq!(kept(tree, Labels::None), "");
    assert_eq!(kept("(TOP (N a) (P .))", Labels::Chunks), "N[a] P[.]");
}

#[test]
fn bad_lines_say_what_is_wrong() {
    for (format, line, message) in [
        (Text, &*"a ".repeat(501), "501 words, and the limit is 500"),
        (Tree, "a dog", "expected a bracketed tree"),
        (Tree, &"(A ".repeat(100_000), "lacks a closing bracket"),
        (Tree, "(A a) (B b)", "one tree on each line"),
        (Tree, "(())", "holds no word"),
        (Xml, "<n translation=\"house\">haus</n>", "forced translations"),
        (Xml, "<tree label=\"A\"> a", "`A` is never closed"),
        (Xml, "a </tree>", "malformed"),
        (Xml, "a < b", "`&lt;`"),
        (Xml, "a <wall/> b", "`<wall>` has no label"),
        (Xml, "a <tree label=\"A\" span=\"0-1\"/>", "0-1 of `A` is outside the 1 words"),
        (Xml, "a b <tree label=\"A\" span=\"1-0\"/>", "with i at most j"),
        (Tags, "a|D dog", "`dog` is not `word|POS`"),
        (Tags, "dogs|NN|dog", "not a chunk tag"),
    ] {
        let problem = Source::parse(line, format, &Labelling::default()).unwrap_err();
        assert!(problem.contains(message), "{problem}");
    }
}

#[test]
fn german_patterns_label_the_slides_examples() {
    let line = "ich|PPER bitte|VVFIN Sie|PPER ,|$, sich|PRF zu|APPR einer|ART Schweigeminute|NN zu|PTKZU erheben|VVINF .|$.";
    assert_eq!(spans(line, Tags, &only(GERMAN)), "INFINITIVE[sich zu einer Schweigeminute zu erheben]");
    let line =
        "dann|ADV werde|VAFIN ich|PPER dem|ART Vorschlag|NN von|APPR Herrn|NN Evans|NE folgen|VVINF .|$.";
    assert_eq!(spans(line, Tags, &only(GERMAN)), "AUXILIARY[werde ich dem Vorschlag von Herrn Evans folgen]");
}

#[test]
fn patterns_quote_any_word_and_add_to_other_labels() {
    let labelling = Labelling { labels: Labels::Tags, ..only(r##"Q: """|"|"|"#"|T "..." # comment"##) };
    assert_eq!(spans("&quot; ... | ... # ... a ...", Text, &labelling), "Q[&quot; ...] Q[| ...] Q[# ...]");
    assert_eq!(spans("a|T ...|P", Tags, &labelling), "T[a] P[...] Q[a ...]");
}

#[test]
fn bad_patterns_name_their_line() {
    for (text, message) in [
        ("# a\n\nA B", "p:3: expected a label"),
        ("A: EOS ... EOS", "p:1: the pattern for `A` needs"),
        ("A: B EOS C", "p:1: EOS may only"),
        ("A: B...C", "p:1: put spaces"),
        ("A: \"two words\"", "p:1: `\"two` is not one word"),
        ("A: B | C", "p:1: `|` needs a choice"),
        ("X: B", "p:1: every span"),
        ("# a", "p: the file holds no pattern"),
    ] {
        let problem = patterns(text).unwrap_err().to_string();
        assert!(problem.starts_with(message), "{problem}");
    }
}

/// Whether the elements cover exactly these words, by backtracking.
fn covers(elements: &[&str], words: &[&str]) -> bool {
    let Some((&element, rest)) = elements.split_first() else { return words.is_empty() };
    let takes = |word: &&str| element == "..." || (element == ".." && *word != ",") || element.contains(word);
    let lengths = if element.starts_with('.') { 0..=words.len() } else { 1..=words.len().min(1) };
    lengths.into_iter().any(|len| words[..len].iter().all(takes) && covers(rest, &words[len..]))
}

proptest! {
    #[test]
    fn patterns_label_exactly_their_shortest_matches(
        mut elements in prop::collection::vec(prop::sample::select(&["\"a\"", "\"b\"|\",\"", "...", ".."][..]), 0..4),
        (place, opens, closes) in (0..4_usize, any::<bool>(), any::<bool>()),
        words in prop::collection::vec(prop::sample::select(&["a", "b", ","][..]), 0..12),
    ) {
        elements.insert(place.min(elements.len()), "\"a\"|\"b\"");
        let edge = |wanted| if wanted { "EOS" } else { "" };
        let labelling = only(&format!("L: {} {} {}", edge(opens), elements.join(" "), edge(closes)));
        let all = (0..=words.len()).flat_map(|end| (0..end).map(move |start| (start, end)));
        let matches: Vec<_> = all
            .filter(|&(start, _)| !opens || start == 0 || words[start - 1] == ",")
            .filter(|&(_, end)| !closes || end == words.len() || words[end] == ",")
            .filter(|&(start, end)| covers(&elements, &words[start..end]))
            .collect();
        let shortest = matches.iter().filter(|a| !matches.iter().any(|b| b != *a && a.0 <= b.0 && b.1 <= a.1));
        let found = Source::parse(&words.join(" "), Text, &labelling).unwrap().labels;
        let found: Vec<_> = found.iter().map(|span| (span.start, span.end)).collect();
        prop_assert_eq!(found, shortest.copied().collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs the German corpus in ../shared"]
fn trees_and_xml_of_the_corpus_agree() {
    let read = |name: String, format| {
        let mut lines = Lines::open(format!("../shared/data/de-en/{name}.gz").as_ref()).unwrap();
        let lines = std::iter::from_fn(|| lines.next_text().unwrap());
        lines.map(|line| Source::parse(&line, format, &Labelling::default()).unwrap()).collect::<Vec<_>>()
    };
    for set in ["dev", "test"] {
        let trees = read(format!("{set}.de.trees"), Tree);
        assert_eq!(trees, read(format!("{set}.de.xml"), Xml));
        let text = read(format!("{set}.de"), Text);
        assert!(trees.iter().map(|tree| &tree.words).eq(text.iter().map(|line| &line.words)));
    }
}
