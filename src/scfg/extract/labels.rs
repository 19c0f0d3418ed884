//! The labels that a span offers to rules, and their combinations.
//!
//! Rules travel through the first sort as unlabelled shapes, each with the numbers of its spans' offers.

use hashbrown::HashMap;

use super::settings::{Heads, MAX_GAPS, RuleSettings, SpanLabels, Touching, XSpans};
use crate::scfg::grammar::ANY;

pub type Label = u16;
const X: Label = ANY as Label;

/// A rule's gaps' labels in source order, and in the last place its head's.
pub type RuleLabels = [Label; MAX_GAPS + 1];
pub const HEAD: usize = MAX_GAPS;

/// What a span may be called as a left-hand side, and as a gap.
#[derive(Clone, Eq, Hash, PartialEq)]
struct Offer {
    heads: Vec<Label>,
    gaps: Vec<Label>,
}

/// A gap of an unlabelled shape.
#[derive(Clone, Copy)]
pub struct Slot {
    pub offer: u32,
    pub touches_previous: bool,
}

/// The distinct offers of a corpus, by number.
pub struct Offers {
    settings: RuleSettings,
    offers: Vec<Offer>,
    numbers: HashMap<Offer, u32>,
    /// Of a span with no labels, by its width less one.
    unlabelled: Vec<u32>,
}

impl Offers {
    pub fn new(settings: RuleSettings) -> Self {
        let mut offers =
            Self { settings, offers: Vec::new(), numbers: HashMap::new(), unlabelled: Vec::new() };
        offers.unlabelled =
            (1..=settings.max_span).map(|width| offers.number(vec![], width, false)).collect();
        offers
    }

    /// The offer of a span with these labels, lowest first.
    pub fn number(&mut self, mut labels: Vec<Label>, width: usize, whole_sentence: bool) -> u32 {
        let settings = &self.settings;
        match settings.span_labels {
            SpanLabels::All => {}
            SpanLabels::Top => _ = labels.drain(..labels.len().saturating_sub(1)),
            SpanLabels::Bottom => labels.truncate(1),
            SpanLabels::None => labels.clear(),
        }
        if settings.x_spans == XSpans::All || settings.x_spans == XSpans::Unlabelled && labels.is_empty() {
            labels.push(X);
        }
        let mut heads = Vec::new();
        for label in labels {
            if !heads.contains(&label) {
                heads.push(label);
            }
        }
        let narrowest = |label| if label == X { settings.min_x_gap } else { settings.min_labelled_gap };
        let gaps = heads.iter().copied().filter(|&label| width >= narrowest(label)).collect();
        if settings.moses_quirks && whole_sentence {
            heads.push(X);
        }
        if settings.heads == Heads::X && !heads.is_empty() {
            heads = vec![X];
        }
        *self.numbers.entry(Offer { heads, gaps }).or_insert_with_key(|offer| {
            self.offers.push(offer.clone());
            self.offers.len() as u32 - 1
        })
    }

    pub fn unlabelled(&self, width: usize) -> u32 {
        self.unlabelled[width - 1]
    }

    pub fn is_head(&self, offer: u32) -> bool {
        !self.offers[offer as usize].heads.is_empty()
    }

    pub fn is_gap(&self, offer: u32) -> bool {
        !self.offers[offer as usize].gaps.is_empty()
    }

    /// Roughly.
    pub fn bytes(&self) -> usize {
        400 * self.offers.len()
    }

    /// Visits each labelling of a shape that the settings allow.
    pub fn combine(&self, head: u32, slots: &[Slot], mut visit: impl FnMut(RuleLabels)) {
        let mut heads = &self.offers[head as usize].heads[..];
        if slots.is_empty() && self.settings.heads == Heads::LowestIfGapless {
            heads = &heads[..1];
        }
        self.fill(slots, 0, self.settings.max_x_gaps, [X; _], &mut |mut labels| {
            for &head in heads {
                labels[HEAD] = head;
                visit(labels);
            }
        });
    }

    fn fill(
        &self,
        slots: &[Slot],
        next: usize,
        x_left: usize,
        mut labels: RuleLabels,
        visit: &mut impl FnMut(RuleLabels),
    ) {
        let Some(slot) = slots.get(next) else { return visit(labels) };
        for &label in &self.offers[slot.offer as usize].gaps {
            let Some(x_left) = x_left.checked_sub(usize::from(label == X)) else { continue };
            if !slot.touches_previous || self.may_touch(labels[next - 1], label) {
                labels[next] = label;
                self.fill(slots, next + 1, x_left, labels, visit);
            }
        }
    }

    fn may_touch(&self, left: Label, right: Label) -> bool {
        match self.settings.touching {
            Touching::Never => false,
            Touching::OneLabelled => left != X || right != X,
            Touching::BothLabelled => left != X && right != X,
            Touching::Always => true,
        }
    }
}
