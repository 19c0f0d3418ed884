//! The gradient of the whole loss, against finite differences.

use super::*;
use crate::backend::Backend;
use crate::backend::noise::{NoiseKey, Stream};

const KL_WEIGHTS: [f32; 2] = [0.3, 0.7];

struct Bench {
    cpu: Cpu,
    recipe: Recipe,
    objective: Objective,
    batch: Batch,
    values: Vec<Vec<f32>>,
}

impl Bench {
    fn new(preset: &str, changes: &str) -> Self {
        let recipe = Recipe::preset(preset).unwrap().with_file("tests/data/tiny.toml".as_ref()).unwrap();
        let mut recipe = recipe.with_toml("train.init_range = 0.5").unwrap().with_toml(changes).unwrap();
        let trees = PathBuf::from("tests/data/trees.txt");
        let corpus = Corpus::read(std::slice::from_ref(&trees), &trees, &recipe).unwrap();
        recipe.model.vocab = corpus.vocabulary.len();
        let (cpu, objective) = (Cpu::new(1).unwrap(), Objective::new(&recipe, corpus.tree_tokens()));
        let state = State::initial(&cpu, &objective, &recipe, &corpus).unwrap();
        let mut values: Vec<_> =
            state.weights.iter().map(|weight| cpu.master_values(weight).unwrap()).collect();
        // Differences are wrong across a ReLU's kink, so each unit is put firmly on or off.
        for (parameter, values) in objective.layout.parameters.iter().zip(&mut values) {
            if parameter.name.ends_with("hidden.bias") {
                values
                    .iter_mut()
                    .zip([2.0, -2.0].into_iter().cycle())
                    .for_each(|(value, bias)| *value = bias);
            }
        }
        Self { batch: Batch::new(&corpus, &recipe, &[1, 0, 5], 1), cpu, recipe, objective, values }
    }

    fn run(&self, values: &[Vec<f32>]) -> (Losses, Vec<Vec<f32>>) {
        let (cpu, shapes) =
            (&self.cpu, self.objective.layout.parameters.iter().map(|parameter| parameter.shape));
        let weights = values
            .iter()
            .zip(shapes.clone())
            .map(|(values, shape)| cpu.master(cpu.upload(values, shape[1]).unwrap()).unwrap());
        let mut gradients: Vec<_> = shapes.map(|[rows, columns]| cpu.zeros(rows, columns).unwrap()).collect();
        let mode = Training { dropout: self.recipe.noise.gru_dropout, seed: 1, step: 1 };
        let pass = Pass { backend: cpu, weights: &weights.collect::<Vec<_>>(), mode };
        let losses = self.objective.backward(&pass, &mut gradients, &self.batch, KL_WEIGHTS).unwrap();
        (losses, gradients.iter().map(|gradient| gradient.to_vec()).collect())
    }

    /// What the parameter called `name` should descend: an adversary's own loss, or else equation 8.
    fn goal(&self, name: &str, losses: &Losses) -> f64 {
        let weights = serde_json::json!(self.recipe.loss);
        if name.starts_with("adversary") {
            return losses.side.iter().find(|(task, _)| name.starts_with(&format!("{task}."))).unwrap().1;
        }
        let side = losses.side.iter().map(|(task, loss)| {
            let sign = if task.starts_with("adversary") { -1.0 } else { 1.0 };
            sign * weights[task].as_f64().unwrap() * loss
        });
        losses.reconstruction
            + f64::from(KL_WEIGHTS[0]) * losses.kl[0]
            + f64::from(KL_WEIGHTS[1]) * losses.kl[1]
            + side.sum::<f64>()
    }

    /// Moves each parameter along its gradient, and then at random.
    fn check_gradients(&self) {
        const STEP: f32 = 0.01;
        let gradients = self.run(&self.values).1;
        for (id, (parameter, gradient)) in self.objective.layout.parameters.iter().zip(&gradients).enumerate()
        {
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            let mut draws = NoiseKey::new(2, Stream::Weights, id as u64, 0).draws();
            let size = dot(gradient, gradient).sqrt();
            assert!(size > 1e-3, "{} gets no gradient", parameter.name);
            for direction in [gradient.clone(), gradient.iter().map(|_| draws.symmetric(1.0)).collect()] {
                let length = dot(&direction, &direction).sqrt();
                let [above, below] = [STEP, -STEP].map(|step| {
                    let mut values = self.values.clone();
                    values[id]
                        .iter_mut()
                        .zip(&direction)
                        .for_each(|(value, along)| *value += step * along / length);
                    self.goal(&parameter.name, &self.run(&values).0)
                });
                let (slope, expected) =
                    ((above - below) as f32 / (2.0 * STEP), dot(gradient, &direction) / length);
                assert!(
                    (slope - expected).abs() < 0.01 * size + 3e-4,
                    "{}: {slope} against {expected}",
                    parameter.name
                );
            }
        }
    }
}

#[test]
fn the_papers_whole_loss_has_the_right_gradient() {
    let bench = Bench::new("quora", "");
    assert_eq!(bench.run(&bench.values).0.side.len(), 6);
    bench.check_gradients();
}

#[test]
fn so_has_a_stacked_bidirectional_model() {
    Bench::new("ptb", "[model]\nlayers = 2\nencoder_layers = 3\nbidirectional = true\nfeed_latents = true")
        .check_gradients();
}

#[test]
fn so_has_the_default_recipe_with_a_sampled_softmax() {
    let bench = Bench::new("default", "loss.sampled_words = 8");
    assert!(bench.batch.sample.as_ref().is_some_and(|sample| sample.len() < bench.recipe.model.vocab));
    bench.check_gradients();
}

#[test]
fn fooling_losses_reach_the_encoder_and_leave_the_rest_alone() {
    let gentle = Bench::new("ptb", "");
    let before = gentle.run(&gentle.values).1;
    for task in
        ["adversary_words", "adversary_tree", "adversary_meaning_sentence", "adversary_syntax_sentence"]
    {
        let after = Bench::new("ptb", &format!("loss.{task} = 3")).run(&gentle.values).1;
        let moved = gentle
            .objective
            .layout
            .parameters
            .iter()
            .zip(before.iter().zip(&after))
            .filter(|(_, (a, b))| a != b);
        let moved: Vec<&str> = moved.map(|(parameter, _)| parameter.name.as_str()).collect();
        assert!(moved.contains(&"encoder.gru.0.forward.recurrent.weight"), "{task}");
        assert!(
            moved.iter().all(|name| name.starts_with("encoder.") || *name == "embedding"),
            "{task}: {moved:?}"
        );
    }
}

#[test]
fn the_kl_weight_rises_as_a_sigmoid() {
    let recipe = Recipe::preset("ptb").unwrap();
    let weights = [0, 5000, 5400, 20_000].map(|step| recipe.kl_weights(Some(step))[0]);
    for (weight, expected) in weights.into_iter().zip([0.0, 0.5, 0.731, 1.0]) {
        assert!((weight - expected).abs() < 1e-3, "{weights:?}");
    }
}
