//! From instances sorted by target side to labelled rules with their counts, c(e) and lexical weights.

use std::ops::Range;

use super::Extraction;
use super::corpus::Corpus;
use super::labels::{HEAD, RuleLabels, Slot};
use super::record::{Counted, Instance, SOURCE, SourceCell, TARGET, as_word, link_places, take_counted};
use super::score::CountsOfCounts;
use super::settings::MAX_GAPS;
use super::tally::{Count, Tally, as_float, one_over};
use crate::error::Result;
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

pub struct Counter<'a> {
    job: &'a Extraction,
    corpus: &'a Corpus,
    scratch: &'a Scratch,
    out: Batch<'a>,
    counts_of_counts: CountsOfCounts,
    /// The rules that have passed the filter.
    passed: u64,
    target: Vec<u32>,
    /// By the gaps' labels in target order.
    target_counts: Tally<Key>,
    shape: Shape,
    waiting: Waiting,
    slots: Vec<Slot>,
    /// The sides of the rule being written.
    sides: [Vec<u32>; 2],
    shares: [Vec<(f64, u32)>; 2],
}

impl<'a> Counter<'a> {
    pub fn new(job: &'a Extraction, corpus: &'a Corpus, scratch: &'a Scratch, out: Batch<'a>) -> Self {
        let (counts_of_counts, target, target_counts, shape, waiting, slots, sides, shares) =
            Default::default();
        Self {
            job,
            corpus,
            scratch,
            out,
            counts_of_counts,
            passed: 0,
            target,
            target_counts,
            shape,
            waiting,
            slots,
            sides,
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
        Ok(())
    }

    /// Also returns how many rules passed the filter.
    pub fn finish(mut self) -> Result<(CountsOfCounts, u64)> {
        self.close_target()?;
        self.out.finish()?;
        Ok((self.counts_of_counts, self.passed))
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
        for rule in counts.totals().chunk_by(|a, b| a.0.0 == b.0.0) {
            let labels: RuleLabels = bytemuck::cast(rule[0].0.0);
            let count = rule.iter().map(|(_, count)| count).sum();
            let mut target_labels = RuleLabels::default();
            if self.job.scoring.split_target_counts {
                target_labels.iter_mut().zip(order).for_each(|(label, &gap)| *label = labels[gap]);
            }
            self.counts_of_counts.add(as_float(count));
            self.target_counts.add(bytemuck::cast(target_labels), count);
            if self.shape.wanted {
                self.passed += 1;
                self.spell(labels, order);
                self.hold(
                    target_labels,
                    [SOURCE, TARGET].map(|side| self.shape.likeliest(rule, side)),
                    count,
                )?;
            }
        }
        counts.clear();
        self.shape.counts = counts;
        self.shape.links.clear();
        self.shape.alignments.clear();
        Ok(())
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
    fn hold(&mut self, target_labels: RuleLabels, alignments: [usize; 2], count: Count) -> Result<()> {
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
        Counted { source, target, links, lexical, count: as_float(count) as f32, target_count: 0.0 }
            .append(cells);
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
