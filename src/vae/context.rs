//! Running a model: from text to posteriors, and from latents to text.

use super::device::{self, ContextOptions, Device};
use super::engine::Engine;
use super::options::check_unknown;
use super::{Latents, MAX_INPUT_WORDS, Model, Options, Sentence, Token};
use crate::backend::cpu::Cpu;
use crate::backend::noise::{NoiseKey, Stream};
use crate::backend::{Decoded, END, Groups, Request, Search, UNKNOWN};
use crate::error::{Error, Result, require};
use crate::text::{Spacing, Vocabulary};

/// How much goes to the backend at once, which bounds its scratch memory however large a call is.
#[derive(Clone, Copy)]
struct Chunks {
    encoded_words: usize,
    decoded_sentences: usize,
}

/// A model on a device, with its threads and scratch memory. Make one for each calling thread.
pub struct Context {
    pub(super) model: Model,
    pub(super) engine: Box<dyn Engine>,
    device: Device,
    isa: &'static str,
    threads: usize,
    chunks: Chunks,
}

/// An encoded sentence: the means of its posteriors, and how unsure the syntax is.
#[derive(Default)]
pub(super) struct Encoded {
    pub means: Latents,
    pub syntax_log_variance: Vec<f32>,
}

/// One sentence to decode.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub meaning: &'a [f32],
    pub syntax: &'a [f32],
    pub unknown: &'a [String],
    /// Its item's place in the call, and its place among that item's outputs.
    pub item: usize,
    pub variant: usize,
}

impl<'a> Row<'a> {
    pub fn new(latents: &'a Latents, item: usize) -> Self {
        Self {
            meaning: &latents.meaning,
            syntax: &latents.syntax,
            unknown: &latents.unknown,
            item,
            variant: 0,
        }
    }
}

impl Options {
    pub(super) fn key(&self, stream: Stream, item: usize, variant: usize) -> NoiseKey {
        NoiseKey::new(self.seed, stream, self.first_index.wrapping_add(item as u64), variant as u32)
    }
}

/// Checked [`Options`], with their bans looked up.
pub(super) struct Rules<'a> {
    options: &'a Options,
    banned: Vec<u32>,
    /// In lower case, for the unknown words.
    banned_spellings: Vec<String>,
}

impl Rules<'_> {
    /// The unknown words that may be put back.
    fn usable<'a>(&self, unknown: &'a [String]) -> impl Iterator<Item = &'a String> {
        unknown.iter().filter(|word| {
            !Vocabulary::is_reserved(word) && !self.banned_spellings.contains(&word.to_lowercase())
        })
    }
}

impl Context {
    /// Loads `model` onto a device.
    pub fn new(model: &Model, options: &ContextOptions) -> Result<Self> {
        let cpu = Cpu::new(options.threads)?;
        let (isa, threads) = (cpu.isa_name(), cpu.workers().threads());
        let (device, engine) = device::load(cpu, model, options)?;
        let chunks = match device {
            Device::Cuda(_) => Chunks { encoded_words: 1 << 16, decoded_sentences: 1 << 13 },
            _ => Chunks { encoded_words: (512 * threads).clamp(1024, 4096), decoded_sentences: 1024 },
        };
        Ok(Self { model: model.clone(), engine, device, isa, threads, chunks })
    }

    /// The device in use; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.device
    }

    /// The CPU's instruction set in use: `avx512`, `avx2` or `portable`.
    pub fn isa(&self) -> &'static str {
        self.isa
    }

    /// The number of CPU threads.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// A call with this many sentences keeps the device busy.
    pub fn batch_size(&self) -> usize {
        self.chunks.decoded_sentences
    }

    /// A sentence's numbers, and its words that have none.
    fn number(&self, text: &str, spacing: Spacing) -> Result<(Vec<u32>, Vec<String>)> {
        let (mut numbers, mut unknown, mut count) = (Vec::with_capacity(32), Vec::new(), 0);
        spacing.split(text, |word| {
            count += 1;
            if count <= MAX_INPUT_WORDS {
                let number = self.model.0.vocabulary.number(word);
                unknown.extend((number.is_none() && !Vocabulary::is_reserved(word)).then(|| word.to_owned()));
                numbers.push(number.unwrap_or(UNKNOWN));
            }
        });
        if count > MAX_INPUT_WORDS {
            return Err(Error::Input(format!(
                "the sentence has {count} words, and the limit is {MAX_INPUT_WORDS}"
            )));
        }
        check_unknown(&unknown).map(|()| (numbers, unknown))
    }

    pub(super) fn read<'a>(
        &self,
        texts: impl Iterator<Item = &'a str>,
        spacing: Spacing,
    ) -> Result<Vec<Result<Encoded>>> {
        let latent = self.model.architecture().latent;
        let (mut results, mut waiting, mut sentences) = (Vec::new(), Vec::new(), Groups::default());
        let mut texts = texts.peekable();
        while let Some(text) = texts.next() {
            let item = results.len();
            results.push(self.number(text, spacing).map(|(numbers, unknown)| {
                if !numbers.is_empty() {
                    sentences.push(numbers);
                    waiting.push(item);
                }
                Encoded { means: Latents { unknown, ..Latents::default() }, ..Encoded::default() }
            }));
            if waiting.is_empty()
                || (sentences.members().len() < self.chunks.encoded_words && texts.peek().is_some())
            {
                continue;
            }
            let [meaning, syntax] = self.engine.posteriors(&std::mem::take(&mut sentences))?;
            for ((item, meaning), syntax) in
                waiting.drain(..).zip(meaning.chunks(2 * latent)).zip(syntax.chunks(2 * latent))
            {
                if let Ok(Encoded { means, syntax_log_variance }) = &mut results[item] {
                    (means.meaning, means.syntax) = (meaning[..latent].to_vec(), syntax[..latent].to_vec());
                    *syntax_log_variance = syntax[latent..].to_vec();
                }
            }
        }
        Ok(results)
    }

    pub(super) fn rules<'a>(&self, options: &'a Options) -> Result<Rules<'a>> {
        options.check()?;
        let vocabulary = &self.model.0.vocabulary;
        let mut rules = Rules { options, banned: Vec::new(), banned_spellings: Vec::new() };
        for entry in &options.banned {
            let (mut words, mut natural) = (Vec::new(), 0);
            Spacing::Tokenized.split(entry, |word| words.push(word.to_lowercase()));
            options.spacing.split(entry, |_| natural += 1);
            let number = words.first().and_then(|word| vocabulary.number(word));
            require!(
                words.len() == 1 && (natural == 1 || number.is_some()),
                "a ban names one word, and {entry:?} is {natural} to the model"
            );
            rules.banned.extend(number);
            rules.banned_spellings.append(&mut words);
        }
        rules.banned.sort_unstable();
        rules.banned.dedup();
        require!(rules.banned.len() + 2 < vocabulary.len(), "every word is banned");
        Ok(rules)
    }

    /// One sentence for each row; a row of empty latents gives an empty one.
    pub(super) fn write(&self, rows: &[Row<'_>], rules: &Rules<'_>) -> Result<Vec<Sentence>> {
        let options = rules.options;
        let search = match options.search {
            // A cut that keeps every word is no cut, and the plain sampler is the fast one.
            Search::Sample { temperature, top_k, top_p } => Search::Sample {
                temperature,
                top_k: top_k.filter(|&count| count < self.model.architecture().vocab),
                top_p: top_p.filter(|&share| share < 1.0),
            },
            other => other,
        };
        let mut sentences = vec![Sentence::default(); rows.len()];
        let live: Vec<_> = rows.iter().enumerate().filter(|(_, row)| !row.meaning.is_empty()).collect();
        for chunk in live.chunks(self.chunks.decoded_sentences) {
            let rows = || chunk.iter().map(|&(_, row)| row);
            let request = Request {
                search,
                max_words: options.max_words,
                banned: &rules.banned,
                no_repeat_ngram: options.no_repeat_ngram,
                unknown_budgets: &rows()
                    .map(|row| rules.usable(row.unknown).count() as u32)
                    .collect::<Vec<_>>(),
                keys: &rows()
                    .map(|row| options.key(Stream::Words, row.item, row.variant))
                    .collect::<Vec<_>>(),
                log_probs: options.log_probs,
            };
            let latents = rows().flat_map(|row| [row.meaning, row.syntax]).collect::<Vec<_>>().concat();
            for (&(place, row), decoded) in chunk.iter().zip(self.engine.decode(&latents, &request)?) {
                sentences[place] = self.spell(&decoded, rules.usable(row.unknown), options.spacing);
            }
        }
        Ok(sentences)
    }

    fn spell<'a>(
        &'a self,
        decoded: &Decoded,
        mut unknown: impl Iterator<Item = &'a String>,
        spacing: Spacing,
    ) -> Sentence {
        let vocabulary = &self.model.0.vocabulary;
        let words = decoded.words.iter().map(|&word| match word {
            UNKNOWN => unknown.next().expect("the budget is the number of unknown words"),
            known => vocabulary.spelling(known),
        });
        let words: Vec<&str> = words.collect();
        let steps = words.iter().copied().chain([vocabulary.spelling(END)]).zip(&decoded.log_probs);
        let tokens = steps.map(|(word, &log_prob)| Token { word: word.to_owned(), log_prob }).collect();
        Sentence { text: spacing.join(&words), words: words.len(), finished: decoded.finished, tokens }
    }
}
