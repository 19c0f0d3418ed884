//! Safetensors files: mapped, validated, viewed in place, and replaced by rename.

mod draft;
mod read;
mod scratch;
mod sort;
mod stream;
mod write;

pub use self::draft::{Draft, check_apart, check_writable, is_among, replace_file, resolve};
pub use self::read::{Bytes, Element, Tensor, TensorFile};
pub use self::scratch::{BLOCK_BYTES, Block, Scratch};
pub use self::sort::{Batch, Sorter};
pub use self::stream::TensorStream;
pub use self::write::TensorWriter;

/// A file's data starts on a cache line.
const ALIGNMENT: usize = 64;
/// The metadata entries that say what a file is.
const FORMAT_KEY: &str = "format";
const VERSION_KEY: &str = "format_version";

/// A kind of file, and the version of it that this build reads and writes.
#[derive(Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    pub version: u32,
}

/// What is wrong with a model or a checkpoint.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant and fields")]
pub enum FormatError {
    #[error("the file is truncated: it ends before the data that its header lists")]
    Truncated,
    #[error("not a safetensors file ({0})")]
    NotSafetensors(String),
    #[error("expected a {expected} file, but this safetensors file's format is {found:?}")]
    Foreign { expected: &'static str, found: String },
    #[error("the format version is {found}, and this build reads version {supported}; upgrade syngraft")]
    Version { found: String, supported: u32 },
    #[error("metadata entry `{key}` is unusable: {problem}")]
    Metadata { key: &'static str, problem: String },
    #[error("tensor `{0}` is missing")]
    Missing(String),
    #[error("tensor `{name}` is {found}, but the configuration needs {expected}")]
    Shape { name: String, expected: String, found: String },
    #[error("tensor `{0}` is not aligned to the size of its elements")]
    Misaligned(String),
    #[error("tensor `{0}` holds a NaN or an infinity")]
    NotFinite(String),
    #[error("the screening tables do not belong to the output layer: the file was damaged or edited")]
    Screen,
    #[error("the file's parts contradict each other: it was damaged or edited")]
    Damaged,
}

impl FormatError {
    /// Attaches the file's name to a problem.
    pub(crate) fn named(name: impl std::fmt::Display) -> impl Fn(Self) -> crate::Error {
        move |problem| crate::Error::Format { name: name.to_string(), problem }
    }
}
