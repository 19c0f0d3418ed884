//! The tasks, on the bundled model.

use std::collections::HashSet;

use serde_json::Value;
use syngraft::{Context, ContextOptions, Model, Options, Search};

use crate::run::{command, finish, output, refused};

const RIDER: &str = "A man in a red shirt is riding a bike down the street.";
const DOG: &str = "A dog is running on the beach.";

fn records(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_readme_command_gives_three_sentences_about_the_rider() {
    let paraphrases = output(&["paraphrase", "-n", "3", "--seed", "1"], RIDER);
    assert_eq!(paraphrases.lines().count(), 3);
    assert!(
        paraphrases.lines().all(|line| line.to_lowercase().contains("man") && line.contains("bike")),
        "{paraphrases}"
    );
    assert!(paraphrases.lines().any(|line| line != RIDER), "{paraphrases}");
}

#[test]
fn ordinary_text_comes_back_as_ordinary_text() {
    let text = "A man is holding a woman's hand.\n";
    assert_eq!(output(&["reconstruct"], text), text);
    assert_eq!(output(&["reconstruct"], "a  MAN is holding a woman’s hand ."), text);
    assert_eq!(
        output(&["reconstruct", "--tokenized"], "a man is holding a woman 's hand ."),
        "A man is holding a woman 's hand .\n"
    );
}

#[test]
fn the_tasks_agree_where_they_should() {
    let (rider, dog) = (output(&["reconstruct"], RIDER), output(&["reconstruct"], DOG));
    assert_eq!(output(&["paraphrase", "--diversity", "0"], RIDER), rider);
    assert_eq!(
        output(&["decode"], output(&["encode"], format!("{RIDER}\n\n{DOG}"))),
        format!("{rider}\n{dog}")
    );
    assert_eq!(output(&["interpolate", RIDER, DOG, "-n", "2"], ""), format!("{rider}{dog}"));

    let grafted = output(&["transfer"], format!("{RIDER}\t{DOG}"));
    assert!(grafted != rider && grafted != dog);
    assert_eq!(output(&["transfer", "--like", DOG], RIDER), grafted);
    assert_eq!(
        output(&["interpolate", RIDER, DOG, "-n", "2", "--space", "syntax"], ""),
        format!("{rider}{grafted}")
    );
    assert_eq!(
        output(&["interpolate", DOG, RIDER, "-n", "2", "--space", "meaning"], ""),
        format!("{dog}{grafted}")
    );
}

#[test]
fn unknown_words_are_put_back_and_the_marker_is_never_printed() {
    let text = "A man is holding a Zorblax.\n";
    let latents = output(&["encode"], text);
    assert_eq!(records(&latents)[0]["unknown"], serde_json::json!(["Zorblax"]));
    assert_eq!(output(&["decode"], &latents), text);
    assert!(!output(&["decode", "--ban", "zorblax"], &latents).contains("Zorblax"));
    assert!(!output(&["reconstruct", "--tokenized"], "A man is holding a <unk> .").contains("<unk>"));
    assert!(
        !finish(command(&["sample", "-n", "300", "--temperature", "2", "--seed", "1"]), "")
            .out
            .contains("<unk>")
    );
}

#[test]
fn bans_and_the_length_limit_hold_in_every_search() {
    for search in [
        ["--temperature", "0"],
        ["--temperature", "1"],
        ["--top-k", "5"],
        ["--top-p", "0.9"],
        ["--beam", "3"],
    ] {
        let rules = [
            "sample",
            "-n",
            "60",
            "--seed",
            "2",
            "--tokenized",
            "--ban",
            "Man",
            "--ban",
            "the",
            "--no-repeat-ngram",
            "1",
            "--max-words",
            "9",
        ];
        let ran = finish(command(&[&rules[..], &search, &["--format", "jsonl"]].concat()), "");
        let records = records(&ran.out);
        for record in &records {
            let text = record["text"].as_str().unwrap().to_lowercase();
            let words: Vec<&str> = text.split(' ').collect();
            assert!(words.len() <= 9 && !words.contains(&"man") && !words.contains(&"the"), "{text}");
            assert_eq!(words.iter().collect::<HashSet<_>>().len(), words.len(), "{text}");
        }
        let cut = records.iter().filter(|record| record["finished"] == false).count();
        assert!(records.len() == 60 && cut > 0 && ran.status == 0);
        assert_eq!(ran.err.matches("was cut at --max-words 9").count(), cut);
    }
}

#[test]
fn json_lines_hold_scores_and_a_seed_that_repeats_the_run() {
    let arguments = ["paraphrase", "-n", "2", "--temperature", "1", "--first-index", "7"];
    let records = records(&output(&[&arguments[..], &["--format", "jsonl"]].concat(), DOG));
    let texts: String =
        records.iter().map(|record| format!("{}\n", record["text"].as_str().unwrap())).collect();
    assert_eq!(output(&[&arguments[..], &["--seed", &records[0]["seed"].to_string()]].concat(), DOG), texts);
    assert_eq!((&records[1]["index"], &records[1]["variant"]), (&7.into(), &1.into()));
    let tokens = records[0]["tokens"].as_array().unwrap();
    let sum: f64 = tokens.iter().map(|token| token["log_prob"].as_f64().unwrap()).sum();
    assert!(sum < 0.0 && (sum - records[0]["log_prob"].as_f64().unwrap()).abs() < 1e-4);
    assert_eq!(tokens.last().unwrap()["word"], "</s>");
}

#[test]
fn the_bytes_do_not_depend_on_batches_threads_or_shards() {
    let mut lines: Vec<String> =
        output(&["sample", "-n", "130", "--seed", "3"], "").lines().map(|line| format!("{line}\n")).collect();
    lines[20] = "\n".into();
    for task in [
        &["encode"][..],
        &["paraphrase", "-n", "2"],
        &["paraphrase", "--temperature", "0.9"],
        &["reconstruct", "--top-k", "9", "--top-p", "0.9", "--format", "jsonl"],
        &["reconstruct", "--beam", "3", "--format", "jsonl"],
    ] {
        let run = |more: &[&str], lines: &[String]| {
            output(&[task, &["--seed", "4"], more].concat(), lines.concat())
        };
        let whole = run(&["--threads", "1"], &lines);
        assert_eq!(run(&["--threads", "3", "--batch-size", "37"], &lines), whole, "{task:?}");
        assert_eq!(
            run(&["--batch-size", "1"], &lines[..23]) + &run(&["--first-index", "23"], &lines[23..]),
            whole,
            "{task:?}"
        );
    }
    let sample =
        |more: &[&str]| output(&[&["sample", "--seed", "5", "--temperature", "0.8"], more].concat(), "");
    assert_eq!(
        sample(&["-n", "9", "--batch-size", "2"]) + &sample(&["-n", "91", "--first-index", "9"]),
        sample(&["-n", "100"])
    );
}

fn assert_screening_changes_nothing(count: usize, search: Search) {
    let model = Model::bundled().unwrap();
    let [screened, unscreened] = [true, false].map(|screening| {
        let mut context =
            Context::new(&model, &ContextOptions { screening, ..ContextOptions::default() }).unwrap();
        context.sample(count, &Options { search, seed: 6, ..Options::default() }).unwrap()
    });
    assert_eq!(screened.iter().zip(&unscreened).filter(|(a, b)| a == b).count(), count);
}

#[test]
fn screening_changes_no_sentence() {
    assert_screening_changes_nothing(200, Search::Greedy);
    assert_screening_changes_nothing(200, Search::Sample { temperature: 1.0, top_k: None, top_p: None });
}

#[test]
#[ignore = "takes minutes"]
fn screening_changes_none_of_100_000_sentences() {
    assert_screening_changes_nothing(100_000, Search::Greedy);
}

#[test]
fn samples_are_distinct() {
    let samples = finish(command(&["sample", "-n", "10000", "--seed", "1"]), "").out;
    assert!(samples.lines().collect::<HashSet<_>>().len() >= 9000);
}

#[test]
fn info_describes_the_model_and_obeys_a_forced_instruction_set() {
    let info = |isa: &str| {
        let mut info = command(&["info", "--format", "jsonl"]);
        info.env("SYNGRAFT_ISA", isa);
        finish(info, "")
    };
    let record = records(&info("portable").out).remove(0);
    assert!(["vocab", "embed", "hidden", "latent"].iter().all(|key| record[key].is_u64()));
    assert!(record["isa"] == "portable" && record["cuda"].is_array());
    assert!(info("mmx").err.contains("SYNGRAFT_ISA"));
}

#[test]
fn bad_options_are_usage_errors() {
    refused(&["reconstruct", "--temperature=-1"], 2, "temperature");
    refused(&["reconstruct", "--temperature", "NaN"], 2, "temperature");
    refused(&["sample", "--top-p", "1.5"], 2, "top-p");
    refused(&["sample", "--beam", "65"], 2, "width");
    refused(&["sample", "--beam", "2", "--top-k", "2"], 2, "cannot be used with");
    refused(&["sample", "--ban", "red shirt"], 2, "one word");
    refused(&["paraphrase", "-n", "0"], 2, "paraphrases");
    refused(&["transfer", "--like", " "], 2, "no words");
    refused(&["sample", "--device", "tpu"], 2, "cuda:N");
    refused(&["sample", "--device", "cuda:99"], 1, "CUDA");
}
