//! The evidence lower bound on held-out sentences, and the health of each space.

use super::Recipe;
use super::batch::Teaching;
use crate::backend::noise::NoiseKey;
use crate::backend::{CrossEntropy, Gradients, Groups};
use crate::error::Result;
use crate::layers::{Inference, Pass};
use crate::vae::Space;
use crate::vae::encoder::EncoderInput;
use crate::vae::network::Network;

const BATCH: usize = 256;
/// A unit is active if its posterior mean varies more than this over sentences (Burda et al., 2016).
const ACTIVE_VARIANCE: f64 = 0.01;
/// A space that carries fewer nats than this tells the decoder next to nothing.
const COLLAPSED_KL: f64 = 0.5;

/// Scores on the dev sentences, in nats a sentence, with the full softmax and no dropout.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Validation {
    /// The negative log-likelihood, under one sample of each posterior.
    pub reconstruction: f64,
    /// Each posterior's divergence from the prior, by [`Space`].
    pub kl: [f64; 2],
    /// How many of each latent's units vary with the sentence, by [`Space`].
    pub active_units: [usize; 2],
    /// The negative evidence lower bound under the recipe's final KL weights. The lowest is kept.
    pub loss: f64,
}

impl Validation {
    /// The evidence lower bound, with both KL terms at full weight.
    pub fn elbo(&self) -> f64 {
        -(self.reconstruction + self.kl[0] + self.kl[1])
    }

    /// Whether the posterior of `space` has collapsed to the prior.
    pub fn collapsed(&self, space: Space) -> bool {
        self.active_units[space as usize] == 0 || self.kl[space as usize] < COLLAPSED_KL
    }
}

pub fn validate<B: Gradients>(
    pass: &Pass<'_, B, Inference>,
    network: &Network,
    recipe: &Recipe,
    dev: &Groups,
) -> Result<Validation> {
    let (backend, latent) = (pass.backend, recipe.model.latent);
    let count = dev.len().min(recipe.train.validation_sentences);
    let (mut reconstruction, mut kl) = (0.0, [0.0; 2]);
    let mut moments = [vec![(0.0, 0.0); latent], vec![(0.0, 0.0); latent]];
    for first in (0..count).step_by(BATCH) {
        let rows = first..count.min(first + BATCH);
        let words: Groups =
            rows.clone().map(|row| dev.group(row * dev.len() / count).iter().copied()).collect();
        let encoded = network.encoder.forward(pass, EncoderInput { ordered: &words, bag: &words })?;
        let mut z = Vec::new();
        for (space, head) in Space::BOTH.into_iter().zip(&encoded.heads) {
            // The same noise at every validation, so that two of them differ only by the weights.
            let keys: Vec<_> =
                rows.clone().map(|row| NoiseKey::new(0, space.stream(), row as u64, 0)).collect();
            z.push(backend.reparameterize(&head.posterior, &keys, 1.0)?);
            kl[space as usize] += backend.kl(&head.posterior)? / count as f64;
            for row in backend.download(&head.posterior)?.chunks(2 * latent) {
                for ((first, second), &mean) in moments[space as usize].iter_mut().zip(row) {
                    *first += f64::from(mean) / count as f64;
                    *second += f64::from(mean).powi(2) / count as f64;
                }
            }
        }
        let teaching = Teaching::new(&words);
        let z = backend.join(&[(&z[0], 0..latent), (&z[1], 0..latent)])?;
        let states = network.decoder.forward(pass, &z, &teaching.inputs)?.rnn.output;
        let layer = CrossEntropy {
            output: network.decoder.output.affine(pass.weights),
            targets: &teaching.targets,
            sample: None,
        };
        reconstruction += backend.cross_entropy(&states, &layer)? / count as f64;
    }
    let active_units = moments
        .map(|units| units.iter().filter(|(first, second)| second - first * first > ACTIVE_VARIANCE).count());
    let [meaning, syntax] = recipe.kl_weights(None).map(f64::from);
    Ok(Validation {
        reconstruction,
        kl,
        active_units,
        loss: reconstruction + meaning * kl[0] + syntax * kl[1],
    })
}
