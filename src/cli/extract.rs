//! The `extract` command's arguments and summary.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use syngraft::scfg::{Extracted, Extraction, Heads, RuleSettings, SpanLabels, Touching, XSpans};
use syngraft::{Error, Result};

use super::progress;
use super::source::SourceArgs;

#[derive(Clone, Copy, ValueEnum)]
enum Grammar {
    /// Hierarchical: every gap is X
    Hiero,
    /// Every gap and left-hand side is a labelled source span
    TreeToString,
    /// Mixed syntax: labelled gaps and X gaps in one grammar
    Mixed,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    /// Three gaps, and rules with no words
    Slides,
    /// Two gaps and a word in every rule, counted as Moses's extract-mixed-syntax does
    Moses,
    /// Only the labels that tell something, with smoothed scores: far smaller, and better
    Tight,
}

#[derive(clap::Args)]
pub struct Args {
    /// Source sentences, one a line
    #[arg(long, value_name = "FILE")]
    source: PathBuf,
    /// Their translations
    #[arg(long, value_name = "FILE")]
    target: PathBuf,
    /// Word links as source-target, counted from 0
    #[arg(long, value_name = "FILE")]
    align: PathBuf,
    /// The source sentences with their labels: bracketed trees, unless --input-format says otherwise
    #[arg(long, value_name = "FILE")]
    trees: Option<PathBuf>,
    #[command(flatten)]
    input: SourceArgs,
    /// The kind of grammar, which sets the defaults of the rule options
    #[arg(long)]
    grammar: Grammar,
    /// The defaults of a mixed grammar [default: slides]
    #[arg(long)]
    preset: Option<Preset>,
    /// The model folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// An ARPA model of the target language; `compile --model DIR --lm FILE` can add one later
    #[arg(long, value_name = "FILE")]
    lm: Option<PathBuf>,
    /// Also write a Moses text table, gzipped if FILE ends in .gz
    #[arg(long, value_name = "FILE")]
    moses_table: Option<PathBuf>,
    /// Keep only the rules whose words fit a sentence of FILE, which is in the input format; may be repeated
    #[arg(long, value_name = "FILE")]
    filter: Vec<PathBuf>,
    /// The most memory to use, such as 500M or 8G; the rest goes to disk [default: 2G]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<usize>,
    /// CPU threads [default: every core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    scores: ScoreArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rules")]
struct RuleArgs {
    /// The most words on either side of a phrase pair
    #[arg(long, value_name = "N")]
    max_span: Option<usize>,
    /// The most gaps in a rule
    #[arg(long, value_name = "N")]
    max_gaps: Option<usize>,
    /// The most gaps in a rule that also has words
    #[arg(long, value_name = "N")]
    max_gaps_with_words: Option<usize>,
    /// The most X gaps in a rule
    #[arg(long, value_name = "N")]
    max_x_gaps: Option<usize>,
    /// The most words and gaps on the source side
    #[arg(long, value_name = "N")]
    max_source_symbols: Option<usize>,
    /// The fewest source words under an X gap
    #[arg(long, value_name = "N")]
    min_x_gap: Option<usize>,
    /// The fewest source words under a labelled gap
    #[arg(long, value_name = "N")]
    min_labelled_gap: Option<usize>,
    /// The fewest words on each side of a rule with gaps
    #[arg(long, value_name = "N")]
    min_words: Option<usize>,
    /// When gaps may touch on the source side
    #[arg(long, value_name = "WHEN")]
    touching: Option<Touching>,
    /// Which spans have the label X
    #[arg(long, value_name = "WHICH")]
    x_spans: Option<XSpans>,
    /// Which of a span's labels are used
    #[arg(long, value_name = "WHICH")]
    span_labels: Option<SpanLabels>,
    /// Which of them a rule takes as its left-hand side
    #[arg(long, value_name = "WHICH")]
    heads: Option<Heads>,
    /// Score rules by their unlabelled shapes, and add three scores for what the labels tell
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    smooth_labels: Option<bool>,
    /// Drop rules with a labelled gap whose fractional count is lower
    #[arg(long, value_name = "COUNT")]
    min_labelled_count: Option<f64>,
    /// Count cut gaps and the whole sentence's X again, as Moses's extract-mixed-syntax does
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    moses_quirks: Option<bool>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Scores")]
struct ScoreArgs {
    /// Do not discount small counts
    #[arg(long)]
    no_good_turing: bool,
    /// Drop rules whose p(e|f) is lower
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_probability: f64,
    /// Drop rules whose fractional count is lower
    #[arg(long, value_name = "COUNT", default_value_t = 0.0)]
    min_count: f64,
    /// Keep the N likeliest target sides of each source side
    #[arg(long, value_name = "N")]
    best: Option<usize>,
}

/// Bytes, from a number with a unit such as `M`, `MB` or `MiB`.
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let power =
        ["k", "m", "g", "t"].iter().position(|&it| it == unit.trim_end_matches('b').trim_end_matches('i'));
    let bytes =
        number.trim().parse::<f64>().ok().zip(power).map(|(n, power)| n * 1024f64.powi(power as i32 + 1));
    bytes.map(|bytes| bytes as usize).ok_or("give a number and a unit, such as 500M or 8G")
}

impl RuleArgs {
    fn apply(self, settings: &mut RuleSettings) {
        macro_rules! replace {
            ($($field:ident)+) => { $(settings.$field = self.$field.unwrap_or(settings.$field);)+ };
        }
        replace!(max_span max_gaps max_x_gaps max_source_symbols min_x_gap min_labelled_gap min_words);
        replace!(touching x_spans span_labels heads moses_quirks);
        replace!(max_gaps_with_words smooth_labels min_labelled_count);
    }
}

impl Args {
    fn job(self) -> Result<Extraction> {
        let defaults = match (self.grammar, self.preset) {
            (Grammar::Hiero, None) => RuleSettings::HIERO,
            (Grammar::TreeToString, None) => RuleSettings::TREE_TO_STRING,
            (Grammar::Mixed, None | Some(Preset::Slides)) => RuleSettings::MIXED,
            (Grammar::Mixed, Some(Preset::Moses)) => RuleSettings::MIXED_MOSES,
            (Grammar::Mixed, Some(Preset::Tight)) => RuleSettings::MIXED_TIGHT,
            (_, Some(_)) => return Err(Error::Options("--preset is for --grammar mixed".into())),
        };
        let mut job = Extraction::new([self.source, self.target, self.align], defaults, self.out);
        self.rules.apply(&mut job.rules);
        job.trees = self.trees;
        job.input_format = self.input.format();
        self.input.relabel(&mut job.labelling)?;
        job.scoring.good_turing = !self.scores.no_good_turing;
        job.scoring.min_probability = self.scores.min_probability;
        job.scoring.min_count = self.scores.min_count;
        job.scoring.best = self.scores.best;
        job.filters = self.filter;
        job.language_model = self.lm;
        job.moses_table = self.moses_table;
        job.memory = self.memory.unwrap_or(job.memory);
        job.threads = self.threads.unwrap_or(job.threads);
        Ok(job)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let job = args.job()?;
    let Extracted {
        pairs,
        skipped_pairs,
        rules_made,
        rules_kept,
        peak_scratch_bytes,
        kept_weights,
        has_language_model,
        ..
    } = progress::watch(|watcher| job.run(watcher))?;
    progress::note(&format!(
        "{pairs} sentence pairs ({skipped_pairs} more had an empty side), {rules_made} rules, {rules_kept} kept, {} MB of scratch disk",
        peak_scratch_bytes.div_ceil(1 << 20)
    ));
    if kept_weights {
        progress::note("the weights and search settings are those of the model that was in the folder");
    }
    if !has_language_model {
        progress::note("the model has no language model; `compile --model DIR --lm FILE` adds one");
    }
    Ok(ExitCode::SUCCESS)
}
