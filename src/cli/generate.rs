//! The generation commands.

use std::path::Path;
use std::process::ExitCode;

use syngraft::text::Lines;
use syngraft::{Context, Error, Latents, Options, Result};

use super::args::{Decoding, Input, Shared, Task, open_lines};
use super::batch::Batch;
use super::output::{Answer, Output};

/// For guessing a job's size from a file's.
const BYTES_PER_LINE: u64 = 64;

pub fn run(task: Task) -> Result<ExitCode> {
    match task {
        Task::Sample { count, decoding } => sample(count, &decoding),
        Task::Interpolate { from, to, count, space, decoding } => {
            let (mut context, mut options) =
                (decoding.shared.context(&decoding.shared.open_model()?, 0)?, decoding.options());
            let sentences = context.interpolate(&from, &to, count, space.only(), &options)?;
            Output::new("sentence ".into(), 1, None).write(sentences.into_iter().map(Ok), &mut options)?;
            Ok(ExitCode::SUCCESS)
        }
        Task::Reconstruct { input, decoding } => {
            Stream::decoding(&input, &decoding, 1)?.run(Ok, Context::reconstruct)
        }
        Task::Paraphrase { count, diversity, input, decoding } => Stream::decoding(&input, &decoding, count)?
            .run(Ok, |context, lines, options| context.paraphrase(lines, count, diversity, options)),
        Task::Transfer { like: Some(like), input, decoding } => Stream::decoding(&input, &decoding, 1)?
            .run(Ok, |context, lines, options| context.transfer_like(lines, &like, options)),
        Task::Transfer { like: None, input, decoding } => {
            Stream::decoding(&input, &decoding, 1)?.run(pair, Context::transfer)
        }
        Task::Encode { input, shared } => Stream::new(&input, &shared, shared.options(), 1)?
            .run(Ok, |context, lines, options| context.encode(lines, options.spacing)),
        Task::Decode { input, decoding } => {
            Stream::decoding(&input, &decoding, 1)?.run(latents, Context::decode)
        }
    }
}

fn batch_size(shared: &Shared, context: &Context) -> usize {
    shared.batch_size.map_or(context.batch_size(), usize::from)
}

fn sample(count: u64, decoding: &Decoding) -> Result<ExitCode> {
    let (mut context, mut options) =
        (decoding.shared.context(&decoding.shared.open_model()?, count)?, decoding.options());
    let (mut output, batch) =
        (Output::new("sentence ".into(), 1, Some(count)), batch_size(&decoding.shared, &context));
    for first in (0..count).step_by(batch) {
        let sentences = context.sample((count - first).min(batch as u64) as usize, &options)?;
        output.write(sentences.into_iter().map(Ok), &mut options)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A field without the quoting that a spreadsheet gives it.
fn unquoted(field: &str) -> String {
    match field.strip_prefix('"').and_then(|field| field.strip_suffix('"')) {
        Some(inner) if !inner.replace("\"\"", "").contains('"') => inner.replace("\"\"", "\""),
        _ => field.to_owned(),
    }
}

fn pair(line: String) -> Result<(String, String)> {
    match line.trim_end().split('\t').collect::<Vec<_>>()[..] {
        [""] => Ok(Default::default()),
        [meaning, syntax] => Ok((unquoted(meaning), unquoted(syntax))),
        ref fields => Err(Error::Input(format!(
            "expected MEANING<TAB>SYNTAX, or --like, but the line has {} tabs between its texts",
            fields.len() - 1
        ))),
    }
}

fn latents(line: String) -> Result<Latents> {
    if line.trim().is_empty() {
        return Ok(Latents::default());
    }
    serde_json::from_str(&line).map_err(|error| Error::Input(format!("not a record of latents: {error}")))
}

/// A command that answers lines.
struct Stream {
    lines: Lines,
    context: Context,
    options: Options,
    output: Output,
    batch: usize,
}

impl Stream {
    fn new(input: &Input, shared: &Shared, options: Options, lines_per_item: usize) -> Result<Self> {
        let file = input.file.as_deref().filter(|&path| path != "-");
        let lines = open_lines(file)?;
        // A pipe has no size, so it stays on the CPU.
        let bytes = file.unwrap_or(Path::new("/dev/stdin")).metadata().map_or(0, |metadata| metadata.len());
        let context = shared
            .context(&shared.open_model()?, (bytes / BYTES_PER_LINE).saturating_mul(lines_per_item as u64))?;
        let batch = batch_size(shared, &context).div_ceil(lines_per_item.max(1));
        let output = Output::new(format!("{}:", lines.name().display()), lines_per_item, None);
        Ok(Self { lines, context, options, output, batch })
    }

    fn decoding(input: &Input, decoding: &Decoding, lines_per_item: usize) -> Result<Self> {
        Self::new(input, &decoding.shared, decoding.options(), lines_per_item)
    }

    fn run<T: Default, A: Into<Answer>>(
        mut self,
        parse: impl Fn(String) -> Result<T>,
        answer: impl Fn(&mut Context, &[T], &Options) -> Result<Vec<Result<A>>>,
    ) -> Result<ExitCode> {
        // Bad options are reported before the first line is waited for.
        answer(&mut self.context, &[], &self.options)?;
        while let Some(batch) = Batch::read(&mut self.lines, self.batch, &parse)? {
            let answers = answer(&mut self.context, &batch.items, &self.options)?;
            self.output.write(batch.answered(answers), &mut self.options)?;
        }
        Ok(self.output.status())
    }
}
