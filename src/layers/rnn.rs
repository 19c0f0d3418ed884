//! A stack of GRU layers over embedded tokens, in one direction or both.

use super::{Embedding, Layout, Linear, Mode, Pass, Training};
use crate::backend::{Backend, DecoderLayer, Gradients, Groups, Gru};
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct RnnShape {
    pub embed: usize,
    pub hidden: usize,
    pub layers: usize,
    pub bidirectional: bool,
}

/// One direction of one layer.
struct Cell {
    input: Linear,
    recurrent: Linear,
    reverse: bool,
}

impl Cell {
    fn gru<'a, B: Backend>(
        &self,
        weights: &'a [B::Weight],
        start: &'a B::Matrix,
        tokens: &'a Groups,
    ) -> Gru<'a, B> {
        Gru {
            recurrent: self.recurrent.affine(weights),
            start,
            sequences: tokens.bounds(),
            reverse: self.reverse,
        }
    }
}

pub struct Rnn {
    pub embedding: Embedding,
    pub hidden: usize,
    layers: Vec<Vec<Cell>>,
}

pub struct RnnInput<'a, M> {
    /// One group for each sequence.
    pub tokens: &'a Groups,
    /// `[sequences, layers * hidden]`; zeros if absent.
    pub start: Option<&'a M>,
    /// Added to the lowest layer's gates at every step: `[sequences, 3 * hidden]`.
    pub conditioning: Option<&'a M>,
}

struct LayerTrace<M, R> {
    input: M,
    /// Each direction's start states and record.
    cells: Vec<(M, R)>,
}

/// The result of a forward pass, and what the backward pass needs of it.
pub struct RnnTrace<M, R> {
    /// The top layer's states: `[tokens, directions * hidden]`.
    pub output: M,
    /// The batch's distinct tokens. The lowest layer's input product is computed once for each.
    distinct: Groups,
    /// Each token's row among them.
    places: Groups,
    layers: Vec<LayerTrace<M, R>>,
}

/// The gradients of an [`RnnInput`]'s matrices, where it has them.
pub struct RnnInputGradient<M> {
    pub start: Option<M>,
    pub conditioning: Option<M>,
}

/// For each token, its sequence.
fn owners(tokens: &Groups) -> Groups {
    Groups::singles(
        (0..).zip(tokens.iter()).flat_map(|(sequence, group)| std::iter::repeat_n(sequence, group.len())),
    )
}

impl Rnn {
    pub fn new(layout: &mut Layout, name: &str, embedding: Embedding, shape: RnnShape) -> Self {
        let directions = &[("forward", false), ("backward", true)][..1 + usize::from(shape.bidirectional)];
        let layers = (0..shape.layers).map(|layer| {
            let inputs = if layer == 0 { shape.embed } else { directions.len() * shape.hidden };
            let cells = directions.iter().map(|&(direction, reverse)| Cell {
                input: layout.linear(&format!("{name}.{layer}.{direction}.input"), inputs, 3 * shape.hidden),
                recurrent: layout.linear(
                    &format!("{name}.{layer}.{direction}.recurrent"),
                    shape.hidden,
                    3 * shape.hidden,
                ),
                reverse,
            });
            cells.collect()
        });
        Self { embedding, hidden: shape.hidden, layers: layers.collect() }
    }

    pub fn directions(&self) -> usize {
        self.layers[0].len()
    }

    /// The forward direction of each layer, for a backend's decoding loop.
    pub fn decoder_layers<'a, W>(&self, weights: &'a [W]) -> Vec<DecoderLayer<'a, W>> {
        let cells = self.layers.iter().map(|layer| &layer[0]);
        cells
            .map(|cell| DecoderLayer {
                input: cell.input.affine(weights),
                recurrent: cell.recurrent.affine(weights),
            })
            .collect()
    }

    pub fn forward<B: Backend, M: Mode<B>>(
        &self,
        pass: &Pass<'_, B, M>,
        input: &RnnInput<'_, B::Matrix>,
    ) -> Result<RnnTrace<B::Matrix, M::GruRecord>> {
        let (backend, hidden, tokens) = (pass.backend, self.hidden, input.tokens);
        let mut distinct = tokens.members().to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let places = Groups::singles(
            tokens.members().iter().map(|token| distinct.partition_point(|other| other < token) as u32),
        );
        let distinct = Groups::singles(distinct);

        let mut x = self.embedding.forward(pass, &distinct)?;
        let mut layers = Vec::new();
        for (level, layer) in self.layers.iter().enumerate() {
            let (mut outputs, mut cells) = (Vec::new(), Vec::new());
            for cell in layer {
                let mut gates = cell.input.forward(pass, &x)?;
                if level == 0 {
                    gates = backend.sum_rows(&gates, &places)?;
                    if let Some(conditioning) = input.conditioning {
                        backend.add_rows(&mut gates, conditioning, &owners(tokens))?;
                    }
                }
                let start = match input.start {
                    Some(start) => backend.join(&[(start, level * hidden..(level + 1) * hidden)])?,
                    None => backend.zeros(tokens.len(), hidden)?,
                };
                let (states, record) =
                    pass.mode.gru(backend, &cell.gru(pass.weights, &start, tokens), &gates)?;
                outputs.push(states);
                cells.push((start, record));
            }
            let mut output = match &outputs[..] {
                [forward, backward] => backend.join(&[(forward, 0..hidden), (backward, 0..hidden)])?,
                _ => outputs.remove(0),
            };
            pass.mode.dropout(backend, &mut output, layer[0].recurrent.weight)?;
            layers.push(LayerTrace { input: std::mem::replace(&mut x, output), cells });
        }
        Ok(RnnTrace { output: x, distinct, places, layers })
    }

    pub fn backward<B: Gradients>(
        &self,
        pass: &Pass<'_, B, Training>,
        gradients: &mut [B::Matrix],
        input: &RnnInput<'_, B::Matrix>,
        trace: &RnnTrace<B::Matrix, B::GruRecord>,
        mut d_output: B::Matrix,
    ) -> Result<RnnInputGradient<B::Matrix>> {
        let (backend, hidden, tokens) = (pass.backend, self.hidden, input.tokens);
        let zeros_like =
            |matrix: Option<_>, columns| matrix.map(|_| backend.zeros(tokens.len(), columns)).transpose();
        let mut d_input = RnnInputGradient {
            start: zeros_like(input.start, self.layers.len() * hidden)?,
            conditioning: zeros_like(input.conditioning, 3 * hidden)?,
        };
        for (level, (layer, recorded)) in self.layers.iter().zip(&trace.layers).enumerate().rev() {
            Mode::<B>::dropout(&pass.mode, backend, &mut d_output, layer[0].recurrent.weight)?;
            let mut d_x: Option<B::Matrix> = None;
            for (direction, (cell, (start, record))) in layer.iter().zip(&recorded.cells).enumerate() {
                let columns = direction * hidden..(direction + 1) * hidden;
                let half = (layer.len() > 1).then(|| backend.join(&[(&d_output, columns)])).transpose()?;
                let (gru, d_states) =
                    (cell.gru(pass.weights, start, tokens), half.as_ref().unwrap_or(&d_output));
                let (mut d_gates, d_start) =
                    backend.gru_backward(&gru, record, d_states, cell.recurrent.gradient(gradients))?;
                if let Some(d_starts) = &mut d_input.start {
                    backend.add_columns(d_starts, level * hidden, &d_start, 0..hidden, 1.0)?;
                }
                if level == 0 {
                    if let Some(d_conditioning) = &mut d_input.conditioning {
                        backend.add_rows(
                            d_conditioning,
                            &d_gates,
                            &owners(tokens).transposed(tokens.len()),
                        )?;
                    }
                    d_gates = backend.sum_rows(&d_gates, &trace.places.transposed(trace.distinct.len()))?;
                }
                let d_part = cell.input.backward(pass, gradients, &recorded.input, &d_gates)?;
                match &mut d_x {
                    Some(d_x) => {
                        let rows = if level == 0 { trace.distinct.len() } else { trace.places.len() };
                        backend.add_rows(d_x, &d_part, &Groups::singles(0..rows as u32))?;
                    }
                    None => d_x = Some(d_part),
                }
            }
            d_output = d_x.expect("a layer has a direction");
        }
        self.embedding.backward(backend, gradients, &trace.distinct, &d_output)?;
        Ok(d_input)
    }
}
