//! Writing a safetensors file in memory.

use std::collections::HashMap;

use safetensors::tensor::TensorView;

use super::{ALIGNMENT, Element, FORMAT_KEY, Format, Tensor, VERSION_KEY};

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
