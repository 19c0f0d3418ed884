//! A GRU that predicts a sequence from a latent: the model's decoder, and in training also the tree
//! predictor and the adversaries.

use crate::backend::cpu::Screen;
use crate::backend::{Backend, Decoder, END, Gradients, Groups, Start};
use crate::error::Result;
use crate::layers::{Embedding, Layout, Linear, Mode, Pass, Rnn, RnnInput, RnnShape, RnnTrace, Training};

#[derive(Clone, Copy)]
pub struct DecoderShape {
    pub latent: usize,
    pub embed: usize,
    pub hidden: usize,
    pub layers: usize,
    pub feed_latent: bool,
    pub tied: bool,
}

pub struct SequenceDecoder {
    rnn: Rnn,
    latent: usize,
    start: Linear,
    conditioning: Option<Linear>,
    pub output: Linear,
}

pub struct DecoderTrace<M, R> {
    start: Start<M>,
    pub rnn: RnnTrace<M, R>,
}

/// What a decoder reads in order to predict each of `sequences` and then its end.
pub fn teacher_inputs<'a>(sequences: impl Iterator<Item = &'a [u32]>) -> Groups {
    sequences.map(|sequence| std::iter::once(END).chain(sequence.iter().copied())).collect()
}

fn rnn_input<'a, M>(start: &'a Start<M>, tokens: &'a Groups) -> RnnInput<'a, M> {
    RnnInput { tokens, start: Some(&start.states), conditioning: start.conditioning.as_ref() }
}

impl SequenceDecoder {
    pub fn new(layout: &mut Layout, name: &str, embedding: Embedding, shape: DecoderShape) -> Self {
        let DecoderShape { latent, embed, hidden, layers, feed_latent, tied } = shape;
        let output = format!("{name}.output");
        Self {
            rnn: Rnn::new(
                layout,
                &format!("{name}.gru"),
                embedding,
                RnnShape { embed, hidden, layers, bidirectional: false },
            ),
            latent,
            start: layout.linear(&format!("{name}.start"), latent, layers * hidden),
            conditioning: feed_latent
                .then(|| layout.linear(&format!("{name}.conditioning"), latent, 3 * hidden)),
            output: if tied {
                layout.tied_linear(&output, embedding.table)
            } else {
                layout.linear(&output, hidden, embedding.words)
            },
        }
    }

    pub fn embedding(&self) -> Embedding {
        self.rnn.embedding
    }

    /// The weights as a backend's decoding loop takes them.
    pub fn view<'a, W>(&self, weights: &'a [W], screen: Option<&'a Screen>) -> Decoder<'a, W> {
        let (embedding, output) = (&weights[self.rnn.embedding.table], self.output.affine(weights));
        Decoder { embedding, layers: self.rnn.decoder_layers(weights), output, screen }
    }

    pub fn start<B: Backend, M>(&self, pass: &Pass<'_, B, M>, z: &B::Matrix) -> Result<Start<B::Matrix>> {
        let conditioning = self.conditioning.map(|layer| layer.forward(pass, z)).transpose()?;
        Ok(Start { states: self.start.forward(pass, z)?, conditioning })
    }

    /// Reads `inputs`; the trace's output holds the state that predicts each next token.
    pub fn forward<B: Backend, M: Mode<B>>(
        &self,
        pass: &Pass<'_, B, M>,
        z: &B::Matrix,
        inputs: &Groups,
    ) -> Result<DecoderTrace<B::Matrix, M::GruRecord>> {
        let start = self.start(pass, z)?;
        Ok(DecoderTrace { rnn: self.rnn.forward(pass, &rnn_input(&start, inputs))?, start })
    }

    /// Returns the gradient of `z`.
    pub fn backward<B: Gradients>(
        &self,
        pass: &Pass<'_, B, Training>,
        gradients: &mut [B::Matrix],
        (z, inputs): (&B::Matrix, &Groups),
        trace: &DecoderTrace<B::Matrix, B::GruRecord>,
        d_states: B::Matrix,
    ) -> Result<B::Matrix> {
        let d_input =
            self.rnn.backward(pass, gradients, &rnn_input(&trace.start, inputs), &trace.rnn, d_states)?;
        let mut d_z = self.start.backward(pass, gradients, z, &d_input.start.expect("a start was given"))?;
        if let Some((layer, d_conditioning)) = self.conditioning.zip(d_input.conditioning) {
            let d_more = layer.backward(pass, gradients, z, &d_conditioning)?;
            pass.backend.add_columns(&mut d_z, 0, &d_more, 0..self.latent, 1.0)?;
        }
        Ok(d_z)
    }
}
