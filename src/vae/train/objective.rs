//! The paper's loss (equations 2 to 8), and its gradient.

use super::Recipe;
use super::batch::Batch;
use crate::backend::{CrossEntropy, Gradients, Groups};
use crate::error::Result;
use crate::layers::{Embedding, Id, Layout, Linear, Pass, Training};
use crate::vae::Space;
use crate::vae::decoder::{DecoderShape, SequenceDecoder};
use crate::vae::encoder::EncoderInput;
use crate::vae::network::Network;

/// What a side task predicts from one latent.
enum Predictor {
    /// The sentence's distribution of words. A bridge leads to an output tied to the embeddings.
    Words {
        bridge: Option<Linear>,
        output: Linear,
    },
    Tree(SequenceDecoder),
    Sentence(SequenceDecoder),
}

/// A loss on one space, beside the evidence lower bound.
struct SideTask {
    name: &'static str,
    space: Space,
    weight: f32,
    /// An adversary learns to lower its loss, while the encoder learns to raise it.
    adversarial: bool,
    predictor: Predictor,
}

/// A [`Network`] with the parts that only training needs.
pub struct Objective {
    pub network: Network,
    /// The network's parameters, then its helpers', then from `first_adversarial` on the adversaries'.
    pub layout: Layout,
    pub first_adversarial: Id,
    latent: usize,
    tasks: Vec<SideTask>,
}

/// One batch's losses in nats a sentence, before their weights.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Losses {
    /// The negative log-likelihood of the sentence.
    pub reconstruction: f64,
    /// Each posterior's divergence from the prior, by [`Space`].
    pub kl: [f64; 2],
    /// The side tasks that have a weight, under their names in the recipe.
    pub side: Vec<(&'static str, f64)>,
}

impl Losses {
    /// Every loss with its name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let main =
            [("reconstruction", self.reconstruction), ("kl_meaning", self.kl[0]), ("kl_syntax", self.kl[1])];
        main.into_iter().chain(self.side.iter().copied())
    }
}

/// A backward pass in progress.
struct Learner<'a, B: Gradients> {
    pass: &'a Pass<'a, B, Training>,
    gradients: &'a mut [B::Matrix],
}

/// The tokens that a softmax should predict, and the sample that estimates its normaliser.
type Targets<'a> = (&'a Groups, Option<&'a [(u32, f32)]>);

/// Each method returns a summed loss, and the gradient of `scale` times it with respect to its input.
impl<B: Gradients> Learner<'_, B> {
    fn softmax(
        &mut self,
        output: Linear,
        x: &B::Matrix,
        (targets, sample): Targets<'_>,
        scale: f32,
    ) -> Result<(f64, B::Matrix)> {
        let layer = CrossEntropy { output: output.affine(self.pass.weights), targets, sample };
        self.pass.backend.cross_entropy_backward(x, &layer, scale, output.gradient(self.gradients))
    }

    fn sequence(
        &mut self,
        decoder: &SequenceDecoder,
        (z, inputs): (&B::Matrix, &Groups),
        targets: Targets<'_>,
        scale: f32,
    ) -> Result<(f64, B::Matrix)> {
        let trace = decoder.forward(self.pass, z, inputs)?;
        let (loss, d_states) = self.softmax(decoder.output, &trace.rnn.output, targets, scale)?;
        Ok((loss, decoder.backward(self.pass, self.gradients, (z, inputs), &trace, d_states)?))
    }

    fn predict(
        &mut self,
        predictor: &Predictor,
        z: &B::Matrix,
        batch: &Batch,
        scale: f32,
    ) -> Result<(f64, B::Matrix)> {
        let sample = batch.sample.as_deref();
        match predictor {
            Predictor::Words { bridge: None, output } => {
                self.softmax(*output, z, (&batch.words, sample), scale)
            }
            Predictor::Words { bridge: Some(bridge), output } => {
                let (loss, d_x) =
                    self.softmax(*output, &bridge.forward(self.pass, z)?, (&batch.words, sample), scale)?;
                Ok((loss, bridge.backward(self.pass, self.gradients, z, &d_x)?))
            }
            Predictor::Tree(decoder) => {
                self.sequence(decoder, (z, &batch.tree.inputs), (&batch.tree.targets, None), scale)
            }
            Predictor::Sentence(decoder) => {
                self.sequence(decoder, (z, &batch.sentence.inputs), (&batch.sentence.targets, sample), scale)
            }
        }
    }
}

impl Objective {
    pub fn new(recipe: &Recipe, tree_tokens: usize) -> Self {
        enum Kind {
            Words,
            Tree,
            Sentence,
        }
        let Recipe { model, loss, .. } = recipe;
        let network = Network::new(model);
        let mut layout = network.layout.clone();
        let mut first_adversarial = layout.parameters.len();
        let sentence_shape = DecoderShape { latent: model.latent, ..Network::decoder_shape(model) };
        let tree_shape = DecoderShape {
            embed: loss.tree_embed,
            hidden: loss.tree_hidden,
            layers: 1,
            tied: false,
            ..sentence_shape
        };
        let decoder = |layout: &mut Layout, name: &str, tokens, shape: DecoderShape| {
            let embedding = Embedding::new(layout, format!("{name}.embedding"), tokens, shape.embed);
            SequenceDecoder::new(layout, name, embedding, shape)
        };
        let mut tasks = Vec::new();
        for (name, weight, space, kind, adversarial) in [
            ("bag_of_words", loss.bag_of_words, Space::Meaning, Kind::Words, false),
            ("tree", loss.tree, Space::Syntax, Kind::Tree, false),
            ("adversary_words", loss.adversary_words, Space::Syntax, Kind::Words, true),
            ("adversary_tree", loss.adversary_tree, Space::Meaning, Kind::Tree, true),
            (
                "adversary_meaning_sentence",
                loss.adversary_meaning_sentence,
                Space::Meaning,
                Kind::Sentence,
                true,
            ),
            (
                "adversary_syntax_sentence",
                loss.adversary_syntax_sentence,
                Space::Syntax,
                Kind::Sentence,
                true,
            ),
        ] {
            let predictor = match kind {
                _ if weight == 0.0 => continue,
                Kind::Words if model.tie_embeddings && !adversarial => Predictor::Words {
                    bridge: Some(layout.linear(&format!("{name}.bridge"), model.latent, model.embed)),
                    output: layout.tied_linear(&format!("{name}.output"), network.decoder.embedding().table),
                },
                Kind::Words => Predictor::Words {
                    bridge: None,
                    output: layout.linear(&format!("{name}.output"), model.latent, model.vocab),
                },
                Kind::Tree => Predictor::Tree(decoder(&mut layout, name, tree_tokens, tree_shape)),
                Kind::Sentence => {
                    Predictor::Sentence(decoder(&mut layout, name, model.vocab, sentence_shape))
                }
            };
            if !adversarial {
                first_adversarial = layout.parameters.len();
            }
            tasks.push(SideTask { name, space, weight, adversarial, predictor });
        }
        Self { network, layout, first_adversarial, latent: model.latent, tasks }
    }

    /// The biases of the layers that score words.
    pub fn word_biases(&self) -> impl Iterator<Item = Id> {
        let side = self.tasks.iter().filter_map(|task| match &task.predictor {
            Predictor::Words { output, .. } | Predictor::Sentence(SequenceDecoder { output, .. }) => {
                Some(output.bias)
            }
            Predictor::Tree(_) => None,
        });
        side.chain([self.network.decoder.output.bias])
    }

    /// Adds to `gradients`: for an adversary, that of its own loss; for the rest, that of equation 8.
    ///
    /// One pass serves an adversary and its fooling loss, since the two differ only by a factor that
    /// is applied where the gradient enters the latent.
    pub fn backward<B: Gradients>(
        &self,
        pass: &Pass<'_, B, Training>,
        gradients: &mut [B::Matrix],
        batch: &Batch,
        kl_weights: [f32; 2],
    ) -> Result<Losses> {
        let (backend, latent, sentences) = (pass.backend, self.latent, batch.words.len());
        let (scale, mean) = (1.0 / sentences as f32, |sum: f64| sum / sentences as f64);
        let input = EncoderInput { ordered: &batch.ordered, bag: &batch.bag };
        let encoded = self.network.encoder.forward(pass, input)?;
        let posterior = |space: usize| &encoded.heads[space].posterior;
        let sample = |space: usize| backend.reparameterize(posterior(space), &batch.keys[space], 1.0);
        let z = [sample(0)?, sample(1)?];

        let mut learner = Learner { pass, gradients };
        let both = backend.join(&[(&z[0], 0..latent), (&z[1], 0..latent)])?;
        let targets = (&batch.sentence.targets, batch.sample.as_deref());
        let (reconstruction, d_both) =
            learner.sequence(&self.network.decoder, (&both, &batch.dropped_inputs), targets, scale)?;
        let mut d_z =
            [backend.join(&[(&d_both, 0..latent)])?, backend.join(&[(&d_both, latent..2 * latent)])?];

        let mut side = Vec::new();
        for task in &self.tasks {
            let space = task.space as usize;
            let (own, to_encoder) = if task.adversarial { (1.0, -task.weight) } else { (task.weight, 1.0) };
            let (loss, d_latent) = learner.predict(&task.predictor, &z[space], batch, own * scale)?;
            backend.add_columns(&mut d_z[space], 0, &d_latent, 0..latent, to_encoder)?;
            side.push((task.name, mean(loss)));
        }

        let d_posterior = |space: usize| {
            backend.reparameterize_backward(
                posterior(space),
                &z[space],
                &d_z[space],
                kl_weights[space] * scale,
            )
        };
        self.network.encoder.backward(
            pass,
            gradients,
            input,
            &encoded,
            &[d_posterior(0)?, d_posterior(1)?],
        )?;
        let kl = [mean(backend.kl(posterior(0))?), mean(backend.kl(posterior(1))?)];
        Ok(Losses { reconstruction: mean(reconstruction), kl, side })
    }
}
