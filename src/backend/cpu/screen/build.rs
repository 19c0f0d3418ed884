//! Making a screen's tables. All of it is in f64, from the fp16 values that the scan will use.

use half::f16;
use nalgebra::{DMatrix, DVector};

use super::fit::{Rehearsal, balancing, columns, moments};
use super::{
    BAND_STEP, DEPTH_STEP, HEADER_ROWS, OPENING_BANDS, OutputLayer, PANEL, Screen, Table, WORD_NORM,
    band_words, panel_rows,
};
use crate::backend::Affine;
use crate::backend::cpu::weight::Weight;
use crate::store::Tensor;

const REHEARSED_STATES: usize = 1536;
/// How much of `‖u‖·‖t‖` a word must typically lead by to clear the rest, as measured on SNLI.
const NEEDED_LEAD: f64 = 0.45;
/// The largest weight for which two products with unsigned bytes cannot saturate an `i16`.
const MAX_QUANTUM: f64 = 64.0;

/// Rounds to fp16 in place, so that all that follows is derived from what is stored.
fn round<'a>(values: impl Iterator<Item = &'a mut f64>) {
    values.for_each(|value| *value = f16::from_f64(value.clamp(f16::MIN.into(), f16::MAX.into())).into());
}

fn halves(values: &[f64], width: usize) -> Tensor<f16> {
    Tensor::from_values(&values.iter().map(|&value| f16::from_f64(value)).collect::<Vec<_>>(), width)
}

/// Sums `value` over the first two and over the last two of every four entries.
fn by_half<T: Copy>(entries: &[T], value: impl Fn(T) -> f64) -> [f64; 2] {
    [0, 2].map(|half| entries.chunks(4).map(|quad| value(quad[half]) + value(quad[half + 1])).sum())
}

/// The finest scale `s`, with its `q`, that keeps within [`MAX_QUANTUM`] and [`WORD_NORM`].
fn quantize(terms: &[f64]) -> (f32, Vec<i8>) {
    let limit = f64::from(WORD_NORM);
    let longer_half = |squares: [f64; 2]| squares[0].max(squares[1]).sqrt();
    let largest = terms.iter().fold(1e-20, |largest: f64, term| largest.max(term.abs()));
    let mut scale =
        (largest / MAX_QUANTUM).max(longer_half(by_half(terms, |term| term * term)) / limit) as f32;
    loop {
        let quanta: Vec<i8> = terms.iter().map(|term| (term / f64::from(scale)).round() as i8).collect();
        if longer_half(by_half(&quanta, |quantum| f64::from(quantum).powi(2))) <= limit {
            return (scale, quanta);
        }
        scale *= 1.01;
    }
}

/// The tables of the opening bands or of one profile, as they are made.
#[derive(Default)]
struct Tables {
    depths: Vec<u32>,
    slack: Vec<f32>,
    cells: Vec<u32>,
}

impl Tables {
    /// `words` has `u` in its columns.
    fn add(&mut self, rehearsal: &mut Rehearsal, words: &DMatrix<f64>, biases: &[f64]) {
        let depth = rehearsal.depth(words, biases);
        let mut slack = [0f32; 2];
        for first in (0..biases.len().next_multiple_of(BAND_STEP)).step_by(PANEL) {
            let mut rows = vec![[0; PANEL]; panel_rows(depth)];
            // Lanes past the vocabulary's end never reach a real word's score.
            rows[2].fill((-1e30f32).to_bits());
            for (lane, (word, &bias)) in words.column_iter().zip(biases).skip(first).take(PANEL).enumerate() {
                let terms = &word.as_slice()[..depth];
                let (scale, quanta) = quantize(terms);
                let quantized =
                    DVector::from_iterator(depth, quanta.iter().map(|&quantum| f64::from(quantum)));
                let error = (word.rows(0, depth) / f64::from(scale) - &quantized).norm();
                slack = [slack[0].max(error as f32), slack[1].max(quantized.norm() as f32)];
                let sums = by_half(&quanta, f64::from).map(|sum| sum as i16);
                let tail = word.rows_range(depth..).norm() as f32;
                let header: [u32; HEADER_ROWS] =
                    [scale.to_bits(), tail.to_bits(), (bias as f32).to_bits(), bytemuck::cast(sums)];
                let quads = quanta.as_chunks::<4>().0.iter().map(|&quad| bytemuck::cast(quad));
                rows.iter_mut().zip(header.into_iter().chain(quads)).for_each(|(row, cell)| row[lane] = cell);
            }
            self.cells.extend(rows.as_flattened());
        }
        self.depths.push(depth as u32);
        self.slack.extend(slack);
    }
}

impl Screen {
    /// `states` holds rows like those that the layer will be given.
    pub fn build(Affine { weight, bias }: OutputLayer<'_>, states: &[f32]) -> Self {
        let hidden = weight.columns();
        let padded = hidden.next_multiple_of(DEPTH_STEP);
        let ((center, state_covariance), (mut mean, word_covariance)) =
            (moments(states, hidden), moments(weight, hidden));
        let mut transform = balancing(state_covariance, &word_covariance);
        round(transform.iter_mut().chain(mean.iter_mut()));
        let dual = transform
            .transpose()
            .try_inverse()
            .expect("the ridge keeps it invertible")
            .resize_vertically(padded, 0.0);
        let transform = transform.resize_vertically(padded, 0.0);
        let mut offset = -&transform * center;
        round(offset.iter_mut());

        let mut transformed =
            &transform * columns(&states[..states.len().min(REHEARSED_STATES * hidden)], hidden);
        transformed.column_iter_mut().for_each(|mut state| state += &offset);
        let (mut longest_w, mut longest_u) = (0f64, 0f64);
        let mut bands = band_words(weight.rows()).map(|band| {
            let mut rows = columns(&weight[band.start * hidden..band.end * hidden], hidden);
            longest_w = rows.column_iter().fold(longest_w, |longest, row| longest.max(row.norm()));
            rows.column_iter_mut().for_each(|mut row| row -= &mean);
            let words = &dual * rows;
            longest_u = words.column_iter().fold(longest_u, |longest, word| longest.max(word.norm()));
            let biases = bias[band]
                .iter()
                .zip(words.column_iter())
                .map(|(&bias, word)| f64::from(bias) - word.dot(&offset));
            (biases.collect::<Vec<_>>(), words)
        });

        let (mut rehearsal, mut opening, mut typical_u) =
            (Rehearsal::new(transformed.transpose()), Tables::default(), 0.0);
        for (biases, words) in bands.by_ref().take(OPENING_BANDS) {
            opening.add(&mut rehearsal, &words, &biases);
            typical_u = words.norm() / (biases.len() as f64).sqrt();
        }
        let mut profiles = rehearsal
            .by_lead(NEEDED_LEAD * typical_u)
            .map(|(lead, rehearsal)| (lead, rehearsal, Tables::default()));
        for (biases, words) in bands {
            profiles.iter_mut().for_each(|(_, rehearsal, tables)| tables.add(rehearsal, &words, &biases));
        }
        let mut leads = profiles.each_ref().map(|&(lead, ..)| lead as f32);
        leads[0] = (NEEDED_LEAD * typical_u) as f32;
        let Tables { mut depths, mut slack, mut cells } = opening;
        for (.., tables) in profiles {
            depths.extend(tables.depths);
            slack.extend(tables.slack);
            cells.extend(tables.cells);
        }

        let largest_bias = bias.iter().fold(0f64, |largest, &bias| largest.max(f64::from(bias).abs()));
        // An f32 sum of n products is off by at most n * 2^-24 times the product of the two norms. That
        // covers `w·h`, `m·h` and `t`; the norms and the few operations of the bound itself are off by
        // the same share of terms that are at most twice `‖u‖·‖t‖`. The 32 pays for the rest.
        let rounding = (padded + 32) as f64 / f64::from(1 << 24);
        let margin = [
            2.0 * longest_w + longest_u * transform.norm(),
            4.0 * longest_u,
            2.0 * longest_u * offset.norm() + largest_bias,
        ];
        Self {
            transform: Weight::half(halves(transform.transpose().as_slice(), hidden)),
            offset: Weight::half(halves(offset.as_slice(), padded)),
            mean: halves(mean.as_slice(), hidden),
            margin: Tensor::from_values(&margin.map(|size| (rounding * size) as f32), 3),
            leads: Tensor::from_values(&leads, leads.len()),
            depths: Tensor::from_values(&depths, 1),
            slack: Tensor::from_values(&slack, 2),
            panels: Tensor::from_bytes(bytemuck::cast_slice(&cells), PANEL / 2),
            tables: Table::list(weight.rows(), &depths, &slack),
        }
    }
}
