//! The phrase pairs of a sentence pair: source spans whose links all stay inside one target span.

use std::ops::Range;

use super::corpus::Pair;
use super::labels::Offers;

/// The phrase pairs of one source span.
#[derive(Clone)]
pub struct Phrase {
    /// From the first target word that is linked to the last.
    pub core: Range<usize>,
    /// The core with the unaligned words on both sides of it.
    pub widest: Range<usize>,
    pub offer: u32,
}

impl Phrase {
    /// The target spans of at most `max_span` words inside `bounds`.
    pub fn targets(&self, bounds: Range<usize>, max_span: usize) -> impl Iterator<Item = Range<usize>> {
        let first = self.widest.start.max(bounds.start).max(self.core.end.saturating_sub(max_span));
        let last = self.widest.end.min(bounds.end);
        (first..self.core.start + 1)
            .flat_map(move |start| (self.core.end..last.min(start + max_span) + 1).map(move |end| start..end))
    }
}

pub struct Phrases<'a> {
    pair: &'a Pair,
    max_span: usize,
    /// By start and width.
    phrases: Vec<Option<Phrase>>,
    /// Where each source word's links start, and where the last's end.
    link_starts: Vec<usize>,
}

impl<'a> Phrases<'a> {
    pub fn new(pair: &'a Pair, offers: &Offers, max_span: usize) -> Self {
        let [sources, targets] = pair.words.each_ref().map(|words| words.len());
        let link_starts = (0..=sources)
            .map(|word| pair.links.partition_point(|link| usize::from(link[0]) < word))
            .collect();
        let mut this = Self { pair, max_span, phrases: vec![None; sources * max_span], link_starts };
        let mut degrees = vec![0; targets];
        pair.links.iter().for_each(|link| degrees[usize::from(link[1])] += 1);
        let unaligned = |degree: &&usize| **degree == 0;
        for start in 0..sources {
            let (mut low, mut high) = (targets, 0);
            for end in start + 1..=sources.min(start + max_span) {
                for target in this.linked(end - 1) {
                    (low, high) = (low.min(target), high.max(target + 1));
                }
                let inside = this.link_starts[end] - this.link_starts[start];
                if inside == 0 || high - low > max_span || degrees[low..high].iter().sum::<usize>() != inside
                {
                    continue;
                }
                let before = degrees[..low].iter().rev().take_while(unaligned).count();
                let after = degrees[high..].iter().take_while(unaligned).count();
                let offer = pair.offer(start..end).unwrap_or_else(|| offers.unlabelled(end - start));
                this.phrases[start * max_span + end - start - 1] =
                    Some(Phrase { core: low..high, widest: low - before..high + after, offer });
            }
        }
        this
    }

    /// The phrases that start at a source word, each with its end.
    pub fn starting(&self, start: usize) -> impl Iterator<Item = (usize, &Phrase)> {
        let phrases = &self.phrases[start * self.max_span..][..self.max_span];
        (start + 1..).zip(phrases).filter_map(|(end, phrase)| Some((end, phrase.as_ref()?)))
    }

    /// The target words that a source word is linked to.
    pub fn linked(&self, source: usize) -> impl ExactSizeIterator<Item = usize> + use<'a> {
        let links = &self.pair.links[self.link_starts[source]..self.link_starts[source + 1]];
        links.iter().map(|link| usize::from(link[1]))
    }
}
