//! Moses text tables, read for comparing.

use std::collections::BTreeMap;
use std::path::Path;

use syngraft::UNWATCHED;
use syngraft::scfg::{Extracted, Extraction};
use syngraft::text::Lines;

/// The source side, the target side, and the links between gaps.
pub type Rule = (String, String, Vec<[usize; 2]>);
/// Each rule's scores, which start with p(f|e), lex(f|e), p(e|f) and lex(e|f), and then c(e), c(f) and its count.
pub type Table = BTreeMap<Rule, Vec<f64>>;

pub fn lines(path: &Path) -> impl Iterator<Item = String> + use<> {
    let mut lines = Lines::open(path).unwrap();
    std::iter::from_fn(move || lines.next_line().unwrap().map(Result::unwrap))
}

pub fn read(path: &Path) -> Table {
    let mut table = Table::new();
    for line in lines(path) {
        let fields: Vec<_> = line.split("|||").map(str::trim).collect();
        let links = fields[3].split(' ').map(|link| link.split_once('-').unwrap());
        let links = links.map(|(source, target)| [source, target].map(|place| place.parse().unwrap()));
        let mut links: Vec<_> =
            links.filter(|link| fields[0].split(' ').nth(link[0]).unwrap().starts_with('[')).collect();
        links.sort_unstable();
        let numbers = fields[2].split(' ').chain(fields[4].split(' ')).map(|number| number.parse().unwrap());
        let earlier = table.insert((fields[0].into(), fields[1].into(), links), numbers.collect());
        assert_eq!(earlier, None, "{line} comes twice");
    }
    table
}

pub fn extract(job: &Extraction) -> (Table, Extracted) {
    let (mut job, path) = (job.clone(), job.out.join("rules.gz"));
    job.moses_table = Some(path.clone());
    let summary = job.run(UNWATCHED).unwrap();
    (read(&path), summary)
}

/// Checks that the rules are the same, and their numbers too, within a relative tolerance. A NaN matches anything.
#[track_caller]
pub fn assert_close(found: &Table, expected: &Table, tolerance: f64) {
    assert_eq!(found.keys().find(|rule| !expected.contains_key(rule)), None, "a rule too many");
    for (rule, expected) in expected {
        let found = found.get(rule).unwrap_or_else(|| panic!("{rule:?} is missing"));
        let close = found.iter().zip(expected).all(|(a, b)| b.is_nan() || (a / b - 1.0).abs() <= tolerance);
        assert!(close, "{rule:?} has {found:?}, not {expected:?}");
    }
}
