//! Writing a safetensors file that is too large to hold in memory.

use std::collections::HashMap;
use std::io::{self, Seek, Write};

use safetensors::tensor::{Metadata, TensorInfo};

use super::{Element, FORMAT_KEY, Format, VERSION_KEY};

/// The room kept for the header, which is written last.
const HEADER_BYTES: usize = 4096;

/// Writes tensors of one column, one after another. Each must leave the next one aligned.
pub struct TensorStream<W> {
    out: W,
    metadata: HashMap<String, String>,
    tensors: Vec<(String, TensorInfo)>,
}

impl<W: Write + Seek> TensorStream<W> {
    pub fn new(mut out: W, format: Format) -> io::Result<Self> {
        out.write_all(&[b' '; HEADER_BYTES])?;
        let mut stream = Self { out, metadata: HashMap::new(), tensors: Vec::new() };
        stream.text(FORMAT_KEY, format.name);
        stream.text(VERSION_KEY, format.version);
        Ok(stream)
    }

    /// Sets a short metadata entry.
    pub fn text(&mut self, key: &str, value: impl ToString) {
        self.metadata.insert(key.to_owned(), value.to_string());
    }

    /// Adds to the tensor `name` if it was the last to be written, and otherwise starts it.
    pub fn append<T: Element>(&mut self, name: &str, values: &[T]) -> io::Result<()> {
        if self.tensors.last().is_none_or(|(last, _)| last != name) {
            let start = self.tensors.last().map_or(0, |(_, info)| info.data_offsets.1);
            let info = TensorInfo { dtype: T::DTYPE, shape: vec![0, 1], data_offsets: (start, start) };
            self.tensors.push((name.to_owned(), info));
        }
        let (_, info) = self.tensors.last_mut().expect("one was just added");
        info.shape[0] += values.len();
        info.data_offsets.1 += size_of_val(values);
        self.out.write_all(bytemuck::cast_slice(values))
    }

    pub fn finish(mut self) -> io::Result<W> {
        let header = Metadata::new(Some(self.metadata), self.tensors).expect("the tensors follow each other");
        // Sorted, so that the same content gives the same bytes.
        let mut header = serde_json::to_value(header)?;
        header.sort_all_objects();
        let header = serde_json::to_vec(&header)?;
        assert!(header.len() <= HEADER_BYTES - 8, "the header lists only a few short entries");
        self.out.rewind()?;
        self.out.write_all(&(HEADER_BYTES as u64 - 8).to_le_bytes())?;
        self.out.write_all(&header)?;
        Ok(self.out)
    }
}
