//! An atomic word, reached by address through the platform.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::{self, Relaxed};

use crate::platform::{Platform, Update};

/// A shared 64-bit word. Read-modify-writes return the previous value.
#[derive(Clone, Copy)]
pub struct Word<P> {
    address: usize,
    platform: PhantomData<P>,
}

impl<P: Platform> Word<P> {
    /// # Safety
    /// Whenever the result is used, `address` meets the terms of [`Platform::load`].
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Self {
        Self { address, platform: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn load(self, order: Ordering) -> u64 {
        // SAFETY: promised to `at`.
        unsafe { P::load(self.address, order) }
    }

    /// See [`Platform::load_settled`].
    #[inline(always)]
    pub(crate) fn load_settled(self) -> u64 {
        // SAFETY: promised to `at`.
        unsafe { P::load_settled(self.address) }
    }

    /// A relaxed store.
    #[inline(always)]
    pub(crate) fn store(self, value: u64) {
        // SAFETY: promised to `at`.
        unsafe { P::store(self.address, value) }
    }

    /// Fails with the value that the word held instead of `expected`.
    #[inline(always)]
    pub(crate) fn compare_and_swap(
        self,
        expected: u64,
        new: u64,
        order: Ordering,
    ) -> Result<(), u64> {
        // SAFETY: promised to `at`.
        let previous = unsafe { P::compare_and_swap(self.address, expected, new, order) };
        if previous == expected { Ok(()) } else { Err(previous) }
    }

    #[inline(always)]
    pub(crate) fn add(self, amount: u64, order: Ordering) -> u64 {
        self.update(Update::Add, amount, order)
    }

    #[inline(always)]
    pub(crate) fn sub(self, amount: u64, order: Ordering) -> u64 {
        self.update(Update::Add, amount.wrapping_neg(), order)
    }

    #[inline(always)]
    pub(crate) fn set_bits(self, bits: u64, order: Ordering) -> u64 {
        self.update(Update::Or, bits, order)
    }

    #[inline(always)]
    pub(crate) fn clear_bits(self, bits: u64, order: Ordering) -> u64 {
        self.update(Update::And, !bits, order)
    }

    #[inline(always)]
    pub(crate) fn toggle_bits(self, bits: u64, order: Ordering) -> u64 {
        self.update(Update::Xor, bits, order)
    }

    /// Lowers a hint or statistic to at most `bound`. Relaxed: it guards no other memory.
    #[inline(always)]
    pub(crate) fn lower_to(self, bound: u64) {
        self.update(Update::Min, bound, Relaxed);
    }

    /// Raises a hint or statistic to at least `bound`. Relaxed: it guards no other memory.
    #[inline(always)]
    pub(crate) fn raise_to(self, bound: u64) {
        self.update(Update::Max, bound, Relaxed);
    }

    /// Adds to a statistic. Relaxed: it is read only once the heap is at rest.
    #[inline(always)]
    pub(crate) fn count(self, events: u64) {
        self.add(events, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn update(self, update: Update, operand: u64, order: Ordering) -> u64 {
        // SAFETY: promised to `at`.
        unsafe { P::update(self.address, update, operand, order) }
    }
}

/// A mask of the lowest `count` bits, for a count from 1 to 64.
#[inline(always)]
pub(crate) fn low_bits(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}

/// The index of the lowest set bit, or 64. Rust-CUDA miscompiles bit counts on 64-bit integers.
#[inline(always)]
pub(crate) fn lowest_bit(bits: u64) -> u32 {
    match bits as u32 {
        0 => 32 + ((bits >> 32) as u32).trailing_zeros(),
        low => low.trailing_zeros(),
    }
}

/// How many bits are set.
#[inline(always)]
pub(crate) fn count_bits(bits: u64) -> u32 {
    (bits as u32).count_ones() + ((bits >> 32) as u32).count_ones()
}

/// The index of the set bit that has `rank` others below it. There must be one.
#[inline(always)]
pub(crate) fn nth_bit(bits: u64, mut rank: u32) -> u32 {
    let (mut half, mut index) = (bits as u32, 0);
    if rank >= half.count_ones() {
        (rank, half, index) = (rank - half.count_ones(), (bits >> 32) as u32, 32);
    }
    for width in [16, 8, 4, 2, 1] {
        let below = (half & ((1 << width) - 1)).count_ones();
        if rank >= below {
            (rank, half, index) = (rank - below, half >> width, index + width);
        }
    }
    index
}

/// The index of the first set bit from `start` on, going round. There must be one.
#[inline(always)]
pub(crate) fn next_bit(bits: u64, start: u32) -> u32 {
    lowest_bit(bits.rotate_right(start % 64)).wrapping_add(start) % 64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_bits_are_found_by_rank_and_by_position() {
        let indices = [0, 5, 31, 32, 33, 63];
        let bits = indices.iter().map(|index| 1u64 << index).sum();
        assert_eq!(count_bits(bits), 6);
        assert_eq!([0, 1, 2, 3, 4, 5].map(|rank| nth_bit(bits, rank)), indices);
        assert_eq!([0, 6, 34, 64 + 1].map(|start| next_bit(bits, start)), [0, 31, 63, 5]);
        assert_eq!(next_bit(2, 2), 1);
    }
}
