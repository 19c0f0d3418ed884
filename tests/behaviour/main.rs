//! What users see, through the command line and the library.

mod evaluation;
mod generation;
mod model_files;
mod run;
mod streams;
mod training;
