//! Opening a file and viewing its tensors without copying them.

use std::fs::File;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use half::f16;
use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::{ALIGNMENT, FORMAT_KEY, Format, FormatError, VERSION_KEY};
use crate::error::{Error, Result};

/// Immutable bytes that many tensors share.
#[derive(Clone)]
pub struct Bytes(Arc<dyn AsRef<[u8]> + Send + Sync>);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; ALIGNMENT]);

/// Heap bytes that start on a cache line, as a mapped file does.
struct Aligned {
    lines: Vec<Line>,
    len: usize,
}

impl AsRef<[u8]> for Aligned {
    fn as_ref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl Bytes {
    pub fn map(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        if path.is_dir() {
            return Err(Error::io(path)(std::io::ErrorKind::IsADirectory.into()));
        }
        // SAFETY: the map is read-only, and is sound while nobody writes to the file in place. This
        // crate replaces files by rename, and `Model::open` asks the same of its callers.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::io(path))?;
        Ok(Self(Arc::new(map)))
    }

    #[cfg(feature = "bundled")]
    pub fn borrowed(bytes: &'static [u8]) -> Self {
        Self(Arc::new(bytes))
    }

    pub fn copied(bytes: &[u8]) -> Self {
        let mut lines = vec![Line([0; ALIGNMENT]); bytes.len().div_ceil(ALIGNMENT)];
        bytemuck::cast_slice_mut(&mut lines)[..bytes.len()].copy_from_slice(bytes);
        Self(Arc::new(Aligned { lines, len: bytes.len() }))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

/// A type that tensors are made of.
pub trait Element: bytemuck::Pod {
    const DTYPE: Dtype;

    fn all_finite(_values: &[Self]) -> bool {
        true
    }
}

impl Element for u64 {
    const DTYPE: Dtype = Dtype::U64;
}

impl Element for u8 {
    const DTYPE: Dtype = Dtype::U8;
}

impl Element for u32 {
    const DTYPE: Dtype = Dtype::U32;
}

impl Element for f16 {
    const DTYPE: Dtype = Dtype::F16;

    // No early exit, so that the scan is vectorised: it is most of the cost of opening a model.
    fn all_finite(values: &[Self]) -> bool {
        values.iter().fold(true, |finite, value| finite & value.is_finite())
    }
}

impl Element for f32 {
    const DTYPE: Dtype = Dtype::F32;

    fn all_finite(values: &[Self]) -> bool {
        values.iter().fold(true, |finite, value| finite & value.is_finite())
    }
}

/// A row-major matrix that keeps its file alive. It dereferences to its elements.
#[derive(Clone)]
pub struct Tensor<T> {
    bytes: Bytes,
    range: Range<usize>,
    columns: usize,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    /// A copy of `values`, as rows of `columns`.
    pub fn from_values(values: &[T], columns: usize) -> Self {
        Self::from_bytes(bytemuck::cast_slice(values), columns)
    }

    pub fn from_bytes(bytes: &[u8], columns: usize) -> Self {
        let bytes = Bytes::copied(bytes);
        Self { range: 0..bytes.len(), bytes, columns, element: PhantomData }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.range.clone()]
    }

    pub fn rows(&self) -> usize {
        self.len() / self.columns
    }

    pub fn columns(&self) -> usize {
        self.columns
    }
}

impl<T: Element> Deref for Tensor<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(self.bytes())
    }
}

/// A safetensors file whose header has been checked.
pub struct TensorFile {
    bytes: Bytes,
    data_start: usize,
    header: Metadata,
}

impl TensorFile {
    pub fn new(bytes: Bytes, format: Format) -> Result<Self, FormatError> {
        let (header_len, header) = SafeTensors::read_metadata(&bytes).map_err(|error| match error {
            SafeTensorError::MetadataIncompleteBuffer => FormatError::Truncated,
            SafeTensorError::InvalidHeaderLength if bytes.get(8) == Some(&b'{') => FormatError::Truncated,
            other => FormatError::NotSafetensors(other.to_string()),
        })?;
        let file = Self { bytes, data_start: 8 + header_len, header };
        let found = file.text(FORMAT_KEY).unwrap_or("unstated");
        if found != format.name {
            return Err(FormatError::Foreign { expected: format.name, found: found.to_owned() });
        }
        let found = file.text(VERSION_KEY)?;
        if found != format.version.to_string() {
            return Err(FormatError::Version { found: found.to_owned(), supported: format.version });
        }
        Ok(file)
    }

    /// The metadata entry `key`.
    pub fn text(&self, key: &'static str) -> Result<&str, FormatError> {
        let entry = self.header.metadata().as_ref().and_then(|entries| entries.get(key));
        entry.map(String::as_str).ok_or(FormatError::Metadata { key, problem: "it is missing".into() })
    }

    /// The metadata entry `key`, read as JSON.
    pub fn json<T: serde::de::DeserializeOwned>(&self, key: &'static str) -> Result<T, FormatError> {
        serde_json::from_str(self.text(key)?)
            .map_err(|error| FormatError::Metadata { key, problem: error.to_string() })
    }

    /// The tensor `name`, of one column and any length.
    pub fn column<T: Element>(&self, name: &str) -> Result<Tensor<T>, FormatError> {
        let rows = self.header.info(name).and_then(|info| info.shape.first());
        self.tensor(name, [rows.copied().unwrap_or(0), 1])
    }

    /// The tensor `name`, which must have this type and shape and hold only finite values.
    pub fn tensor<T: Element>(&self, name: &str, shape: [usize; 2]) -> Result<Tensor<T>, FormatError> {
        let info = self.header.info(name).ok_or_else(|| FormatError::Missing(name.to_owned()))?;
        if info.dtype != T::DTYPE || info.shape != shape {
            return Err(FormatError::Shape {
                name: name.to_owned(),
                expected: format!("{} {shape:?}", T::DTYPE),
                found: format!("{} {:?}", info.dtype, info.shape),
            });
        }
        let range = self.data_start + info.data_offsets.0..self.data_start + info.data_offsets.1;
        let values = bytemuck::try_cast_slice(&self.bytes[range.clone()])
            .map_err(|_| FormatError::Misaligned(name.to_owned()))?;
        if !T::all_finite(values) {
            return Err(FormatError::NotFinite(name.to_owned()));
        }
        Ok(Tensor { bytes: self.bytes.clone(), range, columns: shape[1], element: PhantomData })
    }
}
