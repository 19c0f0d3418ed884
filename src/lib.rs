//! Text generation with control over syntax.

mod backend;
mod error;
mod layers;
mod store;
pub mod text;
mod vae;

pub use crate::error::{Error, Result};
pub use crate::vae::{Space, train};
