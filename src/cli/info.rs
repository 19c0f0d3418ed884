//! The `info` command.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;
use syngraft::{Architecture, Device, Result, scfg};

use super::args::{Format, Shared};
use super::output::stdout_error;

#[derive(Serialize)]
struct Info<'a> {
    version: &'static str,
    model: String,
    parameters: usize,
    #[serde(flatten)]
    architecture: &'a Architecture,
    device: String,
    isa: &'static str,
    threads: usize,
    /// The names of the GPUs.
    cuda: Vec<String>,
}

fn generator(shared: &Shared) -> Result<Value> {
    let model = shared.open_model()?;
    let context = shared.context(&model, 0)?;
    Ok(serde_json::json!(Info {
        version: env!("CARGO_PKG_VERSION"),
        model: shared.model.as_ref().map_or("bundled".into(), |path| path.display().to_string()),
        parameters: model.parameters(),
        architecture: model.architecture(),
        device: context.device().to_string(),
        isa: context.isa(),
        threads: context.threads(),
        cuda: Device::gpus(),
    }))
}

fn translation_model(folder: &Path) -> Result<Value> {
    let model = scfg::Model::open(folder)?;
    let options = model.options();
    let features: Vec<_> = options.weights.iter().map(|(name, _)| name).collect();
    Ok(serde_json::json!({
        "version": env!("CARGO_PKG_VERSION"),
        "model": folder.display().to_string(),
        "rules": model.rules(),
        "features": features,
        "input_format": options.input_format.to_string(),
        "labels": options.labelling.labels.to_string(),
        "patterns": options.labelling.patterns.is_some(),
        "pop_limit": options.pruning.pop_limit,
    }))
}

pub fn run(shared: &Shared) -> Result<ExitCode> {
    let info = match &shared.model {
        Some(path) if path.join("model.ini").is_file() || path.extension().is_some_and(|it| it == "ini") => {
            translation_model(path)?
        }
        _ => generator(shared)?,
    };
    let line = |(key, value): (&String, &Value)| {
        format!("{key:16} {}\n", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    let text = match shared.format {
        Format::Jsonl => format!("{info}\n"),
        Format::Text => info.as_object().into_iter().flatten().map(line).collect(),
    };
    std::io::stdout().write_all(text.as_bytes()).map_err(stdout_error)?;
    Ok(ExitCode::SUCCESS)
}
