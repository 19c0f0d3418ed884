//! From trained weights to a model file, which also needs a screen fitted to them.

use half::f16;

use super::Architecture;
use super::decoder::teacher_inputs;
use super::model::Contents;
use super::network::Network;
use crate::backend::cpu::{Cpu, Screen};
use crate::backend::noise::{NoiseKey, Stream};
use crate::backend::{Backend, Request, Search};
use crate::error::Result;
use crate::layers::{Inference, Pass};
use crate::store::Tensor;
use crate::text::Vocabulary;

const TYPICAL_SENTENCES: usize = 384;

/// The decoder's states on its own samples, so that the screen follows from the weights alone.
fn typical_states(cpu: &Cpu, network: &Network, latent: usize, tensors: &[Tensor<f16>]) -> Result<Vec<f32>> {
    let weights = tensors.iter().map(|tensor| cpu.load(tensor)).collect::<Result<Vec<_>>>()?;
    let pass = Pass { backend: cpu, weights: &weights, mode: Inference };
    let keys = |stream| {
        (0..TYPICAL_SENTENCES as u64).map(|item| NoiseKey::new(0, stream, item, 0)).collect::<Vec<_>>()
    };
    let z = cpu.reparameterize(&cpu.zeros(TYPICAL_SENTENCES, 4 * latent)?, &keys(Stream::Meaning), 1.0)?;
    let request = Request {
        search: Search::Sample { temperature: 0.7, top_k: Some(40), top_p: None },
        max_words: 24,
        banned: &[],
        no_repeat_ngram: None,
        unknown_budgets: &[1; TYPICAL_SENTENCES],
        keys: &keys(Stream::Words),
        log_probs: false,
    };
    let samples =
        cpu.decode(&network.decoder.view(&weights, None), &network.decoder.start(&pass, &z)?, &request)?;
    let inputs = teacher_inputs(samples.iter().map(|sample| &sample.words[..]));
    cpu.download(&network.decoder.forward(&pass, &z, &inputs)?.rnn.output)
}

pub fn model_file(
    cpu: &Cpu,
    architecture: &Architecture,
    vocabulary: &Vocabulary,
    tensors: Vec<Tensor<f16>>,
) -> Result<Vec<u8>> {
    let network = Network::new(architecture);
    let states = typical_states(cpu, &network, architecture.latent, &tensors)?;
    let screen = Screen::build(network.decoder.output.affine(&tensors), &states);
    Ok(Contents {
        architecture: architecture.clone(),
        vocabulary: vocabulary.clone(),
        network,
        tensors,
        screen,
    }
    .to_bytes())
}
