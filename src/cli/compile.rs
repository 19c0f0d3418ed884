//! The `compile` command.

use std::path::PathBuf;
use std::process::ExitCode;

use syngraft::scfg::Config;
use syngraft::{Error, Result};

use super::moses::ModelArgs;
use super::progress;

#[derive(clap::Args)]
#[command(group = ModelArgs::group())]
pub struct Args {
    /// A Moses text table of rules; .gz works
    #[arg(long, value_name = "FILE", group = "model-source")]
    table: Option<PathBuf>,
    /// Its glue rules [default: Moses's usual three]
    #[arg(long, value_name = "FILE", requires = "table")]
    glue: Option<PathBuf>,
    /// An ARPA language model, in place of any that the model has
    #[arg(long, value_name = "FILE")]
    lm: Option<PathBuf>,
    /// The folder to write [default: that of --model]
    #[arg(long, value_name = "DIR", required_unless_present = "model")]
    out: Option<PathBuf>,
    #[command(flatten)]
    from: ModelArgs,
}

pub fn run(Args { table, glue, lm, out, from }: Args) -> Result<ExitCode> {
    if let Some((name, _)) = from.overrides.0.iter().find(|(name, _)| table.is_some() && name != "threads") {
        return Err(Error::Options(format!("--{name} goes with -f or --model; compile the table first")));
    }
    let mut config = match &table {
        Some(table) => from.labelled(Config::of_table(table, glue.as_deref())?)?,
        None => from.config()?,
    };
    if let Some(lm) = lm {
        config.set_language_model(lm);
    }
    let out = out.or(from.model.filter(|model| model.is_dir()));
    let out = out.ok_or_else(|| Error::Options("--out is needed unless --model is a folder".into()))?;
    progress::watch(|watcher| config.compile(&out, watcher))?;
    Ok(ExitCode::SUCCESS)
}
