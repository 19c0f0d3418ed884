//! The weights and Adam's moments: starting them, stepping them, and keeping them in a checkpoint.

use std::path::Path;

use half::f16;
use half::vec::HalfFloatVecExt;
use serde::{Deserialize, Serialize};

use super::Recipe;
use super::corpus::Corpus;
use super::objective::Objective;
use crate::backend::noise::{NoiseKey, Stream};
use crate::backend::{AdamStep, Gradients};
use crate::error::{Error, Result, require};
use crate::layers::{Layout, Parameter};
use crate::store::{Bytes, Element, Format, FormatError, Tensor, TensorFile, TensorWriter, replace_file};
use crate::vae::Space;

const CHECKPOINT: Format = Format { name: "syngraft-checkpoint", version: 1 };
/// The prefixes of a parameter's three tensors in a checkpoint.
const PARTS: [&str; 3] = ["weight", "moment1", "moment2"];
const EPSILON: f32 = 1e-8;

/// Which run a checkpoint belongs to. All noise follows from the seed and the step, so none is kept.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub recipe: Recipe,
    pub corpus: u32,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    /// Steps taken.
    pub step: u64,
    /// The lowest validation loss so far, which is that of the saved model.
    pub best: Option<f64>,
    /// Whether the run began beside an older model, which it replaces only at its end.
    pub spares_older: bool,
}

pub struct State<B: Gradients> {
    pub position: Position,
    pub weights: Vec<B::Weight>,
    pub gradients: Vec<B::Matrix>,
    moments: Vec<[B::Matrix; 2]>,
}

fn open(path: &Path) -> Result<(TensorFile, Run)> {
    let damaged = FormatError::named(path.display());
    let file = TensorFile::new(Bytes::map(path)?, CHECKPOINT).map_err(&damaged)?;
    let run: Run = file.json("run").map_err(&damaged)?;
    run.recipe
        .check()
        .map_err(|error| damaged(FormatError::Metadata { key: "run", problem: error.to_string() }))?;
    Ok((file, run))
}

impl Recipe {
    /// The settings of the run that wrote a checkpoint.
    pub fn of_checkpoint(path: &Path) -> Result<Self> {
        Ok(open(path)?.1.recipe)
    }
}

impl<B: Gradients> State<B> {
    /// `values` gives a parameter's weight and its two moments.
    fn build(
        backend: &B,
        layout: &Layout,
        position: Position,
        mut values: impl FnMut(usize, &Parameter) -> Result<[B::Matrix; 3]>,
    ) -> Result<Self> {
        let mut state = Self { position, weights: Vec::new(), gradients: Vec::new(), moments: Vec::new() };
        for (id, parameter) in layout.parameters.iter().enumerate() {
            let [weight, first, second] = values(id, parameter)?;
            state.weights.push(backend.master(weight)?);
            state.gradients.push(backend.zeros(parameter.shape[0], parameter.shape[1])?);
            state.moments.push([first, second]);
        }
        Ok(state)
    }

    pub fn initial(backend: &B, objective: &Objective, recipe: &Recipe, corpus: &Corpus) -> Result<Self> {
        let posterior_biases = Space::BOTH.map(|space| objective.network.encoder.posterior_layer(space).bias);
        Self::build(
            backend,
            &objective.layout,
            Position::default(),
            |id, &Parameter { shape: [rows, columns], is_bias, .. }| {
                let mut values = vec![0.0; rows * columns];
                if !is_bias {
                    let mut draws = NoiseKey::new(recipe.train.seed, Stream::Weights, id as u64, 0).draws();
                    values.fill_with(|| draws.symmetric(recipe.train.init_range));
                } else if posterior_biases.contains(&id) {
                    values[columns / 2..].fill(recipe.train.init_log_variance);
                } else if objective.word_biases().any(|bias| bias == id) {
                    values = corpus.log_frequencies();
                }
                Ok([
                    backend.upload(&values, columns)?,
                    backend.zeros(rows, columns)?,
                    backend.zeros(rows, columns)?,
                ])
            },
        )
    }

    pub fn load(backend: &B, layout: &Layout, run: &Run, path: &Path) -> Result<Self> {
        let (file, saved) = open(path)?;
        let damaged = FormatError::named(path.display());
        require!(
            saved.corpus == run.corpus,
            "{} was made from other sentences; resume with the same files",
            path.display()
        );
        require!(
            saved.recipe == run.recipe,
            "{} was made with other settings; resume with those, or give none",
            path.display()
        );
        Self::build(
            backend,
            layout,
            file.json("position").map_err(&damaged)?,
            |_, Parameter { name, shape, .. }| {
                let part = |part: usize| {
                    backend.upload(
                        &file.tensor(&format!("{}.{name}", PARTS[part]), *shape).map_err(&damaged)?,
                        shape[1],
                    )
                };
                Ok([part(0)?, part(1)?, part(2)?])
            },
        )
    }

    pub fn save(&self, backend: &B, layout: &Layout, run: &Run, path: &Path) -> Result<()> {
        let values = self.weights.iter().zip(&self.moments).map(|(weight, [first, second])| {
            Ok([backend.master_values(weight)?, backend.download(first)?, backend.download(second)?])
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        if !values.iter().flatten().all(|values| Element::all_finite(values)) {
            return Err(Error::Diverged { step: self.position.step });
        }
        let mut file = TensorWriter::new(CHECKPOINT);
        file.json("run", run);
        file.json("position", &self.position);
        for (Parameter { name, shape, .. }, values) in layout.parameters.iter().zip(&values) {
            for (part, values) in PARTS.iter().zip(values) {
                file.tensor(&format!("{part}.{name}"), values, shape[1]);
            }
        }
        replace_file(path, &file.finish())
    }

    /// The first weights, those of `layout`, as a model file holds them.
    pub fn rounded(&self, backend: &B, layout: &Layout) -> Result<Vec<Tensor<f16>>> {
        let rounded = layout.parameters.iter().zip(&self.weights).map(|(parameter, weight)| {
            let halves = Vec::<f16>::from_f32_slice(&backend.master_values(weight)?);
            if !Element::all_finite(&halves) {
                return Err(Error::Diverged { step: self.position.step });
            }
            Ok(Tensor::from_values(&halves, parameter.shape[1]))
        });
        rounded.collect()
    }

    /// Clips the gradients and takes one step of Adam.
    pub fn update(&mut self, backend: &B, objective: &Objective, recipe: &Recipe, rate: f32) -> Result<()> {
        let (train, step) = (&recipe.train, self.position.step + 1);
        // The adversaries are clipped apart, so that neither side's step depends on the other's gradient.
        let clip = |gradients: &[B::Matrix]| {
            let norm =
                gradients.iter().map(|gradient| backend.squared_norm(gradient)).sum::<Result<f64>>()?.sqrt();
            if norm.is_finite() {
                Ok(train.clip_norm / (norm as f32).max(train.clip_norm))
            } else {
                Err(Error::Diverged { step })
            }
        };
        let (model, adversaries) = self.gradients.split_at(objective.first_adversarial);
        let scales = [clip(model)?, clip(adversaries)?];
        let warmed = |beta: f32| (1.0 - f64::from(beta).powf(step as f64)) as f32;
        for (id, parameter) in objective.layout.parameters.iter().enumerate() {
            let adam = AdamStep {
                rate: rate * warmed(train.beta2).sqrt() / warmed(train.beta1),
                beta1: train.beta1,
                beta2: train.beta2,
                epsilon: EPSILON * warmed(train.beta2).sqrt(),
                gradient_scale: scales[usize::from(id >= objective.first_adversarial)],
                retain: if parameter.is_bias { 1.0 } else { 1.0 - rate * train.weight_decay },
            };
            backend.adam(&mut self.weights[id], &mut self.gradients[id], &mut self.moments[id], adam)?;
        }
        self.position.step = step;
        Ok(())
    }
}
