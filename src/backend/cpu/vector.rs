//! Elementwise SIMD, written once for every instruction set.

use fearless_simd::prelude::*;
use half::f16;

use super::isa::Kernels;

/// The most f32 lanes that any instruction set has.
pub const MAX_LANES: usize = 16;

/// Adding 1.5 * 2^23 to a small number rounds it to an integer, and leaves that in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;

/// How weights are stored: fp16 for generation, f32 while training.
pub trait Stored: bytemuck::Pod + Send + Sync {
    /// Reads the first vector of `values`.
    fn load<S: Kernels>(simd: S, values: &[Self]) -> S::f32s;
}

impl Stored for f32 {
    #[inline(always)]
    fn load<S: Kernels>(simd: S, values: &[Self]) -> S::f32s {
        S::f32s::from_slice(simd, &values[..S::f32s::LEN])
    }
}

impl Stored for f16 {
    #[inline(always)]
    fn load<S: Kernels>(simd: S, values: &[Self]) -> S::f32s {
        simd.widen(values)
    }
}

/// One vector's place in a loop over slices. The last may be short; it goes through the same
/// instructions, so a value does not depend on where in a row it stands.
#[derive(Clone, Copy)]
pub struct At<S> {
    pub simd: S,
    pub offset: usize,
    pub count: usize,
}

impl<S: Kernels> At<S> {
    /// Lanes past the end are zero.
    #[inline(always)]
    pub fn load<T: Stored>(self, values: &[T]) -> S::f32s {
        self.load_or(values, T::zeroed())
    }

    #[inline(always)]
    pub fn load_or<T: Stored>(self, values: &[T], padding: T) -> S::f32s {
        let values = &values[self.offset..][..self.count];
        if self.count == S::f32s::LEN {
            return T::load(self.simd, values);
        }
        let mut padded = [padding; MAX_LANES];
        padded[..self.count].copy_from_slice(values);
        T::load(self.simd, &padded)
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f32], vector: S::f32s) {
        values[self.offset..][..self.count].copy_from_slice(&vector.as_slice()[..self.count]);
    }
}

/// Runs `$body` at each vector of `$len` elements.
macro_rules! for_lanes {
    ($simd:ident, $len:expr, |$at:ident| $body:expr) => {{
        let (len, lanes) = ($len, $crate::backend::cpu::vector::lanes($simd));
        for index in 0..len / lanes {
            let $at = $crate::backend::cpu::vector::At { simd: $simd, offset: index * lanes, count: lanes };
            $body;
        }
        if len % lanes != 0 {
            let $at = $crate::backend::cpu::vector::At {
                simd: $simd,
                offset: len - len % lanes,
                count: len % lanes,
            };
            $body;
        }
    }};
}
pub(crate) use for_lanes;

#[inline(always)]
pub fn lanes<S: Kernels>(_: S) -> usize {
    S::f32s::LEN
}

#[inline(always)]
pub fn splat<S: Kernels>(simd: S, value: f32) -> S::f32s {
    S::f32s::splat(simd, value)
}

/// Within 3e-7 of the true value, relatively, for `x` in -60..=60. Clamping there keeps subnormals,
/// which are slow, out of the products that follow.
#[inline(always)]
pub fn exp<S: Kernels>(simd: S, x: S::f32s) -> S::f32s {
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;
    let x = x.max(splat(simd, -60.0)).min(splat(simd, 60.0));
    let shifted = x.mul_add(splat(simd, std::f32::consts::LOG2_E), splat(simd, ROUNDER));
    let power = shifted - ROUNDER;
    let rest = power.mul_add(splat(simd, -LN_2_LOW), power.mul_add(splat(simd, -LN_2_HIGH), x));
    let mut series = splat(simd, 1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, splat(simd, coefficient));
    }
    S::f32s::from_bits(series.to_bits() + (shifted.to_bits() << 23))
}

#[inline(always)]
pub fn sigmoid<S: Kernels>(simd: S, x: S::f32s) -> S::f32s {
    splat(simd, 1.0) / (exp(simd, x * -1.0) + 1.0)
}

#[inline(always)]
pub fn tanh<S: Kernels>(simd: S, x: S::f32s) -> S::f32s {
    splat(simd, 2.0) / (exp(simd, x * -2.0) + 1.0) - 1.0
}

/// The positions of the bits that are set, lowest first.
#[inline(always)]
pub fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

/// `into += scale * x`.
#[inline(always)]
pub fn add_scaled<S: Kernels, T: Stored>(simd: S, into: &mut [f32], x: &[T], scale: f32) {
    let x = &x[..into.len()];
    for_lanes!(simd, into.len(), |at| {
        let sum = at.load(x).mul_add(splat(simd, scale), at.load(into));
        at.store(into, sum)
    });
}

#[inline(always)]
pub fn dot<S: Kernels, T: Stored>(simd: S, x: &[f32], y: &[T]) -> f32 {
    // Four sums hide the latency of the multiply-add.
    let lanes = S::f32s::LEN;
    let mut sums = [splat(simd, 0.0); 4];
    let (x_blocks, y_blocks) = (x.chunks_exact(4 * lanes), y.chunks_exact(4 * lanes));
    let (x_rest, y_rest) = (x_blocks.remainder(), y_blocks.remainder());
    for (x, y) in x_blocks.zip(y_blocks) {
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = f32::load(simd, &x[index * lanes..]).mul_add(T::load(simd, &y[index * lanes..]), *sum);
        }
    }
    for_lanes!(simd, x_rest.len(), |at| sums[0] = at.load(x_rest).mul_add(at.load(y_rest), sums[0]));
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum()
}

#[inline(always)]
pub fn max<S: Kernels>(simd: S, values: &[f32]) -> f32 {
    let mut max = splat(simd, f32::NEG_INFINITY);
    for_lanes!(simd, values.len(), |at| max = max.max(at.load_or(values, f32::NEG_INFINITY)));
    max.reduce_max()
}

/// The sum of `exp(scale * (logit - max))` over the logits that are at least `floor`.
#[inline(always)]
pub fn sum_exp_above<S: Kernels>(simd: S, logits: &[f32], max: f32, scale: f32, floor: f32) -> f32 {
    let (zero, mut sum) = (splat(simd, 0.0), splat(simd, 0.0));
    for_lanes!(simd, logits.len(), |at| {
        let logit = at.load_or(logits, f32::NEG_INFINITY);
        sum += logit.simd_ge(splat(simd, floor)).select(exp(simd, (logit - max) * scale), zero)
    });
    sum.reduce_sum()
}

/// The logarithm of the softmax's normaliser.
#[inline(always)]
pub fn log_sum_exp<S: Kernels>(simd: S, logits: &[f32]) -> f32 {
    let max = max(simd, logits);
    max + sum_exp_above(simd, logits, max, 1.0, f32::MIN).ln()
}
