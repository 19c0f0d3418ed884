//! Rule extraction, on made-up corpora.

mod files;
mod reference;

use std::ops::ControlFlow;
use std::path::Path;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use syngraft::scfg::{Extraction, Heads, InputFormat, RuleSettings, SpanLabels, Touching, XSpans};
use syngraft::{Error, Progress, UNWATCHED};

use self::reference::Pair;
use crate::rule_table::{Table, assert_close, extract};

const TABLE: &str = "table0.safetensors";

fn random() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::ChaCha)
}

fn pick<T: Copy>(random: &mut TestRng, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())]
}

/// Mostly diagonal links, with unaligned words and crossings; labels that nest, overlap and share spans.
fn random_pair(random: &mut TestRng, longest: usize, vocabulary: u32) -> Pair {
    let len = random.random_range(longest / 2..=longest);
    let words: [Vec<_>; 2] = ["f", "e"]
        .map(|side| (0..len).map(|_| format!("{side}{}", random.random_range(0..vocabulary))).collect());
    let (mut links, mut labels) = (Vec::new(), Vec::new());
    for source in 0..len {
        let targets = pick(random, &[&[0][..], &[0], &[0], &[], &[1], &[0, 1], &[3]]);
        links.extend(targets.iter().map(|step| [source, (source + step) % len]));
        for label in ["A", "B"] {
            let end = source + pick(random, &[1, 1, 2, 3, len]);
            labels.extend((end <= len).then(|| (source..end, label.to_owned())));
        }
    }
    Pair { words, links, labels }
}

fn job(folder: &Path, pairs: &[Pair], rules: RuleSettings) -> Extraction {
    let file = |name: &str, line: &dyn Fn(&Pair) -> String| {
        std::fs::write(folder.join(name), pairs.iter().map(|pair| line(pair) + "\n").collect::<String>())
            .unwrap();
        folder.join(name)
    };
    let source = file("source", &|pair| {
        let tags = pair.labels.iter().map(|(span, label)| {
            format!(r#" <tree label="{label}" span="{}-{}"/>"#, span.start, span.end - 1)
        });
        pair.words[0].join(" ") + &tags.collect::<String>()
    });
    let links = file("links", &|pair| {
        pair.links.iter().map(|[source, target]| format!("{source}-{target} ")).collect()
    });
    let target = file("target", &|pair| pair.words[1].join(" "));
    let mut job = Extraction::new([source, target, links], rules, folder.join("out"));
    job.input_format = Some(InputFormat::Xml);
    job
}

fn random_job(folder: &Path, pairs: usize, longest: usize, vocabulary: u32) -> Extraction {
    let mut random = random();
    let pairs: Vec<_> = (0..pairs).map(|_| random_pair(&mut random, longest, vocabulary)).collect();
    job(folder, &pairs, RuleSettings::MIXED)
}

fn random_settings(random: &mut TestRng) -> RuleSettings {
    let mut rules = RuleSettings::MIXED;
    rules.max_span = pick(random, &[3, 5, 10]);
    rules.max_gaps = pick(random, &[0, 1, 2, 3, 4]);
    rules.max_x_gaps = pick(random, &[0, 1, 7]);
    rules.max_source_symbols = pick(random, &[2, 4, 9]);
    rules.min_x_gap = pick(random, &[1, 2]);
    rules.min_labelled_gap = pick(random, &[1, 1, 2]);
    rules.min_words = pick(random, &[0, 0, 1, 2]);
    rules.touching =
        pick(random, &[Touching::Never, Touching::OneLabelled, Touching::BothLabelled, Touching::Always]);
    rules.x_spans = pick(random, &[XSpans::None, XSpans::Unlabelled, XSpans::All]);
    rules.span_labels = pick(random, &[SpanLabels::All, SpanLabels::Top, SpanLabels::Bottom]);
    rules.heads = pick(random, &[Heads::All, Heads::LowestIfGapless, Heads::X]);
    rules.max_gaps_with_words = pick(random, &[0, 1, 7, 7]);
    rules.smooth_labels = pick(random, &[false, true]);
    rules.min_labelled_count = pick(random, &[0.0, 0.0, 0.1234]);
    rules
}

#[test]
fn rules_and_counts_are_those_of_brute_force() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), random());
    let mut settings = vec![
        RuleSettings::HIERO,
        RuleSettings::TREE_TO_STRING,
        RuleSettings::MIXED,
        RuleSettings::MIXED_TIGHT,
    ];
    settings.extend((0..40).map(|_| random_settings(&mut random)));
    for rules in settings {
        let pairs: Vec<_> = (0..8).map(|_| random_pair(&mut random, 7, 3)).collect();
        let mut job = job(folder.path(), &pairs, rules);
        job.scoring.good_turing = false;
        let (table, summary) = extract(&job);
        println!("{} rules from {rules:?}", table.len());
        let (expected, made) = reference::extract(&pairs, &rules);
        assert_close(&table, &expected, 1e-5);
        assert_eq!(
            [summary.rules_made, summary.rules_kept],
            [made, expected.len()].map(|count| count as u64)
        );
    }
}

#[test]
fn threads_and_spilling_change_no_byte() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = random_job(folder.path(), 500, 14, 40);
    for smooth_labels in [false, true] {
        let mut run = |threads, memory| {
            (job.rules.smooth_labels, job.threads, job.memory) = (smooth_labels, threads, memory);
            let spilt = job.run(UNWATCHED).unwrap().peak_scratch_bytes > 0;
            (std::fs::read(job.out.join(TABLE)).unwrap(), spilt)
        };
        let (roomy, cramped) = (run(3, Extraction::DEFAULT_MEMORY), run(1, Extraction::MIN_MEMORY));
        assert_eq!((roomy.1, cramped.1), (false, true));
        assert!(roomy.0 == cramped.0);
    }
}

/// Whether the symbols cover exactly these words.
fn covers(symbols: &[&str], words: &[&str]) -> bool {
    match symbols {
        [] => words.is_empty(),
        [gap, rest @ ..] if gap.starts_with('[') => (1..=words.len()).any(|len| covers(rest, &words[len..])),
        [word, rest @ ..] => words.first() == Some(word) && covers(rest, &words[1..]),
    }
}

#[test]
fn a_filter_keeps_just_the_rules_that_fit_with_their_scores() {
    [RuleSettings::MIXED, RuleSettings::MIXED_TIGHT].into_iter().for_each(check_filter);
}

fn check_filter(rules: RuleSettings) {
    let folder = tempfile::tempdir().unwrap();
    let mut job = random_job(folder.path(), 40, 8, 3);
    job.rules = rules;
    let (mut expected, whole) = extract(&job);
    let inputs = ["f0 f1 f1 f2 f0 f2", "f2 new f2 f1"];
    for (number, input) in inputs.iter().enumerate() {
        job.filters.push(folder.path().join(number.to_string()));
        std::fs::write(&job.filters[number], input).unwrap();
    }
    expected.retain(|(source, ..), _| {
        let symbols: Vec<_> = source.rsplit_once(' ').unwrap().0.split(' ').collect();
        let fits =
            |words: Vec<&str>| (1..=words.len()).any(|len| words.windows(len).any(|it| covers(&symbols, it)));
        inputs.iter().any(|input| fits(input.split(' ').collect()))
    });
    let (filtered, summary) = extract(&job);
    assert_close(&filtered, &expected, 0.0);
    assert!(summary.rules_made == whole.rules_made && (100..whole.rules_made).contains(&summary.rules_kept));
}

#[test]
fn pruning_drops_the_worst_and_changes_no_score() {
    let folder = tempfile::tempdir().unwrap();
    let job = random_job(folder.path(), 40, 6, 3);
    let (whole, _) = extract(&job);
    let pruned = |change: fn(&mut Extraction)| {
        let mut job = job.clone();
        change(&mut job);
        let (table, _) = extract(&job);
        assert!(!table.is_empty() && table.len() < whole.len());
        table
    };
    let at_least = |column: usize, least| -> Table {
        whole.clone().into_iter().filter(|it| it.1[column] >= least).collect()
    };
    assert_close(&pruned(|job| job.scoring.min_count = 0.25), &at_least(6, 0.25), 0.0);
    assert_close(&pruned(|job| job.scoring.min_probability = 0.0041), &at_least(2, 0.0041), 0.0);
    let best = pruned(|job| job.scoring.best = Some(2));
    assert!(best.iter().all(|(rule, numbers)| whole[rule] == *numbers));
    for source in whole.keys().map(|rule| &rule.0) {
        let [best, whole] = [&best, &whole].map(|table| {
            let rules =
                table.range((source.clone(), String::new(), vec![])..).take_while(|it| it.0.0 == *source);
            let mut probabilities: Vec<_> = rules.map(|it| it.1[2]).collect();
            probabilities.sort_by(|a, b| b.total_cmp(a));
            probabilities
        });
        assert_eq!(best, whole[..whole.len().min(2)]);
    }
}

#[test]
fn cancelling_at_any_stage_leaves_only_the_old_table() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = random_job(folder.path(), 100, 12, 40);
    job.moses_table = Some(job.out.join("rules"));
    std::fs::create_dir(&job.out).unwrap();
    std::fs::write(job.out.join(TABLE), "old").unwrap();
    for stage in ["lines read", "sentence pairs", "instances counted", "rules scored"] {
        let watcher =
            |it: Progress| if it.stage == stage { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        assert!(matches!(job.run(&watcher), Err(Error::Cancelled)), "{stage}");
        assert_eq!(std::fs::read_dir(&job.out).unwrap().count(), 1);
        assert_eq!(std::fs::read(job.out.join(TABLE)).unwrap(), b"old");
    }
}
