//! A list of strings that is searched where it lies in a mapped file.

use std::io::{self, Seek, Write};

use crate::store::{FormatError, Tensor, TensorFile, TensorStream};

/// Strings by number, and numbers by string.
#[derive(Clone)]
pub struct Lexicon {
    /// The strings, end to end.
    text: Tensor<u8>,
    /// Where each string ends.
    ends: Tensor<u32>,
    /// The numbers, in the order of their strings.
    sorted: Tensor<u32>,
}

impl Lexicon {
    pub fn write(
        stream: &mut TensorStream<impl Write + Seek>,
        name: &str,
        strings: &[impl AsRef<str>],
    ) -> io::Result<()> {
        let (mut text, mut ends) = (Vec::new(), Vec::new());
        for string in strings {
            text.extend(string.as_ref().bytes());
            ends.push(u32::try_from(text.len()).map_err(|_| io::Error::other("the words take over 4 GiB"))?);
        }
        // Keeps the next tensor aligned.
        text.resize(text.len().next_multiple_of(4), b' ');
        let mut sorted: Vec<u32> = (0..strings.len() as u32).collect();
        sorted.sort_by_key(|&number| strings[number as usize].as_ref());
        stream.append(&format!("{name}.ends"), &ends)?;
        stream.append(&format!("{name}.sorted"), &sorted)?;
        stream.append(&format!("{name}.text"), &text)
    }

    pub fn read(file: &TensorFile, name: &str) -> Result<Self, FormatError> {
        let ends = file.column::<u32>(&format!("{name}.ends"))?;
        let sorted = file.tensor::<u32>(&format!("{name}.sorted"), [ends.len(), 1])?;
        let text = file.column::<u8>(&format!("{name}.text"))?;
        let count = ends.len();
        let sound = ends.is_sorted()
            && str::from_utf8(&text)
                .is_ok_and(|text| ends.iter().all(|&end| text.is_char_boundary(end as usize)))
            && sorted.iter().all(|&number| (number as usize) < count);
        if sound { Ok(Self { text, ends, sorted }) } else { Err(FormatError::Damaged) }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    fn bytes(&self, number: u32) -> &[u8] {
        let (ends, number) = (&*self.ends, number as usize);
        &self.text[number.checked_sub(1).map_or(0, |previous| ends[previous] as usize)..ends[number] as usize]
    }

    /// The string of a number below [`Lexicon::len`].
    pub fn string(&self, number: u32) -> &str {
        str::from_utf8(self.bytes(number)).expect("checked on opening")
    }

    pub fn number(&self, string: &str) -> Option<u32> {
        let place = self.sorted.binary_search_by_key(&string.as_bytes(), |&number| self.bytes(number));
        place.ok().map(|place| self.sorted[place])
    }
}
