//! What a model can do. A call fails as a whole only for its options or its device; an item that
//! cannot be handled has an error of its own, and the others are still done.

use super::context::{Context, Encoded, Row, Rules};
use super::{Latents, MAX_VARIANTS, Options, Sentence, Space};
use crate::backend::noise::Stream;
use crate::error::{Error, Result, require};
use crate::text::Spacing;

/// The `diversity` that the command line gives [`Context::paraphrase`].
pub const DEFAULT_DIVERSITY: f32 = 2.5;
const MAX_DIVERSITY: f32 = 10.0;

/// Gives each good item the next of `outputs`.
fn deal<T, U>(items: Vec<Result<T>>, mut outputs: impl FnMut() -> U) -> Vec<Result<U>> {
    items.into_iter().map(|item| item.map(|_| outputs())).collect()
}

/// The good items, with their places.
fn good<T>(items: &[Result<T>]) -> impl Iterator<Item = (usize, &T)> {
    items.iter().enumerate().filter_map(|(place, item)| Some((place, item.as_ref().ok()?)))
}

fn graft(meaning: Latents, syntax: &Latents) -> Result<Latents> {
    match (meaning.is_empty(), syntax.is_empty()) {
        (true, false) => Err(Error::Input("the sentence that gives the meaning is empty".into())),
        (false, true) => Err(Error::Input("the sentence that gives the syntax is empty".into())),
        _ => Ok(Latents { syntax: syntax.syntax.clone(), ..meaning }),
    }
}

impl Context {
    /// New sentences, from latents drawn from the prior.
    pub fn sample(&mut self, count: usize, options: &Options) -> Result<Vec<Sentence>> {
        let (rules, latent) = (self.rules(options)?, self.model.architecture().latent);
        let mut sentences = Vec::new();
        for first in (0..count).step_by(self.batch_size()) {
            let items = first..count.min(first + self.batch_size());
            let keys: Vec<_> = items
                .clone()
                .flat_map(|item| Space::BOTH.map(|space| options.key(space.stream(), item, 0)))
                .collect();
            let z = self.engine.draw(&vec![0.0; keys.len() * 2 * latent], &keys, 1.0)?;
            let rows = items.zip(z.chunks(2 * latent)).map(|(item, z)| Row {
                meaning: &z[..latent],
                syntax: &z[latent..],
                unknown: &[],
                item,
                variant: 0,
            });
            sentences.append(&mut self.write(&rows.collect::<Vec<_>>(), &rules)?);
        }
        Ok(sentences)
    }

    /// The means of each sentence's posteriors.
    pub fn encode(&mut self, texts: &[impl AsRef<str>], spacing: Spacing) -> Result<Vec<Result<Latents>>> {
        let encoded = self.read(texts.iter().map(AsRef::as_ref), spacing)?;
        Ok(encoded.into_iter().map(|encoded| Ok(encoded?.means)).collect())
    }

    /// A sentence from each pair of latents.
    pub fn decode(&mut self, latents: &[Latents], options: &Options) -> Result<Vec<Result<Sentence>>> {
        let size = self.model.architecture().latent;
        self.decode_items(
            latents.iter().map(|latents| latents.check(size).map(|()| latents)).collect(),
            &self.rules(options)?,
        )
    }

    /// Each sentence, decoded from the means of its own posteriors.
    pub fn reconstruct(
        &mut self,
        texts: &[impl AsRef<str>],
        options: &Options,
    ) -> Result<Vec<Result<Sentence>>> {
        let (rules, latents) = (self.rules(options)?, self.encode(texts, options.spacing)?);
        self.decode_items(latents, &rules)
    }

    /// `count` sentences for each input, with its meaning and with syntax drawn from its posterior.
    ///
    /// `diversity` multiplies that posterior's standard deviation: 0 reconstructs, 1 is the paper's.
    pub fn paraphrase(
        &mut self,
        texts: &[impl AsRef<str>],
        count: usize,
        diversity: f32,
        options: &Options,
    ) -> Result<Vec<Result<Vec<Sentence>>>> {
        require!(
            (1..=MAX_VARIANTS).contains(&count),
            "the number of paraphrases must be from 1 to {MAX_VARIANTS}"
        );
        require!(
            (0.0..=MAX_DIVERSITY).contains(&diversity),
            "the diversity must be from 0 to {MAX_DIVERSITY}"
        );
        let (rules, latent) = (self.rules(options)?, self.model.architecture().latent);
        let encoded = self.read(texts.iter().map(AsRef::as_ref), options.spacing)?;
        let variants = good(&encoded)
            .flat_map(|(item, encoded)| (0..count).map(move |variant| (item, variant, encoded)));
        let mut sentences = Vec::new();
        for chunk in variants.collect::<Vec<_>>().chunks(self.batch_size()) {
            let mut posteriors = vec![0.0; chunk.len() * 2 * latent];
            for (row, (.., Encoded { means, syntax_log_variance })) in
                posteriors.chunks_mut(2 * latent).zip(chunk)
            {
                row.iter_mut()
                    .zip(means.syntax.iter().chain(syntax_log_variance))
                    .for_each(|(to, &value)| *to = value);
            }
            let keys: Vec<_> =
                chunk.iter().map(|&(item, variant, _)| options.key(Stream::Syntax, item, variant)).collect();
            let drawn = self.engine.draw(&posteriors, &keys, diversity)?;
            let rows = chunk.iter().zip(drawn.chunks(latent));
            let rows = rows.map(|(&(item, variant, encoded), syntax)| Row {
                syntax,
                variant,
                ..Row::new(&encoded.means, item)
            });
            sentences.append(&mut self.write(&rows.collect::<Vec<_>>(), &rules)?);
        }
        let mut sentences = sentences.into_iter();
        Ok(deal(encoded, || sentences.by_ref().take(count).collect()))
    }

    /// For each `(meaning, syntax)`, what the first says in the form of the second.
    pub fn transfer(
        &mut self,
        pairs: &[(impl AsRef<str>, impl AsRef<str>)],
        options: &Options,
    ) -> Result<Vec<Result<Sentence>>> {
        let rules = self.rules(options)?;
        let meanings = self.read(pairs.iter().map(|pair| pair.0.as_ref()), options.spacing)?;
        let syntaxes = self.read(pairs.iter().map(|pair| pair.1.as_ref()), options.spacing)?;
        let grafts =
            meanings.into_iter().zip(syntaxes).map(|(meaning, syntax)| graft(meaning?.means, &syntax?.means));
        self.decode_items(grafts.collect(), &rules)
    }

    /// What each sentence says, in the form of `like`.
    pub fn transfer_like(
        &mut self,
        texts: &[impl AsRef<str>],
        like: &str,
        options: &Options,
    ) -> Result<Vec<Result<Sentence>>> {
        let (rules, like) = (self.rules(options)?, self.encode_argument(like, options.spacing)?);
        let grafts = self.encode(texts, options.spacing)?.into_iter().map(|meaning| match meaning? {
            empty if empty.is_empty() => Ok(empty),
            meaning => graft(meaning, &like),
        });
        self.decode_items(grafts.collect(), &rules)
    }

    /// `count` sentences at equal steps from `from` to `to`, both included.
    ///
    /// With `only`, one space moves and the other keeps the latent of `from`.
    pub fn interpolate(
        &mut self,
        from: &str,
        to: &str,
        count: usize,
        only: Option<Space>,
        options: &Options,
    ) -> Result<Vec<Sentence>> {
        require!((2..=MAX_VARIANTS).contains(&count), "a path has from 2 to {MAX_VARIANTS} sentences");
        let rules = self.rules(options)?;
        let (from, to) =
            (self.encode_argument(from, options.spacing)?, self.encode_argument(to, options.spacing)?);
        let point = |step: usize| {
            let share = |space| {
                if only.is_none_or(|only| only == space) { step as f32 / (count - 1) as f32 } else { 0.0 }
            };
            let mix = |a: &[f32], b: &[f32], share: f32| {
                a.iter().zip(b).map(|(a, b)| (1.0 - share) * a + share * b).collect()
            };
            Ok(Latents {
                meaning: mix(&from.meaning, &to.meaning, share(Space::Meaning)),
                syntax: mix(&from.syntax, &to.syntax, share(Space::Syntax)),
                unknown: if share(Space::Meaning) <= 0.5 { &from } else { &to }.unknown.clone(),
            })
        };
        self.decode_items((0..count).map(point).collect(), &rules)?.into_iter().collect()
    }

    /// Encodes a sentence that a whole call depends on.
    fn encode_argument(&mut self, text: &str, spacing: Spacing) -> Result<Latents> {
        let latents =
            self.encode(&[text], spacing)?.remove(0).map_err(|error| Error::Options(error.to_string()))?;
        require!(!latents.is_empty(), "a sentence is needed, and {text:?} has no words");
        Ok(latents)
    }

    fn decode_items(
        &self,
        items: Vec<Result<impl std::borrow::Borrow<Latents>>>,
        rules: &Rules<'_>,
    ) -> Result<Vec<Result<Sentence>>> {
        let rows: Vec<_> = good(&items).map(|(item, latents)| Row::new(latents.borrow(), item)).collect();
        let mut sentences = self.write(&rows, rules)?.into_iter();
        Ok(deal(items, || sentences.next().expect("one sentence for each row")))
    }
}
