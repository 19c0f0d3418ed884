//! Running the built command.

use std::io::Write;
use std::process::{Command, Stdio};

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_syngraft"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn finish(mut command: Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command.spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    // A command that fails early does not read its input.
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

/// The output of a run that must succeed in silence.
#[track_caller]
pub fn output(arguments: &[&str], input: impl AsRef<[u8]>) -> String {
    let ran = finish(command(arguments), input);
    assert_eq!((ran.status, ran.err.as_str()), (0, ""), "{arguments:?}");
    ran.out
}

/// Checks that a run fails with this status and says this.
#[track_caller]
pub fn refused(arguments: &[&str], status: i32, message: &str) {
    let ran = finish(command(arguments), "");
    assert!(
        ran.status == status && ran.err.contains(message),
        "{arguments:?} gave {}: {}",
        ran.status,
        ran.err
    );
}
