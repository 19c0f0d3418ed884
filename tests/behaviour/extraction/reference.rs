//! Extraction by brute force, straight from the definitions, without discounting or lexical weights.

use std::collections::BTreeMap;
use std::ops::Range;

use syngraft::scfg::{Heads, RuleSettings, SpanLabels, Touching, XSpans};

use crate::rule_table::{Rule, Table};

#[derive(Clone, Debug)]
pub struct Pair {
    pub words: [Vec<String>; 2],
    pub links: Vec<[usize; 2]>,
    pub labels: Vec<(Range<usize>, String)>,
}

/// A source span and a target span.
type Phrase = [Range<usize>; 2];

impl Pair {
    fn phrases(&self, max_span: usize) -> Vec<Phrase> {
        let spans = |side: usize| {
            let len = self.words[side].len();
            (0..len).flat_map(move |start| (start + 1..=len.min(start + max_span)).map(move |end| start..end))
        };
        let consistent = |[source, target]: &Phrase| {
            self.links.iter().any(|link| source.contains(&link[0]))
                && self.links.iter().all(|link| source.contains(&link[0]) == target.contains(&link[1]))
        };
        spans(0)
            .flat_map(|source| spans(1).map(move |target| [source.clone(), target]))
            .filter(consistent)
            .collect()
    }

    fn labels(&self, span: &Range<usize>, settings: &RuleSettings) -> Vec<&str> {
        let all = self.labels.iter().filter(|(it, _)| it == span).map(|(_, label)| label.as_str());
        let mut labels: Vec<_> = match settings.span_labels {
            SpanLabels::All => all.collect(),
            SpanLabels::Top => all.rev().take(1).collect(),
            SpanLabels::Bottom => all.take(1).collect(),
            SpanLabels::None => Vec::new(),
        };
        match settings.x_spans {
            XSpans::Unlabelled if !labels.is_empty() => {}
            XSpans::None => {}
            _ => labels.push("X"),
        }
        labels
    }

    fn labellings(&self, gaps: &[&Phrase], settings: &RuleSettings) -> Vec<Vec<&str>> {
        let mut all = vec![Vec::new()];
        for [span, _] in gaps {
            let narrowest = |label| if label == "X" { settings.min_x_gap } else { settings.min_labelled_gap };
            let labels =
                self.labels(span, settings).into_iter().filter(|&label| span.len() >= narrowest(label));
            all = labels.flat_map(|label| all.iter().map(move |it| [&it[..], &[label]].concat())).collect();
        }
        let xs = |labels: &[&str]| labels.iter().filter(|&&label| label == "X").count();
        all.retain(|labels| {
            let mut touching = (1..gaps.len()).filter(|&gap| gaps[gap - 1][0].end == gaps[gap][0].start);
            xs(labels) <= settings.max_x_gaps
                && touching.all(|gap| match settings.touching {
                    Touching::Never => false,
                    Touching::BothLabelled => xs(&labels[gap - 1..=gap]) == 0,
                    Touching::OneLabelled => xs(&labels[gap - 1..=gap]) < 2,
                    Touching::Always => true,
                })
        });
        all
    }

    /// The labelled rules of one shape.
    fn rules(&self, parent: &Phrase, gaps: &[&Phrase], settings: &RuleSettings) -> Vec<Rule> {
        let gap_at = |side: usize, word| gaps.iter().position(|gap| gap[side].contains(&word));
        // A gap stands at its first word.
        let places = [0, 1].map(|side| {
            let shown = |&word: &usize| gap_at(side, word).is_none_or(|gap| gaps[gap][side].start == word);
            parent[side].clone().filter(shown).collect::<Vec<_>>()
        });
        let words = places.each_ref().map(|places| places.len() - gaps.len());
        let aligned =
            self.links.iter().any(|link| parent[0].contains(&link[0]) && gap_at(0, link[0]).is_none());
        let enough = gaps.is_empty() || words.iter().all(|&words| words >= settings.min_words);
        let mut heads = self.labels(&parent[0], settings);
        if places[0].len() > settings.max_source_symbols
            || !enough
            || words[0] > 0 && gaps.len() > settings.max_gaps_with_words
            || !(aligned || words == [0, 0] && gaps.len() > 1)
        {
            heads.clear();
        }
        match settings.heads {
            Heads::X => heads = heads.iter().take(1).map(|_| "X").collect(),
            Heads::LowestIfGapless if gaps.is_empty() => heads.truncate(1),
            _ => {}
        }
        let link = |gap: &&Phrase| [0, 1].map(|side| places[side].binary_search(&gap[side].start).unwrap());
        let mut rules = Vec::new();
        for labels in self.labellings(gaps, settings) {
            let [source, target] = [0, 1].map(|side| {
                let symbol = |&word: &usize| match gap_at(side, word) {
                    Some(gap) => format!("[{}][X]", labels[gap]),
                    None => self.words[side][word].clone(),
                };
                places[side].iter().map(symbol).collect::<Vec<_>>().join(" ")
            });
            let rule = |head| {
                (format!("{source} [{head}]"), format!("{target} [X]"), gaps.iter().map(link).collect())
            };
            rules.extend(heads.iter().map(rule));
        }
        rules
    }
}

/// Every set of disjoint phrases inside `parent`, in source order.
fn gap_sets<'a>(parent: &Phrase, phrases: &'a [Phrase], most: usize) -> Vec<Vec<&'a Phrase>> {
    let mut sets: Vec<Vec<&Phrase>> = vec![Vec::new()];
    let inside =
        |gap: &&Phrase| (0..2).all(|side| gap[side].clone().all(|word| parent[side].contains(&word)));
    for gap in phrases.iter().filter(inside) {
        let apart =
            |other: &&Phrase| (0..2).all(|side| gap[side].clone().all(|word| !other[side].contains(&word)));
        let open = sets.iter().filter(|set| set.len() < most && set.iter().all(apart));
        sets.extend(open.map(|set| [&set[..], &[gap]].concat()).collect::<Vec<_>>());
    }
    sets
}

/// The symbols of a side with `X` for the label at `place`, or for every label.
fn with_x(side: &str, place: Option<usize>) -> String {
    let symbol = |(at, symbol): (usize, &str)| match symbol.split_once(']') {
        Some((_, rest)) if place.is_none_or(|place| place == at) => format!("[X]{rest}"),
        _ => symbol.to_owned(),
    };
    side.split(' ').enumerate().map(symbol).collect::<Vec<_>>().join(" ")
}

fn shape(rule: &Rule) -> Rule {
    (with_x(&rule.0, None), with_x(&rule.1, None), rule.2.clone())
}

#[derive(Default)]
struct Counts {
    rules: BTreeMap<Rule, f64>,
    sources: BTreeMap<String, f64>,
    targets: BTreeMap<String, f64>,
}

impl Counts {
    fn add(&mut self, rule: Rule, count: f64) {
        *self.sources.entry(rule.0.clone()).or_default() += count;
        *self.targets.entry(rule.1.clone()).or_default() += count;
        *self.rules.entry(rule).or_default() += count;
    }

    fn of(&self, rule: &Rule) -> [f64; 3] {
        [self.targets[&rule.1], self.sources[&rule.0], self.rules[rule]]
    }

    fn has_plainer_form(&self, (source, target, links): &Rule) -> bool {
        (0..source.split(' ').count()).any(|place| {
            let linked = links.iter().find(|link| link[0] == place).map_or(usize::MAX, |link| link[1]);
            let plainer = (with_x(source, Some(place)), with_x(target, Some(linked)), links.clone());
            plainer.0 != *source && self.rules.contains_key(&plainer)
        })
    }
}

/// The rules that are kept, and the number of all.
pub fn extract(pairs: &[Pair], settings: &RuleSettings) -> (Table, usize) {
    let (mut labelled, mut unlabelled) = (Counts::default(), Counts::default());
    for pair in pairs {
        let phrases = pair.phrases(settings.max_span);
        for parent in &phrases {
            let sets = gap_sets(parent, &phrases, settings.max_gaps);
            let shapes: Vec<_> = sets.iter().map(|gaps| pair.rules(parent, gaps, settings)).collect();
            let most = if settings.smooth_labels { 1 } else { usize::MAX };
            let share = 1.0 / shapes.iter().map(|rules| rules.len().min(most)).sum::<usize>() as f64;
            shapes
                .iter()
                .filter_map(|rules| rules.first())
                .for_each(|rule| unlabelled.add(shape(rule), share));
            shapes.into_iter().flatten().for_each(|rule| labelled.add(rule, share));
        }
    }
    let numbers = |rule: &Rule| {
        let [target, source, count] = labelled.of(rule);
        let gaps = rule.0.split(' ').filter(|symbol| symbol.contains("][") && *symbol != "[X][X]").count();
        if gaps > 0 && count < settings.min_labelled_count - 1e-7 {
            return None;
        }
        if !settings.smooth_labels {
            return Some(vec![count / target, f64::NAN, count / source, f64::NAN, target, source, count]);
        }
        let [shape_target, shape_source, shape_count] = unlabelled.of(&shape(rule));
        let (backward, forward) = (shape_count / shape_target, shape_count / shape_source);
        let smoothed = (count + forward) / (source + 1.0);
        let scores = if rule.0.split(' ').all(|symbol| symbol.starts_with('[')) {
            let reorders = rule.2.iter().any(|link| link[0] != link[1]);
            [1.0, 1.0, 1.0, 1.0, smoothed, 1.0, f64::from(reorders).exp()]
        } else if (smoothed / forward).ln() < 0.2 && labelled.has_plainer_form(rule) {
            return None;
        } else {
            [backward, f64::NAN, forward, f64::NAN, smoothed / forward, (gaps as f64).exp(), 1.0]
        };
        Some([&scores[..], &[shape_target, source, count]].concat())
    };
    let kept = labelled.rules.keys().filter_map(|rule| Some((rule.clone(), numbers(rule)?)));
    (kept.collect(), labelled.rules.len())
}
