//! The command line: arguments, streams and progress around the library's tasks.

mod args;
mod batch;
mod compile;
mod eval;
mod extract;
mod generate;
mod info;
mod moses;
mod output;
mod progress;
mod source;
mod train;
mod translate;
mod tune;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use syngraft::Error;

use self::args::Command;

const USAGE_ERROR: u8 = 2;

pub fn main() -> ExitCode {
    let result = match Command::parse_from(moses::respell(Command::command, std::env::args_os())) {
        Command::Generate(task) => generate::run(task),
        Command::Eval(metric) => eval::run(metric),
        Command::Extract(args) => extract::run(*args),
        Command::Info(shared) => info::run(&shared),
        Command::Train(args) => train::run(args),
        Command::Translate(args) => translate::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Compile(args) => compile::run(args),
    };
    match result {
        Ok(status) => status,
        Err(error) if output::is_closed(&error) => ExitCode::SUCCESS,
        Err(Error::Cancelled) => ExitCode::from(progress::INTERRUPTED),
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error}");
            if matches!(error, Error::Options(_)) { ExitCode::from(USAGE_ERROR) } else { ExitCode::FAILURE }
        }
    }
}
