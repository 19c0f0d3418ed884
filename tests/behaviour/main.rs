//! What users see, through the command line and the library.

mod evaluation;
mod extraction;
mod generation;
mod model_files;
mod rule_table;
mod run;
mod streams;
mod training;
mod translation;
