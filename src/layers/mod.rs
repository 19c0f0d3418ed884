//! The layers that models are made of, each with its forward and backward pass over any backend.

mod rnn;

pub use self::rnn::{Rnn, RnnInput, RnnShape, RnnTrace};
use crate::backend::noise::{NoiseKey, Stream};
use crate::backend::{Affine, AffineGradient, Backend, Gradients, Groups, Gru};
use crate::error::Result;

/// A parameter's place in a [`Layout`], and in the lists of weights and gradients made from it.
pub type Id = usize;

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub shape: [usize; 2],
    pub is_bias: bool,
}

/// The names and shapes of a model's parameters.
#[derive(Clone, Default)]
pub struct Layout {
    pub parameters: Vec<Parameter>,
}

impl Layout {
    pub fn matrix(&mut self, name: String, rows: usize, columns: usize) -> Id {
        self.parameters.push(Parameter { name, shape: [rows, columns], is_bias: false });
        self.parameters.len() - 1
    }

    pub fn linear(&mut self, name: &str, inputs: usize, outputs: usize) -> Linear {
        let weight = self.matrix(format!("{name}.weight"), outputs, inputs);
        self.tied_linear(name, weight)
    }

    /// A layer that has a bias of its own over an existing weight.
    pub fn tied_linear(&mut self, name: &str, weight: Id) -> Linear {
        let shape = [1, self.parameters[weight].shape[0]];
        self.parameters.push(Parameter { name: format!("{name}.bias"), shape, is_bias: true });
        Linear { weight, bias: self.parameters.len() - 1 }
    }
}

/// What differs between the forward passes of generation and of training.
pub trait Mode<B: Backend> {
    type GruRecord;

    fn gru(&self, backend: &B, gru: &Gru<'_, B>, gates: &B::Matrix) -> Result<(B::Matrix, Self::GruRecord)>;

    /// `site` tells apart the masks of one pass.
    fn dropout(&self, backend: &B, x: &mut B::Matrix, site: Id) -> Result<()>;
}

pub struct Inference;

impl<B: Backend> Mode<B> for Inference {
    type GruRecord = ();

    fn gru(&self, backend: &B, gru: &Gru<'_, B>, gates: &B::Matrix) -> Result<(B::Matrix, ())> {
        Ok((backend.gru(gru, gates)?, ()))
    }

    fn dropout(&self, _: &B, _: &mut B::Matrix, _: Id) -> Result<()> {
        Ok(())
    }
}

pub struct Training {
    pub dropout: f32,
    pub seed: u64,
    pub step: u64,
}

impl<B: Gradients> Mode<B> for Training {
    type GruRecord = B::GruRecord;

    fn gru(&self, backend: &B, gru: &Gru<'_, B>, gates: &B::Matrix) -> Result<(B::Matrix, B::GruRecord)> {
        backend.gru_recorded(gru, gates)
    }

    fn dropout(&self, backend: &B, x: &mut B::Matrix, site: Id) -> Result<()> {
        if self.dropout == 0.0 {
            return Ok(());
        }
        backend.dropout(x, self.dropout, NoiseKey::new(self.seed, Stream::Dropout, self.step, site as u32))
    }
}

/// One run through a model.
pub struct Pass<'a, B: Backend, M> {
    pub backend: &'a B,
    pub weights: &'a [B::Weight],
    pub mode: M,
}

#[derive(Clone, Copy)]
pub struct Linear {
    pub weight: Id,
    pub bias: Id,
}

impl Linear {
    pub fn affine<W>(self, weights: &[W]) -> Affine<'_, W> {
        Affine { weight: &weights[self.weight], bias: &weights[self.bias] }
    }

    pub fn gradient<M>(self, gradients: &mut [M]) -> AffineGradient<'_, M> {
        let [weight, bias] = gradients.get_disjoint_mut([self.weight, self.bias]).expect("two parameters");
        AffineGradient { weight, bias }
    }

    pub fn forward<B: Backend, M>(self, pass: &Pass<'_, B, M>, x: &B::Matrix) -> Result<B::Matrix> {
        pass.backend.linear(x, self.affine(pass.weights))
    }

    pub fn backward<B: Gradients>(
        self,
        pass: &Pass<'_, B, Training>,
        gradients: &mut [B::Matrix],
        x: &B::Matrix,
        d_y: &B::Matrix,
    ) -> Result<B::Matrix> {
        pass.backend.linear_backward(x, &pass.weights[self.weight], d_y, self.gradient(gradients))
    }
}

#[derive(Clone, Copy)]
pub struct Embedding {
    pub table: Id,
    pub words: usize,
}

impl Embedding {
    pub fn new(layout: &mut Layout, name: String, words: usize, width: usize) -> Self {
        Self { table: layout.matrix(name, words, width), words }
    }

    /// The sum of each group's embeddings.
    pub fn forward<B: Backend, M>(self, pass: &Pass<'_, B, M>, groups: &Groups) -> Result<B::Matrix> {
        pass.backend.lookup(&pass.weights[self.table], groups)
    }

    pub fn backward<B: Gradients>(
        self,
        backend: &B,
        gradients: &mut [B::Matrix],
        groups: &Groups,
        d_y: &B::Matrix,
    ) -> Result<()> {
        backend.add_rows(&mut gradients[self.table], d_y, &groups.transposed(self.words))
    }
}
