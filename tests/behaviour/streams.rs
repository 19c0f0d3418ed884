//! Lines in and lines out.

use std::io::{BufRead, BufReader, Write};

use flate2::write::GzEncoder;

use crate::run::{command, finish, output, refused};

const CLEAN: &str = "A dog runs.\n\nTwo men are talking.\n";

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let clean = output(&["reconstruct"], CLEAN);
    assert_eq!(clean.lines().map(str::is_empty).collect::<Vec<_>>(), [false, true, false]);
    assert_eq!(output(&["reconstruct"], "\u{feff}A dog runs. \r\n \t\r\n Two men are talking."), clean);

    let pair = "A \"dog\" runs.\tA cat is sleeping.";
    assert_eq!(
        output(&["transfer"], "\"A \"\"dog\"\" runs.\"\t\"A cat is sleeping.\"\t"),
        output(&["transfer"], pair)
    );

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input.txt.gz");
    GzEncoder::new(std::fs::File::create(&path).unwrap(), Default::default())
        .write_all(CLEAN.as_bytes())
        .unwrap();
    assert_eq!(output(&["reconstruct", path.to_str().unwrap()], ""), clean);
    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, &whole[..whole.len() - 12]).unwrap();
    refused(&["reconstruct", path.to_str().unwrap()], 1, "input.txt.gz");
    refused(&["reconstruct", "no-such-file"], 1, "no-such-file");
}

#[test]
fn a_bad_line_fails_alone_and_keeps_its_place() {
    let arguments = ["paraphrase", "-n", "2", "--seed", "1"];
    for (bad, message) in [
        (b"caf\xe9".to_vec(), "not UTF-8"),
        (b"one\rtwo".to_vec(), "carriage return"),
        ("dog ".repeat(513).into_bytes(), "513 words"),
        (vec![b'x'; 2049], "2049 bytes"),
        (vec![b'x'; 3 << 20], "longer than the limit"),
    ] {
        let ran =
            finish(command(&arguments), [b"A dog runs.\n", &bad[..], b"\nTwo men are talking.\n"].concat());
        assert_eq!((ran.status, ran.out), (1, output(&arguments, CLEAN)));
        assert!(ran.err.starts_with("error: stdin:2: ") && ran.err.contains(message), "{}", ran.err);
    }
}

#[test]
fn malformed_pairs_and_latents_are_named() {
    let huge = output(&["encode"], "A dog.").replacen("[", "[1e9,", 1).replacen("]", ",0]", 1);
    for (task, line, message) in [
        ("transfer", "A dog runs.", "MEANING<TAB>SYNTAX"),
        ("transfer", "A dog.\tA cat.\tA bird.", "MEANING<TAB>SYNTAX"),
        ("transfer", "\tA cat.", "meaning is empty"),
        ("decode", "A dog runs.", "not a record"),
        ("decode", r#"{"meaning": [1, 2], "syntax": []}"#, "has 2 numbers"),
        ("decode", &huge, "`meaning`"),
    ] {
        let ran = finish(command(&[task]), line);
        assert!(
            ran.status == 1 && ran.out == "\n" && ran.err.contains("stdin:1:") && ran.err.contains(message),
            "{}",
            ran.err
        );
    }
}

#[test]
fn a_line_down_an_open_pipe_is_answered_at_once() {
    let mut child = command(&["reconstruct"]).spawn().unwrap();
    let (mut stdin, mut answers) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for (sent, answer) in [("A dog runs.\nA cat", "A dog runs."), (" sleeps.\n", "A cat sleeps.")] {
        stdin.write_all(sent.as_bytes()).unwrap();
        assert_eq!(answers.next().unwrap().unwrap() + "\n", output(&["reconstruct"], answer));
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let mut child =
        command(&["sample", "-n", "1000000000", "--seed", "1", "--batch-size", "8"]).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty());
}
