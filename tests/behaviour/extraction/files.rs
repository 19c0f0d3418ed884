//! The `extract` command, on odd and faulty files.

use crate::rule_table::{self, Table, assert_close};
use crate::run::{command, finish};

/// Runs on a source, a target, links and perhaps trees. A failure gives its status and message.
fn extract(texts: &[&str], options: &str) -> Result<Table, (i32, String)> {
    let folder = tempfile::tempdir().unwrap();
    let mut command = command(&["extract", "--out", "model", "--moses-table", "rules"]);
    for (name, text) in ["source", "target", "align", "trees"].iter().zip(texts) {
        std::fs::write(folder.path().join(name), text).unwrap();
        command.args([&format!("--{name}"), *name]);
    }
    command.args(options.split(' ')).current_dir(&folder);
    let ran = finish(command, "");
    assert_eq!(folder.path().join("model").join(super::TABLE).exists(), ran.status == 0, "{}", ran.err);
    if ran.status == 0 {
        Ok(rule_table::read(&folder.path().join("rules")))
    } else {
        Err((ran.status, ran.err))
    }
}

#[track_caller]
fn refused(texts: &[&str], options: &str, status: i32, message: &str) {
    let failure = extract(texts, options).unwrap_err();
    assert!(failure.0 == status && failure.1.contains(message), "{failure:?}");
}

const HIERO: &str = "--grammar hiero";
const CLEAN: [&str; 4] =
    ["a b\nb c\n", "x y\nz y\n", "0-0 1-1\n0-1 1-0\n", "(S (A a) (B b))\n(S (B b) (C c))\n"];

#[test]
fn scores_follow_their_definitions() {
    let corpus = ["a b\na\na\n", "x\nx\ny z\n", "0-0\n0-0\n0-0 0-1\n"];
    let expected = [
        ("a [X]", "x [X]", [2.0 / 3.0, 1.0, 2.0 / 3.0, 0.5, 3.0, 3.0, 2.0]),
        ("a [X]", "y z [X]", [1.0, 1.0, 1.0 / 3.0, 1.0 / 16.0, 1.0, 3.0, 1.0]),
        ("a b [X]", "x [X]", [1.0 / 3.0, 1.0, 1.0, 0.5, 3.0, 1.0, 1.0]),
    ];
    let expected =
        expected.map(|(source, target, numbers)| ((source.into(), target.into(), vec![]), numbers.into()));
    assert_close(&extract(&corpus, "--grammar hiero --no-good-turing").unwrap(), &expected.into(), 1e-6);

    // Four rules have count 1 and one has 2, so the first discount is 2 x 1.1 / 4.1, and the second no less.
    let table = extract(&["a\nb\nc\nd\ne\ne", "v\nw\nx\ny\nz\nz", &"0-0\n".repeat(6)], HIERO).unwrap();
    assert!(table.len() == 5 && table.values().all(|numbers| (numbers[2] - 2.2 / 4.1).abs() < 1e-6));
}

#[test]
fn untidy_files_give_the_clean_result() {
    let untidy = [
        "\u{feff}a  b\r\n\r\nlone\r\nb\tc",
        "x y \nlone\n\nz y\n\n\n",
        "1-1 0-0 0-0\n0-0\n\n0-1 1-0\r\n \n",
        "(S (A a) (B b))\n\n(A lone)\n(S (B b) (C c))\n\n",
    ];
    assert_eq!(extract(&untidy, "--grammar mixed").unwrap(), extract(&CLEAN, "--grammar mixed").unwrap());
}

#[test]
fn reserved_spellings_are_only_words() {
    let words = "[REPORT] ||| <s> & &amp; NULL";
    let table = extract(&[words, words, "0-0 1-1 2-2 3-3 4-4 5-5"], "--grammar hiero --max-span 1").unwrap();
    let sources: Vec<_> = table.keys().map(|rule| rule.0.trim_end_matches(" [X]")).collect();
    assert_eq!(sources, ["&#124;&#124;&#124;", "&#91;REPORT&#93;", "&amp;", "&lt;s&gt;", "NULL"]);
    assert!(table.keys().all(|rule| rule.0 == rule.1));
}

#[test]
fn labels_can_come_from_the_words_alone() {
    let table = extract(&["ab cd", "x y", "0-1 1-0"], "--grammar mixed --labels first-letter").unwrap();
    assert!(table.contains_key(&(
        "[a][X] [c][X] [X]".into(),
        "[c][X] [a][X] [X]".into(),
        vec![[0, 1], [1, 0]]
    )));
}

#[test]
fn faults_name_their_file_and_line() {
    let long = format!("a b\n{}", "w ".repeat(501));
    for (file, text, message) in [
        (2, "0-0\n0-2\n", "align:2: the link 0-2 is out of range"),
        (2, "0-0\n2-0\n", "align:2: the link 2-0 is out of range"),
        (2, "0:0\n0-0\n", "align:1: `0:0` is not a link"),
        (2, "0-0\n", "source:2: the files differ in length: align ends at line 1"),
        (1, "x y\nz y\nmore\n", "target:3: the files differ in length"),
        (3, "(S (A a) (B b))\n(S (B b) (C d))\n", "trees:2: the leaves differ from the sentence: word 2"),
        (3, "(A a)\n(S (B b) (C c))\n", "trees:1: the leaves differ from the sentence: word 2 is missing"),
        (3, "(S (A a) (B b)\n(S (B b) (C c))\n", "trees:1: "),
        (1, &long, "target:2: the sentence has 501 words"),
    ] {
        let mut texts = CLEAN;
        texts[file] = text;
        refused(&texts, HIERO, 1, message);
    }
    refused(&["", "", ""], HIERO, 1, "no sentence pairs");
}

#[test]
fn unusable_options_are_usage_errors() {
    for (option, message) in [
        ("--max-span 251", "max-span must be from 1 to 250"),
        ("--max-gaps 8", "max-gaps must be from 0 to 7"),
        ("--min-probability NaN", "min-probability must be"),
        ("--best 0", "best must be"),
        ("--memory 1M", "memory must be at least 48M"),
        ("--memory 500", "a number and a unit"),
        ("--preset tight", "--preset is for --grammar mixed"),
        ("--x-spans none", "there can be no rules"),
    ] {
        refused(&CLEAN, &format!("{HIERO} {option}"), 2, message);
    }
    refused(&CLEAN[..3], "--grammar tree-to-string", 2, "needs labels");
}
