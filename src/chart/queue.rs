//! The entries of best-first queues.

/// A score and an index in one integer: the greatest has the best score and, among equals, the lowest index.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Queued(u64);

/// Makes the bits of floats sort as signed integers. It is its own inverse.
fn flip_negative(bits: u32) -> u32 {
    bits ^ (((bits as i32) >> 31) as u32 >> 1)
}

impl Queued {
    const SIGN: u32 = 1 << 31;

    pub fn new(score: f32, index: usize) -> Self {
        Self(u64::from(flip_negative(score.to_bits()) ^ Self::SIGN) << 32 | u64::from(!(index as u32)))
    }

    pub fn score(self) -> f32 {
        f32::from_bits(flip_negative((self.0 >> 32) as u32 ^ Self::SIGN))
    }

    pub fn index(self) -> usize {
        !(self.0 as u32) as usize
    }
}
