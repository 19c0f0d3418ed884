//! The `syngraft` command.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
