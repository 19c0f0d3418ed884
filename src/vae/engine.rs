//! A model loaded onto one backend: the three stages that every task is made of.

use super::Model;
use super::encoder::EncoderInput;
use crate::backend::noise::NoiseKey;
use crate::backend::{Backend, Decoded, Groups, Request};
use crate::error::Result;
use crate::layers::{Inference, Pass};

/// Hides which backend is in use. Every matrix here is row-major, with at least one row.
pub trait Engine: Send {
    /// Each space's rows of `[mean | log variance]`.
    fn posteriors(&self, sentences: &Groups) -> Result<[Vec<f32>; 2]>;

    /// One latent from each row of `[mean | log variance]`.
    fn draw(&self, posteriors: &[f32], keys: &[NoiseKey], spread: f32) -> Result<Vec<f32>>;

    /// One sentence from each row of `[meaning | syntax]`.
    fn decode(&self, latents: &[f32], request: &Request<'_>) -> Result<Vec<Decoded>>;
}

pub struct Loaded<B: Backend> {
    model: Model,
    weights: Vec<B::Weight>,
    backend: B,
    screening: bool,
}

impl<B: Backend> Loaded<B> {
    pub fn new(backend: B, model: &Model, screening: bool) -> Result<Self> {
        let weights = model.0.tensors.iter().map(|tensor| backend.load(tensor)).collect::<Result<_>>()?;
        Ok(Self { model: model.clone(), weights, backend, screening })
    }

    fn pass(&self) -> Pass<'_, B, Inference> {
        Pass { backend: &self.backend, weights: &self.weights, mode: Inference }
    }

    fn upload_pairs(&self, values: &[f32]) -> Result<B::Matrix> {
        self.backend.upload(values, 2 * self.model.architecture().latent)
    }
}

impl<B: Backend<Weight: Send> + Send> Engine for Loaded<B> {
    fn posteriors(&self, sentences: &Groups) -> Result<[Vec<f32>; 2]> {
        let input = EncoderInput { ordered: sentences, bag: sentences };
        let [meaning, syntax] = self.model.0.network.encoder.forward(&self.pass(), input)?.heads;
        Ok([self.backend.download(&meaning.posterior)?, self.backend.download(&syntax.posterior)?])
    }

    fn draw(&self, posteriors: &[f32], keys: &[NoiseKey], spread: f32) -> Result<Vec<f32>> {
        self.backend.download(&self.backend.reparameterize(&self.upload_pairs(posteriors)?, keys, spread)?)
    }

    fn decode(&self, latents: &[f32], request: &Request<'_>) -> Result<Vec<Decoded>> {
        let decoder = &self.model.0.network.decoder;
        let start = decoder.start(&self.pass(), &self.upload_pairs(latents)?)?;
        let screen = self.screening.then_some(&self.model.0.screen);
        self.backend.decode(&decoder.view(&self.weights, screen), &start, request)
    }
}
