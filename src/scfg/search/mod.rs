//! The search for one sentence's translations.
//!
//! 1. [`chart`] builds the forest of all rules that fit.
//! 2. [`ranking`] scores each group of rules, and inside-outside finds the edges that are worth trying.
//! 3. [`cube`] brings in the language model, a width at a time.
//! 4. [`readout`] lists the best derivations.
//!
//! No step's result depends on which thread took which part.

mod chart;
mod cube;
mod hypotheses;
mod limits;
mod matching;
mod ranked;
mod ranking;
mod readout;
mod team;
#[cfg(test)]
mod tests;

use self::chart::{Chart, Group};
use self::cube::{Context, Cube};
use self::hypotheses::{Found, Hypotheses};
use self::limits::Limits;
use self::ranked::{Extent, RankCache, Ranked};
use self::ranking::{Ranker, Scale};
use self::readout::Readout;
pub use self::team::Team;
use super::lm::{Joiner, Junctions};
use super::moses::escapes::unescape;
use super::options::MAX_POPS;
use super::{Model, Options, Source, Translation};
use crate::error::{Error, Result};
use crate::store::FormatError;

/// The most ways to make hypotheses that are kept for one sentence.
const MAX_WAYS: usize = 100_000_000;
/// Groups are ranked this many at a time.
const RANKING_SHARE: usize = 32;

/// The memory of one thread.
#[derive(Default)]
pub struct Scratch {
    junctions: Junctions,
    ranker: Ranker,
    /// The chart's number for each group that the ranker holds, and where it is, unless its table is damaged.
    ranked_groups: Vec<(usize, Option<Extent>)>,
    cube: Cube,
}

/// The memory of one sentence.
#[derive(Default)]
pub struct Workspace {
    chart: Chart,
    ranked: Ranked,
    /// For each of the chart's groups.
    extents: Vec<Extent>,
    inside: Vec<f32>,
    slack: Vec<f32>,
    hypotheses: Hypotheses,
    found: Vec<Found>,
}

/// A model with its weights and limits.
pub struct Search {
    model: Model,
    pub options: Options,
    scale: Scale,
    cache: RankCache,
}

impl Search {
    pub fn new(model: &Model, options: &Options) -> Self {
        let scale = Scale::new(&model.0, &options.weights.values);
        Self { model: model.clone(), options: options.clone(), scale, cache: RankCache::default() }
    }

    pub fn run(
        &self,
        source: &Source,
        space: &mut Workspace,
        team: &mut Team<Scratch>,
    ) -> Result<Vec<Translation>> {
        space.chart.parse(&self.model.0, source, team)?;
        self.rank(source, space, team)?;
        let Workspace { chart: Chart { forest, edge_groups, .. }, ranked, extents, inside, .. } = space;
        let hope = |group: u32| ranked.rules[extents[group as usize].first_rule as usize].score;
        forest.weights.iter_mut().zip(edge_groups).for_each(|(weight, group)| *weight = hope(*group));
        forest.inside(inside);

        let limits = Limits::new(&self.options.pruning, self.scale.language_model, space.chart.sparseness());
        let mut attempt = |limits: &Limits| -> Result<_> {
            self.fill(limits, space, team)?;
            let mut joiner = self.joiner(&mut team.members[0].junctions);
            let readout =
                Readout { search: self, source, chart: &space.chart, hypotheses: &space.hypotheses };
            Ok(readout.translations(&mut joiner))
        };
        let translations = match (attempt(&limits)?, limits.without_margin()) {
            // The margin is for finding the best. It must not leave a list short.
            (few, Some(wider)) if few.len() < self.options.n_best => attempt(&wider)?,
            (enough, _) => enough,
        };
        match &self.model.0.lm {
            Some((_, path)) if team.members.iter().any(|member| member.junctions.damaged) => {
                Err(FormatError::named(path.display())(FormatError::Damaged))
            }
            _ => Ok(translations),
        }
    }

    fn joiner<'a>(&'a self, junctions: &'a mut Junctions) -> Joiner<'a> {
        Joiner::new(self.model.0.language_model(), junctions)
    }

    /// What the unknown word at a position of the chart becomes.
    fn copy<'a>(&self, source: &'a Source, position: u32) -> Option<&'a str> {
        let word = &source.words[position as usize - 1];
        (!self.options.drop_unknown || unescape(word).contains(|c: char| c.is_ascii_digit())).then_some(word)
    }

    /// Ranks the rules of each of the chart's groups.
    fn rank(&self, source: &Source, space: &mut Workspace, team: &mut Team<Scratch>) -> Result<()> {
        let (model, Workspace { chart, ranked, extents, .. }) = (&*self.model.0, space);
        ranked.clear();
        extents.clear();
        self.cache.get(chart.groups.iter().map(|&(group, _)| group), ranked, extents);
        let missing: Vec<usize> = (0..extents.len()).filter(|&number| extents[number].rules == 0).collect();
        for scratch in &mut *team.members {
            scratch.ranker.ranked.clear();
            scratch.ranked_groups.clear();
        }
        team.share(
            missing.chunks(RANKING_SHARE),
            |Scratch { junctions, ranker, ranked_groups, .. }, missing| {
                let mut joiner = self.joiner(junctions);
                for &number in missing {
                    let extent = match chart.groups[number].0 {
                        Group::Rules { table, gaps, place } => {
                            let table = &model.tables[usize::from(table)];
                            ranker.rank(model, table, place, gaps.into(), &self.scale, &mut joiner)
                        }
                        Group::Unknown { position } => {
                            let word = self.copy(source, position).map(|word| model.lm_word(&unescape(word)));
                            Some(ranker.unknown(word, &self.scale, &mut joiner))
                        }
                        Group::Goal => Some(ranker.goal()),
                    };
                    ranked_groups.push((number, extent));
                }
            },
        );
        for scratch in &*team.members {
            for &(number, extent) in &scratch.ranked_groups {
                extents[number] = match (extent, chart.groups[number].0) {
                    (Some(extent), _) => ranked.copy(&scratch.ranker.ranked, extent),
                    (None, Group::Rules { table, .. }) => {
                        return Err(model.tables[usize::from(table)].damaged());
                    }
                    (None, _) => unreachable!("only a table's rules can fail to be ranked"),
                };
            }
        }
        let new = missing.iter().map(|&number| (chart.groups[number].0, extents[number]));
        self.cache.insert(new.filter(|(group, _)| matches!(group, Group::Rules { .. })), ranked);
        Ok(())
    }

    /// Finds each node's hypotheses, those of one width in parallel.
    fn fill(&self, limits: &Limits, space: &mut Workspace, team: &mut Team<Scratch>) -> Result<()> {
        let Workspace { chart, ranked, extents, inside, slack, hypotheses, found } = space;
        chart.forest.slack(inside, limits.margin, slack);
        hypotheses.clear();
        for layer in chart.layers.iter().cloned() {
            found.resize_with(found.len().max(layer.len()), Found::default);
            let found = &mut found[..layer.len()];
            found.iter_mut().for_each(Found::clear);
            let (lm_weight, all_ways) = (self.scale.language_model, self.options.n_best > 1);
            let context = Context {
                chart,
                ranked,
                extents,
                inside,
                slack,
                below: hypotheses,
                limits,
                lm_weight,
                all_ways,
            };
            let mut promising: Vec<_> =
                layer.zip(&mut *found).filter(|&(node, _)| slack[node].is_finite()).collect();
            // Less slack means more work, and threads finish together if the largest jobs come first.
            promising.sort_unstable_by(|a, b| slack[a.0].total_cmp(&slack[b.0]));
            team.share(promising.into_iter(), |scratch, (node, found)| {
                scratch.cube.search(&context, node, &mut self.joiner(&mut scratch.junctions), found);
            });
            found.iter().for_each(|found| hypotheses.append(found));
            let incomplete = self.options.pruning.exhaustive && found.iter().any(|found| found.cut_short);
            if incomplete || hypotheses.origins.len() > MAX_WAYS {
                return Err(Error::Input(format!(
                    "the search is past the limit of {MAX_POPS} hypotheses a span or {MAX_WAYS} in all; prune it more"
                )));
            }
        }
        Ok(())
    }
}
