//! The `tune` command.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use syngraft::Result;
use syngraft::scfg::{Model, Round, Tuning};

use super::moses::ModelArgs;
use super::output::stdout_error;
use super::progress;

#[derive(clap::Args)]
#[command(group = ModelArgs::group())]
pub struct Args {
    /// Development sentences, in the model's input format
    #[arg(long, value_name = "FILE")]
    source: PathBuf,
    /// Their translations, with words separated by spaces; may be repeated
    #[arg(long, alias = "target", value_name = "FILE", required = true)]
    reference: Vec<PathBuf>,
    /// Where the configuration goes, with its new weights [default: the model.ini of --model]
    #[arg(long, value_name = "FILE", required_unless_present = "model")]
    out: Option<PathBuf>,
    /// The most times that the sentences are translated
    #[arg(long, value_name = "N", default_value_t = Tuning::ROUNDS)]
    rounds: usize,
    /// The distinct translations of a sentence that each round adds
    #[arg(long, value_name = "N", default_value_t = Tuning::N_BEST)]
    n_best: usize,
    /// Fixes the optimiser's random choices
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    model: ModelArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = args.model.config()?;
    let out = args.out.unwrap_or_else(|| config.file().to_owned());
    let inputs: Vec<_> = args.reference.iter().chain([&args.source]).map(PathBuf::as_path).collect();
    config.check_savable(&out, &inputs)?;
    let mut tuning = Tuning::new(args.source, args.reference);
    (tuning.rounds, tuning.n_best, tuning.seed) = (args.rounds, args.n_best, args.seed);
    let best = progress::watch(|watcher| {
        tuning.run(
            &Model::load(&config, watcher)?,
            &config.options,
            watcher,
            |Round { number, bleu, .. }| {
                progress::note(&format!("round {number}: BLEU {bleu:.2}"));
            },
        )
    })?;
    config.save_weights(&best.weights, &out)?;
    progress::note(&format!("saved the weights of round {} in {}", best.number, out.display()));
    write!(std::io::stdout(), "{}", best.weights).map_err(stdout_error)?;
    Ok(ExitCode::SUCCESS)
}
