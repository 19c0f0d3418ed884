//! The commands and their options.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};
use syngraft::text::{Lines, Spacing};
use syngraft::{Context, ContextOptions, DEFAULT_DIVERSITY, Device, Model, Options, Result, Search, Space};

/// Generates text with control over syntax
#[derive(Parser)]
#[command(name = "syngraft", version)]
pub enum Command {
    #[command(flatten)]
    Generate(Task),
    /// Score output against references
    #[command(subcommand)]
    Eval(super::eval::Metric),
    /// Describe the model and the devices
    Info(Shared),
    /// Train a model on bracketed trees
    Train(super::train::Args),
    /// Extract and score translation rules from a word-aligned corpus
    Extract(Box<super::extract::Args>),
    /// Translate each line with a synchronous grammar
    Translate(super::translate::Args),
    /// Fit a translation model's weights to reference translations
    Tune(super::tune::Args),
    /// Turn Moses's text files into a model that opens at once
    Compile(super::compile::Args),
}

#[derive(Subcommand)]
pub enum Task {
    /// Write new sentences, from the prior
    Sample {
        /// How many
        #[arg(short = 'n', long, default_value_t = 1)]
        count: u64,
        #[command(flatten)]
        decoding: Decoding,
    },
    /// Encode each line and decode it again
    Reconstruct {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        decoding: Decoding,
    },
    /// Keep each line's meaning, and sample its syntax
    Paraphrase {
        /// Output lines for each input line
        #[arg(short = 'n', long, default_value_t = 1)]
        count: usize,
        /// How far the syntax strays: 0 reconstructs, 1 is the paper's setting
        #[arg(long, default_value_t = DEFAULT_DIVERSITY)]
        diversity: f32,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        decoding: Decoding,
    },
    /// Say one sentence in the syntax of another, from lines of MEANING<TAB>SYNTAX
    Transfer {
        /// Give every line the syntax of this sentence, instead of reading pairs
        #[arg(long, value_name = "SENTENCE")]
        like: Option<String>,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        decoding: Decoding,
    },
    /// Walk from one sentence to another
    Interpolate {
        /// The sentence to start from
        from: String,
        /// The sentence to end at
        to: String,
        /// Sentences on the path, both ends included
        #[arg(short = 'n', long, default_value_t = 5)]
        count: usize,
        /// Which latent moves
        #[arg(long, default_value = "both")]
        space: Moving,
        #[command(flatten)]
        decoding: Decoding,
    },
    /// Turn each line into its latents, as JSON Lines
    Encode {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        shared: Shared,
    },
    /// Turn JSON Lines of latents into sentences
    Decode {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        decoding: Decoding,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Moving {
    Both,
    Meaning,
    Syntax,
}

impl Moving {
    pub fn only(self) -> Option<Space> {
        match self {
            Self::Both => None,
            Self::Meaning => Some(Space::Meaning),
            Self::Syntax => Some(Space::Syntax),
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Jsonl,
}

#[derive(Args)]
pub struct Input {
    /// One item a line; .gz works [default: standard input]
    pub file: Option<PathBuf>,
}

/// A file, or standard input for `-` or none.
pub fn open_lines(file: Option<&Path>) -> Result<Lines> {
    let file = file.filter(|&path| path != "-");
    file.map_or_else(|| Ok(Lines::new(std::io::stdin(), "stdin".as_ref())), Lines::open)
}

pub fn seed_or_drawn(seed: Option<u64>) -> u64 {
    // 53 bits survive any JSON reader.
    seed.unwrap_or_else(|| RandomState::new().hash_one(0) >> 11)
}

#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// A model file [default: the bundled model]
    #[arg(long, value_name = "FILE", required = !cfg!(feature = "bundled"))]
    pub model: Option<PathBuf>,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: Device,
    /// CPU threads [default: every core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The most sentences handled at once [default: what suits the device]
    #[arg(long, value_name = "N")]
    pub batch_size: Option<NonZeroUsize>,
    /// Fixes all noise [default: drawn, and recorded in JSON Lines]
    #[arg(long)]
    seed: Option<u64>,
    /// The index of the first item, so that shards join into one run
    #[arg(long, default_value_t = 0, value_name = "N")]
    first_index: u64,
    /// JSON Lines adds log-probabilities, which is slower
    #[arg(long, default_value = "text")]
    pub format: Format,
    /// Words are separated by spaces, in and out
    #[arg(long)]
    tokenized: bool,
}

impl Shared {
    pub fn open_model(&self) -> Result<Model> {
        match &self.model {
            Some(path) => Model::open(path),
            #[cfg(feature = "bundled")]
            None => Model::bundled(),
            #[cfg(not(feature = "bundled"))]
            None => unreachable!("--model is required in this build"),
        }
    }

    pub fn context(&self, model: &Model, expected_sentences: u64) -> Result<Context> {
        // A seeded run must give the same bytes at any size, so its size does not choose its device.
        let expected_sentences = if self.seed.is_some() { 0 } else { expected_sentences };
        let threads = self.threads.unwrap_or(0);
        Context::new(
            model,
            &ContextOptions { device: self.device, threads, expected_sentences, ..ContextOptions::default() },
        )
    }

    pub fn options(&self) -> Options {
        Options {
            log_probs: self.format == Format::Jsonl,
            spacing: if self.tokenized { Spacing::Tokenized } else { Spacing::Natural },
            seed: seed_or_drawn(self.seed),
            first_index: self.first_index,
            ..Options::default()
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Decoding (greedy by default)")]
pub struct Decoding {
    /// Sample words at this temperature; 0 is greedy
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Sample among the K most probable words
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample among the fewest words that hold this share of the probability
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Beam search of this width
    #[arg(long, value_name = "WIDTH", conflicts_with_all = ["temperature", "top_k", "top_p"])]
    beam: Option<usize>,
    /// Cut a sentence, with a warning, after this many words
    #[arg(long, value_name = "N", default_value_t = Options::default().max_words)]
    max_words: usize,
    /// Never use this word; may be repeated
    #[arg(long, value_name = "WORD")]
    ban: Vec<String>,
    /// Never use the same N words in a row twice in a sentence
    #[arg(long, value_name = "N")]
    no_repeat_ngram: Option<usize>,
    #[command(flatten)]
    pub shared: Shared,
}

impl Decoding {
    pub fn options(&self) -> Options {
        let search = match (self.beam, self.temperature, self.top_k, self.top_p) {
            (Some(width), ..) => Search::Beam { width },
            (_, Some(0.0), ..) | (_, None, None, None) => Search::Greedy,
            (_, temperature, top_k, top_p) => {
                Search::Sample { temperature: temperature.unwrap_or(1.0), top_k, top_p }
            }
        };
        Options {
            search,
            max_words: self.max_words,
            banned: self.ban.clone(),
            no_repeat_ngram: self.no_repeat_ngram,
            ..self.shared.options()
        }
    }
}
