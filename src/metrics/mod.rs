//! Measures of output against references.
//!
//! ```
//! use syngraft::metrics::{BleuCounts, BleuOptions, BleuReferences, Smoothing};
//!
//! let pairs = [("It rains a lot here.", "It rains a lot here."), ("So it does.", "Yes, it does.")];
//! let count = |(output, reference)| BleuReferences::new([reference], BleuOptions::default()).counts(output);
//! let corpus: BleuCounts = pairs.into_iter().map(count).sum();
//! assert_eq!(format!("{:.1}", corpus.bleu(Smoothing::Exp)), "75.8");
//! ```

mod bleu;
mod bootstrap;
mod references;
mod tokenize;

pub use self::bleu::{BleuCounts, Smoothing};
pub use self::bootstrap::{Comparison, paired_bootstrap};
pub use self::references::{BleuOptions, BleuReferences};
pub use self::tokenize::Tokenizer;
