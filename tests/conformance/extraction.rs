//! The rules and scores of Moses's two extractors.

use syngraft::scfg::{Extraction, InputFormat, RuleSettings, XSpans};

use crate::{golden, rule_table};

fn check(name: &str, rules: RuleSettings, pairs: usize, format: InputFormat) {
    let folder = tempfile::tempdir().unwrap();
    let first_lines = |extension: &str| {
        let lines = rule_table::lines(&golden("extract/corpus").with_extension(extension));
        let path = folder.path().join(extension);
        std::fs::write(&path, lines.take(pairs).collect::<Vec<_>>().join("\n")).unwrap();
        path
    };
    let mut job = Extraction::new(["de", "en", "align"].map(first_lines), rules, folder.path());
    job.trees = Some(first_lines(if format == InputFormat::Xml { "de.xml" } else { "de.trees" }));
    job.input_format = Some(format);
    let expected = rule_table::read(&golden("extract").join(name).join("rule-table.gz"));
    rule_table::assert_close(&rule_table::extract(&job).0, &expected, 2e-3);
}

#[test]
#[ignore = "reads ../shared"]
fn hierarchical() {
    check("hiero", RuleSettings::HIERO, 200, InputFormat::Tree);
}

#[test]
#[ignore = "reads ../shared"]
fn tree_to_string() {
    check("tree-to-string", RuleSettings::TREE_TO_STRING, 200, InputFormat::Xml);
}

#[test]
#[ignore = "reads ../shared"]
fn mixed() {
    check("mixed", RuleSettings::MIXED_MOSES, 200, InputFormat::Tree);
}

#[test]
#[ignore = "reads ../shared"]
fn mixed_with_three_gaps() {
    let mut rules = RuleSettings::MIXED_MOSES;
    (rules.max_gaps, rules.x_spans) = (3, XSpans::Unlabelled);
    check("mixed3", rules, 40, InputFormat::Tree);
}
