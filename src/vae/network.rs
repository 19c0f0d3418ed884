//! The part of a DSS-VAE that generates, which is what a model file holds.

use std::fmt;

use super::Architecture;
use super::decoder::{DecoderShape, SequenceDecoder};
use super::encoder::Encoder;
use crate::backend::noise::Stream;
use crate::layers::{Embedding, Layout};

/// One of the two latent spaces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    /// What a sentence says.
    Meaning,
    /// How it is put together.
    Syntax,
}

impl Space {
    /// In the order in which the decoder reads them, which also indexes per-space arrays.
    pub const BOTH: [Self; 2] = [Self::Meaning, Self::Syntax];

    pub(super) fn stream(self) -> Stream {
        [Stream::Meaning, Stream::Syntax][self as usize]
    }
}

impl fmt::Display for Space {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(["meaning", "syntax"][*self as usize])
    }
}

pub struct Network {
    pub layout: Layout,
    pub encoder: Encoder,
    pub decoder: SequenceDecoder,
}

impl Network {
    pub fn new(model: &Architecture) -> Self {
        let mut layout = Layout::default();
        let embedding = Embedding::new(&mut layout, "embedding".into(), model.vocab, model.embed);
        let encoder = Encoder::new(&mut layout, model, embedding);
        let decoder = SequenceDecoder::new(&mut layout, "decoder", embedding, Self::decoder_shape(model));
        Self { layout, encoder, decoder }
    }

    pub fn decoder_shape(model: &Architecture) -> DecoderShape {
        DecoderShape {
            latent: 2 * model.latent,
            embed: model.embed,
            hidden: model.hidden,
            layers: model.layers,
            feed_latent: model.feed_latents,
            tied: model.tie_embeddings,
        }
    }
}
