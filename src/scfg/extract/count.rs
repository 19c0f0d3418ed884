//! From instances sorted by target side to labelled rules with their counts, c(e) and lexical weights.

use std::ops::Range;

use super::Extraction;
use super::corpus::Corpus;
use super::labels::{HEAD, Label, RuleLabels, Slot};
use super::record::{Counted, Instance, SOURCE, SourceCell, TARGET, as_word, link_places, take_counted};
use super::score::CountsOfCounts;
use super::settings::MAX_GAPS;
use super::smoothing::Filed;
use super::tally::{Count, Tally, as_float, one_over};
use crate::error::Result;
use crate::scfg::grammar::ANY;
use crate::store::{BLOCK_BYTES, Batch, Block, Scratch};

/// [`RuleLabels`] as one number, which compares faster.
type Key = u128;
const KEY_CELLS: usize = size_of::<Key>() / size_of::<u32>();

/// One of the word alignments that a shape was seen with.
struct Alignment {
    links: Range<usize>,
    /// Worked out when a rule first takes this alignment.
    lexical: Option<[f32; 2]>,
}

/// An unlabelled rule, and the counts of its labellings so far.
#[derive(Default)]
struct Shape {
    source: Vec<u32>,
    wanted: bool,
    /// Its own, which only smoothed labels need.
    count: Count,
    links: Vec<u32>,
    alignments: Vec<Alignment>,
    /// By labels and alignment.
    counts: Tally<(Key, u32)>,
}

/// The rules of one target side that wait for its count, each as a key and a counted record.
#[derive(Default)]
struct Waiting {
    cells: Vec<u32>,
    /// Earlier ones, of a target side with very many.
    blocks: Vec<Block>,
}

/// What counting found.
#[derive(Clone, Copy, Default)]
pub struct Census {
    pub counts_of_counts: CountsOfCounts,
    pub rules: u64,
    /// Those that went on to be scored.
    pub records: u64,
}

impl Census {
    pub fn merge(self, other: Self) -> Self {
        Self {
            counts_of_counts: self.counts_of_counts.merge(other.counts_of_counts),
            rules: self.rules + other.rules,
            records: self.records + other.records,
        }
    }
}

pub struct Counter<'a> {
    job: &'a Extraction,
    corpus: &'a Corpus,
    scratch: &'a Scratch,
    out: Batch<'a>,
    census: Census,
    target: Vec<u32>,
    /// By the gaps' labels in target order.
    target_counts: Tally<Key>,
    shape: Shape,
    waiting: Waiting,
    slots: Vec<Slot>,
    /// The sides of the rule being written.
    sides: [Vec<u32>; 2],
    record: Vec<u32>,
    shares: [Vec<(f64, u32)>; 2],
}

impl<'a> Counter<'a> {
    pub fn new(job: &'a Extraction, corpus: &'a Corpus, scratch: &'a Scratch, out: Batch<'a>) -> Self {
        let (census, target, target_counts, shape, waiting, slots, sides, record, shares) =
            Default::default();
        Self {
            job,
            corpus,
            scratch,
            out,
            census,
            target,
            target_counts,
            shape,
            waiting,
            slots,
            sides,
            record,
            shares,
        }
    }

    pub fn add(&mut self, instance: &Instance) -> Result<()> {
        let new_target = instance.target != self.target;
        if new_target {
            self.close_target()?;
            instance.target.clone_into(&mut self.target);
        }
        if new_target || instance.source != self.shape.source {
            self.close_shape()?;
            self.open_shape(instance);
        }
        let Shape { wanted, links, alignments, counts, .. } = &mut self.shape;
        if *wanted && alignments.last().is_none_or(|last| links[last.links.clone()] != *instance.links) {
            alignments
                .push(Alignment { links: links.len()..links.len() + instance.links.len(), lexical: None });
            links.extend_from_slice(instance.links);
        }
        let (alignment, count) = (alignments.len().saturating_sub(1) as u32, one_over(instance.divisor));
        self.slots.iter_mut().zip(&instance.offers[1..]).for_each(|(slot, &offer)| slot.offer = offer);
        let add = |labels| counts.add((bytemuck::cast(labels), alignment), count);
        self.corpus.offers.combine(instance.offers[0], &self.slots, add);
        self.shape.count += count;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Census> {
        self.close_target()?;
        self.out.finish()?;
        Ok(self.census)
    }

    fn open_shape(&mut self, &Instance { source, wanted, .. }: &Instance) {
        source.clone_into(&mut self.shape.source);
        self.shape.wanted = wanted;
        self.slots.clear();
        let mut touches_previous = false;
        for is_gap in source.iter().map(|&cell| as_word(cell).is_none()) {
            if is_gap {
                self.slots.push(Slot { offer: 0, touches_previous });
            }
            touches_previous = is_gap;
        }
    }

    fn close_shape(&mut self) -> Result<()> {
        let mut counts = std::mem::take(&mut self.shape.counts);
        // Which source gap each target gap is.
        let mut order = [0; MAX_GAPS];
        let ranks = self.shape.source.iter().filter(|&&cell| as_word(cell).is_none());
        ranks.enumerate().for_each(|(gap, &rank)| order[rank as usize] = gap);
        let order = &order[..self.slots.len()];
        let (totals, smooth) = (counts.totals(), self.job.rules.smooth_labels);
        for rule in totals.chunk_by(|a, b| a.0.0 == b.0.0) {
            let labels: RuleLabels = bytemuck::cast(rule[0].0.0);
            let count = rule.iter().map(|(_, count)| count).sum();
            let mut target_labels = RuleLabels::default();
            if !smooth {
                target_labels.iter_mut().zip(order).for_each(|(label, &gap)| *label = labels[gap]);
                self.tally(target_labels, count);
            }
            self.census.rules += 1;
            if self.shape.wanted {
                self.spell(labels, order);
                let alignments = [SOURCE, TARGET].map(|side| self.shape.likeliest(rule, side));
                self.hold(target_labels, alignments, count, smooth && has_plainer_form(labels, totals))?;
            }
        }
        if smooth && !totals.is_empty() {
            self.tally(RuleLabels::default(), self.shape.count);
            if self.shape.wanted {
                self.record.clear();
                Filed::Shape(as_float(self.shape.count) as f32).write(&self.shape.source, &mut self.record);
                self.out.push(0, &self.record)?;
                self.census.records += 1;
            }
        }
        counts.clear();
        (self.shape.counts, self.shape.count) = (counts, 0);
        self.shape.links.clear();
        self.shape.alignments.clear();
        Ok(())
    }

    fn tally(&mut self, target_labels: RuleLabels, count: Count) {
        self.census.counts_of_counts.add(as_float(count));
        self.target_counts.add(bytemuck::cast(target_labels), count);
    }

    fn spell(&mut self, labels: RuleLabels, order: &[usize]) {
        let [source, target] = &mut self.sides;
        source.clear();
        source.extend(self.shape.source.iter().map(|&cell| {
            as_word(cell)
                .map_or_else(|| SourceCell::Gap(labels[order[cell as usize]].into()), SourceCell::Word)
                .pack()
        }));
        source.push(SourceCell::Head(labels[HEAD].into()).pack());
        target.clone_from(&self.target);
        let gaps = target.iter_mut().filter(|cell| as_word(**cell).is_none());
        gaps.zip(order).for_each(|(cell, &gap)| *cell = gap as u32);
    }

    /// Puts the rule that was just spelt with those that wait. Each lexical weight has its own alignment.
    fn hold(
        &mut self,
        target_labels: RuleLabels,
        alignments: [usize; 2],
        count: Count,
        has_plainer_form: bool,
    ) -> Result<()> {
        let lexical = [SOURCE, TARGET].map(|side| {
            let Alignment { links, lexical } = &mut self.shape.alignments[alignments[side]];
            let (sides, links) = ([&self.shape.source[..], &self.target], &self.shape.links[links.clone()]);
            lexical.get_or_insert_with(|| self.corpus.word_tables.weigh(sides, links, &mut self.shares))[side]
        });
        let links = &self.shape.links[self.shape.alignments[alignments[TARGET]].links.clone()];
        let links = if self.job.moses_table.is_some() { links } else { &[] };
        let ([source, target], cells) = (&self.sides, &mut self.waiting.cells);
        let start = cells.len();
        cells.push(0);
        cells.extend(bytemuck::cast::<_, [u32; KEY_CELLS]>(target_labels));
        let smooth = self.job.rules.smooth_labels;
        let [count, shape_count] =
            [count, if smooth { self.shape.count } else { 0 }].map(|it| as_float(it) as f32);
        let rule = Counted {
            source,
            target,
            links,
            lexical,
            count,
            shape_count,
            has_plainer_form,
            target_count: 0.0,
        };
        if smooth {
            self.record.clear();
            rule.append(&mut self.record);
            Filed::Rule(&self.record).write(&self.shape.source, cells);
        } else {
            rule.append(cells);
        }
        self.census.records += 1;
        cells[start] = (cells.len() - start - 1) as u32;
        if size_of_val(&cells[..]) > BLOCK_BYTES {
            self.waiting.blocks.push(self.scratch.keep(bytemuck::cast_slice(&cells[..start]))?);
            cells.drain(..start);
        }
        Ok(())
    }

    fn close_target(&mut self) -> Result<()> {
        self.close_shape()?;
        let Waiting { cells, blocks } = &mut self.waiting;
        while !cells.is_empty() {
            let totals = self.target_counts.totals();
            let mut start = 0;
            while start < cells.len() {
                let len = take_counted(&mut &cells[start..]).len();
                let (key, record) = cells[start + 1..][..len].split_at_mut(KEY_CELLS);
                let key: Key = bytemuck::pod_read_unaligned(bytemuck::cast_slice(key));
                let (_, total) = totals[totals.partition_point(|entry| entry.0 < key)];
                record[record.len() - 1] = (as_float(total) as f32).to_bits();
                self.out.push(0, record)?;
                start += 1 + len;
            }
            cells.clear();
            if let Some(block) = blocks.pop() {
                let mut bytes = Vec::new();
                self.scratch.take(block, &mut bytes)?;
                cells.extend(bytes.as_chunks().0.iter().map(|cell| u32::from_ne_bytes(*cell)));
            }
        }
        self.target_counts.clear();
        Ok(())
    }
}

/// Whether the shape was also seen with X in place of one of these labels.
fn has_plainer_form(labels: RuleLabels, seen: &[((Key, u32), Count)]) -> bool {
    (0..labels.len()).filter(|&place| labels[place] != ANY as Label).any(|place| {
        let mut plainer = labels;
        plainer[place] = ANY as Label;
        seen.binary_search_by_key(&bytemuck::cast::<_, Key>(plainer), |((key, _), _)| *key).is_ok()
    })
}

impl Shape {
    /// The alignment that a rule was seen with most. Ties go as in Moses: by the links of each word of `side`.
    fn likeliest(&self, rule: &[((Key, u32), Count)], side: usize) -> usize {
        let links = |alignment: u32| {
            let links = self.links[self.alignments[alignment as usize].links.clone()].iter();
            let mut links: Vec<_> = links.map(|&link| link_places(link)).collect();
            links.sort_by_key(|places| places[side]);
            links.into_iter().map(move |places| (std::cmp::Reverse(places[side]), places[1 - side]))
        };
        let best = rule.iter().max_by(|a, b| a.1.cmp(&b.1).then_with(|| links(a.0.1).cmp(links(b.0.1))));
        best.expect("a rule has been seen").0.1 as usize
    }
}
