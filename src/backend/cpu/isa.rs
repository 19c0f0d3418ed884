//! The instruction sets: choosing one at run time, and the few operations that differ between them.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::Level;
use fearless_simd::prelude::*;
#[cfg(target_arch = "x86_64")]
use fearless_simd::{Avx2, Avx512};
use half::f16;

use crate::error::{Error, Result};

#[cfg(target_arch = "x86_64")]
type Portable = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
type Portable = fearless_simd::Neon;

/// An instruction set that this processor has. Each variant holds the token that proves it.
#[derive(Clone, Copy)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    Portable(Portable),
}

impl Isa {
    /// Fastest first.
    pub fn supported() -> Vec<Self> {
        let level = Level::new();
        #[cfg(target_arch = "x86_64")]
        let all = [
            level.as_avx512().map(Self::Avx512),
            level.as_avx2().map(Self::Avx2),
            level.as_sse2().map(Self::Portable),
        ];
        #[cfg(target_arch = "aarch64")]
        let all = [level.as_neon().map(Self::Portable)];
        all.into_iter().flatten().collect()
    }

    /// The fastest, unless `SYNGRAFT_ISA` names another.
    pub fn choose() -> Result<Self> {
        let supported = Self::supported();
        let Some(wanted) = std::env::var_os("SYNGRAFT_ISA").filter(|name| !name.is_empty()) else {
            return Ok(supported[0]);
        };
        supported.iter().copied().find(|isa| wanted.eq_ignore_ascii_case(isa.name())).ok_or_else(|| {
            let names: Vec<_> = supported.iter().map(|isa| isa.name()).collect();
            Error::Options(format!(
                "SYNGRAFT_ISA is {wanted:?}, but this processor has only: {}",
                names.join(", ")
            ))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            Self::Portable(_) => "portable",
        }
    }
}

/// Compiles `$body` once for each instruction set, and runs the one for `$isa`. Whatever the body
/// calls with `$simd` must be `#[inline(always)]`, or it is compiled without those instructions.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::backend::cpu::isa::Isa::Avx512($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::backend::cpu::isa::Isa::Avx2($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $body,
            ),
            $crate::backend::cpu::isa::Isa::Portable($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $body,
            ),
        }
    };
}
pub(crate) use dispatch;

/// The inner steps of the matrix kernels. The defaults are portable.
///
/// A quad product multiplies, in each 32-bit lane, four unsigned bytes by four signed ones of at most
/// 64 in size. It may sum the first two and the last two apart, in wrapping 16-bit halves, which is
/// twice as fast without VNNI. The result is exact if each half's final sum fits in an `i16`.
pub trait Kernels: Simd {
    /// Converts one vector's worth of finite fp16 values.
    #[inline(always)]
    fn widen(self, halves: &[f16]) -> Self::f32s {
        let bits = Self::u32s::from_fn(
            self,
            #[inline(always)]
            |lane| u32::from(halves[lane].to_bits()),
        );
        // Moved into place, the exponent is 112 too small; a product fixes that, subnormals included.
        let moved = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
        Self::f32s::from_bits(moved) * f32::from_bits((127 + 112) << 23)
    }

    /// Starts fetching the cache line at any address, valid or not.
    #[inline(always)]
    fn prefetch<T>(self, _address: *const T) {
        // SAFETY: every x86-64 has SSE, and a prefetch never faults.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(_address.cast())
        };
    }

    /// Sums that start at -128 times each pair of `i16`s, cancelling an offset of 128 on unsigned bytes.
    #[inline(always)]
    fn quads_start(self, half_sums: Self::i32s) -> Self::i32s {
        (half_sums.bitcast::<Self::i16s>() * -128).bitcast()
    }

    #[inline(always)]
    fn quads_add(self, sums: Self::i32s, unsigned: Self::i32s, signed: Self::i32s) -> Self::i32s {
        let (unsigned, signed): (Self::i16s, Self::i16s) = (unsigned.bitcast(), signed.bitcast());
        let even = (unsigned & 0xff) * (signed << 8 >> 8);
        let odd = (unsigned >> 8 & 0xff) * (signed >> 8);
        (sums.bitcast::<Self::i16s>() + even + odd).bitcast()
    }

    #[inline(always)]
    fn quads_total(self, sums: Self::i32s) -> Self::i32s {
        (sums << 16 >> 16) + (sums >> 16)
    }
}

impl Kernels for Portable {}

#[cfg(target_arch = "x86_64")]
impl Kernels for Avx2 {
    #[inline(always)]
    fn widen(self, halves: &[f16]) -> Self::f32s {
        // SAFETY: `self` proves F16C, and the slice covers the 16 bytes that are read.
        unsafe { _mm256_cvtph_ps(_mm_loadu_si128(halves[..8].as_ptr().cast())) }.simd_into(self)
    }

    #[inline(always)]
    fn quads_add(self, sums: Self::i32s, unsigned: Self::i32s, signed: Self::i32s) -> Self::i32s {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_add_epi16(sums.into(), _mm256_maddubs_epi16(unsigned.into(), signed.into())) }
            .simd_into(self)
    }

    #[inline(always)]
    fn quads_total(self, sums: Self::i32s) -> Self::i32s {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_madd_epi16(sums.into(), _mm256_set1_epi16(1)) }.simd_into(self)
    }
}

#[cfg(target_arch = "x86_64")]
impl Kernels for Avx512 {
    #[inline(always)]
    fn widen(self, halves: &[f16]) -> Self::f32s {
        // SAFETY: `self` proves AVX-512F, and the slice covers the 32 bytes that are read.
        unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(halves[..16].as_ptr().cast())) }.simd_into(self)
    }

    #[inline(always)]
    fn quads_start(self, half_sums: Self::i32s) -> Self::i32s {
        // SAFETY: `self` proves AVX-512BW.
        unsafe { _mm512_madd_epi16(half_sums.into(), _mm512_set1_epi16(-128)) }.simd_into(self)
    }

    #[inline(always)]
    fn quads_add(self, sums: Self::i32s, unsigned: Self::i32s, signed: Self::i32s) -> Self::i32s {
        // SAFETY: `self` proves AVX-512 VNNI.
        unsafe { _mm512_dpbusd_epi32(sums.into(), unsigned.into(), signed.into()) }.simd_into(self)
    }

    #[inline(always)]
    fn quads_total(self, sums: Self::i32s) -> Self::i32s {
        sums
    }
}
