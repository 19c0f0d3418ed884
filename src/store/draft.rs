//! Writing files so that a failed run leaves the old one whole.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result, require};

/// A file in the making. Until it is published, any older file stays as it is; if it is dropped, it is gone.
pub struct Draft {
    scratch: BufWriter<NamedTempFile>,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path) -> Result<Self> {
        let scratch = scratch_beside(path).map_err(Error::io(path))?;
        Ok(Self { scratch: BufWriter::with_capacity(1 << 18, scratch), path: path.to_owned() })
    }

    /// Does the slow part for all before any is renamed, so that they appear within an instant.
    pub fn publish_all(mut drafts: Vec<Self>) -> Result<()> {
        drafts.iter_mut().try_for_each(Self::sync)?;
        drafts.into_iter().try_for_each(Self::publish)
    }

    fn sync(&mut self) -> Result<()> {
        let synced = self.scratch.flush().and_then(|()| self.scratch.get_ref().as_file().sync_all());
        synced.map_err(Error::io(&self.path))
    }

    /// Replaces the older file in one step. Readers that have it mapped keep seeing it.
    pub fn publish(mut self) -> Result<()> {
        self.sync()?;
        let (scratch, _) = self.scratch.into_parts();
        scratch.persist(&self.path).map(drop).map_err(|error| Error::io(&self.path)(error.error))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.scratch.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.scratch.flush()
    }
}

impl Seek for Draft {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.scratch.seek(position)
    }
}

/// A scratch file in the folder of `path`, so that renaming it stays on one file system.
fn scratch_beside(path: &Path) -> io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let folder = std::path::absolute(path)?.with_file_name("");
    // A rename would put a file in the place of the device or the pipe itself.
    if path == "-" || folder == Path::new("/dev") || path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("this output must be a regular file, not a device or a pipe"));
    }
    // Opened as any other file is, so that the umask decides who may read the result.
    tempfile::Builder::new().prefix(".syngraft-").make_in(folder, |name| File::create_new(name))
}

/// Fails now if [`replace_file`] would fail later for want of a folder or of permission.
pub fn check_writable(path: &Path) -> Result<()> {
    Draft::new(path).map(drop)
}

/// Where a path leads, even if the file is not there yet. `None` for a device or a pipe.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    match path.canonicalize() {
        Ok(found) => (found.is_file() || found.is_dir()).then_some(found),
        Err(_) => Some(resolve(std::path::absolute(path).ok()?.parent()?)?.join(path.file_name()?)),
    }
}

/// Whether writing `output` would replace one of `others`.
pub fn is_among(output: &Path, others: impl IntoIterator<Item = impl AsRef<Path>>) -> bool {
    let Some(target) = resolve(output) else { return false };
    others.into_iter().any(|other| resolve(other.as_ref()).as_ref() == Some(&target))
}

/// Fails if writing `output` would replace one of the other files that a job reads or writes.
pub fn check_apart(output: &Path, others: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    require!(
        !is_among(output, others),
        "{} is both an output and another of this job's files; choose another name",
        output.display()
    );
    Ok(())
}

/// Replaces `path` in one step.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut draft = Draft::new(path)?;
    draft.write_all(bytes).map_err(Error::io(path))?;
    draft.publish()
}
