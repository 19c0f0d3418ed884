//! Reading text a line at a time, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::error::{Error, Result};

/// The longest line that is read.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Why one line cannot be used. The lines after it still can.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum LineError {
    #[error("the line is longer than the limit of {MAX_LINE_BYTES} bytes")]
    TooLong,
    #[error("the line is not UTF-8 text; save the file as UTF-8")]
    NotUtf8,
    #[error("there is a carriage return inside the line; save the file with LF or CRLF line ends")]
    CarriageReturn,
}

pub(crate) fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// The lines of a file or of standard input, without their ends or a byte-order mark.
pub struct Lines {
    reader: BufReader<Box<dyn Read>>,
    name: PathBuf,
    number: usize,
}

impl Lines {
    /// Opens a file, through gzip if its name ends in `.gz`.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        Ok(if is_gzipped(path) { Self::new(MultiGzDecoder::new(file), path) } else { Self::new(file, path) })
    }

    /// Reads from anywhere; `name` stands in error messages.
    pub fn new(source: impl Read + 'static, name: &Path) -> Self {
        Self { reader: BufReader::with_capacity(1 << 20, Box::new(source)), name: name.to_owned(), number: 0 }
    }

    /// The source's name in error messages.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The number of the last line read, from 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Whether the next line has arrived, so that reading it will not wait.
    pub fn ready(&self) -> bool {
        self.reader.buffer().contains(&b'\n')
    }

    /// The next line, or `None` at the end.
    pub fn next_line(&mut self) -> Result<Option<Result<String, LineError>>> {
        self.read().map_err(Error::io(&self.name))
    }

    /// The next line of a file in which one bad line spoils the whole.
    pub(crate) fn next_text(&mut self) -> Result<Option<String>> {
        self.next_line()?.transpose().map_err(|problem| self.error(problem))
    }

    /// The next line of each of several files that must be equally long, or `None` at their end. Blank lines
    /// past the end of another file do not count.
    pub fn next_of_each(files: &mut [Self]) -> Result<Option<Vec<String>>> {
        loop {
            let row = files.iter_mut().map(Self::next_text).collect::<Result<Vec<_>>>()?;
            let Some(shorter) = row.iter().position(Option::is_none) else {
                return Ok(row.into_iter().collect());
            };
            if let Some(longer) =
                row.iter().position(|line| line.as_ref().is_some_and(|line| !line.trim_ascii().is_empty()))
            {
                let (name, count) = (files[shorter].name.display(), files[shorter].number);
                return Err(
                    files[longer].error(format!("the files differ in length: {name} ends at line {count}"))
                );
            }
            if row.iter().all(Option::is_none) {
                return Ok(None);
            }
        }
    }

    /// An error at the last line read.
    pub(crate) fn error(&self, problem: impl ToString) -> Error {
        Error::Syntax { path: self.name.clone(), line: self.number.max(1), problem: problem.to_string() }
    }

    fn read(&mut self) -> io::Result<Option<Result<String, LineError>>> {
        let mut bytes = Vec::new();
        if self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(None);
        }
        self.number += 1;
        if bytes.len() > MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
            self.reader.skip_until(b'\n')?;
            return Ok(Some(Err(LineError::TooLong)));
        }
        Ok(Some(match str::from_utf8(&bytes).map(|line| line.trim_end_matches(['\n', '\r'])) {
            Ok(line) if line.contains('\0') => Err(LineError::NotUtf8),
            Ok(line) if line.contains('\r') => Err(LineError::CarriageReturn),
            Ok(line) => Ok(line.trim_start_matches('\u{feff}').to_owned()),
            Err(_) => Err(LineError::NotUtf8),
        }))
    }
}
