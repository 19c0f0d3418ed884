//! Moses's file formats.

pub mod escapes;
