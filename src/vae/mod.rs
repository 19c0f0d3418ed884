//! DSS-VAE (Bao et al., 2019): a sentence generator with one latent for meaning and one for syntax.

mod architecture;
mod decoder;
mod encoder;
mod export;
mod network;
pub mod train;

pub use self::architecture::{Architecture, MeaningEncoder};
pub use self::network::Space;
pub const MAX_INPUT_WORDS: usize = 512;
