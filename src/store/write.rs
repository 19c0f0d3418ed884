//! Writing files so that a failed run leaves the old one whole.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use safetensors::tensor::TensorView;
use tempfile::NamedTempFile;

use super::{ALIGNMENT, Element, FORMAT_KEY, Format, Tensor, VERSION_KEY};
use crate::error::{Error, Result};

/// Collects the contents of a safetensors file.
pub struct TensorWriter<'a> {
    metadata: HashMap<String, String>,
    tensors: Vec<(String, TensorView<'a>)>,
}

impl<'a> TensorWriter<'a> {
    pub fn new(format: Format) -> Self {
        let mut writer = Self { metadata: HashMap::new(), tensors: Vec::new() };
        writer.text(FORMAT_KEY, format.name.to_owned());
        writer.text(VERSION_KEY, format.version.to_string());
        writer
    }

    pub fn text(&mut self, key: &str, value: String) {
        self.metadata.insert(key.to_owned(), value);
    }

    pub fn json(&mut self, key: &str, value: &impl serde::Serialize) {
        self.text(key, serde_json::to_string(value).expect("metadata is plain data"));
    }

    pub fn tensor<T: Element>(&mut self, name: &str, values: &'a [T], columns: usize) {
        let view =
            TensorView::new(T::DTYPE, vec![values.len() / columns, columns], bytemuck::cast_slice(values));
        self.tensors.push((name.to_owned(), view.expect("the values fill whole rows")));
    }

    pub fn stored<T: Element>(&mut self, name: &str, tensor: &'a Tensor<T>) {
        self.tensor(name, tensor, tensor.columns());
    }

    pub fn finish(self) -> Vec<u8> {
        let mut bytes = safetensors::serialize(self.tensors, Some(self.metadata))
            .expect("each tensor was checked when added");
        // The format lets a header end in spaces.
        let header_end = 8 + u64::from_le_bytes(bytemuck::pod_read_unaligned(&bytes[..8])) as usize;
        let data_start = header_end.next_multiple_of(ALIGNMENT);
        bytes.splice(header_end..header_end, std::iter::repeat_n(b' ', data_start - header_end));
        bytes[..8].copy_from_slice(&(data_start as u64 - 8).to_le_bytes());
        bytes
    }
}

/// A scratch file in the folder of `path`, so that renaming it stays on one file system.
fn scratch_beside(path: &Path) -> std::io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(std::io::ErrorKind::IsADirectory.into());
    }
    let folder = std::path::absolute(path)?.with_file_name("");
    // Opened as any other file is, so that the umask decides who may read the result.
    tempfile::Builder::new().prefix(".syngraft-").make_in(folder, |name| std::fs::File::create_new(name))
}

/// Fails now if [`replace_file`] would fail later for want of a folder or of permission.
pub fn check_writable(path: &Path) -> Result<()> {
    scratch_beside(path).map(drop).map_err(Error::io(path))
}

/// Replaces `path` in one step. Readers that have the old file mapped keep seeing it.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut scratch = scratch_beside(path)?;
        scratch.write_all(bytes)?;
        scratch.as_file().sync_all()?;
        scratch.persist(path)?;
        Ok(())
    };
    write().map_err(Error::io(path))
}
