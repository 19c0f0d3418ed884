//! The decoding loop. The host only enqueues steps: the words, the bans and the list of rows that are
//! still live stay on the device until the last sentence has ended.

use std::ops::Range;

use cudarc::driver::{CudaEvent, PinnedHostSlice};

use super::arguments::{
    AdvanceBeams, Bans, Beams, Candidate, Choice, ChooseBest, DecoderStep, ExtendPrefixes, Layer, MAX_BEAM,
    Operand, Project, Recurrence, SampleTop, Sampling, Scores, Slot, Split, Step, Summary, THREADS,
    TILE_COLUMNS, WARP, WORD_BITS,
};
use super::device::Device;
use super::matrix::{Matrix, SplitMatrices, Weight, check_shapes, layer};
use super::memory::{Buffer, In, Out};
use super::{gru_grid, tile_grid};
use crate::backend::noise::NoiseKey;
use crate::backend::{Decoded, Decoder, END, Request, Search, Start};
use crate::error::{Result, require};

/// A step's number and a word's share the 32 bits of a noise position.
const MAX_STEPS: usize = 1 << (u32::BITS - WORD_BITS);
/// The host asks this often whether any row is live, and reads the answer as many steps later, so the
/// device always has work queued.
const STEPS_PER_LOOK: usize = 4;

/// Memory that decoding keeps from call to call.
pub struct Scratch {
    /// A batch is decoded in chunks of sentences that need about this many bytes.
    pub budget: usize,
    /// Each layer's states before and after a step, which swap places.
    states: SplitMatrices,
    /// The slots of even and of odd steps.
    slots: [Buffer<Slot>; 2],
    counts: Buffer<u32>,
    history: Buffer<Choice>,
    summaries: Buffer<Summary>,
    logits: Buffer<u32>,
    candidates: Buffer<Candidate>,
    totals: Buffer<f32>,
    banned: Buffer<u32>,
    unknown_budgets: Buffer<u32>,
    keys: Buffer<NoiseKey>,
    /// Receives one of `counts` without making the host wait.
    seen_count: PinnedHostSlice<u8>,
}

impl Scratch {
    pub fn new(device: &Device) -> Result<Self> {
        let stream = &device.stream;
        Ok(Self {
            budget: 256 << 20,
            states: SplitMatrices::new(device, 0, 0, 0)?,
            slots: [Buffer::new(stream, 0)?, Buffer::new(stream, 0)?],
            counts: Buffer::new(stream, 0)?,
            history: Buffer::new(stream, 0)?,
            summaries: Buffer::new(stream, 0)?,
            logits: Buffer::new(stream, 0)?,
            candidates: Buffer::new(stream, 0)?,
            totals: Buffer::new(stream, 0)?,
            banned: Buffer::new(stream, 0)?,
            unknown_budgets: Buffer::new(stream, 0)?,
            keys: Buffer::new(stream, 0)?,
            // SAFETY: it is read only after a copy has filled it.
            seen_count: unsafe { stream.context().alloc_pinned_with_flags(size_of::<u32>(), 0) }?,
        })
    }
}

/// Which kernels end a step.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// The projection's own argmax, with noise if there is a temperature. No logits are stored.
    Fused,
    Top {
        top_k: u32,
        top_p: f32,
    },
    Beam,
}

/// A request whose shapes have been checked, in the kernels' terms.
struct Plan<'a> {
    device: &'a Device,
    start: &'a Start<Matrix>,
    request: &'a Request<'a>,
    embedding: Operand,
    /// The input and the recurrent product of each GRU.
    layers: Vec<[Layer; 2]>,
    output: Layer,
    hidden: usize,
    tiles: usize,
    steps: usize,
    method: Method,
    temperature: Option<f32>,
    /// Rows for each sentence.
    width: usize,
}

pub fn run(
    device: &Device,
    scratch: &mut Scratch,
    decoder: &Decoder<'_, Weight>,
    start: &Start<Matrix>,
    request: &Request<'_>,
) -> Result<Vec<Decoded>> {
    let plan = Plan::new(device, decoder, start, request)?;
    scratch.banned.set(&plan.banned_bits())?;
    let sentences = start.states.rows;
    let chunk = (scratch.budget / (plan.width * plan.row_bytes())).max(1);
    let mut decoded = Vec::with_capacity(sentences);
    for first in (0..sentences).step_by(chunk) {
        decoded.extend(plan.decode(scratch, first..sentences.min(first + chunk))?);
    }
    Ok(decoded)
}

impl<'a> Plan<'a> {
    fn new(
        device: &'a Device,
        decoder: &Decoder<'_, Weight>,
        start: &'a Start<Matrix>,
        request: &'a Request<'a>,
    ) -> Result<Self> {
        let (vocabulary, hidden) = (decoder.output.weight.rows, decoder.output.weight.columns);
        let (method, temperature, width) = match request.search {
            Search::Greedy => (Method::Fused, None, 1),
            Search::Beam { width } => (Method::Beam, None, width),
            Search::Sample { temperature, top_k, top_p } => {
                let top_k = top_k.filter(|&k| k < vocabulary).unwrap_or(0) as u32;
                let top_p = top_p.unwrap_or(1.0);
                let method =
                    if top_k > 0 || top_p < 1.0 { Method::Top { top_k, top_p } } else { Method::Fused };
                // The kernels take its reciprocal, which must be finite.
                (method, Some(temperature.max(f32::MIN_POSITIVE)), 1)
            }
        };
        require!(vocabulary <= 1 << WORD_BITS, "CUDA takes vocabularies of up to {} words", 1 << WORD_BITS);
        require!(request.max_words < MAX_STEPS, "CUDA decodes fewer than {MAX_STEPS} words a sentence");
        require!((1..=MAX_BEAM as usize).contains(&width), "CUDA takes beams of width 1 to {MAX_BEAM}");

        let sentences = start.states.rows;
        let fit = !decoder.layers.is_empty()
            && decoder.embedding.rows >= vocabulary
            && start.states.columns == decoder.layers.len() * hidden
            && start.conditioning.as_ref().is_none_or(|matrix| matrix.shape() == [sentences, 3 * hidden])
            && request.unknown_budgets.len() >= sentences
            && (temperature.is_none() || request.keys.len() >= sentences);
        check_shapes("decoder", fit)?;
        let mut layers = Vec::new();
        for gru in &decoder.layers {
            let inputs = if layers.is_empty() { decoder.embedding.columns } else { hidden };
            layers.push([layer(&gru.input, 3 * hidden, inputs)?, layer(&gru.recurrent, 3 * hidden, hidden)?]);
        }
        Ok(Self {
            device,
            start,
            request,
            embedding: decoder.embedding.operand(),
            layers,
            output: layer(&decoder.output, vocabulary, hidden)?,
            hidden,
            tiles: vocabulary.div_ceil(TILE_COLUMNS as usize),
            steps: request.max_words + 1,
            method,
            temperature,
            width,
        })
    }

    /// The bits of [`Bans::words`].
    fn banned_bits(&self) -> Vec<u32> {
        let (vocabulary, padded) = (self.output.outputs, self.tiles as u32 * TILE_COLUMNS);
        let mut bits = vec![0; padded as usize / 32];
        let banned = self.request.banned.iter().copied().filter(|&word| word < vocabulary);
        for word in banned.chain(vocabulary..padded) {
            bits[word as usize / 32] |= 1 << (word % 32);
        }
        bits
    }

    fn logits_per_row(&self) -> usize {
        if self.method == Method::Fused { 0 } else { self.tiles * TILE_COLUMNS as usize }
    }

    /// The scratch memory that a row needs, but for a few words.
    fn row_bytes(&self) -> usize {
        2 * self.layers.len() * SplitMatrices::row_bytes(self.hidden)
            + self.steps * size_of::<Choice>()
            + self.tiles * size_of::<Summary>()
            + self.logits_per_row() * size_of::<u32>()
            + self.width * size_of::<Candidate>()
    }

    /// The states of a layer as step `number` finds them.
    fn states(&self, scratch: &Scratch, layer: usize, number: usize) -> Operand {
        scratch.states.operand(2 * layer + number % 2)
    }

    fn decode(&self, scratch: &mut Scratch, sentences: Range<usize>) -> Result<Vec<Decoded>> {
        self.prepare(scratch, sentences.clone())?;
        let mut steps = 0;
        let mut look: Option<CudaEvent> = None;
        while steps < self.steps {
            self.enqueue_step(scratch, sentences.clone(), steps)?;
            steps += 1;
            if steps % STEPS_PER_LOOK == 0 {
                if let Some(copied) = &look {
                    copied.synchronize()?;
                    if scratch.seen_count.as_slice()? == 0u32.to_ne_bytes() {
                        break;
                    }
                }
                self.device.stream.memcpy_dtoh(&scratch.counts.view(steps, 1), &mut scratch.seen_count)?;
                look = Some(self.device.stream.record_event(None)?);
            }
        }
        let rows = sentences.len() * self.width;
        let history = scratch.history.download(steps * rows)?;
        let best_rows = (0..rows).step_by(self.width);
        Ok(best_rows.map(|row| self.read_sentence(history[row..].iter().step_by(rows))).collect())
    }

    /// Sizes the scratch for a chunk, and gives each sentence one live row that reads [`END`].
    fn prepare(&self, scratch: &mut Scratch, sentences: Range<usize>) -> Result<()> {
        let rows = sentences.len() * self.width;
        scratch.states.resize(2 * self.layers.len(), rows, self.hidden)?;
        scratch.history.resize(self.steps * rows)?;
        scratch.summaries.resize(rows * self.tiles)?;
        scratch.logits.resize(rows * self.logits_per_row())?;
        scratch.unknown_budgets.set(&self.request.unknown_budgets[sentences.clone()])?;
        if self.temperature.is_some() {
            scratch.keys.set(&self.request.keys[sentences.clone()])?;
        }
        if self.method == Method::Beam {
            scratch.candidates.set_zeros(rows * self.width)?;
            scratch.totals.set_zeros(rows)?;
        }

        // Slots past the count are never read; they only make room for the steps to come.
        let first_slot = |sentence| Slot { row: sentence * self.width as u32, source: sentence, input: END };
        scratch.slots[0].set(&(0..rows as u32).map(first_slot).collect::<Vec<_>>())?;
        scratch.slots[1].resize(rows)?;
        let mut counts = vec![0; self.steps + 1];
        counts[0] = sentences.len() as u32;
        scratch.counts.set(&counts)?;

        for layer in 0..self.layers.len() {
            let from =
                self.start.states.view(sentences.start, layer * self.hidden..(layer + 1) * self.hidden);
            let split = Split { from, into: self.states(scratch, layer, 0) };
            // SAFETY: both sides have a row of `hidden` columns for each sentence of the chunk.
            unsafe { self.device.launch([sentences.len(), 1], split) }?;
        }
        Ok(())
    }

    fn enqueue_step(&self, scratch: &Scratch, sentences: Range<usize>, number: usize) -> Result<()> {
        let rows = sentences.len() * self.width;
        let step = Step {
            live: scratch.slots[number % 2].input(0),
            next: scratch.slots[1 - number % 2].output(0),
            counts: scratch.counts.output(0),
            history: scratch.history.output(0),
            rows: rows as u32,
            width: self.width as u32,
            number: number as u32,
        };
        let states = self.enqueue_layers(scratch, step, sentences.start)?;
        self.enqueue_search(scratch, step, states)
    }

    /// Returns the top layer's new states.
    fn enqueue_layers(&self, scratch: &Scratch, step: Step, first_sentence: usize) -> Result<Operand> {
        let number = step.number as usize;
        let mut x = self.embedding;
        for (index, &[input, layer]) in self.layers.iter().enumerate() {
            let lowest = index == 0;
            let conditioning = match &self.start.conditioning {
                Some(matrix) if lowest => matrix.values.input(first_sentence * matrix.columns),
                _ => In::NULL,
            };
            let (before, after) =
                (self.states(scratch, index, number), self.states(scratch, index, number + 1));
            let recurrence = Recurrence { layer, before, after };
            let arguments = DecoderStep { step, recurrence, x, input, conditioning, lowest };
            // SAFETY: `new` checked the layers and `prepare` sized the states. Slots hold rows of the chunk
            // and words of the vocabulary, each of which has an embedding.
            unsafe { self.device.launch(gru_grid(step.rows as usize, self.hidden), arguments) }?;
            x = after;
        }
        Ok(x)
    }

    fn enqueue_search(&self, scratch: &Scratch, step: Step, states: Operand) -> Result<()> {
        let (device, rows, fused) = (self.device, step.rows as usize, self.method == Method::Fused);
        let scores = Scores {
            summaries: scratch.summaries.output(0),
            logits: if fused { Out::NULL } else { scratch.logits.output(0) },
            tiles: self.tiles as u32,
        };
        let noiseless = Sampling { keys: In::NULL, temperature: 1.0 };
        let keys = scratch.keys.input(0);
        let sampling = self.temperature.map_or(noiseless, |temperature| Sampling { keys, temperature });
        let project = Project {
            step,
            states,
            output: self.output,
            bans: Bans {
                words: scratch.banned.input(0),
                unknown_budgets: scratch.unknown_budgets.input(0),
                no_repeat_ngram: self.request.no_repeat_ngram.map_or(0, |n| n.min(MAX_STEPS + 1) as u32),
            },
            // Top-k and top-p rank the plain logits, and add their noise after the cut.
            sampling: if fused { sampling } else { noiseless },
            scores,
            normalize: self.request.log_probs || self.method == Method::Beam,
        };
        // SAFETY: `prepare` sized each buffer that this method uses for `rows` slots and for all steps,
        // and a step has at most one slot for each row.
        unsafe {
            device.launch(tile_grid(rows, self.output.outputs as usize), project)?;
            match self.method {
                Method::Fused => {
                    device.launch([rows.div_ceil((THREADS / WARP) as usize), 1], ChooseBest { step, scores })
                }
                Method::Top { top_k, top_p } => {
                    device.launch([rows, 1], SampleTop { step, scores, sampling, top_k, top_p })
                }
                Method::Beam => {
                    let beams =
                        Beams { candidates: scratch.candidates.output(0), totals: scratch.totals.output(0) };
                    device.launch([rows, 1], ExtendPrefixes { step, scores, beams })?;
                    device.launch([rows / self.width, 1], AdvanceBeams { step, beams })
                }
            }
        }
    }

    /// Reads a row's choices up to its end. What follows that was never written.
    fn read_sentence<'c>(&self, choices: impl Iterator<Item = &'c Choice>) -> Decoded {
        let mut sentence = Decoded::default();
        for choice in choices {
            sentence.finished = choice.word == END;
            if !sentence.finished && sentence.words.len() == self.request.max_words {
                break;
            }
            if self.request.log_probs {
                sentence.log_probs.push(choice.log_prob);
            }
            if sentence.finished {
                break;
            }
            sentence.words.push(choice.word);
        }
        sentence
    }
}
