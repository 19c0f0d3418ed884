//! Numbering strings.

use hashbrown::HashMap;

/// Numbers strings in the order in which they are first met.
#[derive(Clone)]
pub struct Interner {
    numbers: HashMap<String, u32>,
    strings: Vec<String>,
}

impl Interner {
    /// The `first` strings take the first numbers.
    pub fn new(first: &[&str]) -> Self {
        let mut interner = Self { numbers: HashMap::new(), strings: Vec::new() };
        first.iter().for_each(|string| _ = interner.number(string));
        interner
    }

    pub fn number(&mut self, string: &str) -> u32 {
        *self.numbers.entry_ref(string).or_insert_with(|| {
            self.strings.push(string.to_owned());
            self.strings.len() as u32 - 1
        })
    }

    /// The number of a string that has been met.
    pub fn get(&self, string: &str) -> Option<u32> {
        self.numbers.get(string).copied()
    }

    /// The strings, by number.
    pub fn strings(&self) -> &[String] {
        &self.strings
    }
}
