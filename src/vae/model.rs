//! A trained model, and the file that holds it.

use std::path::Path;
use std::sync::Arc;

use half::f16;

use super::Architecture;
use super::network::Network;
use crate::backend::cpu::Screen;
use crate::error::Result;
use crate::store::{Bytes, Format, FormatError, Tensor, TensorFile, TensorWriter};
use crate::text::Vocabulary;

const FORMAT: Format = Format { name: "syngraft-dss-vae", version: 1 };
const ARCHITECTURE_KEY: &str = "architecture";
const VOCABULARY_KEY: &str = "vocabulary";

/// An immutable DSS-VAE. Clones share the weights, and any number of threads may use them.
///
/// Opening one starts no thread and touches no GPU; a [`Context`](super::Context) runs it.
#[derive(Clone)]
pub struct Model(pub(super) Arc<Contents>);

pub(super) struct Contents {
    pub architecture: Architecture,
    pub vocabulary: Vocabulary,
    pub network: Network,
    /// In the order of the network's layout.
    pub tensors: Vec<Tensor<f16>>,
    pub screen: Screen,
}

impl Model {
    /// Maps and validates a model file. While the model lives, the file may be replaced by a rename
    /// but must not be written to.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Bytes::map(path.as_ref())?, &path.as_ref().display().to_string())
    }

    /// Copies and validates the contents of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::new(Bytes::copied(bytes), "the model in memory")
    }

    /// The model that is built into the library. It knows everyday scenes in English.
    #[cfg(feature = "bundled")]
    pub fn bundled() -> Result<Self> {
        #[repr(C, align(64))]
        struct Aligned<T: ?Sized>(T);
        static FILE: &Aligned<[u8]> = &Aligned(*include_bytes!("../../weights/snli.safetensors"));
        Self::new(Bytes::borrowed(&FILE.0), "the bundled model")
    }

    /// The model's sizes.
    pub fn architecture(&self) -> &Architecture {
        &self.0.architecture
    }

    /// The number of weights.
    pub fn parameters(&self) -> usize {
        self.0.tensors.iter().map(|tensor| tensor.len()).sum()
    }

    fn new(bytes: Bytes, name: &str) -> Result<Self> {
        Ok(Self(Arc::new(Contents::read(bytes).map_err(FormatError::named(name))?)))
    }
}

impl Contents {
    fn read(bytes: Bytes) -> Result<Self, FormatError> {
        let file = TensorFile::new(bytes, FORMAT)?;
        let architecture: Architecture = file.json(ARCHITECTURE_KEY)?;
        architecture
            .check()
            .map_err(|error| FormatError::Metadata { key: ARCHITECTURE_KEY, problem: error.to_string() })?;
        let bad_vocabulary = |problem| FormatError::Metadata { key: VOCABULARY_KEY, problem };
        let vocabulary = Vocabulary::parse(file.text(VOCABULARY_KEY)?).map_err(bad_vocabulary)?;
        if vocabulary.len() != architecture.vocab {
            return Err(bad_vocabulary(format!(
                "it has {} words, not {}",
                vocabulary.len(),
                architecture.vocab
            )));
        }
        let network = Network::new(&architecture);
        let tensors =
            network.layout.parameters.iter().map(|parameter| file.tensor(&parameter.name, parameter.shape));
        let tensors = tensors.collect::<Result<Vec<_>, _>>()?;
        let screen = Screen::read(&file, network.decoder.output.affine(&tensors))?;
        Ok(Self { architecture, vocabulary, network, tensors, screen })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = TensorWriter::new(FORMAT);
        file.json(ARCHITECTURE_KEY, &self.architecture);
        file.text(VOCABULARY_KEY, self.vocabulary.to_text());
        for (parameter, tensor) in self.network.layout.parameters.iter().zip(&self.tensors) {
            file.stored(&parameter.name, tensor);
        }
        self.screen.write(&mut file, self.network.decoder.output.affine(&self.tensors));
        file.finish()
    }
}
