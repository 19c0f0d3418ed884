//! Tuning a model's weights for BLEU.

mod line_search;
mod mert;
mod mira;
mod pool;
