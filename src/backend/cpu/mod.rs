//! The CPU backend.

pub struct Screen;
