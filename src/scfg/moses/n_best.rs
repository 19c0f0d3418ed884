//! Moses's n-best lists.

use std::fmt::Write;

use super::escapes::escape;
use crate::scfg::{Config, Translation};

/// Six significant digits, as C's `%g` writes them.
pub fn short_number(value: f32) -> String {
    let trimmed = |digits: &str| {
        if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
            .to_owned()
    };
    let scientific = format!("{:.5e}", f64::from(value));
    match scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((_, exponent @ -4..6)) => trimmed(&format!("{:.*}", (5 - exponent) as usize, f64::from(value))),
        Some((digits, exponent)) => format!("{}e{exponent:+03}", trimmed(digits)),
        None => scientific,
    }
}

impl Config {
    /// A line of an n-best list, without its end, for the sentence of this number. Its words have Moses's escapes.
    pub fn n_best_line(&self, sentence: u64, translation: &Translation) -> String {
        let text = &translation.text;
        // Escaped text may still hold a copied word that would read as a separator.
        let text = if self.options.escaped { text.replace('|', &escape("|")).into() } else { escape(text) };
        let mut line = format!("{sentence} ||| {text}{} ||| ", if text.is_empty() { "" } else { " " });
        for (feature, (name, values)) in
            self.features.iter().zip(self.options.weights.split(&translation.values))
        {
            if feature.tuneable {
                _ = write!(line, " {name}=");
                values.iter().for_each(|&value| _ = write!(line, " {}", short_number(value)));
            }
        }
        line + " ||| " + &short_number(translation.score)
    }
}
