//! Times `Context::decode`, from latents to text, and prints one JSON line for each setting.
//!
//! `benches/peers/compare.py` runs this beside the peers, on the same latents.

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use syngraft::{Context, ContextOptions, Device, Latents, Model, Options, Search};

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "weights/snli.safetensors")]
    model: PathBuf,
    /// Output of `syngraft encode`; by default, the model's own samples are encoded
    #[arg(long)]
    latents: Option<PathBuf>,
    #[arg(long, default_value = "cpu")]
    device: Device,
    #[arg(long, default_value_t = 1)]
    threads: usize,
    #[arg(long, value_delimiter = ',', default_value = "1,32,1024")]
    batch: Vec<usize>,
    /// 0 is greedy
    #[arg(long, value_delimiter = ',', default_value = "0,1")]
    temperature: Vec<f32>,
    /// For each setting, after a warm-up a third as long
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn latents(args: &Args, context: &mut Context) -> Result<Vec<Latents>> {
    if let Some(path) = &args.latents {
        return std::fs::read_to_string(path)?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect();
    }
    let options = Options::default();
    let samples = context.sample(args.batch.iter().fold(4096, |most, &batch| most.max(batch)), &options)?;
    let texts: Vec<_> = samples.into_iter().map(|sentence| sentence.text).collect();
    context.encode(&texts, options.spacing)?.into_iter().map(|latents| Ok(latents?)).collect()
}

/// Words a second, over whole batches until `seconds` have passed.
fn rate<'a>(
    context: &mut Context,
    batches: &mut impl Iterator<Item = &'a [Latents]>,
    options: &mut Options,
    seconds: f64,
) -> Result<f64> {
    let (start, mut words) = (Instant::now(), 0);
    while start.elapsed().as_secs_f64() < seconds {
        let batch = batches.next().ok_or("there are fewer latents than one batch")?;
        for sentence in context.decode(batch, options)? {
            words += sentence?.words;
        }
        options.first_index += batch.len() as u64;
    }
    Ok(words as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let args = Args::parse();
    let setup = ContextOptions { device: args.device, threads: args.threads, ..ContextOptions::default() };
    let mut context = Context::new(&Model::open(&args.model)?, &setup)?;
    let latents = latents(&args, &mut context)?;
    for &temperature in &args.temperature {
        let sample = Search::Sample { temperature, top_k: None, top_p: None };
        let mut options = Options {
            search: if temperature == 0.0 { Search::Greedy } else { sample },
            ..Options::default()
        };
        for &batch in &args.batch {
            let mut batches = latents.chunks_exact(batch).cycle();
            rate(&mut context, &mut batches, &mut options, args.seconds / 3.0)?;
            let rate = rate(&mut context, &mut batches, &mut options, args.seconds)?.round();
            println!(
                "{}",
                serde_json::json!({"temperature": temperature, "batch": batch, "tokens_per_second": rate})
            );
        }
    }
    Ok(())
}
