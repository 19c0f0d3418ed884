//! The weights of a model's features, in Moses's notation.

use std::fmt;

use crate::error::{Error, Result};

/// Keeps every sum of weighted scores finite.
const MAX_WEIGHT: f32 = 1e9;

/// Each feature's name and weights, in the order of an n-best list. Shown as `Name= w1 w2` lines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    features: Vec<(String, usize)>,
    pub(super) values: Vec<f32>,
}

impl Weights {
    pub(super) fn push(&mut self, name: &str, values: impl IntoIterator<Item = f32>) {
        let before = self.values.len();
        self.values.extend(values);
        self.features.push((name.to_owned(), self.values.len() - before));
    }

    pub(super) fn same_features(&self, other: &Self) -> bool {
        self.features == other.features
    }

    /// Each feature's name, with its weights.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[f32])> {
        self.split(&self.values)
    }

    /// Each feature's name, with its part of `values`, such as [`Translation::values`](super::Translation::values).
    pub fn split<'a>(&'a self, mut values: &'a [f32]) -> impl Iterator<Item = (&'a str, &'a [f32])> {
        self.features.iter().map_while(move |(name, len)| Some((name.as_str(), values.split_off(..*len)?)))
    }

    /// Changes the weights that `text` names, as in `LM0= 0.5 TranslationModel0= 0.2 0.2 0.2 0.2`.
    pub fn set(&mut self, text: &str) -> Result<()> {
        self.parse(text).map_err(Error::Options)
    }

    pub(super) fn parse(&mut self, text: &str) -> Result<(), String> {
        let text = text.replace('=', " = ");
        let tokens: Vec<&str> = text.split_ascii_whitespace().collect();
        let mut rest = &tokens[..];
        while !rest.is_empty() {
            let [name, "=", after @ ..] = rest else {
                return Err(format!("expected `Name= weights`, but found `{}`", rest.join(" ")));
            };
            let numbers;
            (numbers, rest) =
                after.split_at(after.windows(2).position(|pair| pair[1] == "=").unwrap_or(after.len()));
            let weights = self.named(name)?;
            if weights.len() != numbers.len() {
                return Err(format!("{name} needs {} weights, but has {}", weights.len(), numbers.len()));
            }
            for (weight, number) in weights.iter_mut().zip(numbers) {
                let value = number.parse().ok().filter(|value: &f32| value.abs() <= MAX_WEIGHT);
                *weight = value.ok_or_else(|| format!("`{number}` is not a weight"))?;
            }
        }
        Ok(())
    }

    pub(super) fn named(&mut self, name: &str) -> Result<&mut [f32], String> {
        let names = || self.features.iter().map(|(name, _)| name.as_str());
        let index = names().position(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
            format!(
                "there is no feature named {name}; the model has {}",
                names().collect::<Vec<_>>().join(", ")
            )
        })?;
        let start: usize = self.features[..index].iter().map(|(_, len)| len).sum();
        Ok(&mut self.values[start..][..self.features[index].1])
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (name, weights) in self.iter() {
            write!(out, "{name}=")?;
            weights.iter().try_for_each(|weight| write!(out, " {weight}"))?;
            writeln!(out)?;
        }
        Ok(())
    }
}
