//! `translate`, `compile` and `tune`, on the example and on files written here.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use syngraft::scfg::{Model, Translator};
use tempfile::TempDir;

use crate::run::{Ran, command, finish, output};

const EXAMPLE: &str = "examples/negation";
const TREE: &str = "(S (NP (PRO je)) (VP (NE ne) (PRO lui) (VB vu) (NE pas)))\n";

const INI: &str = "[search-algorithm]\n3\n[mapping]\n0 T 0\n1 T 1\n[max-chart-span]\n20\n1000\n[feature]\n\
    UnknownWordPenalty\nWordPenalty\nPhraseDictionaryMemory name=TM num-features=2 path=table\n\
    PhraseDictionaryMemory name=Glue num-features=1 path=glue\nKENLM name=LM factor=0 path=lm order=2\n\
    [weight]\nWordPenalty0= 0\nTM= 1 0\nGlue= 0\nLM= 0.1\n";
const TABLE: &str = "a [X] ||| I [X] ||| 0.9 0.1 ||| 0-0\na [X] ||| him [X] ||| 0.1 0.9 ||| 0-0\n\
    &#91;R&#93; [X] ||| &quot; l'r &#124;&#124;&#124; [X] ||| 1 1 ||| 0-0\n&lt;s&gt; [X] ||| &lt;/s&gt; [X] ||| 1 1 |||\n\
    b [X][X] [X] ||| [X][X] see [X] ||| 1 1 ||| 1-0\n";

/// A folder with a Moses system, in which commands run.
struct Moses(TempDir);

impl Moses {
    fn new() -> Self {
        let moses = Self(tempfile::tempdir().unwrap());
        let example = |name| std::fs::read_to_string(Path::new(EXAMPLE).join(name)).unwrap();
        for (name, text) in [
            ("moses.ini", INI),
            ("table", TABLE),
            ("glue", &example("glue.txt")),
            ("lm", &example("english.arpa")),
        ] {
            moses.write(name, text);
        }
        moses
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run(&self, arguments: &str, input: &str) -> Ran {
        let mut command = command(&arguments.split(' ').collect::<Vec<_>>());
        command.current_dir(self.0.path());
        finish(command, input)
    }

    #[track_caller]
    fn output(&self, arguments: &str, input: &str) -> String {
        let ran = self.run(arguments, input);
        assert_eq!(ran.status, 0, "{}", ran.err);
        ran.out
    }
}

#[test]
fn the_example_needs_its_labels() {
    assert_eq!(output(&["translate", "--model", EXAMPLE], TREE), "I did not see him\n");
    assert_eq!(
        output(&["translate", "--model", EXAMPLE, "--input-format", "text"], "je ne lui vu pas"),
        "je ne lui vu pas\n"
    );
    let tags = "je|PRO|B-NP ne|NE|B-VP lui|PRO|I-VP vu|VB|I-VP pas|NE|I-VP";
    assert_eq!(
        output(&["translate", "--model", EXAMPLE, "--input-format", "tags"], tags),
        "I did not see him\n"
    );
}

#[test]
fn derivations_come_as_json_and_as_drawings() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["translate", "--model", EXAMPLE, "--format", "jsonl", "--first-index", "7", "--svg"];
    let out = output(&[&arguments[..], &[folder.path().to_str().unwrap()]].concat(), format!("{TREE}\n"));
    let (record, blank) = out.split_once('\n').unwrap();
    let record: serde_json::Value = serde_json::from_str(record).unwrap();
    assert_eq!((blank, &record["index"], &record["text"]), ("\n", &7.into(), &"I did not see him".into()));
    let steps = record["derivation"].as_array().unwrap();
    let span_of = |label: &str| {
        steps
            .iter()
            .find(|step| step["source_label"] == label)
            .map(|step| (step["start"].clone(), step["end"].clone()))
    };
    assert_eq!([span_of("S"), span_of("VP")], [Some((0.into(), 5.into())), Some((1.into(), 5.into()))]);
    assert!(std::fs::read_to_string(folder.path().join("7.svg")).unwrap().contains(">him</text>"));
}

#[test]
fn mosess_overrides_work_as_it_spells_them() {
    let moses = Moses::new();
    moses.write("in", "b a\n");
    assert_eq!(
        moses.output("translate -f moses.ini -threads all -cube-pruning-pop-limit 5 -s 9 -v 0 -i in", ""),
        "I see\n"
    );
    assert_eq!(moses.output("translate -f moses.ini -max-chart-span 1 1000 in", ""), "b I\n");
    assert_eq!(moses.output("translate -f moses.ini -max-chart-span 1", &"b ".repeat(30)).len(), 60);
    assert_eq!(moses.output("translate -f moses.ini -drop-unknown", "x a x2"), "I x2\n");
    assert_eq!(moses.output("translate -f moses.ini -du false -dl -1 -n-best-factor 5", "x a"), "x I\n");
    assert_eq!(moses.output("translate -f moses.ini -weight-overwrite TM=\t-1\t0", "a"), "him\n");
    assert_eq!(moses.output("translate -f moses.ini -n-best-list list 2 distinct in", ""), "I see\n");
    let first = "0 ||| I see  |||  LM= -5.61831 WordPenalty0= -4 TM= -0.105361 -2.30259 Glue= 0.999896 ||| -0.667191\n";
    assert_eq!(moses.read("list").split_once("0 ||| him see ").unwrap().0, first);
    assert_eq!(moses.output("translate -f moses.ini -n-best-list - 1 in", ""), first);
}

#[test]
fn reserved_looking_words_are_only_words() {
    let moses = Moses::new();
    let input = "[R] &#91;R&#93; <s> </s> ||| & [X][X]";
    let escaped =
        "&quot; l'r &#124;&#124;&#124; &quot; l'r &#124;&#124;&#124; &lt;/s&gt; </s> ||| & [X][X]\n";
    assert_eq!(moses.output("translate -f moses.ini -n-best-list list 1", input), escaped);
    assert_eq!(moses.read("list").matches("|||").count(), 3);
    moses.output("compile -f moses.ini --out model", "");
    assert_eq!(
        moses.output("translate --model model", input),
        "\" l'r ||| \" l'r ||| </s> </s> ||| & [X][X]\n"
    );
    let copies = "&lt;/s&gt; &#124;&#124;&#124; &amp; &#91;X&#93;&#91;X&#93;";
    let escaped = escaped.replace("</s> ||| & [X][X]", copies);
    assert_eq!(moses.output("translate --model model --escaped", input), escaped);
    assert_eq!(moses.output("translate --model model -n-best-list list 1", "x&amp;y x&y"), "x&y x&y\n");
    assert!(moses.read("list").starts_with("0 ||| x&amp;y x&amp;y  |||"));
}

#[test]
fn a_bad_line_fails_alone() {
    let ran = Moses::new()
        .run("translate -f moses.ini", &format!("a\n\n{}\n{}\nb a", "a ".repeat(501), "a ".repeat(500)));
    assert_eq!((ran.status, ran.out), (1, format!("I\n\n\n{}\nI see\n", "I ".repeat(500).trim_end())));
    assert_eq!(ran.err, "error: stdin:3: the sentence has 501 words, and the limit is 500; split it\n");
}

#[test]
fn a_line_down_an_open_pipe_is_answered() {
    let mut child = command(&["translate", "--model", EXAMPLE]).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(TREE.as_bytes()).unwrap();
    assert_eq!(
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(),
        "I did not see him"
    );
    assert!(child.wait().unwrap().success());
}

#[test]
fn files_as_people_save_them_give_the_same_list() {
    let (moses, list) = (Moses::new(), "translate -f moses.ini -n-best-list - 9");
    let clean = moses.output(list, "b a a");
    moses.write("moses.ini", INI.replace("[feature]", "[ Feature ] # note").replace('=', " = "));
    for name in ["moses.ini", "table", "glue", "lm"] {
        moses.write(name, format!("\u{feff}{}", moses.read(name).trim_end().replace('\n', " \r\n\r\n")));
    }
    assert_eq!(moses.output(list, "\u{feff} b\ta  a \r\n"), clean);
}

#[test]
fn what_is_lacking_or_malformed_is_refused_by_name() {
    for (file, old, new, message) in [
        (
            "moses.ini",
            "WordPenalty\nPhrase",
            "Distortion\nPhrase",
            "moses.ini:11: [feature]: Distortion is not supported; remove",
        ),
        (
            "moses.ini",
            "PhraseDictionaryMemory name=TM",
            "ProbingPT name=TM",
            "moses.ini:12: [feature]: ProbingPT is not supported; name the text table",
        ),
        (
            "moses.ini",
            "factor=0",
            "factor=1",
            "moses.ini:14: [feature]: `factor=1`: factors are not supported",
        ),
        ("moses.ini", "order=2", "oov-feature=1", "`oov-feature=1` is not supported for LM"),
        ("moses.ini", "]\n3", "]\n1", "moses.ini:2: [search-algorithm]: only chart decoding"),
        ("moses.ini", "[weight]", "[mbr]\n[weight]", "moses.ini:15: [mbr]: this setting is not supported"),
        ("moses.ini", "1 T 1", "0 G 0", "moses.ini:3: [mapping]: only one translation step"),
        ("moses.ini", "TM= 1 0", "TM= 1", "moses.ini:17: [weight]: TM needs 2 weights, but has 1"),
        ("moses.ini", "Glue= 0", "", "Glue has no line under [weight]"),
        ("moses.ini", "path=lm", "path=missing", "missing: No such file"),
        ("table", "0.1 0.9", "0.1", "table:2: expected 2 scores, but found 1"),
        ("table", "0.1 0.9", "-2 -1", "table:2: expected a probability, but found `-2`"),
        ("table", " 1-0", "", "table:5: a non-terminal has no link"),
        ("table", " 1-0", " 1-7", "table:5: the link `1-7` does not join"),
        ("table", " [X] |||", " |||", "table:1: the source side does not end with a label"),
        ("table", " 1-0", " 1-0 ||| 1 ||| rare 1", "table:5: sparse features are not supported"),
        ("table", "him", "him|PRP", "table:2: `him|PRP`: factors are not supported"),
        ("moses.ini", "order=2", "tuneable=flase", "`tuneable=flase` is neither true nor false"),
        ("glue", "</s>", "never", "stdin:1: no derivation covers the sentence"),
    ] {
        let moses = Moses::new();
        moses.write(file, moses.read(file).replace(old, new));
        let ran = moses.run("translate -f moses.ini", "a");
        assert!(ran.status == 1 && ran.err.contains(message), "{message}: {}", ran.err);
    }
    for (option, message) in [
        ("-mbr -s 1", "-mbr: this setting is not supported"),
        ("-cbp 0", "the pop limit"),
        ("-weight-overwrite X=1", "no feature named X"),
    ] {
        let ran = Moses::new().run(&format!("translate -f moses.ini {option}"), "a");
        assert!(ran.status == 2 && ran.err.contains(message), "{message}: {}", ran.err);
    }
}

#[test]
fn compiling_changes_no_list_and_a_failure_leaves_the_old_model() {
    let moses = Moses::new();
    let expected = moses.output("translate -f moses.ini -n-best-list - 9", "b a a");
    moses.output("compile -f moses.ini --out model", "");
    moses.output("compile --model model --out copy", "");
    moses.output("compile --model model --out ./model", "");
    moses.write("junk.safetensors", "junk");
    assert_eq!(moses.run("compile --model model --lm junk.safetensors", "").status, 1);
    moses.write("table", "a [X] ||| broken");
    assert_eq!(moses.run("compile -f moses.ini --out model", "").status, 1);
    for model in ["model", "copy"] {
        assert_eq!(moses.output(&format!("translate --model {model} -n-best-list - 9"), "b a a"), expected);
        assert_eq!(std::fs::read_dir(moses.0.path().join(model)).unwrap().count(), 4);
    }
}

#[test]
fn a_table_and_a_language_model_compile_without_a_configuration() {
    let moses = Moses::new();
    moses.output("compile --table table --out model", "");
    assert_eq!(moses.output("translate --model model", "b a"), "I see\n");
    moses.output("compile --model model --lm lm", "");
    assert_eq!(moses.output("translate --model model", "a a"), "I him\n");
}

#[test]
fn three_commands_go_from_a_corpus_to_a_tuned_system() {
    let moses = Moses::new();
    // The corpus prefers `x` for `a`, and the development set wants `y`.
    moses.write("source", "a\na\na\nb\nc\nd\n");
    moses.write("target", "x\nx\ny\nB\nC\nD\n");
    moses.write("align", "0-0\n".repeat(6));
    moses.write("dev", "a b c d a\nd c a b b\n");
    moses.write("reference", "y B C D y\nD C y B B\n");
    moses.output(
        "extract --source source --target target --align align --grammar hiero --lm lm --out model",
        "",
    );
    assert_eq!(moses.output("translate --model model", "b a"), "B x\n");
    let tuned = moses.run("tune --model model --source dev --reference reference", "");
    assert!(tuned.err.contains("round 2: BLEU 100.00"), "{}", tuned.err);
    assert_eq!(moses.output("translate --model model", "b a"), "B y\n");
    assert_eq!(moses.output("translate --model model -show-weights", ""), tuned.out);

    let extract = "extract --source source --target target --align align --grammar hiero --out model";
    assert!(moses.run(extract, "").err.contains("are those of the model that was in the folder"));
    assert_eq!(moses.output("translate --model model -show-weights", ""), tuned.out);
    assert!(
        moses.output("info --model model --format jsonl", "").contains(r#""rules":8,"features":["LM0","#)
    );

    moses.write("reference", "y B C D y\n");
    let ran = moses.run("tune --model model --source dev --reference reference", "");
    assert!(ran.err.contains("dev:2: the files differ in length"), "{}", ran.err);
}

#[test]
fn tuned_weights_work_from_the_file_that_they_were_saved_in() {
    let moses = Moses::new();
    moses.write("moses.ini", format!("{INI}[weight-overwrite]\nLM= 0.2\n"));
    moses.write("dev", "a b a a a\n");
    moses.write("reference", "him him see him him\n\n");
    moses.output("compile -f moses.ini --out a#b", "");
    for (model, uses) in [("-f moses.ini", &["-f"][..]), ("--model a#b", &["-f", "--model"])] {
        let weights =
            moses.output(&format!("tune {model} --source dev --reference reference --out new.ini"), "");
        for option in uses {
            assert_eq!(moses.output(&format!("translate {option} new.ini -show-weights"), ""), weights);
            assert_eq!(moses.output(&format!("translate {option} new.ini"), "a a"), "him him\n");
        }
    }
}

#[test]
fn no_output_replaces_an_input() {
    let moses = Moses::new();
    moses.write("in", "a\n");
    moses.write("align", "0-0\n");
    let extract = "extract --source in --target in --align align --grammar hiero --out model --moses-table";
    for arguments in [
        "translate -f moses.ini -n-best-list ./in 1 in",
        "translate -f moses.ini -n-best-list table 1 in",
        "tune -f moses.ini --source in --reference in --out in",
        &format!("{extract} in"),
        &format!("{extract} model/table0.safetensors"),
    ] {
        let ran = moses.run(arguments, "");
        assert!(ran.status == 2 && ran.err.contains("is both an output"), "{arguments}: {}", ran.err);
    }
    let _socket = std::os::unix::net::UnixListener::bind(moses.0.path().join("socket")).unwrap();
    assert!(moses.run(&format!("{extract} socket"), "").err.contains("must be a regular file"));
    moses.write("model/model.ini", "[format-version]\n2\n");
    assert!(moses.run(&format!("{extract} rules"), "").err.contains("upgrade syngraft"));
    assert_eq!([moses.read("in"), moses.read("table")], ["a\n", TABLE]);
}

#[test]
fn labels_and_patterns_are_overridden_apart() {
    let (moses, example) = (Moses::new(), std::fs::canonicalize(EXAMPLE).unwrap());
    std::os::unix::fs::symlink(example, moses.0.path().join("example")).unwrap();
    moses.write("patterns", "VP: NE ... NE\nPRO: PRO\nVB: VB\n");
    moses.output("compile --model example --labels none --patterns patterns --out model", "");
    assert_eq!(moses.output("translate --model model --labels none", TREE), "I did not see him\n");
}

/// Written by `syngraft compile --model examples/negation --out tests/data/translation-v1`.
const STORED: &str = "tests/data/translation-v1";

#[test]
fn a_model_of_format_1_opens() {
    let list = |model| output(&["translate", "--model", model, "-n-best-list", "-", "9"], TREE);
    assert_eq!(list(STORED), list(EXAMPLE));
}

#[test]
fn damage_to_a_compiled_file_never_panics() {
    let (folder, mut refused) = (tempfile::tempdir().unwrap(), 0);
    for file in std::fs::read_dir(STORED).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    for name in ["table0.safetensors", "table1.safetensors", "lm.safetensors"] {
        let (path, whole) = (folder.path().join(name), std::fs::read(Path::new(STORED).join(name)).unwrap());
        for (at, value) in (4096..whole.len())
            .step_by(4)
            .flat_map(|at| [0, 1, 7, 1 << 30, u32::MAX].map(|value| (at, value)))
        {
            let mut damaged = whole.clone();
            damaged[at..at + 4].copy_from_slice(&u32::to_le_bytes(value));
            std::fs::write(&path, damaged).unwrap();
            let translated = Model::open(folder.path()).and_then(|model| {
                let mut options = model.options();
                (options.threads, options.derivations, options.n_best) = (1, true, 3);
                Translator::new(&model, &options)?.translate(&[TREE]).remove(0)
            });
            refused += usize::from(translated.is_err());
        }
        std::fs::write(&path, whole).unwrap();
    }
    assert!(refused > 300, "only {refused} were noticed");
}
