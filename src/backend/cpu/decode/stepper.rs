//! One step of the decoder's GRUs, for rows that belong to any sentences at any positions.

use std::sync::OnceLock;

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::backend::cpu::Cpu;
use crate::backend::cpu::gru::cell;
use crate::backend::cpu::isa::{Isa, Kernels, dispatch};
use crate::backend::cpu::matrix::Matrix;
use crate::backend::cpu::vector::for_lanes;
use crate::backend::cpu::weight::{Layer, Weight, WordProduct};
use crate::backend::{Decoder, END, Start};

/// The most memory spent on remembering words' input products. Words are sorted by frequency, so the
/// first few thousand cover nearly all text.
const REMEMBERED_BYTES: usize = 12 << 20;

#[derive(Clone, Copy)]
pub struct Input {
    sentence: usize,
    word: usize,
}

impl Input {
    pub fn after(sentence: usize, history: &[u32]) -> Self {
        Self { sentence, word: history.last().copied().unwrap_or(END) as usize }
    }
}

struct Level<'a> {
    input: Layer<'a>,
    recurrent: Layer<'a>,
    states: Matrix,
}

pub struct Stepper<'a> {
    pub isa: Isa,
    start: &'a Start<Matrix>,
    embedding: &'a [f16],
    remembered: &'a [WordProduct],
    levels: Vec<Level<'a>>,
    inputs: Vec<Input>,
    /// The rows whose word's input product is not remembered.
    missing: Vec<usize>,
    embedded: Matrix,
    gates: Matrix,
    products: Matrix,
}

impl<'a> Stepper<'a> {
    pub fn new(cpu: &Cpu, decoder: &Decoder<'a, Weight>, start: &'a Start<Matrix>, rows: usize) -> Self {
        let hidden = decoder.output.weight.columns();
        let levels = decoder.layers.iter().map(|layer| Level {
            input: Layer::new(cpu, &layer.input),
            recurrent: Layer::new(cpu, &layer.recurrent),
            states: cpu.pool.scratch(rows, hidden),
        });
        let words = decoder.embedding.rows().min(REMEMBERED_BYTES / (3 * hidden * size_of::<f32>()));
        Self {
            isa: cpu.isa,
            start,
            embedding: &decoder.embedding.stored().values,
            remembered: decoder.layers[0]
                .input
                .weight
                .stored()
                .word_products
                .get_or_init(|| vec![OnceLock::new(); words].into()),
            levels: levels.collect(),
            inputs: Vec::with_capacity(rows),
            missing: Vec::with_capacity(rows),
            embedded: cpu.pool.scratch(rows, decoder.embedding.columns()),
            gates: cpu.pool.scratch(rows, 3 * hidden),
            products: cpu.pool.scratch(rows, 3 * hidden),
        }
    }

    pub fn rows(&self) -> usize {
        self.gates.rows()
    }

    /// Gives `row` the first state of `sentence`.
    pub fn begin(&mut self, row: usize, sentence: usize) {
        let first = self.start.states.row(sentence).chunks(self.gates.columns() / 3);
        self.levels
            .iter_mut()
            .zip(first)
            .for_each(|(level, state)| level.states.row_mut(row).copy_from_slice(state));
    }

    pub fn copy_row(&mut self, from: usize, to: usize) {
        for Level { states, .. } in &mut self.levels {
            let hidden = states.columns();
            states.copy_within(from * hidden..(from + 1) * hidden, to * hidden);
        }
    }

    /// Gives each row the state that the row named in `sources` had.
    pub fn gather(&mut self, sources: &[usize]) {
        for Level { states, .. } in &mut self.levels {
            for (to, &source) in self.products.chunks_mut(states.columns()).zip(sources) {
                to.copy_from_slice(states.row(source));
            }
            let gathered = states.top_mut(sources.len());
            gathered.copy_from_slice(&self.products[..gathered.len()]);
        }
    }

    /// Feeds one word to each of the first rows, and returns their top states.
    pub fn step(&mut self, inputs: impl Iterator<Item = Input>) -> &[f32] {
        self.inputs.clear();
        self.inputs.extend(inputs);
        let rows = self.inputs.len();
        dispatch!(self.isa, simd => self.word_gates(simd));
        let mut below: Option<&Matrix> = None;
        for level in &mut self.levels {
            if let Some(below) = below {
                level.input.apply(below, self.gates.top_mut(rows));
            }
            level.recurrent.apply(&level.states, self.products.top_mut(rows));
            dispatch!(self.isa, simd => for row in 0..rows {
                cell(simd, self.gates.row(row), self.products.row(row), level.states.row_mut(row), None);
            });
            below = Some(&level.states);
        }
        below.expect("a decoder has a layer").top(rows)
    }

    /// Fills `gates` with the lowest layer's input product.
    #[inline(always)]
    fn word_gates<S: Kernels>(&mut self, simd: S) {
        let (embed, start) = (self.embedded.columns(), self.start);
        self.missing.clear();
        for (row, input) in self.inputs.iter().enumerate() {
            if let Some(product) = self.remembered.get(input.word).and_then(OnceLock::get) {
                condition(simd, self.gates.row_mut(row), product, start, input.sentence);
            } else {
                self.embedding[input.word * embed..][..embed]
                    .convert_to_f32_slice(self.embedded.row_mut(self.missing.len()));
                self.missing.push(row);
            }
        }
        self.levels[0].input.apply(&self.embedded, self.products.top_mut(self.missing.len()));
        for (product, &row) in self.products.chunks(self.gates.columns()).zip(&self.missing) {
            let Input { sentence, word } = self.inputs[row];
            condition(simd, self.gates.row_mut(row), product, start, sentence);
            if let Some(memory) = self.remembered.get(word) {
                memory.get_or_init(|| product.into());
            }
        }
    }
}

/// A word's product, plus its sentence's conditioning if there is any.
#[inline(always)]
fn condition<S: Kernels>(
    simd: S,
    gates: &mut [f32],
    product: &[f32],
    start: &Start<Matrix>,
    sentence: usize,
) {
    let Some(conditioning) = &start.conditioning else { return gates.copy_from_slice(product) };
    let (product, conditioning) = (&product[..gates.len()], &conditioning.row(sentence)[..gates.len()]);
    for_lanes!(simd, gates.len(), |at| at.store(gates, at.load(product) + at.load(conditioning)));
}
