use super::Architecture;
use crate::{backend::cpu::Cpu, error::Result, store::*, text::Vocabulary};
use half::f16;
pub fn model_file(
    _cpu: &Cpu,
    architecture: &Architecture,
    vocabulary: &Vocabulary,
    tensors: &[Tensor<f16>],
) -> Result<Vec<u8>> {
    let network = super::network::Network::new(architecture);
    let mut file = TensorWriter::new(Format { name: "syngraft-dss-vae", version: 1 });
    file.json("architecture", architecture);
    file.text("vocabulary", vocabulary.to_text());
    for (p, t) in network.layout.parameters.iter().zip(tensors) {
        file.tensor(&p.name, t, t.columns());
    }
    Ok(file.finish())
}
