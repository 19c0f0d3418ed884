//! Each kind of damage to a model file has its own error.

use serde_json::{Value, json};
use syngraft::{Context, ContextOptions, Error, FormatError, Model, Options};

use crate::run::refused;

/// A model of format version 1, trained on `trees.txt`. Every later release must open it.
const FIXTURE: &str = "tests/data/model-v1.safetensors";

fn problem(bytes: &[u8]) -> FormatError {
    match Model::from_bytes(bytes) {
        Err(Error::Format { problem, .. }) => problem,
        other => panic!("expected a format error, got {:?}", other.err()),
    }
}

/// The fixture, after `edit` has changed its header or its data.
fn edited(edit: impl FnOnce(&mut Value, &mut [u8])) -> Vec<u8> {
    let mut bytes = std::fs::read(FIXTURE).unwrap();
    let header_len = u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
    let (header, data) = bytes[8..].split_at_mut(header_len);
    let mut header = serde_json::from_slice(header).unwrap();
    edit(&mut header, data);
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    [&(header.len() as u64).to_le_bytes()[..], &header, data].concat()
}

fn with_first_value(tensor: &str, bits: u16) -> Vec<u8> {
    edited(|header, data| {
        data[header[tensor]["data_offsets"][0].as_u64().unwrap() as usize..][..2]
            .copy_from_slice(&bits.to_le_bytes())
    })
}

fn with_metadata(key: &str, edit: impl FnOnce(&str) -> String) -> Vec<u8> {
    edited(|header, _| {
        header["__metadata__"][key] = edit(header["__metadata__"][key].as_str().unwrap()).into()
    })
}

#[test]
fn the_first_format_opens_and_remembers_its_sentences() {
    for model in [Model::open(FIXTURE).unwrap(), Model::from_bytes(&edited(|_, _| {})).unwrap()] {
        let mut context = Context::new(&model, &ContextOptions::default()).unwrap();
        let sentence =
            context.reconstruct(&["the cat sleeps on a mat ."], &Options::default()).unwrap().remove(0);
        assert_eq!(sentence.unwrap().text, "The cat sleeps on a mat.");
    }
}

#[test]
fn truncated() {
    let bytes = std::fs::read(FIXTURE).unwrap();
    for len in [20, bytes.len() / 2, bytes.len() - 1] {
        assert_eq!(problem(&bytes[..len]), FormatError::Truncated);
    }
}

#[test]
fn foreign() {
    for bytes in [
        &b""[..],
        b"PK\x03\x04 a zip archive, as PyTorch saves",
        b"version https://git-lfs.github.com/spec/v1",
    ] {
        assert!(matches!(problem(bytes), FormatError::NotSafetensors(_)));
    }
    assert!(matches!(
        problem(&edited(|header, _| header["__metadata__"] = json!({"format": "pt"}))),
        FormatError::Foreign { .. }
    ));
    assert!(matches!(problem(&with_metadata("format_version", |_| "2".into())), FormatError::Version { .. }));
    refused(&["sample", "--model", "Cargo.toml"], 1, "Cargo.toml: not a safetensors file");
}

#[test]
fn misshapen() {
    let transposed = edited(|header, _| header["embedding"]["shape"].as_array_mut().unwrap().reverse());
    assert!(matches!(problem(&transposed), FormatError::Shape { name, .. } if name == "embedding"));
    let retyped = edited(|header, _| header["embedding"]["dtype"] = "BF16".into());
    assert!(matches!(problem(&retyped), FormatError::Shape { found, .. } if found.contains("BF16")));
    let deeper =
        with_metadata("architecture", |sizes| sizes.replace("\"encoder_layers\":1", "\"encoder_layers\":2"));
    assert!(matches!(problem(&deeper), FormatError::Missing(name) if name.starts_with("encoder.gru.1")));
    let absurd =
        with_metadata("architecture", |sizes| sizes.replace("\"layers\":1", "\"layers\":999999999999"));
    assert!(matches!(problem(&absurd), FormatError::Metadata { key: "architecture", .. }));
    let longer = with_metadata("vocabulary", |words| format!("{words}\nextra"));
    assert!(matches!(problem(&longer), FormatError::Metadata { key: "vocabulary", .. }));
}

#[test]
fn not_finite() {
    for bits in [0x7e00, 0xfc00] {
        assert_eq!(
            problem(&with_first_value("decoder.start.weight", bits)),
            FormatError::NotFinite("decoder.start.weight".into())
        );
    }
}

#[test]
fn a_screen_that_does_not_match_its_layer() {
    for tensor in ["embedding", "decoder.output.bias", "screen.panels", "screen.depths"] {
        assert_eq!(problem(&with_first_value(tensor, 0x1234)), FormatError::Screen, "{tensor}");
    }
}
