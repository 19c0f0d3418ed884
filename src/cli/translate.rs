//! The `translate` command: lines in, and translations, n-best lists and derivations out.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use syngraft::scfg::{Config, Derivation, Model, Translation, Translator};
use syngraft::{Device, Error, Result};

use super::args::{Format, Input, open_lines};
use super::batch::Batch;
use super::moses::ModelArgs;
use super::output::{Output, stdout_error};
use super::progress;

/// Enough that threads seldom wait for each other at a batch's end.
const LINES_PER_THREAD: usize = 128;
/// Keeps a batch's n-best lists to about this many entries a thread.
const ENTRIES_PER_THREAD: usize = 20_000;

#[derive(clap::Args)]
#[command(group = ModelArgs::group())]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// The same as FILE
    #[arg(long, alias = "i", value_name = "FILE", conflicts_with = "file")]
    input_file: Option<PathBuf>,
    /// Write each line's N best derivations to FILE, or to standard output if it is -. `distinct` may follow
    #[arg(long, num_args = 2, value_names = ["FILE", "N"])]
    n_best_list: Vec<String>,
    /// Keep only the best derivation of each string
    #[arg(long, requires = "n_best_list")]
    distinct: bool,
    /// JSON Lines has each translation's score, features and derivation
    #[arg(long, default_value = "text")]
    format: Format,
    /// Draw each line's best derivation, as DIR/INDEX.svg
    #[arg(long, value_name = "DIR")]
    svg: Option<PathBuf>,
    /// Write Moses's escapes, such as &quot;, as -f always does
    #[arg(long)]
    escaped: bool,
    /// The index of the first line, so that shards join into one run
    #[arg(long, alias = "start-translation-id", default_value_t = 0, value_name = "N")]
    first_index: u64,
    /// The most lines handled at once
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// auto or cpu
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Words are separated by spaces, in and out, with or without this
    #[arg(long)]
    tokenized: bool,
    /// Print the weights, and stop
    #[arg(long)]
    show_weights: bool,
    #[command(flatten)]
    model: ModelArgs,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    if let Device::Cuda(_) = args.device {
        return Err(Error::Options("translation runs on the CPU; leave out --device".into()));
    }
    if !args.n_best_list.is_empty() {
        let values = args.n_best_list.drain(..).chain(args.distinct.then(|| "distinct".into()));
        args.model.overrides.0.push(("n-best-list".into(), values.collect()));
    }
    let mut config = args.model.config()?;
    if args.show_weights {
        return write!(io::stdout(), "{}", config.options.weights)
            .map(|()| ExitCode::SUCCESS)
            .map_err(stdout_error);
    }
    config.options.escaped |= args.escaped;
    config.options.derivations = args.format == Format::Jsonl || args.svg.is_some();
    let input = args.input.file.as_deref().or(args.input_file.as_deref()).or(config.input_file.as_deref());
    let mut lines = open_lines(input)?;
    if let Some(lists) = config.n_best_file.as_deref().filter(|&path| path != "-") {
        config.check_output(
            lists,
            &[input.filter(|&path| path != "-").unwrap_or("/dev/stdin".as_ref()), config.file()],
        )?;
    }
    let mut translator =
        Translator::new(&progress::show(|watcher| Model::load(&config, watcher))?, &config.options)?;

    let mut writer = Writer::new(&args, &config)?;
    let mut output =
        Output::new(format!("{}:", lines.name().display()), usize::from(!writer.lists_to_stdout()), None);
    let suited =
        translator.threads() * (ENTRIES_PER_THREAD / config.options.n_best).clamp(1, LINES_PER_THREAD);
    while let Some(batch) = Batch::read(&mut lines, args.batch_size.map_or(suited, usize::from), Ok)? {
        let answers = translator.translate(&batch.items);
        for answer in batch.answered(answers) {
            if let Some(translations) = output.next(answer)? {
                writer.write(&translations, &mut output)?;
            }
            writer.index = writer.index.wrapping_add(1);
        }
        writer.flush()?;
        output.end_batch()?;
    }
    Ok(output.status())
}

struct Writer<'a> {
    args: &'a Args,
    config: &'a Config,
    lists: Option<(BufWriter<File>, &'a Path)>,
    index: u64,
}

impl<'a> Writer<'a> {
    fn new(args: &'a Args, config: &'a Config) -> Result<Self> {
        args.svg.iter().try_for_each(|folder| std::fs::create_dir_all(folder).map_err(Error::io(folder)))?;
        let create = |path: &'a Path| {
            File::create(path).map(|file| (BufWriter::new(file), path)).map_err(Error::io(path))
        };
        let lists = config.n_best_file.as_deref().filter(|&path| path != "-").map(create).transpose()?;
        Ok(Self { args, config, lists, index: args.first_index })
    }

    /// As in Moses, the lists then take the translations' place.
    fn lists_to_stdout(&self) -> bool {
        self.config.n_best_file.is_some() && self.lists.is_none()
    }

    fn write(&mut self, translations: &[Translation], output: &mut Output) -> Result<()> {
        let (index, config, best) = (self.index, self.config, &translations[0]);
        let list = |out: &mut dyn Write| {
            translations.iter().try_for_each(|each| writeln!(out, "{}", config.n_best_line(index, each)))
        };
        if let Some((file, path)) = &mut self.lists {
            list(file).map_err(Error::io(path))?;
        }
        if let Some((folder, derivation)) = self.args.svg.as_ref().zip(best.derivation.as_ref()) {
            let path = folder.join(format!("{index}.svg"));
            std::fs::write(&path, derivation.svg()).map_err(Error::io(&path))?;
        }
        let out = output.stdout();
        let written = match (self.args.format, self.lists_to_stdout()) {
            (Format::Text, true) => list(out),
            (Format::Text, false) => writeln!(out, "{}", best.text),
            (Format::Jsonl, true) => {
                translations.iter().enumerate().try_for_each(|(rank, each)| self.record(rank, each, out))
            }
            (Format::Jsonl, false) => self.record(0, best, out),
        };
        written.map_err(stdout_error)
    }

    /// An empty line gives an empty line.
    fn record(&self, rank: usize, translation: &Translation, out: &mut impl Write) -> io::Result<()> {
        #[derive(serde::Serialize)]
        struct Record<'a, F> {
            index: u64,
            rank: usize,
            text: &'a str,
            score: f32,
            features: F,
            derivation: &'a Derivation,
        }
        let Translation { text, score, values, derivation, .. } = translation;
        if let Some(derivation) = derivation.as_ref().filter(|derivation| derivation.steps[0].end > 0) {
            let features: BTreeMap<_, _> = self.config.options.weights.split(values).collect();
            serde_json::to_writer(
                &mut *out,
                &Record { index: self.index, rank, text, score: *score, features, derivation },
            )?;
        }
        writeln!(out)
    }

    fn flush(&mut self) -> Result<()> {
        self.lists.iter_mut().try_for_each(|(file, path)| file.flush().map_err(Error::io(path)))
    }
}
