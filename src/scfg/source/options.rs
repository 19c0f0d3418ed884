//! How a line is read, and which labels it gets.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;

use super::Patterns;

/// How a line carries its words and labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum InputFormat {
    /// Words between spaces
    #[default]
    Text,
    /// One bracketed tree a line
    Tree,
    /// Moses's tree markup
    Xml,
    /// word|POS, or word|POS|B-NP with chunks
    Tags,
}

/// Which labels a sentence keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Labels {
    /// All that the input carries
    #[default]
    Given,
    /// Each word's tag
    Tags,
    /// Tags, and the phrases that hold no other phrase
    Chunks,
    /// Each word's first letter, as a control
    FirstLetter,
    /// No labels
    None,
}

/// Where a sentence's labels come from. A grammar needs the labelling that it was extracted with.
#[derive(Clone, Debug, Default)]
pub struct Labelling {
    /// What is kept of the input's labels.
    pub labels: Labels,
    /// Their labels are added. They see the input's tags, whichever labels are kept.
    pub patterns: Option<Patterns>,
}

/// Reads and writes an enum as the command line spells it.
macro_rules! spelt_as_options {
    ($($name:ty),+) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                ValueEnum::from_str(text, false).map_err(|_| {
                    let names: Vec<_> = Self::value_variants().iter().map(Self::to_string).collect();
                    format!("`{text}` is not one of {}", names.join(", "))
                })
            }
        }
    )+};
}
spelt_as_options!(InputFormat, Labels);
