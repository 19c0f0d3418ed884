//! Activations, and the pool that recycles their memory.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// Floats in a cache line.
const LINE: usize = 16;

/// Idle buffers, by the logarithm of their size.
type Shelves = Mutex<[Vec<Vec<f32>>; 32]>;

/// A fresh page costs more than most operations spend on it, so buffers go back here and not to the
/// allocator.
#[derive(Default)]
pub struct Pool(Arc<Shelves>);

impl Pool {
    /// A matrix that holds whatever its memory last held.
    pub fn scratch(&self, rows: usize, columns: usize) -> Matrix {
        let class = (rows * columns).div_ceil(LINE).next_power_of_two().ilog2() as usize;
        let idle = self.0.lock().unwrap_or_else(PoisonError::into_inner)[class].pop();
        let buffer = idle.unwrap_or_else(|| vec![0.0; (LINE << class) + LINE]);
        let start = buffer.as_ptr().align_offset(LINE * size_of::<f32>());
        Matrix { rows, columns, buffer, start, class, pool: Arc::downgrade(&self.0) }
    }

    pub fn zeros(&self, rows: usize, columns: usize) -> Matrix {
        let mut matrix = self.scratch(rows, columns);
        matrix.fill(0.0);
        matrix
    }
}

/// Row-major values that start on a cache line. It dereferences to them.
pub struct Matrix {
    rows: usize,
    columns: usize,
    buffer: Vec<f32>,
    start: usize,
    class: usize,
    pool: Weak<Shelves>,
}

impl Matrix {
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self[row * self.columns..][..self.columns]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let columns = self.columns;
        &mut self[row * columns..][..columns]
    }

    /// The first `rows` rows.
    #[inline]
    pub fn top(&self, rows: usize) -> &[f32] {
        &self[..rows * self.columns]
    }

    #[inline]
    pub fn top_mut(&mut self, rows: usize) -> &mut [f32] {
        let columns = self.columns;
        &mut self[..rows * columns]
    }
}

impl Deref for Matrix {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.buffer[self.start..][..self.rows * self.columns]
    }
}

impl DerefMut for Matrix {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[self.start..][..self.rows * self.columns]
    }
}

impl Drop for Matrix {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            pool.lock().unwrap_or_else(PoisonError::into_inner)[self.class]
                .push(std::mem::take(&mut self.buffer));
        }
    }
}
