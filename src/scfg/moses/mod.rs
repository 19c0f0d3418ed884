//! Moses's file formats.

pub mod escapes;
mod n_best;
pub mod table;
