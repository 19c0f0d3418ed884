//! Forests of derivations, and the algorithms on them that need no grammar.

mod forest;
mod k_best;
mod queue;

pub use self::forest::Forest;
pub use self::k_best::{Choice, KBest};
pub use self::queue::Queued;
