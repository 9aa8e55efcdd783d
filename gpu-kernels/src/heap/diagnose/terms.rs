//! The terms of a request on a checked heap.

use crate::layout::guard::POISON;

/// What a request wants besides its size, in one register: its alignment in the low 31 bits, and in
/// the top one whether its bytes are zero and not poison.
#[derive(Clone, Copy)]
pub(in crate::heap) struct Terms(u32);

impl Terms {
    pub const PLAIN: Self = Self(1);
    pub const ZEROED: Self = Self(1 << 31 | 1);

    /// `alignment` is a power of two, and at most a slab.
    #[inline(always)]
    pub fn aligned(alignment: usize) -> Self {
        Self(alignment as u32)
    }

    #[inline(always)]
    pub(super) fn alignment(self) -> usize {
        (self.0 << 1 >> 1) as usize
    }

    #[inline(always)]
    pub(super) fn fill(self) -> u64 {
        if self.0 >> 31 == 0 { POISON } else { 0 }
    }
}
