//! The translations and n-best lists of Moses's chart decoder.

use std::process::Command;

use syngraft::UNWATCHED;
use syngraft::scfg::{Config, Model, Pruning, Source, Translator};

use crate::checker::Checker;
use crate::golden;
use crate::rule_table::lines;

fn check(name: &str, input: &str) {
    let folder = golden("decode").join(name);
    let paths = [
        ("TranslationModel0", "rule-table.gz"),
        ("TranslationModel1", "glue-grammar"),
        ("LM0", "../lm.arpa.gz"),
    ];
    let paths = paths.map(|(feature, file)| format!("{feature} path={}", folder.join(file).display()));
    let config =
        Config::moses(folder.join("moses.ini"), &[("feature-overwrite".into(), paths.into())]).unwrap();
    let (model, checker) = (Model::load(&config, UNWATCHED).unwrap(), Checker::new(&folder));
    let input: Vec<String> = lines(&golden("decode").join(input)).collect();
    let mut expected = vec![Vec::new(); input.len()];
    for line in lines(&folder.join("nbest.txt")) {
        let fields: Vec<&str> = line.split("|||").map(str::trim).collect();
        expected[fields[0].parse::<usize>().unwrap()]
            .push((fields[1].to_owned(), fields[3].parse::<f32>().unwrap()));
    }

    // The file's own search is nearly unpruned, and must give whole lists. The default must give the best.
    for (pruning, n_best) in [(config.options.pruning, 20), (Pruning::default(), 1)] {
        let mut options = model.options();
        (options.pruning, options.n_best, options.distinct, options.derivations) =
            (pruning, n_best, true, true);
        let lists = Translator::new(&model, &options).unwrap().translate(&input);
        for ((line, found), expected) in input.iter().zip(lists).zip(&expected) {
            let (found, source) =
                (found.unwrap(), Source::parse(line, options.input_format, &options.labelling).unwrap());
            assert_eq!(found[0].text, expected[0].0);
            assert!(found.len() >= expected.len().min(n_best), "{line}");
            for (found, (text, score)) in found.iter().zip(expected) {
                assert!((found.score - score).abs() < 1e-3, "{found:?} for {text} at {score}");
                checker.check(&source, found);
            }
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn hierarchical() {
    check("hiero", "input.de");
}

#[test]
#[ignore = "reads ../shared"]
fn tree_to_string() {
    check("tree-to-string", "input.de.xml");
}

#[test]
#[ignore = "reads ../shared"]
fn mixed() {
    check("mixed", "input.de.xml");
}

#[test]
#[ignore = "reads ../shared"]
fn the_toys_list_has_the_same_bytes() {
    let (folder, list) = (golden("decode/toy"), tempfile::NamedTempFile::new().unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_syngraft"));
    command.current_dir(&folder).args(["translate", "-f", "moses.ini", "-i", "input.xml", "-n-best-list"]);
    let best = command.arg(list.path()).arg("100").output().unwrap().stdout;
    let read = |path| std::fs::read_to_string(path).unwrap();
    assert_eq!(String::from_utf8(best).unwrap(), read(folder.join("best.txt")));
    assert_eq!(read(list.path().into()), read(folder.join("nbest.txt")));
}
