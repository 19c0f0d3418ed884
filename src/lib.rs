//! Text generation with control over syntax, on hand-written SIMD and CUDA kernels.
//!
//! A [`Model`] is a DSS-VAE (Bao et al., 2019), with one latent for a sentence's meaning and one for
//! its syntax. A [`Context`] runs it, and [`train`] makes new ones. [`scfg`] translates with
//! synchronous grammars, and [`metrics`] scores the output.
//!
//! ```
//! # #[cfg(feature = "bundled")] {
//! use syngraft::{Context, ContextOptions, Model, Options};
//!
//! let mut context = Context::new(&Model::bundled()?, &ContextOptions::default())?;
//! let pairs = [("A dog is running on the beach.", "There is a cat in the garden.")];
//! for sentence in context.transfer(&pairs, &Options::default())? {
//!     assert!(sentence?.text.starts_with("There is a dog"));
//! }
//! # }
//! # Ok::<(), syngraft::Error>(())
//! ```

mod backend;
mod chart;
mod error;
mod layers;
pub mod metrics;
mod progress;
pub mod scfg;
mod store;
pub mod text;
mod vae;

pub use crate::backend::Search;
pub use crate::error::{Error, Result};
pub use crate::progress::{Progress, UNWATCHED, Watcher};
pub use crate::store::FormatError;
pub use crate::vae::*;

#[cfg(all(doctest, feature = "bundled"))]
#[doc = include_str!("../docs/generation.md")]
struct GenerationManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/translation.md")]
struct TranslationManual;
