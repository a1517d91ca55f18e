//! Turning 64 bytes into bit masks, on whichever vector unit the CPU has.
//!
//! Bit `i` of a mask speaks of byte `i`. The scanners are written once, over [`Lanes`].

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x64, u32x8};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// An instruction set that the scanners run on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kernel {
    /// x86-64 with AVX-512, from Ice Lake and Zen 4 on.
    Avx512,
    /// x86-64 with AVX2.
    Avx2,
    /// Any x86-64.
    Sse2,
    /// 64-bit Arm.
    Neon,
    /// Plain Rust, which the others are tested against.
    Portable,
}

impl Kernel {
    /// The kernels that this CPU can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> + Clone {
        [Self::Avx512, Self::Avx2, Self::Sse2, Self::Neon, Self::Portable]
            .into_iter()
            .filter(|kernel| *kernel == Self::Portable || kernel.level().is_some())
    }

    /// The name that `CHUNKMILL_KERNEL` knows it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Sse2 => "sse2",
            Self::Neon => "neon",
            Self::Portable => "portable",
        }
    }

    /// The kernel asked for here or in `CHUNKMILL_KERNEL`, or else the fastest.
    pub fn choose(asked: Option<Self>) -> Result<Self> {
        static FORCED: LazyLock<Option<String>> =
            LazyLock::new(|| std::env::var("CHUNKMILL_KERNEL").ok().filter(|name| !name.is_empty()));
        let name = asked.map(Self::name).or(FORCED.as_deref());
        Self::available().find(|kernel| name.is_none_or(|name| name == kernel.name())).ok_or_else(|| {
            let names: Vec<_> = Self::available().map(Self::name).collect();
            Error::InvalidOption(format!("CHUNKMILL_KERNEL must be one of {} on this CPU", names.join(", ")))
        })
    }

    fn level(self) -> Option<Level> {
        let best = Level::new();
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => best.as_avx512().map(Level::Avx512),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => best.as_avx2().map(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            Self::Sse2 => best.as_sse2().map(Level::Sse2),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => best.as_neon().map(Level::Neon),
            _ => None,
        }
    }

    pub(crate) fn run<P: Pass>(self, pass: P) -> P::Output {
        match self.level() {
            Some(level) => dispatch!(level, simd => pass.run(Vector(simd))),
            None => pass.run(Portable),
        }
    }
}

/// A loop over text. `run` must be `#[inline(always)]`, to be compiled for each instruction set.
pub(crate) trait Pass {
    type Output;
    fn run<L: Lanes>(self, lanes: L) -> Self::Output;
}

pub(crate) trait Lanes: Copy {
    /// Which bytes are among `bytes`.
    fn matches<const N: usize>(self, chunk: &[u8; 64], bytes: &[u8; N]) -> u64;

    /// Whether `byte` is anywhere in `chunks`. That is quicker to tell than where it is.
    fn holds(self, chunks: &[[u8; 64]], byte: u8) -> bool;

    /// Writes `base` plus the index of each set bit. What follows them in `out` is unspecified.
    /// `DENSE` says that most masks have more than a few.
    #[inline(always)]
    fn positions<const DENSE: bool>(self, mask: u64, base: u32, out: &mut [u32; 64]) {
        positions_in_fours(mask, base, out);
    }
}

/// Writing several at a time, needed or not, spares a mispredicted branch for each bit.
#[inline(always)]
fn positions_in_fours(mut mask: u64, base: u32, out: &mut [u32; 64]) {
    for group in out.as_chunks_mut::<4>().0 {
        for slot in group {
            *slot = base + mask.trailing_zeros();
            mask &= mask.wrapping_sub(1);
        }
        if mask == 0 {
            break;
        }
    }
}

/// For each byte, the indices of its set bits.
#[repr(align(32))]
struct SetBits([[u32; 8]; 256]);

static SET_BITS: SetBits = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0_usize);
    while byte < 256 {
        let (mut rest, mut slot) = (byte, 0);
        while rest != 0 {
            table[byte][slot] = rest.trailing_zeros();
            (rest, slot) = (rest & (rest - 1), slot + 1);
        }
        byte += 1;
    }
    SetBits(table)
};

#[derive(Clone, Copy)]
struct Portable;

impl Lanes for Portable {
    #[inline(always)]
    fn matches<const N: usize>(self, chunk: &[u8; 64], bytes: &[u8; N]) -> u64 {
        chunk.iter().rev().fold(0, |mask, each| mask << 1 | u64::from(bytes.contains(each)))
    }

    #[inline(always)]
    fn holds(self, chunks: &[[u8; 64]], byte: u8) -> bool {
        chunks.as_flattened().contains(&byte)
    }
}

#[derive(Clone, Copy)]
struct Vector<S>(S);

impl<S: Simd> Lanes for Vector<S> {
    #[inline(always)]
    fn matches<const N: usize>(self, chunk: &[u8; 64], bytes: &[u8; N]) -> u64 {
        let chunk = u8x64::load_array_ref(self.0, chunk);
        let mut found = chunk.simd_eq(u8x64::splat(self.0, bytes[0]));
        for &byte in &bytes[1..] {
            found |= chunk.simd_eq(u8x64::splat(self.0, byte));
        }
        found.to_bitmask()
    }

    #[inline(always)]
    fn holds(self, chunks: &[[u8; 64]], byte: u8) -> bool {
        let mut found = mask8x64::splat(self.0, false);
        for chunk in chunks {
            found |= u8x64::load_array_ref(self.0, chunk).simd_eq(u8x64::splat(self.0, byte));
        }
        found.any_true()
    }

    #[inline(always)]
    fn positions<const DENSE: bool>(self, mask: u64, base: u32, out: &mut [u32; 64]) {
        // Only AVX-512 packs bytes by a mask in one instruction.
        #[cfg(target_arch = "x86_64")]
        if self.0.level().as_avx512().is_some() {
            let simd = self.0;
            let indices = u8x64::from_fn(simd, |index| index as u8);
            let (low, high) = simd.widen_u8x64(indices.compress(mask8x64::from_bitmask(simd, mask)));
            let (first, second) = simd.widen_u16x32(low);
            (first + base).store_slice(&mut out[..16]);
            if mask.count_ones() > 16 {
                (second + base).store_slice(&mut out[16..32]);
            }
            if mask.count_ones() > 32 {
                let (third, fourth) = simd.widen_u16x32(high);
                (third + base).store_slice(&mut out[32..48]);
                (fourth + base).store_slice(&mut out[48..]);
            }
            return;
        }
        if !DENSE {
            return positions_in_fours(mask, base, out);
        }
        // This takes no branch, however many bits there are.
        let (mut at, mut base) = (0, u32x8::splat(self.0, base));
        for byte in mask.to_le_bytes() {
            let indices = u32x8::load_array_ref(self.0, &SET_BITS.0[usize::from(byte)]);
            (indices + base).store_slice(&mut out[at..at + 8]);
            (at, base) = (at + byte.count_ones() as usize, base + 8);
        }
    }
}
