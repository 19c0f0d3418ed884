//! Standard error: a progress bar on a terminal, and messages above it.

use std::io::Write;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar that is drawn only on a terminal, and leaves no trace.
pub fn bar(unit: &str, length: Option<u64>) -> ProgressBar {
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let template = match length {
        Some(_) => format!("{{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{eta}} left"),
        None => format!("{{spinner}} {{human_pos}} {unit}"),
    };
    bar.with_style(ProgressStyle::with_template(&template).expect("a fixed template"))
        .with_finish(ProgressFinish::AndClear)
}

pub fn say(bar: &ProgressBar, message: &str) {
    // A closed standard error is no reason to stop the work.
    let _ = bar.suspend(|| writeln!(std::io::stderr(), "{message}"));
}
