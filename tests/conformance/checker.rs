//! Checks a derivation against the text files, sharing nothing with the decoder.

use std::collections::HashMap;
use std::path::Path;

use syngraft::scfg::{Derivation, Part, Source, Step, Translation};

use crate::rule_table::lines;

pub struct Checker {
    /// By both sides, with each gap numbered in source order.
    rules: HashMap<String, Vec<f32>>,
    ngrams: HashMap<String, (f32, f32)>,
}

fn numbers(field: &str) -> Vec<f32> {
    field.split_whitespace().map(|number| number.parse().unwrap()).collect()
}

fn rule(line: &str) -> (String, Vec<f32>) {
    let fields: Vec<&str> = line.split("|||").collect();
    let [source, target] = [0, 1].map(|side| fields[side].split_whitespace().collect::<Vec<_>>());
    let gaps: Vec<usize> = (0..source.len()).filter(|&at| source[at].contains("][")).collect();
    let mut numbered: Vec<String> = target.iter().map(|&token| token.to_owned()).collect();
    for (from, to) in fields[3].split_whitespace().map(|link| link.split_once('-').unwrap()) {
        if let Some(number) = gaps.iter().position(|gap| gap.to_string() == from) {
            numbered[to.parse::<usize>().unwrap()] = format!("[{number}]");
        }
    }
    (
        format!("{} > {}", source.join(" "), numbered.join(" ")),
        numbers(fields[2]).iter().map(|p| p.ln()).collect(),
    )
}

fn spell(part: &Part, gap: impl Fn(&str, usize) -> String) -> String {
    match part {
        Part::Word(word) => word.clone(),
        Part::Gap { label, step } => gap(label, *step),
        Part::Begin => "<s>".into(),
        Part::End => "</s>".into(),
    }
}

/// One side's words under a step.
fn leaves(steps: &[Step], step: usize, side: fn(&Step) -> &[Part]) -> String {
    side(&steps[step])
        .iter()
        .map(|part| spell(part, |_, step| leaves(steps, step, side)))
        .collect::<Vec<_>>()
        .join(" ")
}

impl Checker {
    pub fn new(folder: &Path) -> Self {
        let tables = ["rule-table.gz", "glue-grammar"].map(|name| lines(&folder.join(name)));
        let ngrams = lines(&folder.join("../lm.arpa.gz")).filter_map(|line| {
            let fields: Vec<&str> = line.split('\t').collect();
            let backoff = fields.get(2).map_or(0.0, |field| numbers(field)[0]);
            Some(((*fields.get(1)?).to_owned(), (numbers(fields[0])[0], backoff)))
        });
        Self {
            rules: tables.into_iter().flatten().map(|line| rule(&line)).collect(),
            ngrams: ngrams.collect(),
        }
    }

    fn log10(&self, ngram: &[&str]) -> f32 {
        let backoff = || self.ngrams.get(&ngram[..ngram.len() - 1].join(" ")).map_or(0.0, |entry| entry.1);
        self.ngrams.get(&ngram.join(" ")).map_or_else(|| backoff() + self.log10(&ngram[1..]), |entry| entry.0)
    }

    /// The weighted scores of a step's rule, which must be in a table and have labels that its spans have.
    fn step(&self, source: &Source, steps: &[Step], number: usize) -> f32 {
        let has = |step: &Step, label: &str| {
            label == "X"
                || source
                    .labels
                    .iter()
                    .any(|span| (span.start, span.end, &*span.label) == (step.start, step.end, label))
        };
        let step = &steps[number];
        assert!(has(step, &step.source_label), "{step:?}");
        let covered = leaves(steps, number, |step| &step.source).replace("<s>", "").replace("</s>", "");
        assert_eq!(covered.trim(), source.words[step.start..step.end].join(" "));
        if step.table.is_none() {
            assert!(step.source == step.target && step.end == step.start + 1, "{step:?}");
            return -100.0;
        }
        let children: Vec<usize> = step
            .source
            .iter()
            .filter_map(|part| if let Part::Gap { step, .. } = part { Some(*step) } else { None })
            .collect();
        let source_gap = |label: &str, child: usize| {
            assert!(has(&steps[child], label), "{step:?}");
            format!("[{label}][{}]", steps[child].target_label)
        };
        let target_gap =
            |_: &str, child| format!("[{}]", children.iter().position(|&other| other == child).unwrap());
        let source: String = step.source.iter().map(|part| spell(part, source_gap) + " ").collect();
        let target: String = step.target.iter().map(|part| spell(part, target_gap) + " ").collect();
        let scores =
            &self.rules[&format!("{source}[{}] > {target}[{}]", step.source_label, step.target_label)];
        if let [glue] = scores[..] { glue } else { 0.2 * scores.iter().sum::<f32>() }
    }

    /// Panics unless the derivation is valid and gives the translation's text and score under untuned weights.
    pub fn check(&self, source: &Source, translation: &Translation) {
        let Derivation { steps } = translation.derivation.as_ref().unwrap();
        assert_eq!(leaves(steps, 0, |step| &step.source), format!("<s> {} </s>", source.words.join(" ")));
        let text = leaves(steps, 0, |step| &step.target);
        assert_eq!(text, format!("<s> {} </s>", translation.text));
        let words: Vec<&str> =
            text.split(' ').map(|word| if self.ngrams.contains_key(word) { word } else { "<unk>" }).collect();
        let log10: f32 = (2..=words.len()).map(|end| self.log10(&words[end.saturating_sub(5)..end])).sum();
        let rules: f32 = (0..steps.len()).map(|number| 0.2 + self.step(source, steps, number)).sum();
        let score = rules + words.len() as f32 + 0.5 * std::f32::consts::LN_10 * log10;
        assert!((score - translation.score).abs() < 1e-3, "{score} for {translation:?}");
    }
}
