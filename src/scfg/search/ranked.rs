//! Groups of rules that are ready for the search, and those that are kept for later sentences.

use std::sync::RwLock;

use hashbrown::HashMap;

use super::chart::Group;
use crate::scfg::lm::Fragment;

/// The cache starts again when it holds about this much.
const CACHE_BYTES: usize = 48 << 20;
/// Smaller groups are quickly ranked again, and seldom met again.
const LEAST_CACHED: u32 = 4;

/// A gap, and the words that follow it.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub gap: u32,
    pub words: Fragment,
}

#[derive(Clone, Copy)]
pub struct RankedRule {
    /// Weighted, with each run of words scored by the language model on its own.
    pub score: f32,
    /// In the table's trie.
    pub place: u32,
    /// The words before the first gap.
    pub opening: Fragment,
}

/// Where one group is in a [`Ranked`].
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub first_rule: u32,
    pub rules: u32,
    pub first_stretch: u32,
    stretches: u32,
}

/// Groups end to end, each with its best rule first.
#[derive(Default)]
pub struct Ranked {
    pub rules: Vec<RankedRule>,
    /// For each rule, one for each gap, in target order.
    pub stretches: Vec<Stretch>,
}

impl Ranked {
    pub fn clear(&mut self) {
        self.rules.clear();
        self.stretches.clear();
    }

    pub fn add(
        &mut self,
        rules: impl IntoIterator<Item = RankedRule>,
        stretches: impl IntoIterator<Item = Stretch>,
    ) -> Extent {
        let (first_rule, first_stretch) = (self.rules.len() as u32, self.stretches.len() as u32);
        self.rules.extend(rules);
        self.stretches.extend(stretches);
        let (rules, stretches) =
            (self.rules.len() as u32 - first_rule, self.stretches.len() as u32 - first_stretch);
        Extent { first_rule, rules, first_stretch, stretches }
    }

    pub fn copy(&mut self, other: &Self, extent: Extent) -> Extent {
        let rules = &other.rules[extent.first_rule as usize..][..extent.rules as usize];
        let stretches = &other.stretches[extent.first_stretch as usize..][..extent.stretches as usize];
        self.add(rules.iter().copied(), stretches.iter().copied())
    }
}

/// The ranked groups of one model and one set of weights, shared by the threads.
#[derive(Default)]
pub struct RankCache(RwLock<(HashMap<Group, Extent>, Ranked)>);

impl RankCache {
    /// Copies the groups that are here to `ranked`. The others get an extent with no rules.
    pub fn get(&self, groups: impl Iterator<Item = Group>, ranked: &mut Ranked, extents: &mut Vec<Extent>) {
        let (known, cached) = &*self.0.read().expect("the cache's users do not panic");
        // Two passes, so that the cache misses of the first overlap.
        extents.extend(groups.map(|group| known.get(&group).copied().unwrap_or_default()));
        extents.iter_mut().for_each(|extent| *extent = ranked.copy(cached, *extent));
    }

    pub fn insert(&self, groups: impl Iterator<Item = (Group, Extent)>, ranked: &Ranked) {
        let (known, cached) = &mut *self.0.write().expect("the cache's users do not panic");
        if known.allocation_size() + size_of_val(&*cached.rules) + size_of_val(&*cached.stretches)
            > CACHE_BYTES
        {
            known.clear();
            cached.clear();
        }
        for (group, extent) in groups.filter(|(_, extent)| extent.rules >= LEAST_CACHED) {
            known.entry(group).or_insert_with(|| cached.copy(ranked, extent));
        }
    }
}
