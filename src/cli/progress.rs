//! Standard error: a progress bar on a terminal, and messages above it. And Ctrl-C.

use std::io::Write;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use syngraft::{Progress, Watcher};

/// The shell's status for a command ended by Ctrl-C.
pub const INTERRUPTED: u8 = 130;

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
    bar.suspend(|| note(message));
}

/// Says something while no bar is shown.
pub fn note(message: &str) {
    // A closed standard error is no reason to stop the work.
    let _ = writeln!(std::io::stderr(), "{message}");
}

/// From now on, Ctrl-C and `kill` only set `stop`.
pub fn catch_signals(stop: &Arc<AtomicBool>) {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(stop)).expect("these signals can be caught");
    }
}

/// Runs `work` with a watcher that shows a bar for each stage, and cancels it on Ctrl-C.
pub fn watch<R>(work: impl FnOnce(Watcher) -> R) -> R {
    let stop = Arc::new(AtomicBool::new(false));
    catch_signals(&stop);
    show(|bars| {
        work(&|progress: Progress| {
            if stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { bars(progress) }
        })
    })
}

/// Runs `work`, which has nothing to clean up, with a watcher that shows a bar for each stage.
pub fn show<R>(work: impl FnOnce(Watcher) -> R) -> R {
    let shown = Mutex::new((String::new(), ProgressBar::hidden()));
    work(&|progress: Progress| {
        // If another thread is drawing, this report can be missed.
        if let Ok(mut shown) = shown.try_lock() {
            if shown.0 != progress.stage || shown.1.length() != progress.total {
                shown.1.finish_and_clear();
                *shown = (progress.stage.to_owned(), bar(progress.stage, progress.total));
            }
            shown.1.set_position(progress.done);
        }
        ControlFlow::Continue(())
    })
}
