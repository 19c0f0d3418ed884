//! Choosing where a model runs.

use std::fmt;
use std::str::FromStr;

use super::Model;
use super::engine::{Engine, Loaded};
use crate::backend::cpu::Cpu;
use crate::backend::noise::{NoiseKey, Stream};
use crate::backend::{Groups, Request, Search, UNKNOWN};
use crate::error::{Error, Result};

/// The work for each CPU thread, as sentences times the size of the output layer, past which a GPU
/// should repay its start-up: about two seconds' worth.
const GPU_WORTHY_WORK: f64 = 4e10;
/// How far a GPU's latents and log-probabilities may lie from the CPU's in the self-test.
const TOLERANCE: f32 = 0.02;

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Device {
    /// The first GPU, if [`ContextOptions::expected_sentences`] repays starting it and a self-test
    /// agrees with the CPU. Otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The NVIDIA GPU with this number.
    Cuda(usize),
}

impl Device {
    /// The names of the NVIDIA GPUs, by number. Empty without a driver or the `cuda` feature.
    pub fn gpus() -> Vec<String> {
        #[cfg(feature = "cuda")]
        return crate::backend::cuda::device_names();
        #[cfg(not(feature = "cuda"))]
        Vec::new()
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbered = || text.strip_prefix("cuda:")?.parse().ok().map(Self::Cuda);
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => numbered().ok_or_else(|| Error::Options("a device is auto, cpu, cuda or cuda:N".into())),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => write!(formatter, "auto"),
            Self::Cpu => write!(formatter, "cpu"),
            Self::Cuda(ordinal) => write!(formatter, "cuda:{ordinal}"),
        }
    }
}

/// How a [`Context`](super::Context) runs. None of it changes a result on one kind of device.
#[derive(Clone, Debug)]
pub struct ContextOptions {
    /// Where the model runs.
    pub device: Device,
    /// CPU threads; 0, the default, uses every core.
    pub threads: usize,
    /// About how many sentences the context will handle, for [`Device::Auto`]. The default, 0, keeps
    /// to the CPU, as a run that must be reproducible at any size should.
    pub expected_sentences: u64,
    /// Whether the CPU skips words that provably cannot be chosen. On by default; off is only slower.
    pub screening: bool,
}

impl Default for ContextOptions {
    fn default() -> Self {
        Self { device: Device::Auto, threads: 0, expected_sentences: 0, screening: true }
    }
}

#[cfg(feature = "cuda")]
fn on_gpu(model: &Model, ordinal: usize) -> Result<Box<dyn Engine>> {
    Ok(Box::new(Loaded::new(crate::backend::cuda::Cuda::new(ordinal)?, model, false)?))
}

#[cfg(not(feature = "cuda"))]
fn on_gpu(_: &Model, _: usize) -> Result<Box<dyn Engine>> {
    Err(Error::Device("this build has no CUDA backend; build it with the `cuda` feature".into()))
}

/// Runs each stage on a few made-up sentences, and returns the numbers and the words that came out.
fn self_test(engine: &dyn Engine, model: &Model) -> Result<(Vec<f32>, Vec<Vec<u32>>)> {
    const SENTENCES: u32 = 3;
    let vocab = model.architecture().vocab as u32;
    let sentences: Groups = (1..=SENTENCES)
        .map(|row| (0..2 + row).map(move |word| UNKNOWN + (row + 7 * word) % (vocab - 1)))
        .collect();
    let keys: Vec<_> =
        (0..2 * SENTENCES).map(|row| NoiseKey::new(0, Stream::Meaning, row.into(), 0)).collect();
    let mut numbers = engine.draw(&engine.posteriors(&sentences)?.concat(), &keys, 1.0)?;
    let request = Request {
        search: Search::Greedy,
        max_words: 4,
        banned: &[],
        no_repeat_ngram: None,
        unknown_budgets: &[0; SENTENCES as usize],
        keys: &keys[..SENTENCES as usize],
        log_probs: true,
    };
    let decoded = engine.decode(&numbers, &request)?;
    numbers.extend(decoded.iter().flat_map(|decoded| &decoded.log_probs));
    Ok((numbers, decoded.into_iter().map(|decoded| decoded.words).collect()))
}

fn agree(a: &dyn Engine, b: &dyn Engine, model: &Model) -> bool {
    let (Ok(a), Ok(b)) = (self_test(a, model), self_test(b, model)) else { return false };
    a.1 == b.1 && a.0.iter().zip(&b.0).all(|(a, b)| (a - b).abs() < TOLERANCE)
}

/// Loads `model` where the options ask, and says where that was.
pub(super) fn load(cpu: Cpu, model: &Model, options: &ContextOptions) -> Result<(Device, Box<dyn Engine>)> {
    if let Device::Cuda(ordinal) = options.device {
        return Ok((options.device, on_gpu(model, ordinal)?));
    }
    let size = model.architecture().vocab * model.architecture().hidden;
    let work = options.expected_sentences as f64 * size as f64 / cpu.workers().threads() as f64;
    let cpu = Loaded::new(cpu, model, options.screening)?;
    let gpu =
        (options.device == Device::Auto && work >= GPU_WORTHY_WORK).then(|| on_gpu(model, 0).ok()).flatten();
    Ok(match gpu.filter(|gpu| agree(gpu.as_ref(), &cpu, model)) {
        Some(gpu) => (Device::Cuda(0), gpu),
        None => (Device::Cpu, Box::new(cpu)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Decoded;

    fn model() -> Model {
        Model::open("tests/data/model-v1.safetensors").unwrap()
    }

    /// The CPU, with this added to its latents.
    struct Skewed(Loaded<Cpu>, f32);

    impl Engine for Skewed {
        fn posteriors(&self, sentences: &Groups) -> Result<[Vec<f32>; 2]> {
            self.0.posteriors(sentences)
        }

        fn draw(&self, posteriors: &[f32], keys: &[NoiseKey], spread: f32) -> Result<Vec<f32>> {
            Ok(self.0.draw(posteriors, keys, spread)?.iter().map(|value| value + self.1).collect())
        }

        fn decode(&self, latents: &[f32], request: &Request<'_>) -> Result<Vec<Decoded>> {
            self.0.decode(latents, request)
        }
    }

    #[test]
    fn the_self_test_tells_rounding_from_faults() {
        let skewed = |by| Skewed(Loaded::new(Cpu::new(1).unwrap(), &model(), true).unwrap(), by);
        let verdicts = [1e-6, 0.05, f32::NAN].map(|by| agree(&skewed(by), &skewed(0.0), &model()));
        assert_eq!(verdicts, [true, false, false]);
    }

    #[test]
    #[ignore = "needs a GPU or the emulator"]
    fn auto_takes_cuda_only_for_a_large_job() {
        let chosen = |expected_sentences| {
            let options = ContextOptions { expected_sentences, ..ContextOptions::default() };
            load(Cpu::new(1).unwrap(), &model(), &options).unwrap().0
        };
        assert_eq!([0, 1000, 1 << 40].map(chosen), [Device::Cpu, Device::Cpu, Device::Cuda(0)]);
    }
}
