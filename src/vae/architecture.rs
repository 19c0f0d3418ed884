//! The sizes and switches that fix a model's parameters.

use serde::{Deserialize, Serialize};

use crate::error::{Result, require};

const MAX_VOCAB: usize = 1_000_000;
const MAX_WIDTH: usize = 4096;
const MAX_LAYERS: usize = 8;

/// Where the meaning latent comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MeaningEncoder {
    /// Half of the GRU's last state, as in the paper. Syntax gets the other half.
    Gru,
    /// A sum of word embeddings, which has no word order to leak. Syntax gets the whole GRU.
    Bag,
}

/// The `[model]` table of a recipe, which a model file also carries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Architecture {
    /// Words, counting the end and unknown markers. In a recipe it is an upper limit.
    pub vocab: usize,
    /// Width of a word's embedding.
    pub embed: usize,
    /// Width of the decoder's state.
    pub hidden: usize,
    /// Stacked GRUs in the decoder.
    pub layers: usize,
    /// Width of each of the two latents.
    pub latent: usize,
    /// Width of the encoder's state, in each direction.
    pub encoder_hidden: usize,
    /// Stacked GRUs in the encoder.
    pub encoder_layers: usize,
    /// Whether the encoder also reads from right to left.
    pub bidirectional: bool,
    /// Width of the ReLU layer in front of each posterior.
    pub head: usize,
    /// Where the meaning latent comes from.
    pub meaning_encoder: MeaningEncoder,
    /// Whether the decoder reads the latents at every step, and not only in its first state.
    pub feed_latents: bool,
    /// Whether the output layer's weights are the embeddings. Needs `embed` equal to `hidden`.
    pub tie_embeddings: bool,
}

/// Checks the width called `name`.
pub(super) fn check_width(name: &str, width: usize) -> Result<()> {
    require!((1..=MAX_WIDTH).contains(&width), "`{name}` must be from 1 to {MAX_WIDTH}, not {width}");
    Ok(())
}

impl Architecture {
    pub(super) fn check(&self) -> Result<()> {
        require!(
            (3..=MAX_VOCAB).contains(&self.vocab),
            "`vocab` must be from 3 to {MAX_VOCAB}, not {}",
            self.vocab
        );
        check_width("embed", self.embed)?;
        check_width("hidden", self.hidden)?;
        check_width("latent", self.latent)?;
        check_width("encoder_hidden", self.encoder_hidden)?;
        check_width("head", self.head)?;
        for (name, layers) in [("layers", self.layers), ("encoder_layers", self.encoder_layers)] {
            require!(
                (1..=MAX_LAYERS).contains(&layers),
                "`{name}` must be from 1 to {MAX_LAYERS}, not {layers}"
            );
        }
        require!(
            self.meaning_encoder == MeaningEncoder::Bag || self.encoder_hidden.is_multiple_of(2),
            "`encoder_hidden` must be even, to be split between the two spaces"
        );
        require!(
            !self.tie_embeddings || self.embed == self.hidden,
            "`tie_embeddings` needs `embed` ({}) equal to `hidden` ({}); change one, or set it to false",
            self.embed,
            self.hidden
        );
        Ok(())
    }
}
