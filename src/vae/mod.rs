//! DSS-VAE (Bao et al., 2019): a sentence generator with one latent for meaning and one for syntax.

mod architecture;
mod context;
mod decoder;
mod device;
mod encoder;
mod engine;
mod export;
mod model;
mod network;
mod options;
mod tasks;
pub mod train;

pub use self::architecture::{Architecture, MeaningEncoder};
pub use self::context::Context;
pub use self::device::{ContextOptions, Device};
pub use self::model::Model;
pub use self::network::Space;
pub use self::options::{
    Latents, MAX_BEAM, MAX_INPUT_WORDS, MAX_OUTPUT_WORDS, MAX_VARIANTS, Options, Sentence, Token,
};
pub use self::tasks::DEFAULT_DIVERSITY;
