//! Training on ten sentences.

use std::io::{BufRead, BufReader};
use std::ops::ControlFlow;

use syngraft::train::{Event, Job, Losses, Outcome, Recipe};
use syngraft::{Context, ContextOptions, Error, Model, Options};
use tempfile::TempDir;

use crate::run::{command, finish, refused};

const TREES: &str = "tests/data/trees.txt";
const TINY: &str = "tests/data/tiny.toml";

fn job(preset: &str, changes: &str) -> (TempDir, Job) {
    let folder = tempfile::tempdir().unwrap();
    let recipe =
        Recipe::preset(preset).unwrap().with_file(TINY.as_ref()).unwrap().with_toml(changes).unwrap();
    let out = folder.path().join("model.safetensors");
    (folder, Job { recipe, trees: vec![TREES.into()], dev: TREES.into(), out, resume: false, threads: 1 })
}

/// Each step's losses, up to the end or to step `stop_at`.
fn losses(job: &Job, stop_at: Option<u64>) -> Vec<Losses> {
    let mut all = Vec::new();
    let outcome = job.run(|event| match event {
        Event::Stepped { step, losses, .. } => {
            all.push(losses.clone());
            if Some(step) == stop_at { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
        _ => ControlFlow::Continue(()),
    });
    assert_eq!(outcome.unwrap(), if stop_at.is_some() { Outcome::Interrupted } else { Outcome::Finished });
    all
}

fn reconstruct(job: &Job, text: &str) -> syngraft::Sentence {
    let mut context = Context::new(&Model::open(&job.out).unwrap(), &ContextOptions::default()).unwrap();
    context
        .reconstruct(&[text], &Options { log_probs: true, ..Options::default() })
        .unwrap()
        .remove(0)
        .unwrap()
}

#[test]
fn every_preset_learns_its_sentences() {
    let changes = "
        noise = { word_dropout = 0.1, gru_dropout = 0.05 }
        [train]
        epochs = 400
        learning_rate = 0.01
        schedule = 'one-cycle'
        validate_every = 400
        init_log_variance = -4
        [loss]
        kl_meaning = 0.02
        kl_syntax = 0.02
        adversary_words = 0.01
        adversary_tree = 0.01
        adversary_meaning_sentence = 0.01
        adversary_syntax_sentence = 0.01";
    for preset in Recipe::PRESETS {
        let (_folder, job) = job(preset, changes);
        losses(&job, None);
        let texts = ["A dog runs.", "Two birds sing.", "A cat in Paris", "Is the mat red?", "Dogs run fast!"];
        let learned =
            texts.iter().filter(|&&text| reconstruct(&job, &text.to_lowercase()).text == text).count();
        assert!(learned >= 4, "{preset} learned {learned}");
        assert!(!job.checkpoint().exists());
    }
}

#[test]
fn a_resumed_run_repeats_an_unbroken_one_on_any_threads() {
    // Large enough that the work is really shared between threads.
    for (preset, changes) in
        [("ptb", "model = { hidden = 170, layers = 2 }"), ("default", "loss.sampled_words = 8")]
    {
        let ((_a, unbroken), (_b, mut broken)) = (job(preset, changes), job(preset, changes));
        let mut pieces = losses(&broken, Some(7));
        (broken.resume, broken.threads) = (true, 3);
        pieces.extend(losses(&broken, Some(15)));
        pieces.extend(losses(&broken, None));
        assert_eq!(pieces, losses(&unbroken, None));
        assert_eq!(reconstruct(&broken, "A dog runs."), reconstruct(&unbroken, "A dog runs."));
    }
}

#[test]
fn a_checkpoint_is_neither_overwritten_nor_resumed_on_other_terms() {
    let (_folder, job) = job("vae", "");
    losses(&job, Some(3));
    let error = |job: Job| job.run(|_| ControlFlow::Continue(())).unwrap_err().to_string();
    assert!(error(job.clone()).contains("unfinished run"));
    assert!(
        error(Job { resume: true, recipe: job.recipe.clone().with_seed(9), ..job.clone() })
            .contains("other settings")
    );
    assert!(
        error(Job { resume: true, trees: vec![TREES.into(); 2], ..job.clone() }).contains("other sentences")
    );
    assert_eq!(losses(&Job { resume: true, ..job }, None).len(), 21);
}

#[test]
fn an_older_model_stays_until_the_run_finishes() {
    let (folder, mut job) = job("vae", "");
    std::fs::write(&job.out, "older").unwrap();
    losses(&job, Some(12));
    assert_eq!(std::fs::read(&job.out).unwrap(), b"older");
    std::fs::remove_file(folder.path().join("model.safetensors.partial")).unwrap();
    job.resume = true;
    losses(&job, None);
    Model::open(&job.out).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn the_first_checkpoint_format_resumes() {
    let (_folder, mut job) = job("vae", "");
    std::fs::copy("tests/data/checkpoint-v1.safetensors", job.checkpoint()).unwrap();
    (job.resume, job.recipe) = (true, Recipe::of_checkpoint(&job.checkpoint()).unwrap());
    let resumed = losses(&job, Some(1001));
    // Untrained, a sentence costs about 20 nats.
    assert!(resumed.len() < 1000 && resumed[0].reconstruction < 8.0, "{resumed:?}");
}

#[test]
fn divergence_leaves_the_last_good_files_whole() {
    // The weights grow at every step, until they are no longer numbers.
    let (_folder, job) = job("vae", "train = { weight_decay = 4000, validate_every = 2, epochs = 100 }");
    let mut saved = None;
    let outcome = job.run(|event| {
        if let Event::Validated { .. } = event {
            saved = std::fs::read(job.checkpoint()).ok();
        }
        ControlFlow::Continue(())
    });
    assert!(matches!(outcome, Err(Error::Diverged { .. })), "{outcome:?}");
    assert!(saved.unwrap() == std::fs::read(job.checkpoint()).unwrap());
    Model::open(&job.out).unwrap();
}

#[cfg(unix)]
#[test]
fn the_command_logs_warns_of_collapse_and_saves_on_ctrl_c() {
    let (folder, job) = job("ptb", "");
    let config = folder.path().join("long.toml");
    let long = std::fs::read_to_string(TINY)
        .unwrap()
        .replace("epochs = 8", "epochs = 99999")
        .replace("every = 5", "every = 50");
    std::fs::write(&config, long).unwrap();
    let (config, out) = (config.to_str().unwrap(), job.out.to_str().unwrap());
    let arguments = [
        "train",
        "--trees",
        TREES,
        "--dev",
        TREES,
        "--preset",
        "ptb",
        "--config",
        config,
        "--out",
        out,
        "--log-every",
        "9",
    ];
    let mut child = command(&arguments).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let log: String = lines.by_ref().take_while(|line| !line.contains("posterior collapse")).collect();
    for expected in [
        "reconstruction",
        "kl_syntax",
        "bag_of_words",
        "adversary_tree",
        "adversary_syntax_sentence",
        "active units",
    ] {
        assert!(log.contains(expected), "{log}");
    }
    std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert!(lines.last().unwrap().contains("--resume"));
    assert_eq!(child.wait().unwrap().code(), Some(130));
    refused(&arguments, 2, "unfinished run");
}

#[test]
fn bad_settings_and_files_are_named() {
    let (folder, job) = job("vae", "");
    let (path, out) = (folder.path().join("input"), job.out.to_str().unwrap());
    let file = path.to_str().unwrap();
    for (text, message) in [
        ("\u{feff}[model]\r\nhidden = 256\r\nhiden = 8", "input:3: unknown field `hiden`"),
        ("[train]\n\nepochs = 'many'", "input:3: invalid type"),
        ("hidden = 8", "under [model]"),
        ("[noise]\nword_dropout = 2", "`word_dropout` must be from 0 to 1"),
        ("[model]\nhidden = 99999", "`hidden` must be from 1 to 4096"),
    ] {
        std::fs::write(&path, text).unwrap();
        let ran =
            finish(command(&["train", "--trees", TREES, "--dev", TREES, "--config", file, "--out", out]), "");
        assert!(ran.status != 0 && ran.err.contains(message), "{}", ran.err);
    }
    std::fs::write(&path, "(NP (NN dog))\n(NP (NN cat)").unwrap();
    refused(&["train", "--trees", file, "--dev", TREES, "--out", out], 1, "input:2: ");
    refused(&["train", "--trees", file, "--dev", TREES, "--out", file], 2, "is an input");
    refused(
        &["train", "--trees", TREES, "--dev", TREES, "--out", "no-such-folder/model"],
        1,
        "no-such-folder",
    );
}
