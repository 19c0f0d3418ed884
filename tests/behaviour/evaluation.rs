//! `eval bleu`. benches/peers/test_bleu.py holds it against other scorers.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::run::{output, refused};

fn files<const N: usize>(texts: [&str; N]) -> (TempDir, [String; N]) {
    let folder = tempfile::tempdir().unwrap();
    let paths = std::array::from_fn(|index| {
        let path = folder.path().join(format!("file{index}"));
        std::fs::write(&path, texts[index]).unwrap();
        path.to_str().unwrap().to_owned()
    });
    (folder, paths)
}

fn records(options: &[&str], input: &str) -> Vec<Value> {
    let lines = output(&[&["eval", "bleu", "--format", "jsonl"], options].concat(), input);
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn clips_counts_as_in_the_papers_example() {
    let (_folder, [first, second]) = files(["The cat is on the mat\n", "There is a cat on the mat today\n"]);
    let options = ["--reference", &second, "--reference", &first, "--lowercase"];
    assert_eq!(
        records(&options, "the the the the the the the")[0]["counts"],
        json!({"matches": [2, 0, 0, 0], "totals": [7, 6, 5, 4], "length": 7, "reference_length": 6})
    );
}

#[test]
fn prints_sacrebleus_line() {
    let (_folder, [reference]) = files(["It costs 3.50, I think so.\n"]);
    assert_eq!(
        output(&["eval", "bleu", "--reference", &reference], "It costs 3.50 , I think"),
        "BLEU = 71.65 100.0/100.0/100.0/100.0 (BP = 0.717 ratio = 0.750 hyp_len = 6 ref_len = 8)\n"
    );
}

#[test]
fn compares_the_means_of_runs_and_repeats_with_the_recorded_seed() {
    let reference: String = (0..40).map(|line| "a b c d ".repeat(1 + line % 7) + "\n").collect();
    let half = reference.replacen("a b c d", "w x y z", 80);
    let (_folder, [right, half, wrong]) = files([&reference, &half, &"w\n".repeat(40)]);
    let options = ["--reference", &right, "--baseline", &wrong, "--resamples", "99", &right, &half];
    let drawn = records(&options, "");
    let (mean, comparison) = (50.0 + drawn[1]["bleu"].as_f64().unwrap() / 2.0, &drawn[3]);
    assert!((comparison["difference"].as_f64().unwrap() - mean).abs() < 1e-9, "{comparison}");
    assert_eq!(comparison["p"], 0.01);
    assert_eq!(records(&[&options[..], &["--seed", &comparison["seed"].to_string()]].concat(), ""), drawn);
}

#[test]
fn refuses_files_that_do_not_line_up() {
    let (_folder, [long, short, empty]) = files(["a\nb\n", "a\n", ""]);
    let message = format!("{long}:2: the files differ in length: {short} ends at line 1");
    refused(&["eval", "bleu", "--reference", &long, &short], 1, &message);
    refused(&["eval", "bleu", "--reference", &short, &long], 1, &message);
    refused(&["eval", "bleu", "--reference", &empty], 1, "no lines to score");
    refused(&["eval", "bleu", "--reference", "-"], 2, "only one file can come from standard input");
}
