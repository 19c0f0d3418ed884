//! The library's one error type.

use std::path::{Path, PathBuf};

use crate::store::FormatError;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// A model or checkpoint is not what it should be.
    #[error("{name}: {problem}")]
    Format {
        /// The file's path, or a description if it came from memory.
        name: String,
        /// What is wrong with it.
        problem: FormatError,
    },
    /// A text file is malformed.
    #[error("{}:{line}: {problem}", path.display())]
    Syntax {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong there.
        problem: String,
    },
    /// An option or a training setting is out of range, or contradicts another.
    #[error("{0}")]
    Options(String),
    /// A sentence, a latent or a corpus cannot be used.
    #[error("{0}")]
    Input(String),
    /// The device is missing, or failed.
    #[error("{0}")]
    Device(String),
    /// A [`Watcher`](crate::Watcher) stopped the work.
    #[error("cancelled")]
    Cancelled,
    /// Training met a loss or a gradient that is not finite.
    #[error(
        "step {step}: the loss or its gradient is not finite; the last checkpoint is intact. Lower `train.learning_rate`"
    )]
    Diverged {
        /// The step, from 1.
        step: u64,
    },
}

impl Error {
    /// Attaches `path` to an I/O error.
    pub fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}

/// Returns [`Error::Options`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Options(format!($($message)+)));
        }
    };
}
pub(crate) use require;
