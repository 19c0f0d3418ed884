//! The `eval` commands.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Value, json};
use syngraft::metrics::{
    BleuCounts, BleuOptions, BleuReferences, Comparison, Smoothing, Tokenizer, paired_bootstrap,
};
use syngraft::text::Lines;
use syngraft::{Error, Result};

use super::args::{Format, open_lines, seed_or_drawn};
use super::output::stdout_error;

#[derive(Subcommand)]
pub enum Metric {
    /// Corpus BLEU, and whether one system beats another
    Bleu(Bleu),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scorer {
    Sacrebleu,
    Nltk,
}

#[derive(Args)]
pub struct Bleu {
    /// Output to score, one sentence a line; several files are runs of one system [default: standard input]
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true)]
    files: Vec<PathBuf>,
    /// One reference a line; may be repeated
    #[arg(long, value_name = "FILE", required = true)]
    reference: Vec<PathBuf>,
    /// Whose counting and defaults to follow
    #[arg(long, value_name = "SCORER", default_value = "sacrebleu")]
    like: Scorer,
    /// How text is split into words [default: 13a; none like nltk]
    #[arg(long, value_name = "HOW")]
    tokenize: Option<Tokenizer>,
    /// Words are separated by spaces: the same as --tokenize none
    #[arg(long, conflicts_with = "tokenize")]
    tokenized: bool,
    /// Ignore case
    #[arg(long)]
    lowercase: bool,
    /// What to do when no n-gram of some length matches [default: exp; none like nltk]
    #[arg(long, value_name = "HOW")]
    smooth: Option<Smoothing>,
    /// Compare with this output by paired bootstrap; repeat it for several runs
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,
    /// Resamples for the comparison
    #[arg(long, value_name = "N", default_value_t = 10_000, requires = "baseline")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    resamples: u32,
    /// Fixes the resamples [default: drawn, and recorded in JSON Lines]
    #[arg(long)]
    seed: Option<u64>,
    /// JSON Lines adds the counts and the settings
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn run(metric: Metric) -> Result<ExitCode> {
    let Metric::Bleu(bleu) = metric;
    let line = |(text, record): (String, Value)| match bleu.format {
        Format::Text => text + "\n",
        Format::Jsonl => format!("{record}\n"),
    };
    let report: String = bleu.report()?.into_iter().map(line).collect();
    std::io::stdout().write_all(report.as_bytes()).map_err(stdout_error)?;
    Ok(ExitCode::SUCCESS)
}

impl Bleu {
    fn options(&self) -> BleuOptions {
        let nltk = self.like == Scorer::Nltk;
        let usual = if nltk || self.tokenized { Tokenizer::None } else { Tokenizer::V13a };
        BleuOptions {
            tokenizer: self.tokenize.unwrap_or(usual),
            lowercase: self.lowercase,
            count_short_lines: nltk,
        }
    }

    fn smoothing(&self) -> Smoothing {
        self.smooth.unwrap_or(if self.like == Scorer::Nltk { Smoothing::None } else { Smoothing::Exp })
    }

    fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(&self.baseline)
    }

    /// Each line of the report, as text and as a record.
    fn report(&self) -> Result<Vec<(String, Value)>> {
        let runs = self.count()?;
        let score = |(path, run): (&PathBuf, &Vec<_>)| self.score(path, run.iter().copied().sum());
        let mut report: Vec<_> = self.outputs().zip(&runs).map(score).collect();
        let (system, baseline) = runs.split_at(self.files.len());
        if !baseline.is_empty() {
            let seed = seed_or_drawn(self.seed);
            let comparison =
                paired_bootstrap(system, baseline, self.smoothing(), self.resamples as usize, seed)?;
            let Comparison { system, baseline, difference, interval: [low, high], p, .. } = comparison;
            let text = format!(
                "system {system:.2}, baseline {baseline:.2}, difference {difference:+.2} \
                 (95% interval {low:+.2} to {high:+.2}), p = {p:.4}"
            );
            let mut record = json!(comparison);
            (record["resamples"], record["seed"]) = (json!(self.resamples), json!(seed));
            report.push((text, record));
        }
        Ok(report)
    }

    /// The counts of each output: a line's in each entry, or just their sum if nothing is compared.
    fn count(&self) -> Result<Vec<Vec<BleuCounts>>> {
        let paths = || self.reference.iter().chain(self.outputs());
        if paths().filter(|&path| path == "-").count() > 1 {
            return Err(Error::Options("only one file can come from standard input".into()));
        }
        let mut files = paths().map(|path| open_lines(Some(path))).collect::<Result<Vec<_>>>()?;
        let mut runs = vec![Vec::new(); self.outputs().count()];
        while let Some(row) = Lines::next_of_each(&mut files)? {
            let (references, outputs) = row.split_at(self.reference.len());
            let references = BleuReferences::new(references, self.options());
            for (run, output) in runs.iter_mut().zip(outputs) {
                match (run.last_mut(), references.counts(output)) {
                    (Some(sum), counts) if self.baseline.is_empty() => *sum += counts,
                    (_, counts) => run.push(counts),
                }
            }
        }
        if runs[0].is_empty() {
            return Err(Error::Input(format!("{}: there are no lines to score", files[0].name().display())));
        }
        Ok(runs)
    }

    fn score(&self, path: &Path, counts: BleuCounts) -> (String, Value) {
        let (smoothing, BleuCounts { length, reference_length, .. }) = (self.smoothing(), counts);
        let (bleu, penalty) = (counts.bleu(smoothing), counts.brevity_penalty());
        let precisions = counts.precisions(smoothing).map(|share| 100.0 * share);
        let ratio = if reference_length == 0 { 0.0 } else { f64::from(length) / f64::from(reference_length) };
        let name = if self.outputs().count() > 1 { format!("{}: ", path.display()) } else { String::new() };
        let text = format!(
            "{name}BLEU = {bleu:.2} {} (BP = {penalty:.3} ratio = {ratio:.3} hyp_len = {length} ref_len = {reference_length})",
            precisions.map(|precision| format!("{precision:.1}")).join("/")
        );
        let record = json!({
            "file": path.to_string_lossy(), "bleu": bleu, "precisions": precisions, "brevity_penalty": penalty,
            "counts": counts, "options": self.options(), "smoothing": smoothing,
        });
        (text, record)
    }
}
