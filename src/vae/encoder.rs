//! From a sentence to the posteriors of its two latents.

use std::ops::Range;

use super::{Architecture, MeaningEncoder, Space};
use crate::backend::{Backend, Gradients, Groups};
use crate::error::Result;
use crate::layers::{Embedding, Layout, Linear, Mode, Pass, Rnn, RnnInput, RnnShape, RnnTrace, Training};

/// What one space is computed from.
enum Features {
    /// The sum of the sentence's embeddings.
    Bag,
    /// These columns of the GRU's last state, in each direction.
    State(Range<usize>),
}

struct Head {
    features: Features,
    hidden: Linear,
    posterior: Linear,
}

pub struct Encoder {
    rnn: Rnn,
    heads: [Head; 2],
}

/// The sentences as each part of the encoder sees them. They differ only under training's noise.
#[derive(Clone, Copy)]
pub struct EncoderInput<'a> {
    pub ordered: &'a Groups,
    pub bag: &'a Groups,
}

impl<'a> EncoderInput<'a> {
    fn rnn<M>(self) -> RnnInput<'a, M> {
        RnnInput { tokens: self.ordered, start: None, conditioning: None }
    }

    /// The token at which each sentence ends when read in `direction`.
    fn ends(self, direction: usize) -> Groups {
        Groups::singles(
            self.ordered.bounds().spans().map(|span| [span.end - 1, span.start][direction] as u32),
        )
    }
}

pub struct HeadTrace<M> {
    features: M,
    hidden: M,
    /// `[sentences, mean | log variance]`.
    pub posterior: M,
}

pub struct EncoderTrace<M, R> {
    rnn: RnnTrace<M, R>,
    /// By [`Space`].
    pub heads: [HeadTrace<M>; 2],
}

impl Encoder {
    pub fn new(layout: &mut Layout, model: &Architecture, embedding: Embedding) -> Self {
        let hidden = model.encoder_hidden;
        let shape = RnnShape {
            embed: model.embed,
            hidden,
            layers: model.encoder_layers,
            bidirectional: model.bidirectional,
        };
        let rnn = Rnn::new(layout, "encoder.gru", embedding, shape);
        let heads = Space::BOTH.map(|space| {
            let features = match (model.meaning_encoder, space) {
                (MeaningEncoder::Bag, Space::Meaning) => Features::Bag,
                (MeaningEncoder::Bag, Space::Syntax) => Features::State(0..hidden),
                (MeaningEncoder::Gru, Space::Meaning) => Features::State(0..hidden / 2),
                (MeaningEncoder::Gru, Space::Syntax) => Features::State(hidden / 2..hidden),
            };
            let width = match &features {
                Features::Bag => model.embed,
                Features::State(columns) => rnn.directions() * columns.len(),
            };
            Head {
                features,
                hidden: layout.linear(&format!("encoder.{space}.hidden"), width, model.head),
                posterior: layout.linear(&format!("encoder.{space}.posterior"), model.head, 2 * model.latent),
            }
        });
        Self { rnn, heads }
    }

    pub fn posterior_layer(&self, space: Space) -> Linear {
        self.heads[space as usize].posterior
    }

    /// Where `columns` of a state lie in the GRU's output for `direction`.
    fn shifted(&self, columns: &Range<usize>, direction: usize) -> Range<usize> {
        direction * self.rnn.hidden + columns.start..direction * self.rnn.hidden + columns.end
    }

    pub fn forward<B: Backend, M: Mode<B>>(
        &self,
        pass: &Pass<'_, B, M>,
        input: EncoderInput<'_>,
    ) -> Result<EncoderTrace<B::Matrix, M::GruRecord>> {
        let backend = pass.backend;
        let rnn = self.rnn.forward(pass, &input.rnn())?;
        let ends =
            (0..self.rnn.directions()).map(|direction| backend.sum_rows(&rnn.output, &input.ends(direction)));
        let ends = ends.collect::<Result<Vec<_>>>()?;
        let run = |head: &Head| -> Result<_> {
            let features = match &head.features {
                Features::Bag => self.rnn.embedding.forward(pass, input.bag)?,
                Features::State(columns) => {
                    let parts = ends
                        .iter()
                        .enumerate()
                        .map(|(direction, end)| (end, self.shifted(columns, direction)));
                    backend.join(&parts.collect::<Vec<_>>())?
                }
            };
            let mut hidden = head.hidden.forward(pass, &features)?;
            backend.relu(&mut hidden)?;
            Ok(HeadTrace { posterior: head.posterior.forward(pass, &hidden)?, features, hidden })
        };
        Ok(EncoderTrace { rnn, heads: [run(&self.heads[0])?, run(&self.heads[1])?] })
    }

    pub fn backward<B: Gradients>(
        &self,
        pass: &Pass<'_, B, Training>,
        gradients: &mut [B::Matrix],
        input: EncoderInput<'_>,
        trace: &EncoderTrace<B::Matrix, B::GruRecord>,
        d_posteriors: &[B::Matrix],
    ) -> Result<()> {
        let (backend, directions) = (pass.backend, self.rnn.directions());
        let (tokens, width) = (input.ordered.members().len(), directions * self.rnn.hidden);
        let mut d_output = backend.zeros(tokens, width)?;
        for ((head, recorded), d_posterior) in self.heads.iter().zip(&trace.heads).zip(d_posteriors) {
            let mut d_hidden = head.posterior.backward(pass, gradients, &recorded.hidden, d_posterior)?;
            backend.relu_backward(&recorded.hidden, &mut d_hidden)?;
            let d_features = head.hidden.backward(pass, gradients, &recorded.features, &d_hidden)?;
            let Features::State(columns) = &head.features else {
                self.rnn.embedding.backward(backend, gradients, input.bag, &d_features)?;
                continue;
            };
            for direction in 0..directions {
                let mut d_end = backend.zeros(input.ordered.len(), width)?;
                let part = direction * columns.len()..(direction + 1) * columns.len();
                backend.add_columns(
                    &mut d_end,
                    self.shifted(columns, direction).start,
                    &d_features,
                    part,
                    1.0,
                )?;
                backend.add_rows(&mut d_output, &d_end, &input.ends(direction).transposed(tokens))?;
            }
        }
        self.rnn.backward(pass, gradients, &input.rnn(), &trace.rnn, d_output).map(drop)
    }
}
