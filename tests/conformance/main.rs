//! Agreement with Moses's own outputs, which are read from `../shared`. Run with `--ignored`.

mod checker;
mod decoding;
mod extraction;
#[path = "../behaviour/rule_table.rs"]
mod rule_table;

use std::path::{Path, PathBuf};

/// A file or folder of Moses's outputs.
fn golden(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/moses/golden").join(name)
}
