//! Lines in, in batches of what has arrived.

use syngraft::text::Lines;
use syngraft::{Error, Result};

/// A bad line keeps its place as an empty item, so that the others keep their indices.
pub struct Batch<T> {
    pub items: Vec<T>,
    problems: Vec<Option<Error>>,
}

impl<T: Default> Batch<T> {
    /// Waits for one line, and takes up to `size` if they are there. `None` at the end.
    pub fn read(lines: &mut Lines, size: usize, parse: impl Fn(String) -> Result<T>) -> Result<Option<Self>> {
        let mut batch = Self { items: Vec::new(), problems: Vec::new() };
        while let Some(line) = lines.next_line()? {
            let (item, problem) =
                match line.map_err(|problem| Error::Input(problem.to_string())).and_then(&parse) {
                    Ok(item) => (item, None),
                    Err(problem) => (T::default(), Some(problem)),
                };
            batch.items.push(item);
            batch.problems.push(problem);
            if batch.items.len() == size || !lines.ready() {
                break;
            }
        }
        Ok((!batch.items.is_empty()).then_some(batch))
    }

    /// The answers to the items, with each bad line's problem in its place.
    pub fn answered<A>(self, answers: Vec<Result<A>>) -> impl Iterator<Item = Result<A>> {
        answers.into_iter().zip(self.problems).map(|(answer, problem)| problem.map_or(answer, Err))
    }
}
