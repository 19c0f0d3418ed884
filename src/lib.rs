//! Text generation with control over syntax.

mod backend;
mod error;
mod store;

pub use crate::error::{Error, Result};
