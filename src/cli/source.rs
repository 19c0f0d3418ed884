//! The options that say how source sentences are read and labelled.

use std::path::PathBuf;

use clap::Args;
use syngraft::Result;
use syngraft::scfg::{InputFormat, Labelling, Labels, Patterns};

#[derive(Args)]
pub struct SourceArgs {
    /// How each line carries its words and labels
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<InputFormat>,
    /// Which labels the source keeps
    #[arg(long)]
    labels: Option<Labels>,
    /// Add labels from patterns over words and tags, such as `PERFECT: VAFIN ... VVPP EOS`
    #[arg(long, value_name = "FILE")]
    patterns: Option<PathBuf>,
}

impl SourceArgs {
    pub fn format(&self) -> Option<InputFormat> {
        self.input_format
    }

    /// Changes only what was given.
    pub fn relabel(&self, labelling: &mut Labelling) -> Result<()> {
        labelling.labels = self.labels.unwrap_or(labelling.labels);
        if let Some(path) = &self.patterns {
            labelling.patterns = Some(Patterns::open(path)?);
        }
        Ok(())
    }
}
