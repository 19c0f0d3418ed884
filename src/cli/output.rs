//! Standard output, with one place for every item, and the messages about single items.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::process::ExitCode;

use indicatif::ProgressBar;
use serde::Serialize;
use syngraft::{Error, Latents, Options, Result, Sentence, Token};

use super::progress;

/// What one item turned into.
pub enum Answer {
    Sentences(Vec<Sentence>),
    Latents(Latents),
}

impl From<Sentence> for Answer {
    fn from(sentence: Sentence) -> Self {
        Self::Sentences(vec![sentence])
    }
}

impl From<Vec<Sentence>> for Answer {
    fn from(sentences: Vec<Sentence>) -> Self {
        Self::Sentences(sentences)
    }
}

impl From<Latents> for Answer {
    fn from(latents: Latents) -> Self {
        Self::Latents(latents)
    }
}

#[derive(Serialize)]
struct Record<'a> {
    index: u64,
    variant: usize,
    seed: u64,
    text: &'a str,
    finished: bool,
    log_prob: f32,
    tokens: &'a [Token],
}

const STDOUT: &str = "standard output";

pub fn stdout_error(source: io::Error) -> Error {
    Error::Io { path: STDOUT.into(), source }
}

/// Whether the reader of standard output has had enough. Any other broken pipe cuts that output short.
pub fn is_closed(error: &Error) -> bool {
    matches!(error, Error::Io { path, source } if path.as_os_str() == STDOUT && source.kind() == io::ErrorKind::BrokenPipe)
}

pub struct Output {
    stdout: BufWriter<StdoutLock<'static>>,
    bar: ProgressBar,
    /// What an item's number follows in a message.
    label: String,
    lines_per_item: usize,
    written: u64,
    failed: bool,
}

impl Output {
    pub fn new(label: String, lines_per_item: usize, items: Option<u64>) -> Self {
        // Results on a terminal are their own progress.
        let bar =
            if io::stdout().is_terminal() { ProgressBar::hidden() } else { progress::bar("done", items) };
        Self {
            stdout: BufWriter::with_capacity(1 << 16, io::stdout().lock()),
            bar,
            label,
            lines_per_item,
            written: 0,
            failed: false,
        }
    }

    /// Writes a batch at once, and moves `options` on to the next batch's first index.
    pub fn write(
        &mut self,
        answers: impl IntoIterator<Item = Result<impl Into<Answer>>>,
        options: &mut Options,
    ) -> Result<()> {
        for answer in answers {
            if let Some(answer) = self.next(answer)? {
                self.item(answer.into(), options).map_err(stdout_error)?;
            }
            options.first_index = options.first_index.wrapping_add(1);
        }
        self.end_batch()
    }

    /// Moves on to the next item. One that failed gets its message and its empty lines here.
    pub fn next<T>(&mut self, answer: Result<T>) -> Result<Option<T>> {
        self.written += 1;
        if let Err(error) = &answer {
            self.failed = true;
            self.say("error", &error.to_string());
            (0..self.lines_per_item).try_for_each(|_| writeln!(self.stdout)).map_err(stdout_error)?;
        }
        Ok(answer.ok())
    }

    pub fn stdout(&mut self) -> &mut impl Write {
        &mut self.stdout
    }

    pub fn end_batch(&mut self) -> Result<()> {
        self.bar.set_position(self.written);
        self.stdout.flush().map_err(stdout_error)
    }

    pub fn status(&self) -> ExitCode {
        if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    fn say(&self, kind: &str, message: &str) {
        progress::say(&self.bar, &format!("{kind}: {}{}: {message}", self.label, self.written));
    }

    fn item(&mut self, answer: Answer, options: &Options) -> io::Result<()> {
        match answer {
            Answer::Sentences(sentences) => sentences
                .iter()
                .enumerate()
                .try_for_each(|(variant, sentence)| self.sentence(sentence, variant, options)),
            Answer::Latents(latents) => {
                if !latents.is_empty() {
                    serde_json::to_writer(&mut self.stdout, &latents)?;
                }
                writeln!(self.stdout)
            }
        }
    }

    fn sentence(&mut self, sentence: &Sentence, variant: usize, options: &Options) -> io::Result<()> {
        let Sentence { text, finished, tokens, .. } = sentence;
        if !finished {
            self.say("warning", &format!("the sentence was cut at --max-words {}", options.max_words));
        }
        if tokens.is_empty() {
            return writeln!(self.stdout, "{text}");
        }
        let log_prob = tokens.iter().map(|token| token.log_prob).sum();
        let record = Record {
            index: options.first_index,
            variant,
            seed: options.seed,
            text,
            finished: *finished,
            log_prob,
            tokens,
        };
        serde_json::to_writer(&mut self.stdout, &record)?;
        writeln!(self.stdout)
    }
}
