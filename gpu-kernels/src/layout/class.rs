//! Size classes: steps of 16 bytes up to 256, then eight to each doubling.
//!
//! A class's chunk size is a multiple of every power of two that divides a size it serves.
//! Chunks start at their slab's base, so that makes them naturally aligned.

/// The alignment, and the size, of the smallest chunk.
pub const MIN_CHUNK_BYTES: usize = 16;

/// The number of classes, which reach half of the largest slab.
pub const CLASS_COUNT: u32 = 112;

/// A size class, by its index below [`CLASS_COUNT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(pub u32);

impl Class {
    /// The class for `size` bytes, unless that is 0 or more than half a slab.
    #[inline(always)]
    pub fn of(size: usize, slab_shift: u32) -> Option<Self> {
        let last_byte = size.wrapping_sub(1);
        if last_byte >= (1u32 << slab_shift >> 1) as usize {
            return None;
        }
        let last_byte = last_byte as u32;
        let step_shift = (last_byte | 128).ilog2() - 3;
        Some(Self((step_shift - 4) * 8 + (last_byte >> step_shift)))
    }

    /// The size of this class's chunks.
    #[inline(always)]
    pub fn chunk_bytes(self) -> u32 {
        let doublings = (self.0 / 8).saturating_sub(1);
        (self.0 - 8 * doublings + 1) << (doublings + 4)
    }

    /// How this class divides a slab, given the longest bitmap that the slab table holds.
    #[inline(always)]
    pub fn shape(self, slab_shift: u32, table_bitmap_words: u32) -> Shape {
        let chunk_bytes = self.chunk_bytes();
        let bitmap_in_slab = chunk_bytes * table_bitmap_words < 1 << slab_shift >> 6;
        let bits_per_chunk = 8 * chunk_bytes + u32::from(bitmap_in_slab);
        Shape { capacity: (8 << slab_shift) / bits_per_chunk.max(1), bitmap_in_slab }
    }
}

/// How a class divides a slab.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of chunks.
    pub capacity: u32,
    /// Whether the bitmap is at the slab's end, and not in its table entry.
    pub bitmap_in_slab: bool,
}

impl Shape {
    /// The capacity in bits 8 to 31, and in bit 7 whether the bitmap is in the slab.
    #[inline(always)]
    pub(super) fn pack(self) -> u32 {
        self.capacity << 8 | u32::from(self.bitmap_in_slab) << 7
    }

    #[inline(always)]
    pub(super) fn unpack(word: u32) -> Self {
        Self { capacity: word >> 8, bitmap_in_slab: word & 1 << 7 != 0 }
    }

    /// The length of the bitmap.
    #[inline(always)]
    pub fn bitmap_words(self) -> u32 {
        self.capacity.div_ceil(64)
    }

    /// Whether this shape's bitmap lies within that of `other`.
    #[inline(always)]
    pub fn bitmap_lies_within(self, other: Self) -> bool {
        (self.bitmap_in_slab == other.bitmap_in_slab) & (self.capacity <= other.capacity)
    }

    /// How many words at the slab's end the bitmap takes.
    #[inline(always)]
    pub fn tail_words(self) -> u32 {
        if self.bitmap_in_slab { self.bitmap_words() } else { 0 }
    }

    /// With at most this many chunks live, a slab has enough room to be worth listing.
    #[inline(always)]
    pub fn roomy_count(self) -> u32 {
        self.capacity * 15 / 16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_gets_the_smallest_class_that_holds_and_aligns_it() {
        for size in 1..=1u32 << 20 {
            let class = Class::of(size as usize, 21).unwrap();
            assert!(class.0 < CLASS_COUNT && class.chunk_bytes() >= size);
            assert!(class.0 == 0 || Class(class.0 - 1).chunk_bytes() < size);
            assert!(class.chunk_bytes().trailing_zeros() >= size.trailing_zeros().max(4));
        }
    }

    #[test]
    fn zero_and_more_than_half_a_slab_have_no_class() {
        for size in [0, (1 << 15) + 1, 1 << 32, (1 << 32) + 16, usize::MAX] {
            assert_eq!(Class::of(size, 16), None);
        }
    }

    #[test]
    fn chunks_and_bitmap_fit_and_a_larger_class_needs_no_longer_tail() {
        for slab_shift in 12..=21 {
            let mut longest_tail = u32::MAX;
            for class in (0..=Class::of(1 << (slab_shift - 1), slab_shift).unwrap().0).map(Class) {
                let shape = class.shape(slab_shift, 8);
                assert!(shape.capacity >= 2);
                assert!(
                    shape.capacity * class.chunk_bytes() + 8 * shape.tail_words()
                        <= 1 << slab_shift
                );
                assert!(shape.bitmap_in_slab || shape.bitmap_words() <= 8);
                assert!(shape.tail_words() <= longest_tail);
                longest_tail = shape.tail_words();
            }
        }
    }
}
