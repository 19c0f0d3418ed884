//! The threads of a context.

use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Result, require};

const MAX_THREADS: usize = 1024;
/// The least work, in multiply-adds, that repays handing it to another thread.
const GRAIN: usize = 1 << 20;
/// What moving one float through memory costs, in multiply-adds.
pub const MOVE_COST: usize = 16;

/// Threads that start when there is first enough work for them.
pub struct Workers {
    threads: usize,
    /// `None` if the system refused to start them; the caller's thread then does the work.
    pool: OnceLock<Option<ThreadPool>>,
}

impl Workers {
    /// With `threads` 0, uses every core.
    pub fn new(threads: usize) -> Result<Self> {
        require!(threads <= MAX_THREADS, "at most {MAX_THREADS} threads are supported, not {threads}");
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self { threads: if threads == 0 { cores() } else { threads }, pool: OnceLock::new() })
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    fn pool(&self) -> Option<&ThreadPool> {
        let start = || ThreadPoolBuilder::new().num_threads(self.threads).build().ok();
        self.pool.get_or_init(|| (self.threads > 1).then(start).flatten()).as_ref()
    }

    /// Runs `job` on one of the threads, so that the parallel steps inside it need not wake the caller.
    pub fn enter<R: Send>(&self, job: impl FnOnce() -> R + Send) -> R {
        match self.pool() {
            Some(pool) => pool.install(job),
            None => job(),
        }
    }

    /// How many parts a job of `work` multiply-adds should be cut into.
    pub fn parts(&self, work: usize) -> usize {
        (work / GRAIN).clamp(1, self.threads)
    }

    pub fn map<T: Send, R: Send>(&self, parts: Vec<T>, job: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
        match (parts.len() > 1).then(|| self.pool()).flatten() {
            Some(pool) => pool.install(|| parts.into_par_iter().map(job).collect()),
            None => parts.into_iter().map(job).collect(),
        }
    }

    /// Shares out the rows of `values`; `job` gets the number of its first row, and its rows.
    pub fn rows<T: Send>(
        &self,
        values: &mut [T],
        columns: usize,
        work_per_value: usize,
        job: impl Fn(usize, &mut [T]) + Send + Sync,
    ) {
        let parts = self.parts(values.len() * work_per_value);
        if parts == 1 {
            return job(0, values);
        }
        let rows = (values.len() / columns).div_ceil(parts);
        self.map(values.chunks_mut(rows * columns).enumerate().collect(), |(part, values)| {
            job(part * rows, values)
        });
    }
}
