//! Times `Model::open` and `Translator::translate`, and prints one JSON line for each setting.
//!
//! Each round has a new translator, so it remembers no rule of the round before.

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use syngraft::scfg::{Model, Options, Translator};

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "examples/negation")]
    model: PathBuf,
    /// Sentences in the model's input format
    #[arg(long, default_value = "examples/negation/input.trees")]
    input: PathBuf,
    #[arg(long, value_delimiter = ',', default_value = "100,1000")]
    pop_limit: Vec<usize>,
    #[arg(long, value_delimiter = ',', default_value = "1,2")]
    threads: Vec<usize>,
    /// Sentences in each call; with 1, the threads share a sentence's spans
    #[arg(long, default_value_t = 1000)]
    batch: usize,
    /// The best of these counts
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Sentences a second.
fn rate(model: &Model, options: &Options, lines: &[&str], batch: usize) -> Result<f64> {
    let start = Instant::now();
    let mut translator = Translator::new(model, options)?;
    for batch in lines.chunks(batch) {
        translator.translate(batch).into_iter().try_for_each(|list| list.map(drop))?;
    }
    Ok(lines.len() as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let args = Args::parse();
    let start = Instant::now();
    let model = Model::open(&args.model)?;
    println!(
        "{}",
        serde_json::json!({"open_ms": start.elapsed().as_secs_f64() * 1e3, "rules": model.rules()})
    );

    let text = std::fs::read_to_string(&args.input)?;
    let (lines, mut options): (Vec<_>, _) = (text.lines().collect(), model.options());
    for &pop_limit in &args.pop_limit {
        let mut rates = vec![0f64; args.threads.len()];
        for _ in 0..args.rounds {
            for (best, &threads) in rates.iter_mut().zip(&args.threads) {
                (options.pruning.pop_limit, options.threads) = (pop_limit, threads);
                *best = best.max(rate(&model, &options, &lines, args.batch)?);
            }
        }
        for (rate, threads) in rates.iter().zip(&args.threads) {
            let rate = (rate * 100.0).round() / 100.0;
            println!(
                "{}",
                serde_json::json!({"pop_limit": pop_limit, "threads": threads, "sentences_per_second": rate})
            );
        }
    }
    Ok(())
}
