//! Choosing a screen's transform and depths from typical states. These decide its speed, never its
//! results.

use nalgebra::{DMatrix, DVector};

use super::{DEPTH_STEP, PROFILES};

/// What looking at a word that passes the screen costs, in terms of the screen for one word.
const RESCORE_COST: f64 = 3000.0;
/// Sampling must look at words this many nats under the best, so depths are fitted to that.
const SAMPLING_REACH: f64 = 2.2;
/// The share of the mean variance added to every direction, which keeps `T` well conditioned.
const RIDGE: f64 = 0.01;

/// Rows of `width` values, as the columns of a matrix.
pub fn columns<T: Copy + Into<f64>>(values: &[T], width: usize) -> DMatrix<f64> {
    DMatrix::from_iterator(width, values.len() / width, values.iter().map(|&value| value.into()))
}

/// The mean of rows of `width` values, and their covariance with a ridge, scaled to a trace near `width`.
pub fn moments<T: Copy + Into<f64>>(values: &[T], width: usize) -> (DVector<f64>, DMatrix<f64>) {
    let count = (values.len() / width) as f64;
    let (mut mean, mut second) = (DVector::zeros(width), DMatrix::zeros(width, width));
    for chunk in values.chunks(1024 * width).map(|chunk| columns(chunk, width)) {
        mean += chunk.column_sum() / count;
        second.gemm(1.0 / count, &chunk, &chunk.transpose(), 1.0);
    }
    let floor = 1e-6 * second.trace() + 1e-12;
    let covariance = second - &mean * mean.transpose();
    let scale = width as f64 / covariance.trace().max(floor);
    (mean, covariance * scale + DMatrix::identity(width, width) * RIDGE)
}

/// The `T` that makes the covariances of `t` and of `u` one diagonal matrix, largest entry first.
/// Cauchy-Schwarz is tightest when its two vectors have the same shape.
pub fn balancing(states: DMatrix<f64>, words: &DMatrix<f64>) -> DMatrix<f64> {
    let root = states.cholesky().expect("the ridge makes it positive definite").unpack();
    let eigen = (root.transpose() * words * &root).symmetric_eigen();
    let mut order: Vec<usize> = (0..root.nrows()).collect();
    order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    let scaled: Vec<_> =
        order.iter().map(|&k| eigen.eigenvectors.column(k) * eigen.eigenvalues[k].powf(0.25)).collect();
    root.tr_solve_lower_triangular(&DMatrix::from_columns(&scaled))
        .expect("the diagonal is positive")
        .transpose()
}

/// Follows the scan over some states, to choose each table's depth.
pub struct Rehearsal {
    /// `t`, one state a row.
    states: DMatrix<f64>,
    /// `‖t[d..]‖` of each state, for each depth from 0.
    tails: Vec<DVector<f64>>,
    /// Each state's best logit so far, less `m·h`.
    best: DVector<f64>,
}

impl Rehearsal {
    pub fn new(states: DMatrix<f64>) -> Self {
        let tail =
            |depth| states.columns_range(depth..).map(|value| value * value).column_sum().map(f64::sqrt);
        let tails = (0..=states.ncols()).step_by(DEPTH_STEP).map(tail).collect();
        Self { best: DVector::from_element(states.nrows(), f64::NEG_INFINITY), states, tails }
    }

    /// Deals the states into equal shares by their leads, lowest first, each with its lowest lead.
    pub fn by_lead(&self, norm_weight: f64) -> [(f64, Self); PROFILES] {
        let leads = &self.best - &self.tails[0] * norm_weight;
        let mut order: Vec<usize> = (0..leads.len()).collect();
        order.sort_by(|&a, &b| leads[a].total_cmp(&leads[b]));
        std::array::from_fn(|profile| {
            let rows =
                &order[profile * order.len() / PROFILES..((profile + 1) * order.len()).div_ceil(PROFILES)];
            (
                leads[rows[0]],
                Self { best: self.best.select_rows(rows), ..Self::new(self.states.select_rows(rows)) },
            )
        })
    }

    /// The depth at which terms and rescoring together cost least. `words` has `u` in its columns.
    pub fn depth(&mut self, words: &DMatrix<f64>, biases: &[f64]) -> usize {
        let mut partial = DMatrix::from_fn(self.states.nrows(), biases.len(), |_, word| biases[word]);
        for logits in (&partial + &self.states * words).column_iter() {
            self.best.zip_apply(&logits, |best, logit| *best = best.max(logit));
        }
        let mut cheapest = (f64::INFINITY, 0);
        for (level, tails) in self.tails.iter().enumerate().skip(1) {
            let depth = level * DEPTH_STEP;
            if depth as f64 >= cheapest.0 {
                break;
            }
            let terms = depth - DEPTH_STEP..depth;
            partial.gemm(1.0, &self.states.columns_range(terms.clone()), &words.rows_range(terms), 1.0);
            let survivors = partial.column_iter().zip(words.column_iter()).map(|(partial, word)| {
                let tail = word.rows_range(depth..).norm();
                let bounds =
                    partial.iter().zip(tails).map(|(partial, state_tail)| partial + tail * state_tail);
                bounds.zip(&self.best).filter(|&(bound, best)| bound + SAMPLING_REACH >= *best).count()
            });
            let cost = depth as f64 + RESCORE_COST * survivors.sum::<usize>() as f64 / partial.len() as f64;
            if cost < cheapest.0 {
                cheapest = (cost, depth);
            }
        }
        cheapest.1
    }
}
