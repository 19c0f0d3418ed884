//! The `train` command: its arguments, its log and Ctrl-C.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use clap::builder::PossibleValuesParser;
use indicatif::ProgressBar;
use syngraft::train::{Event, Job, Losses, Outcome, Recipe};
use syngraft::{Result, Space};

use super::progress;

#[derive(clap::Args)]
pub struct Args {
    /// Files of bracketed trees to learn from
    #[arg(long, required = true, num_args = 1.., value_name = "FILE")]
    trees: Vec<PathBuf>,
    /// Held-out trees, by which the best model is chosen
    #[arg(long, value_name = "FILE")]
    dev: PathBuf,
    /// Where to write the model; its checkpoint is MODEL.checkpoint
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// The recipe to start from [default: default]
    #[arg(long, value_parser = PossibleValuesParser::new(Recipe::PRESETS))]
    preset: Option<String>,
    /// A TOML file of changes to the preset
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Go on from the checkpoint, with its settings
    #[arg(long)]
    resume: bool,
    /// Replaces the recipe's seed
    #[arg(long)]
    seed: Option<u64>,
    /// Replaces the recipe's batch size
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// Training runs on the CPU
    #[arg(long, value_parser = ["auto", "cpu"])]
    device: Option<String>,
    /// CPU threads [default: every core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Steps between lines of mean losses
    #[arg(long, default_value_t = 100, value_name = "STEPS", value_parser = clap::value_parser!(u64).range(1..))]
    log_every: u64,
}

/// The steps since the last line of the log.
struct Window {
    since: Instant,
    sentences: usize,
    sums: Vec<(&'static str, f64)>,
}

impl Window {
    fn new() -> Self {
        Self { since: Instant::now(), sentences: 0, sums: Vec::new() }
    }

    fn add(&mut self, sentences: usize, losses: &Losses) {
        self.sentences += sentences;
        self.sums.resize(losses.named().count(), ("", 0.0));
        for (sum, (name, loss)) in self.sums.iter_mut().zip(losses.named()) {
            *sum = (name, sum.1 + loss * sentences as f64);
        }
    }

    fn summary(&self) -> String {
        let sentences = self.sentences as f64;
        let means: String =
            self.sums.iter().map(|(name, sum)| format!("{name} {:.3}  ", sum / sentences)).collect();
        format!("{means}sentences/s {:.1}", sentences / self.since.elapsed().as_secs_f64())
    }
}

struct Log {
    bar: ProgressBar,
    window: Window,
    every: u64,
}

impl Log {
    fn record(&mut self, event: &Event<'_>) {
        let say = |line: String| progress::say(&self.bar, &line);
        match *event {
            Event::Started { sentences, skipped, vocab, step, steps } => {
                say(format!(
                    "{sentences} sentences ({skipped} more were empty or too long), {vocab} words, {steps} steps"
                ));
                self.bar.set_length(steps);
                self.bar.set_position(step);
                self.bar.reset_eta();
                self.window = Window::new();
            }
            Event::Stepped { step, sentences, losses } => {
                self.bar.set_position(step);
                self.window.add(sentences, losses);
                if step % self.every == 0 || Some(step) == self.bar.length() {
                    say(format!("step {step}  {}", self.window.summary()));
                    self.window = Window::new();
                }
            }
            Event::Validated { step, validation, best } => {
                let space = |space: Space| {
                    let (kl, active) =
                        (validation.kl[space as usize], validation.active_units[space as usize]);
                    format!("kl_{space} {kl:.3} ({active} active units)")
                };
                say(format!(
                    "dev {step}  loss {:.3}  elbo {:.3}  reconstruction {:.3}  {}{}",
                    validation.loss,
                    validation.elbo(),
                    validation.reconstruction,
                    Space::BOTH.map(space).join("  "),
                    if best { "  saved" } else { "" }
                ));
                for space in Space::BOTH.into_iter().filter(|&space| validation.collapsed(space)) {
                    say(format!(
                        "warning: posterior collapse: the {space} latent carries almost nothing; if this lasts, lower `kl_{space}`"
                    ));
                }
            }
            _ => {}
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut recipe = Recipe::preset(args.preset.as_deref().unwrap_or("default"))?;
    if let Some(path) = &args.config {
        recipe = recipe.with_file(path)?;
    }
    if let Some(seed) = args.seed {
        recipe = recipe.with_seed(seed);
    }
    if let Some(size) = args.batch_size {
        recipe = recipe.with_batch_size(size)?;
    }
    let mut job = Job {
        recipe,
        trees: args.trees,
        dev: args.dev,
        out: args.out,
        resume: args.resume,
        threads: args.threads.unwrap_or(0),
    };

    let any_setting =
        args.preset.is_some() || args.config.is_some() || args.seed.is_some() || args.batch_size.is_some();
    if job.resume && !any_setting {
        job.recipe = Recipe::of_checkpoint(&job.checkpoint())?;
    }

    let stop = Arc::new(AtomicBool::new(false));
    let mut log = Log { bar: progress::bar("steps", Some(0)), window: Window::new(), every: args.log_every };
    let outcome = job.run(|event| {
        // Until now there was nothing to save, so Ctrl-C simply ended the process.
        if matches!(event, Event::Started { .. }) {
            progress::catch_signals(&stop);
        }
        log.record(&event);
        if stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if outcome == Outcome::Interrupted {
        progress::say(&log.bar, &format!("saved {}; add --resume to go on", job.checkpoint().display()));
        return Ok(ExitCode::from(progress::INTERRUPTED));
    }
    Ok(ExitCode::SUCCESS)
}
