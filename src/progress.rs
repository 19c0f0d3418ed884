//! Watching long work, and stopping it.

use std::ops::ControlFlow;

use crate::error::{Error, Result};

/// How far long work has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being counted, such as "sentence pairs".
    pub stage: &'a str,
    /// How many are done.
    pub done: u64,
    /// How many there are, if that is known.
    pub total: Option<u64>,
}

/// Hears of progress, from any thread. `Break` ends the work with [`Error::Cancelled`].
pub type Watcher<'a> = &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync);

/// A [`Watcher`] that lets the work run.
pub const UNWATCHED: Watcher = &|_| ControlFlow::Continue(());

pub(crate) fn report(watcher: Watcher, stage: &str, done: u64, total: Option<u64>) -> Result<()> {
    watcher(Progress { stage, done, total }).continue_value().ok_or(Error::Cancelled)
}

/// For a loop whose turns are too quick to report each one.
pub(crate) fn report_seldom(watcher: Watcher, stage: &str, done: u64, total: Option<u64>) -> Result<()> {
    if done.is_multiple_of(1 << 14) { report(watcher, stage, done, total) } else { Ok(()) }
}
