//! Making the unlabelled rules of a sentence pair, for every kind of grammar.

use std::ops::Range;

use super::corpus::{Corpus, Pair};
use super::filter::Filter;
use super::labels::{Offers, Slot};
use super::phrases::{Phrase, Phrases};
use super::record::{Instance, SOURCE, TARGET, link_cell, word_cell};
use super::settings::{MAX_GAPS, RuleSettings, Touching};
use crate::error::Result;

/// Hears of the work on a sentence pair.
pub trait Sink {
    /// Called often, however few rules come of the work, so that it can be stopped.
    fn tick(&mut self) -> Result<()>;
    fn add(&mut self, instance: &Instance) -> Result<()>;
}

/// A source side in the making.
#[derive(Default)]
struct Frame<'a> {
    /// Each word's place in the rule, and in the sentence.
    words: Vec<(usize, usize)>,
    /// Each gap's place in the rule, and what it stands for.
    gaps: Vec<(usize, &'a Phrase)>,
    slots: Vec<Slot>,
}

impl Frame<'_> {
    fn len(&self) -> usize {
        self.words.len() + self.gaps.len()
    }

    /// The gaps' numbers, in the order of the target side.
    fn target_order(&self) -> [usize; MAX_GAPS] {
        let mut order = std::array::from_fn(|gap| gap);
        order[..self.gaps.len()].sort_unstable_by_key(|&gap| self.gaps[gap].1.core.start);
        order
    }
}

/// The parts of an [`Instance`].
#[derive(Default)]
struct Spelling {
    target: Vec<u32>,
    source: Vec<u32>,
    links: Vec<u32>,
    offers: Vec<u32>,
    wanted: bool,
}

pub struct Enumerator<'a> {
    settings: &'a RuleSettings,
    offers: &'a Offers,
    filter: Option<&'a Filter>,
    pair: &'a Pair,
    phrases: Phrases<'a>,
}

impl<'a> Enumerator<'a> {
    pub fn new(pair: &'a Pair, corpus: &'a Corpus, settings: &'a RuleSettings) -> Self {
        let (offers, filter) = (&corpus.offers, corpus.filter.as_ref());
        Self { settings, offers, filter, pair, phrases: Phrases::new(pair, offers, settings.max_span) }
    }

    pub fn run(&self, sink: &mut impl Sink) -> Result<()> {
        let (mut frame, mut spelling, mut parents) = (Frame::default(), Spelling::default(), Vec::new());
        let mut allowed = Vec::new();
        for start in 0..self.pair.words[SOURCE].len() {
            for (end, phrase) in self.phrases.starting(start).filter(|(_, it)| self.offers.is_head(it.offer))
            {
                parents.clear();
                parents
                    .extend(phrase.targets(0..usize::MAX, self.settings.max_span).map(|span| (span, 0u32)));
                // A rule's count depends on how many its phrase pair has, so they are walked twice.
                self.frames(start..end, &mut frame, &mut |frame| {
                    let share = self.share(phrase, frame);
                    allowed.push(share > 0);
                    for (parent, divisor) in parents.iter_mut().filter(|_| share > 0) {
                        self.placements(frame, parent, &mut |_| {
                            *divisor = divisor.saturating_add(share);
                            sink.tick()
                        })?;
                    }
                    sink.tick()
                })?;
                let mut allowed = allowed.drain(..);
                self.frames(start..end, &mut frame, &mut |frame| {
                    if allowed.next() == Some(false) {
                        return sink.tick();
                    }
                    self.spell_source(phrase, frame, &mut spelling);
                    parents.iter().try_for_each(|(parent, divisor)| {
                        self.placements(frame, parent, &mut |holes| {
                            self.spell_target(frame, parent, holes, &mut spelling);
                            let Spelling { ref target, ref source, ref links, ref offers, wanted } = spelling;
                            sink.add(&Instance { target, source, links, offers, divisor: *divisor, wanted })
                        })
                    })
                })?;
            }
        }
        Ok(())
    }

    /// How many shares of its phrase pair's count a rule with this source side takes; 0 if it is not allowed.
    fn share(&self, head: &Phrase, frame: &Frame) -> u32 {
        let allowed = match (frame.gaps.len(), frame.words.len()) {
            (0, _) => true,
            (_, words) if words < self.settings.min_words => false,
            (gaps, 0) => gaps > 1,
            _ => frame.words.iter().any(|&(_, word)| self.phrases.linked(word).len() > 0),
        };
        let mut labellings = 0u32;
        if allowed {
            self.offers.combine(head.offer, &frame.slots, |_| labellings = labellings.saturating_add(1));
        }
        if self.settings.smooth_labels { labellings.min(1) } else { labellings }
    }

    /// Visits each way to finish `frame` over the source words `rest`.
    fn frames<'s>(
        &'s self,
        rest: Range<usize>,
        frame: &mut Frame<'s>,
        visit: &mut impl FnMut(&Frame) -> Result<()>,
    ) -> Result<()> {
        if rest.is_empty() {
            return visit(frame);
        }
        let (place, settings) = (frame.len(), self.settings);
        let room = settings.max_source_symbols - place;
        let most = if frame.words.is_empty() { MAX_GAPS } else { settings.max_gaps_with_words };
        let gap_left = frame.gaps.len() < most.min(settings.max_gaps);
        if room == 0 || !gap_left && rest.len() > room {
            return Ok(());
        }
        if frame.gaps.len() <= settings.max_gaps_with_words {
            frame.words.push((place, rest.start));
            self.frames(rest.start + 1..rest.end, frame, visit)?;
            frame.words.pop();
        }
        let touches_previous = frame.gaps.last().is_some_and(|(previous, _)| previous + 1 == place);
        if !gap_left || touches_previous && settings.touching == Touching::Never {
            return Ok(());
        }
        for (end, phrase) in self.phrases.starting(rest.start).take_while(|(end, _)| *end <= rest.end) {
            if self.offers.is_gap(phrase.offer) && (room > 1 || end == rest.end) {
                frame.gaps.push((place, phrase));
                frame.slots.push(Slot { offer: phrase.offer, touches_previous });
                self.frames(end..rest.end, frame, visit)?;
                frame.gaps.pop();
                frame.slots.pop();
            }
        }
        Ok(())
    }

    /// Visits each choice of target spans for the gaps, from left to right, inside `parent`.
    fn placements(
        &self,
        frame: &Frame,
        parent: &Range<usize>,
        visit: &mut impl FnMut(&[Range<usize>]) -> Result<()>,
    ) -> Result<()> {
        let bounds = if self.settings.moses_quirks { 0..usize::MAX } else { parent.clone() };
        let (order, gaps) = (frame.target_order(), frame.gaps.len());
        let mut holes: [Range<usize>; MAX_GAPS] = Default::default();
        self.place(frame, &order[..gaps], bounds, &mut holes[..gaps], &mut |holes| {
            let mut words = parent.len();
            for hole in holes.iter_mut() {
                *hole = hole.start.max(parent.start)..hole.end.min(parent.end);
                words -= hole.len();
            }
            let allowed = if frame.words.is_empty() {
                words == 0
            } else {
                gaps == 0 || words >= self.settings.min_words
            };
            if allowed { visit(holes) } else { Ok(()) }
        })
    }

    /// Gives the gaps `waiting` disjoint spans inside `bounds`, as the last of `holes`.
    fn place(
        &self,
        frame: &Frame,
        waiting: &[usize],
        bounds: Range<usize>,
        holes: &mut [Range<usize>],
        visit: &mut impl FnMut(&mut [Range<usize>]) -> Result<()>,
    ) -> Result<()> {
        let Some((&gap, later)) = waiting.split_first() else { return visit(holes) };
        frame.gaps[gap].1.targets(bounds.clone(), self.settings.max_span).try_for_each(|hole| {
            let rest = hole.end..bounds.end;
            holes[holes.len() - waiting.len()] = hole;
            self.place(frame, later, rest, holes, visit)
        })
    }

    fn spell_source(
        &self,
        head: &Phrase,
        frame: &Frame,
        Spelling { source, offers, wanted, .. }: &mut Spelling,
    ) {
        source.resize(frame.len(), 0);
        for &(place, word) in &frame.words {
            source[place] = word_cell(self.pair.words[SOURCE][word]);
        }
        for (rank, &gap) in frame.target_order()[..frame.gaps.len()].iter().enumerate() {
            source[frame.gaps[gap].0] = rank as u32;
        }
        *wanted = self.filter.is_none_or(|filter| filter.admits(source));
        offers.clear();
        offers.push(head.offer);
        offers.extend(frame.slots.iter().map(|slot| slot.offer));
    }

    fn spell_target(
        &self,
        frame: &Frame,
        parent: &Range<usize>,
        holes: &[Range<usize>],
        spelling: &mut Spelling,
    ) {
        let Spelling { target, links, wanted, .. } = spelling;
        let words = |span: Range<usize>| self.pair.words[TARGET][span].iter().map(|&word| word_cell(word));
        let mut next = parent.start;
        target.clear();
        for hole in holes {
            target.extend(words(next..hole.start));
            target.push(0);
            next = hole.end;
        }
        target.extend(words(next..parent.end));
        links.clear();
        for &(place, word) in frame.words.iter().filter(|_| *wanted) {
            links.extend(self.phrases.linked(word).map(|linked| {
                let hidden: usize =
                    holes.iter().map(|hole| usize::from(hole.start < linked) * (hole.len() - 1)).sum();
                link_cell(place, linked - parent.start - hidden)
            }));
        }
    }
}
