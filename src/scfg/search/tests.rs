//! On small random grammars: the exhaustive search against enumeration, and the pruned search against that.

use std::f32::consts::LN_10;

use crate::backend::noise::{Draws, NoiseKey, Stream};
use crate::scfg::lm::plain::PlainModel;
use crate::scfg::{Labelled, Model, Options, Source, Translation, Translator};

const MAX_SPAN: usize = 4;
const WEIGHTS: &str = "LM= 0.4\nWordPenalty0= -0.3\nPhrasePenalty0= 0.1\nRules= 0.7\nGlue= 0.2";
const GLUE: &str = "<s> [X] ||| <s> [S] ||| 1 |||\n[X][S] </s> [X] ||| [X][S] </s> [S] ||| 1 ||| 0-0\n\
                    [X][S] [X][X] [X] ||| [X][S] [X][X] [S] ||| 0.5 ||| 0-0 1-1";

#[derive(Clone, Copy, PartialEq)]
enum Symbol {
    Word(&'static str),
    /// Source label, target label, and its number on the source side.
    Gap(&'static str, &'static str, usize),
}

struct Rule {
    heads: (&'static str, &'static str),
    source: Vec<Symbol>,
    target: Vec<Symbol>,
    probability: f32,
}

fn pick(draws: &mut Draws, choices: &[&'static str]) -> &'static str {
    choices[draws.below(choices.len())]
}

fn labels(draws: &mut Draws) -> (&'static str, &'static str) {
    (pick(draws, &["X", "X", "X", "A", "B"]), pick(draws, &["X", "X", "X", "X", "Y"]))
}

impl Rule {
    fn random(draws: &mut Draws) -> Self {
        let (mut source, mut target) = (Vec::new(), Vec::new());
        for _ in 0..=draws.below(3) {
            if draws.chance(0.4) {
                let (source_label, target_label) = labels(draws);
                target.push(Symbol::Gap(source_label, target_label, target.len()));
                source.extend(target.last());
            } else {
                source.push(Symbol::Word(pick(draws, &["u", "v"])));
            }
        }
        target.extend((0..draws.below(3)).map(|_| Symbol::Word(pick(draws, &["a", "b", "c", "rare"]))));
        draws.shuffle(&mut target);
        // A one-word span with only a Y could not be glued.
        let heads = if source.len() == 1 { (labels(draws).0, "X") } else { labels(draws) };
        Self { heads, source, target, probability: 0.55 + draws.symmetric(0.45) }
    }

    fn line(&self) -> String {
        let spell = |symbol: &Symbol| match symbol {
            Symbol::Word(word) => format!("{word} "),
            Symbol::Gap(source, target, _) => format!("[{source}][{target}] "),
        };
        let side = |symbols: &[Symbol]| symbols.iter().map(spell).collect::<String>();
        let gaps = self.source.iter().enumerate().filter(|(_, symbol)| matches!(symbol, Symbol::Gap(..)));
        let links: String = gaps
            .map(|(from, gap)| format!(" {from}-{}", self.target.iter().position(|to| to == gap).unwrap()))
            .collect();
        let Self { heads: (source_head, target_head), source, target, probability } = self;
        format!(
            "{}[{source_head}] ||| {}[{target_head}] ||| {probability} |||{links}\n",
            side(source),
            side(target)
        )
    }
}

/// The words of a derivation, and its score without the language model and the word penalty.
type Yield = (Vec<&'static str>, f32);

struct Case {
    rules: Vec<Rule>,
    lm: PlainModel,
    words: Vec<&'static str>,
    source: Source,
    model: Model,
}

impl Case {
    fn random(seed: u64, max_words: usize) -> Self {
        let draws = &mut NoiseKey::new(seed, Stream::Shuffle, 0, 0).draws();
        let rules: Vec<_> = (0..10 + draws.below(25)).map(|_| Rule::random(draws)).collect();
        let lm = PlainModel::random(draws, &["a", "b", "c", "u"]);
        let words: Vec<_> =
            (0..draws.below(max_words + 1)).map(|_| pick(draws, &["u", "u", "v", "v", "w"])).collect();
        let mut source =
            Source { words: words.iter().map(|&word| word.into()).collect(), labels: Vec::new() };
        for _ in 0..2 * words.len() {
            let start = draws.below(words.len());
            let end = start + 1 + draws.below(3.min(words.len() - start));
            source.labels.push(Labelled { start, end, label: pick(draws, &["A", "B", "C"]).into() });
        }

        let folder = tempfile::tempdir().unwrap();
        let ini = format!(
            "[max-chart-span]\n{MAX_SPAN}\n100\n[feature]\nUnknownWordPenalty\nWordPenalty\nPhrasePenalty\nKENLM name=LM path=lm\n\
             PhraseDictionaryMemory name=Rules num-features=1 path=rules table-limit=0\n\
             PhraseDictionaryMemory name=Glue num-features=1 path=glue\n[weight]\nUnknownWordPenalty0= 0.02\n{WEIGHTS}"
        );
        let table = rules.iter().map(Rule::line).collect();
        for (name, text) in [("model.ini", ini), ("rules", table), ("glue", GLUE.into()), ("lm", lm.arpa())] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Self { rules, lm, words, source, model: Model::open(folder.path()).unwrap() }
    }

    fn has_label(&self, start: usize, end: usize, label: &str) -> bool {
        label == "X" || self.source.labels.contains(&Labelled { start, end, label: label.into() })
    }

    /// Every way for `symbols` to cover the words, as a derivation for each gap.
    fn fillings(&self, symbols: &[Symbol], start: usize, end: usize) -> Vec<Vec<Yield>> {
        match symbols {
            [] if start == end => vec![Vec::new()],
            [Symbol::Word(word), rest @ ..] if start < end && self.words[start] == *word => {
                self.fillings(rest, start + 1, end)
            }
            [Symbol::Gap(source, target, _), rest @ ..] => {
                let mut all = Vec::new();
                for middle in (start + 1..=end.saturating_sub(rest.len()))
                    .filter(|&middle| self.has_label(start, middle, source))
                {
                    for later in self.fillings(rest, middle, end) {
                        all.extend(
                            self.derivations(start, middle, target)
                                .into_iter()
                                .map(|first| [vec![first], later.clone()].concat()),
                        );
                    }
                }
                all
            }
            _ => Vec::new(),
        }
    }

    fn derivations(&self, start: usize, end: usize, label: &str) -> Vec<Yield> {
        let mut all = Vec::new();
        for rule in self
            .rules
            .iter()
            .filter(|rule| rule.heads.1 == label && !matches!(rule.source[..], [Symbol::Gap(..)]))
        {
            if end - start <= MAX_SPAN && self.has_label(start, end, rule.heads.0) {
                for gaps in self.fillings(&rule.source, start, end) {
                    let words = rule.target.iter().flat_map(|symbol| match *symbol {
                        Symbol::Word(word) => vec![word],
                        Symbol::Gap(_, _, number) => gaps[number].0.clone(),
                    });
                    all.push((
                        words.collect(),
                        0.1 + 0.7 * rule.probability.ln() + gaps.iter().map(|gap| gap.1).sum::<f32>(),
                    ));
                }
            }
        }
        if all.is_empty() && end == start + 1 && label == "X" {
            vec![(vec![self.words[start]], 0.1 - 2.0)]
        } else {
            all
        }
    }

    fn glued(&self, end: usize) -> Vec<Yield> {
        let mut all = if end == 0 { vec![(Vec::new(), 0.2)] } else { Vec::new() };
        for middle in 0..end {
            let lasts = self.derivations(middle, end, "X");
            for first in self.glued(middle) {
                all.extend(lasts.iter().map(|last| {
                    ([&first.0[..], &last.0].concat(), first.1 + last.1 + 0.1 + 0.2 * 0.5f32.ln())
                }));
            }
        }
        all
    }

    /// Every derivation's text and score, best first.
    fn enumerate(&self) -> Vec<(String, f32)> {
        let finish = |(words, score): Yield| {
            let marked = [&["<s>"], &words[..], &["</s>"]].concat();
            (words.join(" "), score + 0.3 * marked.len() as f32 + 0.4 * LN_10 * self.lm.score(&marked))
        };
        let mut all: Vec<_> = self.glued(self.words.len()).into_iter().map(finish).collect();
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        all
    }

    fn translate(&self, change: impl FnOnce(&mut Options)) -> Vec<Translation> {
        let mut options = Options { threads: 1, ..self.model.options() };
        change(&mut options);
        let mut translator = Translator::new(&self.model, &options).unwrap();
        translator.translate_sources(std::slice::from_ref(&self.source)).remove(0).unwrap()
    }
}

fn close(a: f32, b: f32) -> bool {
    (a - b).abs() < 1e-3
}

#[test]
fn exhaustive_lists_are_those_of_enumeration() {
    let mut long_lists = 0;
    for seed in 0..150 {
        let case = Case::random(seed, 8);
        let mut expected = case.enumerate();
        long_lists += usize::from(expected.len() > 200);
        for distinct in [false, true] {
            let mut seen = hashbrown::HashSet::new();
            expected.retain(|(text, _)| !distinct || seen.insert(text.clone()));
            let found = case.translate(|options| {
                (options.pruning.exhaustive, options.n_best, options.distinct) = (true, 200, distinct)
            });
            assert_eq!(found.len(), expected.len().min(200), "seed {seed}");
            for (found, at_its_rank) in found.iter().zip(&expected) {
                assert!(close(found.score, at_its_rank.1), "seed {seed}: {found:?} for {at_its_rank:?}");
                assert!(
                    expected.iter().any(|(text, score)| *text == found.text && close(*score, found.score)),
                    "seed {seed}: {found:?}"
                );
            }
        }
    }
    assert!(long_lists > 10, "only {long_lists} cases were rich");
}

#[test]
fn pruning_loses_the_best_only_when_it_is_harsh() {
    let mut lost = 0;
    for seed in 0..150 {
        let case = Case::random(seed, 9);
        let best = case.translate(|options| options.pruning.exhaustive = true)[0].score;
        assert!(close(case.translate(|_| {})[0].score, best), "seed {seed}");
        let harsh = case
            .translate(|options| (options.pruning.pop_limit, options.pruning.margin) = (1, Some(0.0)))[0]
            .score;
        assert!(harsh < best + 1e-3, "seed {seed}");
        lost += usize::from(!close(harsh, best));
    }
    assert!(lost > 10, "harsh pruning lost only {lost}");
}

#[test]
fn threads_that_share_a_sentence_change_nothing() {
    for seed in 0..20 {
        let case = Case::random(seed, 40);
        let with = |threads| {
            case.translate(|options| {
                (options.threads, options.n_best, options.derivations, options.pruning.pop_limit) =
                    (threads, 10, true, 30)
            })
        };
        let lists = with(1);
        assert_eq!(lists, with(3), "seed {seed}");
        assert_eq!(
            lists[0].text,
            case.translate(|options| options.pruning.pop_limit = 30)[0].text,
            "seed {seed}"
        );
    }
}
