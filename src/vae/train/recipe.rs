//! Everything that decides what training produces: a preset, and a TOML file of changes to it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::error::{Error, Result, require};
use crate::vae::architecture::check_width;
use crate::vae::{Architecture, MAX_INPUT_WORDS, MeaningEncoder};

/// The other presets are changes to this one.
const BASE: &str = include_str!("presets/ptb.toml");
const CHANGES: [&str; 4] = [
    include_str!("presets/default.toml"),
    "",
    include_str!("presets/quora.toml"),
    include_str!("presets/vae.toml"),
];
const MAX_BATCH: usize = 16_384;

/// The settings of a training run; `docs/training.md` describes each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub(super) model: Architecture,
    pub(super) loss: Loss,
    pub(super) noise: Noise,
    pub(super) train: Train,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loss {
    pub kl_meaning: f32,
    pub kl_syntax: f32,
    pub bag_of_words: f32,
    pub tree: f32,
    pub adversary_words: f32,
    pub adversary_tree: f32,
    pub adversary_meaning_sentence: f32,
    pub adversary_syntax_sentence: f32,
    pub anneal_midpoint: u64,
    pub anneal_slope: f32,
    pub tree_embed: usize,
    pub tree_hidden: usize,
    pub sampled_words: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Noise {
    pub word_dropout: f32,
    pub gru_dropout: f32,
    pub swap_content_words: f32,
    pub swap_function_words: f32,
    pub drop_function_words: f32,
    pub add_function_words: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Schedule {
    Constant,
    OneCycle,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Train {
    pub seed: u64,
    pub epochs: u32,
    pub batch_size: usize,
    pub learning_rate: f32,
    pub schedule: Schedule,
    pub beta1: f32,
    pub beta2: f32,
    pub weight_decay: f32,
    pub clip_norm: f32,
    pub init_range: f32,
    pub init_log_variance: f32,
    pub max_words: usize,
    pub max_tree_tokens: usize,
    pub validate_every: u64,
    pub validation_sentences: usize,
}

impl Recipe {
    /// The names that [`Recipe::preset`] takes.
    pub const PRESETS: [&str; 4] = ["default", "ptb", "quora", "vae"];

    /// One of [`Recipe::PRESETS`].
    pub fn preset(name: &str) -> Result<Self> {
        let index = Self::PRESETS.iter().position(|&preset| preset == name).ok_or_else(|| {
            Error::Options(format!("there is no preset `{name}`; there are {}", Self::PRESETS.join(", ")))
        })?;
        toml::from_str::<Self>(BASE).expect("the base preset is complete").with_toml(CHANGES[index])
    }

    /// This recipe with the settings in a TOML file replaced.
    pub fn with_file(&self, path: &Path) -> Result<Self> {
        self.changed(&std::fs::read_to_string(path).map_err(Error::io(path))?, path)
    }

    /// This recipe with the settings in a TOML text replaced.
    pub fn with_toml(&self, text: &str) -> Result<Self> {
        self.changed(text, "recipe".as_ref())
    }

    /// This recipe with another `train.seed`.
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.train.seed = seed;
        self
    }

    /// This recipe with another `train.batch_size`.
    pub fn with_batch_size(mut self, size: usize) -> Result<Self> {
        self.train.batch_size = size;
        self.check().map(|()| self)
    }

    fn changed(&self, text: &str, path: &Path) -> Result<Self> {
        let error = |offset: usize, problem: &str| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            Error::Syntax { path: path.to_owned(), line, problem: problem.replace('\n', " ") }
        };
        type Spanned<T> = std::collections::BTreeMap<toml::Spanned<String>, T>;
        let changes: Spanned<Spanned<Value>> = toml::from_str(text).map_err(|cause| {
            let hint = "a recipe has lines of `name = value` under [model], [loss], [noise] or [train]";
            error(cause.span().map_or(0, |span| span.start), &format!("{}; {hint}", cause.message()))
        })?;
        let mut table = Table::try_from(self).map_err(|cause| Error::Options(cause.to_string()))?;
        let mut recipe = self.clone();
        for (section, settings) in changes {
            // One at a time, so that a mistake is found with its line.
            for (key, value) in settings {
                let entry = table.entry(section.get_ref()).or_insert_with(|| Table::new().into());
                entry.as_table_mut().expect("sections are tables").insert(key.get_ref().clone(), value);
                recipe = table
                    .clone()
                    .try_into()
                    .map_err(|cause: toml::de::Error| error(key.span().start, cause.message()))?;
            }
        }
        recipe.check().map_err(|cause| Error::Options(format!("{}: {cause}", path.display())))?;
        Ok(recipe)
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { model, loss, noise, train } = self;
        model.check()?;
        check_width("tree_embed", loss.tree_embed)?;
        check_width("tree_hidden", loss.tree_hidden)?;
        for (name, value) in [
            ("kl_meaning", loss.kl_meaning),
            ("kl_syntax", loss.kl_syntax),
            ("bag_of_words", loss.bag_of_words),
            ("tree", loss.tree),
            ("adversary_words", loss.adversary_words),
            ("adversary_tree", loss.adversary_tree),
            ("adversary_meaning_sentence", loss.adversary_meaning_sentence),
            ("adversary_syntax_sentence", loss.adversary_syntax_sentence),
            ("weight_decay", train.weight_decay),
        ] {
            require!(value.is_finite() && value >= 0.0, "`{name}` must be 0 or more, not {value}");
        }
        for (name, value) in [
            ("anneal_slope", loss.anneal_slope),
            ("learning_rate", train.learning_rate),
            ("clip_norm", train.clip_norm),
            ("init_range", train.init_range),
        ] {
            require!(value.is_finite() && value > 0.0, "`{name}` must be above 0, not {value}");
        }
        for (name, value) in
            [("gru_dropout", noise.gru_dropout), ("beta1", train.beta1), ("beta2", train.beta2)]
        {
            require!((0.0..1.0).contains(&value), "`{name}` must be at least 0 and under 1, not {value}");
        }
        for (name, value) in [
            ("word_dropout", noise.word_dropout),
            ("swap_content_words", noise.swap_content_words),
            ("swap_function_words", noise.swap_function_words),
            ("drop_function_words", noise.drop_function_words),
        ] {
            require!((0.0..=1.0).contains(&value), "`{name}` must be from 0 to 1, not {value}");
        }
        for (name, value, most) in [
            ("epochs", train.epochs as usize, usize::MAX),
            ("batch_size", train.batch_size, MAX_BATCH),
            ("max_words", train.max_words, MAX_INPUT_WORDS),
            ("max_tree_tokens", train.max_tree_tokens, usize::MAX),
            ("validate_every", train.validate_every as usize, usize::MAX),
            ("validation_sentences", train.validation_sentences, usize::MAX),
        ] {
            require!(value >= 1, "`{name}` must be at least 1");
            require!(value <= most, "`{name}` must be at most {most}, not {value}");
        }
        require!(train.init_log_variance.is_finite(), "`init_log_variance` must be finite");
        require!(
            model.meaning_encoder == MeaningEncoder::Bag
                || noise.swap_content_words + noise.swap_function_words == 0.0,
            "swapping words would hide the meaning from `meaning_encoder = \"gru\"`; \
             set `swap_content_words` and `swap_function_words` to 0"
        );
        Ok(())
    }

    /// The KL weight of each space after `step` steps; `None` gives their final values.
    pub(super) fn kl_weights(&self, step: Option<u64>) -> [f32; 2] {
        let past_midpoint = |step| step as f32 - self.loss.anneal_midpoint as f32;
        let share =
            step.map_or(1.0, |step| 1.0 / (1.0 + (-self.loss.anneal_slope * past_midpoint(step)).exp()));
        [share * self.loss.kl_meaning, share * self.loss.kl_syntax]
    }

    pub(super) fn learning_rate(&self, step: u64, steps: u64) -> f32 {
        const WARM_UP: f32 = 0.05;
        let done = (step as f32 + 0.5) / steps as f32;
        self.train.learning_rate
            * match self.train.schedule {
                Schedule::Constant => 1.0,
                Schedule::OneCycle => (done / WARM_UP).min((1.0 - done) / (1.0 - WARM_UP)),
            }
    }
}
